"""Log-linear models of counts: negative binomial, or Poisson at a dispersion of zero."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from calibrant.numerics.linear import gram, solve


class CountFit(NamedTuple):
    coefficients: jax.Array
    precision: jax.Array
    """One over the variance of the last coefficient."""


def fit_counts(y: jax.Array, matrix: jax.Array, sizes: jax.Array, steps: int = 12) -> CountFit:
    """Iteratively reweighted least squares, on a matrix with orthonormal columns."""

    def step(_: int, fit: CountFit) -> CountFit:
        mean = sizes * jnp.exp(matrix @ fit.coefficients)
        change, pivots = solve(gram(matrix, mean + 1e-6), matrix.T @ (y - mean))
        reach = jnp.abs(matrix @ change).max(axis=0)
        return CountFit(fit.coefficients + change / jnp.maximum(reach / 3, 1), pivots[-1])

    weights = y + 0.1
    start = solve(gram(matrix, weights), matrix.T @ (weights * jnp.log(weights / sizes)))
    fitted: CountFit = lax.fori_loop(0, steps, step, CountFit(start.value, start.pivots[-1]))
    return fitted
