"""Least squares on the values that were seen. A gap is NaN, and each feature has its own gaps."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from calibrant.numerics.linear import Fit, extend, over_features, total
from calibrant.numerics.sums import pairs, unpack

_ALIASED = 1e-4
"""A column is determined by those before it if this share of its squared length is left."""


def mean_of_seen(y: jax.Array) -> jax.Array:
    seen = ~jnp.isnan(y)
    return total(jnp.where(seen, y, 0)) / total(seen)


def first_seen(y: jax.Array) -> jax.Array:
    """Subtracting it keeps float32's digits for the differences, and a constant at exactly zero."""
    return jnp.take_along_axis(y, jnp.argmin(jnp.isnan(y), axis=0)[None], axis=0)[0]


def _generalised_inverse(system: jax.Array, least: jax.Array) -> jax.Array:
    """By the sweep operator (Goodnight 1979). An aliased column's row and column are zero."""
    place = jnp.arange(len(system))[:, None]

    def sweep(index: jax.Array, system: jax.Array) -> jax.Array:
        column, pivot, here = system[index], system[index, index], place == index
        scale = jnp.where(pivot > least, 1 / pivot, 0)
        edge = jnp.where(here, -1, column) * scale
        swept = system - column[:, None] * column * scale
        return jnp.where(here[:, None], edge, jnp.where(here, edge[:, None], swept))

    return -jnp.asarray(lax.fori_loop(0, len(system), sweep, system))


class SeenFit(NamedTuple):
    fit: Fit
    """The estimate is NaN where the gaps leave none, and the variance where they leave no error."""
    df: jax.Array
    leverage: jax.Array
    """Samples by features. Like the residuals and `pull`, it is zero in a gap."""
    pull: jax.Array
    """Each value's weight in the estimate of the first tested column."""


def least_squares_on_seen(y: jax.Array, basis: jax.Array, x: jax.Array) -> SeenFit:
    """As `least_squares`. Columns that a feature's gaps make redundant drop out, as in R."""
    # The tested columns are not made orthogonal to each other, so each can drop out on its own.
    # They are reversed, so that the first level that was seen stands in for an absent reference.
    rests, lengths = jax.vmap(partial(extend, basis), in_axes=1)(x.reshape(len(x), -1)[:, ::-1])
    matrix, tested = jnp.column_stack([basis, rests[:, :, -1].T]), len(lengths)
    products = pairs(matrix)
    rows, columns = jnp.triu_indices(matrix.shape[1])

    def fit(y: jax.Array) -> SeenFit:
        seen = 1.0 * ~jnp.isnan(y)
        y, count = jnp.nan_to_num(y - first_seen(y)), total(seen)
        inverse = _generalised_inverse(unpack(products.T @ seen), _ALIASED * count / len(y))
        coefficients = (inverse * (matrix.T @ y)).sum(axis=1)
        residuals = seen * (y - matrix @ coefficients)
        df = count - total(jnp.diagonal(inverse).T > 0)
        estimable = jnp.where(jnp.diagonal(inverse).T[-tested:] > 0, 1 / lengths[:, None], jnp.nan)
        variance = jnp.where(df > 0, total(residuals**2) / df, jnp.nan)
        covariance = estimable[:, None] * inverse[-tested:, -tested:] * estimable
        leverage = products * jnp.where(rows == columns, 1, 2) @ inverse[rows, columns]
        return SeenFit(
            Fit(
                (estimable * coefficients[-tested:])[::-1],
                covariance[::-1, ::-1],
                variance,
                residuals,
            ),
            df,
            seen * leverage,
            seen * (matrix @ inverse[-1]) / lengths[-1],
        )

    return over_features(fit, matrix, y)
