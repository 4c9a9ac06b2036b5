import jax
import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import norm

from calibrant.methods.normalise import library_sizes
from tests.methods import counts
from tests.methods.counts import DESIGNS, model, run, stored_counts


@pytest.mark.parametrize("design", DESIGNS)
def test_agrees_with_a_float64_fit(design):
    y = counts.simulate(lambda mean: 1e-9, decades=(0.5, 7))
    result, matrix = run("poisson", y, design), np.float64(model(design).matrix)
    offset = np.log(np.float64(jax.jit(library_sizes)(np.float32(y))))[:, 0]
    for feature in [*range(10), *range(120, 170)]:
        full, null = (
            sm.GLM(np.float32(y[:, feature]), part, sm.families.Poisson(), offset).fit()
            for part in (matrix, matrix[:, :-1])
        )
        log_p = np.log(2) + norm.logsf(np.sqrt(null.deviance - full.deviance))
        assert result.log_p[feature] == pytest.approx(log_p, rel=0.01, abs=0.02)
        assert result.estimate[feature] == pytest.approx(full.params[-1] / np.log(2), abs=1e-3)


def test_finds_a_feature_that_one_group_lacks():
    y = stored_counts()
    strong = 100 + np.flatnonzero(y[:, 100:110].sum(axis=0) > 100)
    result = run("poisson", y)
    assert (result.log_p[strong] < -20).all() and (result.estimate[strong] > 5).all()


def test_overdispersion_inflates_its_error():
    assert np.mean(run("poisson", counts.simulate(changed=0)).log_p < np.log(0.05)) > 0.5


def test_constant_features_are_not_tested():
    y = stored_counts()
    y[:, :2] = [0, 5]
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(run("poisson", y).log_p)), [0, 1])
