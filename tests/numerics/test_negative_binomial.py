import jax
import numpy as np
import pytest
from scipy.special import digamma, gammaln, xlogy

from calibrant.numerics import negative_binomial

COUNTS = np.array([0, 0.25, 1, 2, 7, 100, 1e4, 1e7])[:, None]
MEANS = np.float64(np.float32((COUNTS + 0.5) * np.array([0.01, 0.7, 0.9995, 1.05, 30])))


def ours(function, dispersion):
    return jax.jit(function)(np.float32(COUNTS), np.float32(MEANS), np.float32(dispersion))


@pytest.mark.parametrize("dispersion", [1e-5, 0.01, 0.6, 100])
def test_likelihood_and_score_keep_their_digits(dispersion):
    y, size = COUNTS, 1 / dispersion
    exact = gammaln(y + size) - gammaln(size) - size * np.log1p(MEANS / size)
    exact += xlogy(y, MEANS / (MEANS + size)) - xlogy(y, y) + y
    found = ours(negative_binomial.log_likelihood, dispersion)
    np.testing.assert_allclose(found, exact, rtol=1e-4, atol=1e-4)

    slope = digamma(y + size) - digamma(size) - np.log1p(MEANS / size)
    slope += (MEANS - y) / (MEANS + size)
    found = ours(negative_binomial.dispersion_score, dispersion)
    np.testing.assert_allclose(found, -size * slope, rtol=1e-3, atol=1e-4 * min(dispersion, 1))


def test_the_poisson_limit_of_the_deviance():
    exact = 2 * (xlogy(COUNTS, COUNTS / MEANS) - COUNTS + MEANS)
    found = ours(negative_binomial.deviance, negative_binomial.POISSON)
    np.testing.assert_allclose(found, exact, rtol=1e-3, atol=1e-5)
