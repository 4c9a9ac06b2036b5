"""The trend of negative binomial dispersions in abundance (McCarthy, Chen and Smyth 2012)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy.interpolate import CubicSpline

from calibrant.methods.edger.zeros import Support
from calibrant.methods.glm import Layout, fit_counts, log_determinant, weights
from calibrant.numerics.blocks import in_blocks
from calibrant.numerics.local_mean import local_means
from calibrant.numerics.negative_binomial import log_likelihood
from calibrant.numerics.sums import pairs, sums, unpack

_GRID = 0.1 * 2.0 ** np.arange(-10, 11, dtype=np.float32)
_LEAST_COUNT = 5
"""Features with a smaller total do not inform the trend."""
_PRIOR_COUNT = 2


class Trend(NamedTuple):
    dispersion: jax.Array
    abundance: jax.Array


def with_prior_count(y: jax.Array, layout: Layout, count: float) -> jax.Array:
    """Add a count that is scaled by library size, so that it moves no fold change from zero."""
    return y + count * layout.sizes / layout.sizes.mean()


def _profile(y: jax.Array, layout: Layout, support: Support) -> jax.Array:
    """The Cox-Reid adjusted profile log likelihood at each dispersion of the grid."""
    both = support.columns[:, None] & support.columns

    def at(start: jax.Array, point: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        dispersion, steps = point
        fit = fit_counts(y, layout, dispersion, start, steps=steps, tolerance=1e-2)
        mean = jnp.where(support.samples, layout.means(fit), 0)
        likelihood, system = sums(
            (layout.ones, log_likelihood(y, mean, dispersion)),
            (pairs(layout.matrix), weights(mean, dispersion)),
        )
        system = jnp.where(both, unpack(system), jnp.eye(len(both))[..., None])
        return fit, likelihood[0] - log_determinant(system) / 2

    # Each fit but the first starts from its neighbour, and is all but there after one step.
    steps = jnp.array([20] + [1] * (len(_GRID) - 1))
    profile = lax.scan(at, layout.guess(y), (jnp.asarray(_GRID), steps))[1]
    return jnp.where(support.df > 0, profile - profile[len(_GRID) // 2], 0)


def _peak(profiles: jax.Array) -> jax.Array:
    """The dispersion at the maximum of a cubic spline through each column."""
    places = np.arange(len(_GRID))
    slopes = CubicSpline(places, np.eye(len(_GRID)))(places, 1).astype(np.float32) @ profiles

    def row(values: jax.Array, index: jax.Array) -> jax.Array:
        return jnp.take_along_axis(values, index[None], axis=0)[0]

    best = jnp.argmax(profiles, axis=0)
    left = jnp.clip(best - (row(slopes, best) < 0), 0, len(_GRID) - 2)
    rise = row(profiles, left + 1) - row(profiles, left)
    first, last = row(slopes, left), row(slopes, left + 1)
    square, cube = 3 * rise - 2 * first - last, first + last - 2 * rise
    offset = first / (jnp.sqrt(square**2 - 3 * cube * first) - square)
    place = jnp.where((offset >= 0) & (offset <= 1), left + offset, best)
    return jnp.asarray(_GRID[0] * 2**place)


def _abundance(y: jax.Array, layout: Layout, dispersion: jax.Array) -> jax.Array:
    """Average log CPM, up to a shift and a scale, which no trend depends on."""
    y = with_prior_count(y, layout, _PRIOR_COUNT)
    intercept = layout._replace(matrix=layout.ones)
    start = jnp.log(layout.total(y) / layout.sizes.sum())
    return fit_counts(y, intercept, dispersion, start[None])[0]


def dispersion_trend(y: jax.Array, layout: Layout, support: Support, tested: jax.Array) -> Trend:
    """For each feature, the dispersion that best fits the features of similar abundance."""
    used = tested & (layout.total(y) >= _LEAST_COUNT)
    used = jnp.where(used.any(), used, tested)
    profiles = in_blocks(lambda y, part: _profile(y, layout, part), y, support, wanted=used)
    common = _peak(profiles.sum(axis=1, keepdims=True))[0]
    abundance = in_blocks(lambda y: _abundance(y, layout, common), y, wanted=tested)
    span = jnp.minimum(0.25 + 0.75 * jnp.sqrt(50 / used.sum()), 1)
    at = jnp.where(used, abundance, -jnp.inf)
    shared = local_means(jnp.where(used, abundance, jnp.nan), profiles, span, at)
    return Trend(jnp.where(jnp.isnan(shared[0]), common, _peak(shared)), abundance)
