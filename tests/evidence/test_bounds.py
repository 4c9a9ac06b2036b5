import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from calibrant.errors import InputError
from calibrant.evidence import bounds, log_e_process, mean_bounds


@pytest.mark.parametrize(
    ("mean", "draw"),
    [
        (0.5, lambda rng, shape: rng.random(shape) < 0.5),
        (0.02, lambda rng, shape: rng.random(shape) < 0.02),
        (0.05, lambda rng, shape: rng.beta(0.1, 1.9, shape)),
        (0.05, lambda rng, shape: np.where(rng.random(shape) < 1 / 96, 1, 0.04)),
    ],
)
def test_each_side_ever_misses_with_at_most_half_the_risk(mean, draw):
    losses = np.float32(draw(np.random.default_rng(0), (1500, 400)))
    lower, upper = jax.vmap(mean_bounds, (0, None))(losses, 0.1)
    for missed in (lower > mean, upper < mean):
        assert missed.any(axis=1).sum() <= stats.binom.isf(1e-4, 1500, 0.05)


def test_a_bound_is_where_the_wealth_reaches_its_target_and_never_past_it():
    losses = np.random.default_rng(0).beta(1, 9, 5000)
    lower, upper = mean_bounds(losses, 0.02)
    for stream, bound in ((losses, lower), (1 - losses, 1 - upper)):
        gained = np.log1p(stream[:, None] * bounds.ODDS).cumsum(axis=0)
        due = np.arange(1, 5001)[:, None] * np.log1p(bound[:, None] * bounds.ODDS)
        wealth = np.exp(logsumexp(gained - due, axis=1))[bound > 0] / len(bounds.ODDS)
        assert len(wealth) > 4980
        assert wealth.min() >= 100 * (1 - 1e-9) and np.median(wealth) < 102


@pytest.mark.parametrize("value", [0, 0.3, 1])
def test_float32_holds_a_constant_over_a_million_losses(value):
    lower, upper = map(np.asarray, mean_bounds(jnp.full(1_000_000, value), 0.01))
    assert (lower >= 0).all() and (lower <= value).all()
    assert (upper <= 1).all() and (upper >= value).all()
    assert upper[-1] - lower[-1] < 2e-5


def test_float32_agrees_with_float64_over_a_million_losses():
    losses = np.float32(np.random.default_rng(0).beta(0.5, 9.5, 1_000_000))
    exact = mean_bounds(losses, 0.01)
    assert exact[0].dtype == np.float64
    np.testing.assert_allclose(mean_bounds(jnp.asarray(losses), 0.01), exact, atol=1e-5)
    fixed_time_width = 2 * stats.norm.isf(0.005) * stats.sem(losses)
    assert exact[1][-1] - exact[0][-1] < 1.6 * fixed_time_width


def test_lists_batches_and_no_losses():
    losses = np.random.default_rng(0).random((3, 700))
    np.testing.assert_allclose(np.array(mean_bounds(losses))[:, 1], mean_bounds(list(losses[1])))
    assert [len(side) for side in mean_bounds([], 0.01)] == [0, 0]


@pytest.mark.parametrize("function", [mean_bounds, lambda *given: log_e_process(*given, "below")])
@pytest.mark.parametrize(
    ("losses", "rate", "message"),
    [
        ([0.1, 1.5], 0.01, "not 1.5 at index 1"),
        (jnp.array([-0.5]), 0.01, "from 0 to 1"),
        ([np.nan], 0.01, "not nan"),
        (["low"], 0.01, "numbers"),
        (0.5, 0.01, "sequence"),
        ([0.1], 0, "above 0"),
        ([0.1], 1, "below 1"),
        ([0.1], np.nan, "above 0"),
        ([0.1], None, "above 0"),
        ([0.1], [0.1, 0.2], "one number"),
    ],
)
def test_bad_input(function, losses, rate, message):
    with pytest.raises(InputError, match=message):
        function(losses, rate)
