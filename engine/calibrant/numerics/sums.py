"""Weighted sums over samples, in the form that each back end runs fastest.

A CPU wants matrix products. A GPU is bound by memory, so it wants one reduction that computes its
terms on the way and never stores them.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_FUSED = 36
"""The most sums that one reduction carries."""
_WRITTEN_OUT = 8

Terms = tuple[jax.Array, jax.Array]
"""Samples by columns of weights, and samples by features of values."""


def _by_products(*terms: Terms) -> list[jax.Array]:
    return [columns.T @ values for columns, values in terms]


def _by_reduction(*terms: Terms) -> list[jax.Array]:
    parts = [column[:, None] * values for columns, values in terms for column in columns.T]
    zeros = [np.float32(0)] * len(parts)
    rows = iter(lax.reduce(parts, zeros, lambda a, b: list(map(lax.add, a, b)), (0,)))
    return [jnp.stack([next(rows) for _ in range(columns.shape[1])]) for columns, _ in terms]


@jax.jit
def sums(*terms: Terms) -> list[jax.Array]:
    """`columns.T @ values` for each pair."""
    if sum(columns.shape[1] for columns, _ in terms) > _FUSED:
        return _by_products(*terms)
    return list(lax.platform_dependent(*terms, cuda=_by_reduction, default=_by_products))


def combine(matrix: jax.Array, coefficients: jax.Array) -> jax.Array:
    """`matrix @ coefficients`, written out when narrow so that it fuses with what follows."""
    if len(coefficients) > _WRITTEN_OUT:
        return matrix @ coefficients
    parts = [matrix[:, index, None] * coefficients[index] for index in range(len(coefficients))]
    return sum(parts[1:], parts[0])


def pairs(matrix: jax.Array) -> jax.Array:
    """The product of each pair of columns, once. Their weighted sums are X'WX, packed."""
    rows, columns = np.triu_indices(matrix.shape[1])
    return matrix[:, rows] * matrix[:, columns]


def unpack(packed: jax.Array) -> jax.Array:
    """The symmetric matrices, columns by columns by features, from sums over `pairs`."""
    size = int((2 * len(packed)) ** 0.5)
    place = np.zeros((size, size), np.int32)
    place[np.triu_indices(size)] = np.arange(len(packed))
    return packed[np.maximum(place, place.T)]
