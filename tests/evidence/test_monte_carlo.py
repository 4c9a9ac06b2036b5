import jax
import numpy as np
import pytest
from scipy import stats

from calibrant.evidence import besag_clifford_p_values, betting_p_values


def exceedances(limits, length):
    return np.random.default_rng(0).random((len(limits), length)) < np.array(limits)[:, None]


@pytest.mark.parametrize(("level", "length"), [(0.05, 2000), (0.001, 200_000)])
def test_the_wealth_is_the_binomial_mixtures_closed_form(level, length):
    c = 0.9 * level
    exceeded = exceedances([0, c / 2, c, 1.1 * c, 0.5, 1], length)
    wealth = stats.binom.sf(exceeded.cumsum(axis=1), np.arange(2, length + 2), c) / c
    expected = 1 / np.maximum.accumulate(np.maximum(wealth, 1), axis=1)
    np.testing.assert_allclose(betting_p_values(exceeded, level), expected, rtol=1e-7)
    traced = jax.jit(jax.vmap(betting_p_values, (0, None)))
    np.testing.assert_allclose(traced(exceeded, level), expected, rtol=2e-3)


@pytest.mark.parametrize("function", [betting_p_values, besag_clifford_p_values])
def test_stopping_at_the_first_rejection_keeps_the_level(function):
    limits = np.random.default_rng(1).random(4000)
    exceeded, allowed = exceedances(limits, 500), stats.binom.isf(1e-4, 4000, 0.05)
    rejected = (function(exceeded) <= 0.05).any(axis=1)
    assert rejected.sum() <= allowed
    assert rejected[limits < 0.01].all()
    peeking = (exceeded.cumsum(axis=1) + 1) / np.arange(2, 502)
    assert (peeking <= 0.05).any(axis=1).sum() > allowed


def test_besag_clifford_is_final_at_its_patience():
    exceeded, expected = [0, 1, 0, 0, 1, 0, 1], 2 / np.array([3, 3, 4, 5, 5, 5, 5])
    np.testing.assert_allclose(besag_clifford_p_values(exceeded, 2), expected)
    traced = jax.jit(besag_clifford_p_values)(np.array(exceeded), 2)
    np.testing.assert_allclose(traced, expected, rtol=1e-6)
