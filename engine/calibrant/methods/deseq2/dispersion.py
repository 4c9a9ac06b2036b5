"""One feature's dispersion: a first guess, then the maximum of the Cox-Reid likelihood."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from calibrant.methods.glm import STEPS, Layout, fit_counts, log_determinant, weights
from calibrant.numerics.negative_binomial import dispersion_score
from calibrant.numerics.sums import combine, pairs, sums, unpack

LEAST = 1e-8
LEAST_MEAN = 0.5
_STEPS = 20
_TOLERANCE = 2e-3
"""Of the last step in the log dispersion. The error left after it is far smaller."""
_DOWN, _UP = 1 / 30, 8.0


def most(layout: Layout) -> float:
    return max(10.0, len(layout.matrix))


class Own(NamedTuple):
    """What a feature's own counts say, before any shrinkage."""

    dispersion: jax.Array
    coefficients: jax.Array
    """Of the means behind that estimate: linear if the design has only groups, else log-linear."""


class Normal(NamedTuple):
    """A prior for the log dispersion."""

    mean: jax.Array
    variance: jax.Array


def means(layout: Layout, coefficients: jax.Array, grouped: jax.Array) -> jax.Array:
    linear = layout.sizes * combine(layout.matrix, coefficients)
    return jnp.maximum(jnp.where(grouped, linear, layout.means(coefficients)), LEAST_MEAN)


def _by_moments(y: jax.Array, layout: Layout, linear: jax.Array) -> jax.Array:
    """The smaller of two estimates: around the linear fit, and around the overall mean."""
    samples, columns = layout.matrix.shape
    scaled = y / layout.sizes
    mean, fitted = layout.total(scaled) / samples, jnp.maximum(combine(layout.matrix, linear), 1)
    within = layout.total(((scaled - fitted) ** 2 - fitted) / fitted**2) / (samples - columns)
    variance = layout.total((scaled - mean) ** 2) / (samples - 1)
    overall = (variance - (1 / layout.sizes).mean() * mean) / mean**2
    return jnp.clip(jnp.minimum(within, overall), LEAST, most(layout))


class _Search(NamedTuple):
    at: jax.Array
    low: jax.Array
    high: jax.Array
    last: jax.Array
    last_pull: jax.Array
    moving: jax.Array
    steps: jax.Array


def maximise(
    y: jax.Array, layout: Layout, mean: jax.Array, start: jax.Array, prior: Normal | None = None
) -> jax.Array:
    """The local maximum uphill of `start`, within the bounds. A start at zero stays there.

    The step that Fisher scoring proposes is nearly linear in the dispersion, so its root is found
    by the secant method, inside a bracket. Only slopes are used: heights would need float64.
    """
    samples, columns = layout.matrix.shape
    products = pairs(layout.matrix)

    def pull(dispersion: jax.Array) -> jax.Array:
        weight = weights(mean, dispersion)
        score, system, change = sums(
            (layout.ones, dispersion_score(y, mean, dispersion)),
            (products, weight),
            (jnp.column_stack([products, layout.ones]), weight**2),
        )
        shrinking = jax.jvp(log_determinant, (unpack(system),), (unpack(change[:-1]),))[1]
        slope = score[0] + dispersion * shrinking / 2
        information = dispersion**2 * change[-1] * (1 - columns / samples) / 2
        if prior is not None:
            slope -= (jnp.log(dispersion) - prior.mean) / prior.variance
            information += 1 / prior.variance
        return jnp.asarray(dispersion * slope / information)

    def step(state: _Search) -> _Search:
        at, now = state.at, pull(state.at)
        low, high = jnp.where(now > 0, at, state.low), jnp.where(now > 0, state.high, at)
        rate = jnp.where(state.steps > 0, (state.last_pull - now) / (at - state.last), 1)
        to = jnp.where(rate > 0, at + now / rate, at * jnp.where(now > 0, 2, 1 / 2))
        to = jnp.clip(to, at * _DOWN, at * _UP)
        to = jnp.where((to >= low) & (to <= high), to, jnp.sqrt(low * high))
        to = jnp.where(state.moving & jnp.isfinite(now), jnp.clip(to, LEAST, most(layout)), at)
        return _Search(to, low, high, at, now, jnp.abs(to - at) > _TOLERANCE * at, state.steps + 1)

    zero = jnp.zeros_like(start)
    first = _Search(start, zero, zero + jnp.inf, zero, zero, start > LEAST, jnp.array(0))
    found: _Search = lax.while_loop(lambda s: s.moving.any() & (s.steps < _STEPS), step, first)
    return found.at


def own_estimate(y: jax.Array, layout: Layout, grouped: jax.Array) -> Own:
    linear = layout.project(y / layout.sizes)
    rough = _by_moments(y, layout, linear)

    def by_likelihood() -> jax.Array:
        steps = jnp.where(grouped, 0, STEPS)  # a whole batch at once takes both branches
        start = layout.guess(y)
        return fit_counts(y, layout, rough, start, floor=LEAST_MEAN, steps=steps, tolerance=1e-4)

    fit = lax.cond(grouped, lambda: linear, by_likelihood)
    best = maximise(y, layout, means(layout, fit, grouped), rough)

    # DESeq2 keeps the first guess unless the log likelihood, which is of the size of the total
    # count, gains a millionth of itself. The gain is that of a variance estimate on as many df.
    samples, columns = layout.matrix.shape
    count = layout.total(y)
    excess = (best - rough) / (rough + samples / count)
    gain = (samples - columns) / 2 * (excess - jnp.log1p(excess))
    return Own(jnp.where(gain < 1e-6 * count, rough, best), fit)
