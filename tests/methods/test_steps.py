"""A method made of the public steps is the built-in, except where it means to differ."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import calibrant
from calibrant import InputError, steps
from calibrant.methods.batched import model_of
from calibrant.methods.columns import columns_of, result_of
from calibrant.methods.protocol import Result
from calibrant.runners.resolve import resolve
from calibrant.study import Design, load
from tests.support import run_once, small

EXAMPLE = Path(__file__).parents[2] / "examples" / "weighted_voom.py"
COUNTS = load(*small(), Design("condition"))
LOGS = load(*small(kind="continuous"), Design("condition"))


@pytest.fixture(scope="module")
def voom():
    return run_once("voom", COUNTS)


def assert_same(ours, theirs):
    for name in ("log_p", "estimate", "error", "df"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-4, 1e-5)


def test_voom_from_the_steps_is_the_built_in(voom):
    @calibrant.jax_method
    def own(y, design, key):
        logs, weights = steps.voom_weights(y, design)
        fit = steps.linear_fit(logs, design, weights=weights)
        return steps.moderated_t(fit, tested=steps.varies(y, design))

    assert_same(run_once(own, COUNTS), voom)


def test_the_example_weights_vooms_pvalues_by_length(voom, tmp_path, monkeypatch):
    assert len(EXAMPLE.read_text("utf-8").splitlines()) < 30
    monkeypatch.chdir(tmp_path)
    ids = COUNTS.data.index
    lengths = pd.Series(
        np.random.default_rng(0).integers(200, 20_000, len(ids)), ids, name="length"
    )
    lengths[::-1].to_csv("lengths.csv")
    result = run_once(resolve(f"{EXAMPLE}:by_length"), COUNTS)
    assert_same(result, voom)
    weights = np.sqrt(lengths[COUNTS.varying].to_numpy())
    weighted = np.minimum(np.exp(voom.log_p) * weights.mean() / weights, 1)
    np.testing.assert_allclose(result.padj, stats.false_discovery_control(weighted), 1e-3)


def test_intensities_with_gaps_are_fitted_as_the_built_in_fits_them():
    data, samples = small(kind="continuous")
    data = (2**data).mask(np.random.default_rng(0).random(data.shape) < 0.1)
    study = load(data, samples, Design("condition"), kind="intensities")

    @calibrant.jax_method
    def own(y, design, key):
        fit = steps.linear_fit(steps.log_scale(y, design), design)
        return steps.t_test(fit.estimate, fit.standard_error, fit.df)

    assert study.has_gaps
    assert_same(run_once(own, study), run_once("ols", study))


def test_a_fit_with_sample_weights_and_a_covariate_is_weighted_least_squares():
    random, design = np.random.default_rng(0), model_of(LOGS, 0.05)
    weights, factor, y = random.uniform(0.2, 3, 12), random.normal(size=12), LOGS.y.T[:3]
    fit = jax.jit(steps.linear_fit)(y, design, weights=weights, covariates=factor)
    theirs = sm.WLS(y[2], np.column_stack([np.ones(12), factor, LOGS.x]), weights).fit()
    ours = fit.estimate[2], fit.standard_error[2], fit.df
    np.testing.assert_allclose(ours, (theirs.params[-1], theirs.bse[-1], theirs.df_resid), 1e-3)
    np.testing.assert_allclose(fit.residuals[2], theirs.resid, atol=1e-4)


def test_a_tail_probability_goes_on_below_float32():
    found = jax.jit(steps.log_pvalue)(np.array([2.0, 20.0]))
    np.testing.assert_allclose(found, np.log(2) + stats.norm.logsf([2, 20]), 1e-3)


def test_weights_average_one_over_the_family():
    p, weights = np.array([0.01, 0.01, 0.01, 0, np.nan]), np.array([4, 2, np.nan, 0, 99])
    found = jax.jit(steps.adjust, static_argnums=1)(p, "bonferroni", weights=weights)
    np.testing.assert_allclose(found, [0.02, 0.04, 0.04, 1, np.nan], 1e-5)


def test_a_built_ins_columns_come_back_whole_and_an_own_interval_outranks_them():
    given = Result(*jnp.ones((2, 3)), kept=jnp.ones(3, bool), error=jnp.ones(3), df=jnp.ones(3))
    columns = columns_of(given)
    assert jax.tree.structure(result_of(columns, 3)) == jax.tree.structure(given)
    own = result_of(columns | {"ci_low": jnp.zeros(3), "ci_high": jnp.ones(3)}, 3)
    assert own.error is None and own.ci_low is not None


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda y, d, key: steps.built_in("voom", y, d, key), "needs raw counts"),
        (lambda y, d, key: steps.built_in("lima", y, d, key), "Did you mean 'limma'"),
        (lambda y, d, key: steps.built_in("combat", y, d, key), "cannot be a step"),
        (lambda y, d, key: steps.linear_fit(y.T, d), "features by 12 samples"),
        (lambda y, d, key: steps.linear_fit(y, d, weights=y[:, 0]), "weights must be of shape"),
        (lambda y, d, key: steps.linear_fit(y, d, covariates=y[:10].T), "no degrees of freedom"),
        (lambda y, d, key: steps.adjust(y[:, 0], "holm", weights=y[:, 0]), "not to 'holm'"),
        (lambda y, d, key: steps.t_test(y[:, 0], y[:, 1]) | {"pvalue": y[:, 0]}, "both 'pvalue'"),
    ],
)
def test_misuse_is_explained(step, message):
    with pytest.raises(InputError, match=message):
        run_once(calibrant.jax_method(step), LOGS)
