"""Local means on an adaptive grid (Loader 1999, Local Regression and Likelihood)."""

import jax
import jax.numpy as jnp
import numpy as np

from calibrant.numerics import order
from calibrant.numerics.smooth import neighbourhood, tricube

_DEPTH = 10
_VERTICES = 32
_CUT = 0.8
"""A cell is halved while it is wider than this share of the bandwidth at either end."""


def _vertices(reach: jax.Array, extent: jax.Array) -> jax.Array:
    """Which points of a dyadic grid bound a cell, given the bandwidth at each; in order."""
    points = np.arange(1, 2**_DEPTH)
    widths = 2 ** np.arange(1, _DEPTH + 1)[:, None]
    left = points // widths * widths
    wide = extent * (widths / 2**_DEPTH) > _CUT * jnp.minimum(reach[left], reach[left + widths])
    # A point is a vertex if every cell that it lies strictly inside is halved.
    inner = (wide | (points == left)).all(axis=0)
    kept = jnp.pad(inner, 1, constant_values=True)
    return jnp.nonzero(kept, size=_VERTICES, fill_value=2**_DEPTH)[0].at[-1].set(2**_DEPTH)


def local_means(x: jax.Array, rows: jax.Array, span: jax.Array, at: jax.Array) -> jax.Array:
    """Tricube-weighted means of each row over the nearest `span` of x, evaluated `at` points.

    They are exact at the vertices, linear between them, and flat beyond. NaN in x is absent.
    """
    count = jnp.sum(~jnp.isnan(x))
    ordered = jnp.nan_to_num(order.sort(x), nan=jnp.inf)
    extent = ordered[count - 1] - ordered[0]
    grid = ordered[0] + extent * jnp.linspace(0, 1, 2**_DEPTH + 1)
    reach = neighbourhood(ordered, count, span, grid)
    chosen = _vertices(reach, extent)
    vertices = grid[chosen]
    kernel = tricube(jnp.abs(x - vertices[:, None]) / (1.00001 * reach[chosen, None] + 1e-5))
    heights = rows @ kernel.T / kernel.sum(axis=1)
    right = jnp.clip(jnp.searchsorted(vertices, at, method="compare_all"), 1, _VERTICES - 1)
    low, high = vertices[right - 1], vertices[right]
    share = jnp.clip((at - low) / jnp.maximum(high - low, 1e-12), 0, 1)
    return heights[:, right - 1] * (1 - share) + heights[:, right] * share
