"""Smooth trends across features. A feature whose x is NaN takes no part."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from calibrant.numerics import order

_KNOTS = 101
_BINS = 6401
_MANY = 2**16
"""Above this many features, a weight for each of them at each point no longer fits in cache."""


class Curve(NamedTuple):
    """Piecewise linear on an even grid, and flat beyond it."""

    start: jax.Array
    step: jax.Array
    heights: jax.Array

    def __call__(self, x: jax.Array) -> jax.Array:
        place = jnp.clip((x - self.start) / self.step, 0, len(self.heights) - 1)
        left = jnp.clip(place.astype(jnp.int32), 0, len(self.heights) - 2)
        low, high = (
            self.heights.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
            for index in (left, left + 1)
        )
        return low + (place - left) * (high - low)


def neighbourhood(
    ordered: jax.Array, count: jax.Array, span: jax.Array | float, at: jax.Array
) -> jax.Array:
    """How far from each point `at` one must go to take in a share of the `count` ordered values."""
    neighbours = jnp.clip(jnp.floor(span * count + 1e-4).astype(jnp.int32), 2, count)
    size = len(ordered)
    ends = lax.dynamic_slice_in_dim(jnp.pad(ordered, (0, size), "edge"), neighbours - 1, size)
    ends = jnp.where(jnp.arange(size) <= count - neighbours, ends, jnp.inf)
    after = jnp.searchsorted(ordered + ends, 2 * at)
    best = jnp.clip(jnp.stack([after - 1, after]), 0, size - 1)
    return jnp.maximum(at - ordered[best], ends[best] - at).min(axis=0)


def tricube(distance: jax.Array) -> jax.Array:
    return jnp.where(distance < 1, (1 - distance**3) ** 3, 0)


def lowess(
    x: jax.Array, y: jax.Array, span: float, iterations: int = 3, points: int = _KNOTS
) -> Curve:
    """Robust local linear regression (Cleveland 1979), fitted at evenly spaced `points`.

    On a CPU, many features are first added up in narrow bins, each of which has one weight per
    point. A GPU would add them in no fixed order.
    """
    fit = partial(_lowess, span=span, iterations=iterations, points=points)
    if len(x) <= _MANY:
        return fit(x, y)
    fitted: Curve = lax.platform_dependent(x, y, cpu=partial(fit, binned=True), default=fit)
    return fitted


def _lowess(
    x: jax.Array, y: jax.Array, span: float, iterations: int, points: int, binned: bool = False
) -> Curve:
    used = ~jnp.isnan(x)
    count = used.sum()
    ordered = jnp.nan_to_num(order.sort(x), nan=jnp.inf)
    start, centre = ordered[0], ordered[count // 2]
    extent = jnp.maximum(ordered[count - 1] - start, 1e-6)
    knots = jnp.linspace(start, start + extent, points)[:, None]
    reach = neighbourhood(ordered, count, span, knots)
    places = jnp.linspace(start, start + extent, _BINS) if binned else x
    kernel = tricube(jnp.abs(places - knots) / (reach + 1e-6 * extent))
    bins = jnp.round(jnp.where(used, (x - start) / extent, 0) * (_BINS - 1)).astype(jnp.int32)

    dx, y = jnp.where(used, x - centre, 0), jnp.where(used, y, 0)
    powers = jnp.stack([jnp.ones_like(dx), dx, dx**2, y, dx * y])

    def refit(_: int, state: tuple[jax.Array, Curve]) -> tuple[jax.Array, Curve]:
        robustness, last = state
        terms = powers * robustness
        if binned:
            terms = jax.ops.segment_sum(terms.T, bins, _BINS).T
        moments = terms @ kernel.T
        mx, mxx, my, mxy = moments[1:] / moments[0]
        spread = mxx - mx**2
        slope = jnp.where(spread > (1e-3 * extent) ** 2, (mxy - mx * my) / spread, 0)
        heights = my + slope * (knots[:, 0] - centre - mx)
        curve = last._replace(heights=jnp.where(moments[0] > 0, heights, last.heights))
        miss = jnp.abs(y - curve(x))
        miss /= 6 * order.median(miss) + 1e-12
        return jnp.where(miss < 1, (1 - miss**2) ** 2, 0), curve

    flat = Curve(start, extent / (points - 1), jnp.full(points, y.sum() / count))
    fitted: Curve = lax.fori_loop(0, iterations + 1, refit, (used.astype(jnp.float32), flat))[1]
    return fitted


def natural_spline(x: jax.Array, y: jax.Array, columns: int) -> jax.Array:
    """Fitted values of a natural cubic spline with `columns` parameters and knots at quantiles.

    Where only y is NaN, the feature takes no part but gets its prediction.
    """
    used = ~jnp.isnan(x) & ~jnp.isnan(y)
    shares = jnp.linspace(0, 1, columns)
    knots = jax.vmap(order.quantile, (None, 0))(jnp.where(used, x, jnp.nan), shares)
    extent = jnp.maximum(knots[-1] - knots[0], 1e-6)
    x, knots = (x - knots[0]) / extent, (knots[:-1, None] - knots[0]) / extent
    cubes = jnp.maximum(x - knots, 0) ** 3 - jnp.maximum(x - 1, 0) ** 3
    cubes /= jnp.maximum(1 - knots, 1e-6)
    fitted, y = jnp.zeros_like(y), jnp.where(used, y, 0)
    done: list[jax.Array] = []
    for column in (jnp.ones_like(x), x, *(cubes[:-1] - cubes[-1])):
        # Gram-Schmidt: normal equations lose too much in float32, and tied knots must drop out.
        column = jnp.where(jnp.isnan(x), 0, column)
        size = jnp.linalg.norm(used * column)
        for earlier in done:
            column -= (earlier @ (used * column)) * earlier
        length = jnp.linalg.norm(used * column)
        done.append(jnp.where(length > 1e-4 * size, column / length, 0))
        fitted += (done[-1] @ y) * done[-1]
    return fitted
