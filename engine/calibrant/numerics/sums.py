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
RUN = 31
"""The most values that one GPU thread reduces alone. XLA shares a longer run among threads, which
is slower, and then computes the terms of at most two sums on the way."""

Terms = tuple[jax.Array, jax.Array]
"""Samples by columns of weights, and samples by features of values."""
_Scaled = tuple[jax.Array, list[jax.Array]]
"""A vector, as a factor and what it multiplies."""


def add_up(parts: list[jax.Array], axis: int) -> list[jax.Array]:
    """Each part's sum along an axis, all in one pass."""
    zeros = [np.zeros((), part.dtype) for part in parts]
    return list(lax.reduce(parts, zeros, lambda a, b: list(map(lax.add, a, b)), (axis,)))


def _by_products(*terms: Terms) -> list[jax.Array]:
    return [columns.T @ values for columns, values in terms]


def _in_runs(values: jax.Array) -> jax.Array:
    """Runs by samples by columns, filled up with zeros."""
    runs = -(-len(values) // RUN)
    return jnp.pad(values, ((0, -len(values) % runs), (0, 0))).reshape(runs, -1, values.shape[1])


def _add(left: list[_Scaled], right: list[_Scaled]) -> list[_Scaled]:
    return [
        (jnp.ones_like(a), [a * x + b * y for x, y in zip(xs, ys, strict=True)])
        for (a, xs), (b, ys) in zip(left, right, strict=True)
    ]


def _by_reduction(*terms: Terms) -> list[jax.Array]:
    """The products are taken inside the reduction, so that each value enters it only once.

    XLA stores a value that enters several times, since it expects to compute it for each.
    """
    parts = []
    for columns, values in terms:
        runs = _in_runs(values)
        parts.append(
            (runs, [jnp.broadcast_to(_in_runs(c[:, None]), runs.shape) for c in columns.T])
        )
    nothing = [(np.float32(1), [np.float32(0)] * len(columns)) for _, columns in parts]
    totals = lax.optimization_barrier(lax.reduce(parts, nothing, _add, (1,)))
    return [jnp.stack([(scale * row).sum(axis=0) for row in rows]) for scale, rows in totals]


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


def running_sum(values: jax.Array) -> jax.Array:
    """The cumulative sum over samples. A CPU is fastest if it adds one row at a time."""

    def by_rows(values: jax.Array) -> jax.Array:
        return lax.scan(lambda last, row: (last + row,) * 2, jnp.zeros_like(values[0]), values)[1]

    return jnp.asarray(lax.platform_dependent(values, cpu=by_rows, default=lax.cumsum))
