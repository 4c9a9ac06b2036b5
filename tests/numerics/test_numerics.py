import jax
import numpy as np
import pytest
from scipy import stats
from statsmodels.nonparametric.smoothers_lowess import lowess as their_lowess

from calibrant.numerics import linear, order
from calibrant.numerics.linear import least_squares
from calibrant.numerics.smooth import lowess
from calibrant.numerics.tails import NORMAL, log_p_of_t


@pytest.mark.parametrize("shape", [(5,), (3, 700), (9000,)])
def test_selection_is_exact_with_ties_signs_and_gaps(shape):
    values = np.random.default_rng(0).normal(0, 30, shape).round().astype(np.float32)
    values[..., ::4] = np.nan
    ranks = np.broadcast_to([0, shape[-1] // 2], (*shape[:-1], 2))
    found = order.select(values, ranks)
    wanted = np.take_along_axis(np.sort(values), ranks, -1)
    np.testing.assert_array_equal(found.value, wanted)
    np.testing.assert_array_equal(found.below, (values[..., None, :] < wanted[..., None]).sum(-1))
    np.testing.assert_array_equal(found.equal, (values[..., None, :] == wanted[..., None]).sum(-1))


def test_t_tails_match_scipy_far_out():
    df = np.array([1, 1.7, 2, 4.5, 11, 60, 900, NORMAL])[:, None]
    p = np.geomspace(1e-15, 1, 400)
    ours = jax.jit(log_p_of_t)(stats.t.isf(p / 2, df), df)
    assert np.abs(ours - np.log(p)).max() < 1e-3
    assert log_p_of_t(30.0, NORMAL) == pytest.approx(np.log(2) + stats.norm.logsf(30), rel=1e-4)


@pytest.mark.parametrize("columns", [3, 15])
def test_weighted_fits_match_float64(columns):
    rng = np.random.default_rng(0)
    fixed, x = np.column_stack([np.ones(30), rng.normal(size=(30, columns - 2))]), rng.random(30)
    y, weights = rng.normal(20, 0.1, (30, 4)), rng.uniform(0.01, 10, (30, 4))
    fit = jax.jit(least_squares)(y, np.linalg.qr(fixed)[0], x, weights)
    for feature, root in enumerate(np.sqrt(weights).T):
        matrix = np.column_stack([fixed, x]) * root[:, None]
        coefficients, squares, *_ = np.linalg.lstsq(matrix, y[:, feature] * root)
        wanted = (
            coefficients[-1],
            np.linalg.inv(matrix.T @ matrix)[-1, -1],
            squares[0] / (30 - columns),
        )
        np.testing.assert_allclose(
            [field[feature] for field in (fit.estimate, fit.unscaled, fit.variance)],
            wanted,
            rtol=2e-3,
        )


def test_lowess_matches_statsmodels_despite_outliers():
    rng = np.random.default_rng(0)
    x = np.sort(rng.gamma(3, size=2000))
    y = np.sin(x) + rng.standard_t(2, 2000) / 10
    ours = jax.jit(lambda x, y: lowess(x, y, 0.5)(x))(x, y)
    np.testing.assert_allclose(ours, their_lowess(y, x, 0.5, return_sorted=False), atol=5e-3)


def test_lowess_in_bins_is_lowess_with_gaps_and_ties():
    rng = np.random.default_rng(0)
    x = np.maximum(rng.gamma(3, size=70_000), 1).astype(np.float32)
    y = np.sin(x) + rng.standard_t(2, len(x)) / 10
    x[::9] = np.nan
    binned = jax.jit(lambda x, y: lowess(x, y, 0.5).heights)(x, y)
    one_by_one = jax.jit(lambda x, y: lowess(x, y, 0.5).heights)(*np.c_[x, y][~np.isnan(x)].T)
    np.testing.assert_allclose(binned, one_by_one, atol=5e-4)


@pytest.mark.parametrize("columns", [3, 14], ids=["at once", "in blocks"])
def test_weighted_fits_and_leverages(columns):
    rng = np.random.default_rng(0)
    matrix, y = rng.standard_normal((600, columns)), rng.standard_normal((600, 50))
    weights = rng.uniform(0.1, 2, y.shape)
    both = jax.jit(lambda x, y, w: (linear.weighted(x, y, w)[0], *linear.leverages(x, w)))
    with jax.default_matmul_precision("highest"):
        found = both(matrix, y, weights)
    for feature in (0, 49):
        w = weights[:, feature]
        pull = np.linalg.solve(matrix.T * w @ matrix, matrix.T)
        wanted = pull @ (w * y[:, feature]), w * (matrix * pull.T).sum(axis=1), pull[-1]
        for ours, theirs in zip(found, wanted, strict=True):
            np.testing.assert_allclose(ours[:, feature], theirs, atol=1e-6)
