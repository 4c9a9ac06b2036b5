"""A user's JAX function: known by what it computes, and held to the rules of a script's table."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import calibrant
from calibrant.methods.protocol import Draws
from calibrant.simulate.model import pilot
from calibrant.simulate.plan import balanced
from tests.support import check, run_once, small
from tests.workers.support import small_study

STUDY = small_study()
NOTEBOOK = """
helper = lambda p: p
@calibrant.jax_method
def method(y, design, key):
    return compiled(weights * jnp.ones(len(y)))
model = lambda layout, effects: compiled(jnp.ones((len(effects), len(layout.x))))
compiled = jax.jit(lambda p: helper(p))
"""


def notebook(features):
    cells = {"calibrant": calibrant, "jax": jax, "jnp": jnp}
    exec(NOTEBOOK, cells)
    cells["weights"] = np.linspace(0.1, 0.9, features)
    return cells


def test_a_redefined_helper_is_the_one_that_runs():
    cells = notebook(39)
    before = run_once(cells["method"], STUDY).log_p
    cells["helper"] = lambda p: p / 10
    np.testing.assert_allclose(run_once(cells["method"], STUDY).log_p, before - np.log(10), 1e-5)


def test_a_simulator_follows_its_redefined_helper_too():
    cells, layout = notebook(3), balanced(1, 1, False).layout(np.arange(2), np.arange(2))
    assert (pilot(cells["model"], layout, 3, 0) == 1).all()
    cells["helper"] = lambda p: 2 * p
    assert (pilot(cells["model"], layout, 3, 0) == 2).all()


def test_the_hash_in_a_verdict_covers_helpers_and_constants():
    cells = notebook(400)

    def sha256():
        return check(cells["method"], adjust="twin", study=(data, samples)).method.sha256

    data, samples = small(kind="continuous")
    samples["twin"] = samples["condition"]
    hashes = [sha256(), sha256()]
    cells["weights"] = np.r_[cells["weights"][:200], 0.5, cells["weights"][201:]]
    hashes.append(sha256())
    cells["helper"] = lambda p: p / 10
    assert hashes[0] == hashes[1] and len({*hashes, sha256()}) == 3


def on_draws(returns, values):
    """Draw n holds `values[n]` throughout, and the method returns `returns` of that."""
    y = jnp.asarray(np.multiply.outer(values, np.ones(STUDY.y.shape)))
    draws = Draws(np.tile(STUDY.x, (len(y), 1)), y, jax.random.split(jax.random.key(0), len(y)))
    method = calibrant.jax_method(lambda y, design, key: returns(y[:, 0]))
    with method.prepare(STUDY, 0.05) as run:
        return run(draws)


@pytest.mark.parametrize(
    ("returns", "failed"),
    [
        (lambda value: value, [0, 1, 1, 1]),
        (lambda value: value[0], [0, 1, 1, 1]),
        (lambda value: {"pvalue": jnp.ones(39), "padj": value}, [0, 0, 1, 1]),
        (lambda value: {"pvalue": jnp.ones(39), "called": value}, [0, 0, 1, 1]),
        (
            lambda value: {"pvalue": jnp.ones(39).at[0].set(jnp.nan), "called": value > 0},
            [1, 0, 1, 0],
        ),
    ],
    ids=["pvalue", "auc", "padj", "called", "called without a p-value"],
)
def test_output_that_cannot_be_a_result_fails_its_replicate(returns, failed):
    batch = on_draws(returns, [1, np.nan, 1.5, -1])
    assert [error is not None for error in batch.errors] == failed
    assert batch.result.called is None or not batch.result.called[1].any()
