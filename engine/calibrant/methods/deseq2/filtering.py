"""Independent filtering (Bourgon, Gentleman and Huber 2010)."""

import jax
import jax.numpy as jnp

from calibrant.evidence.multiplicity import discoveries
from calibrant.numerics import order
from calibrant.numerics.smooth import lowess

_THRESHOLDS = 50


def independent_filter(log_p: jax.Array, mean: jax.Array, level: float) -> jax.Array:
    """The features above the lowest quantile of the mean that gives nearly the most discoveries.

    Nearly is within one residual standard deviation of the peak of a smooth through the counts.
    """
    absent = jnp.mean(mean == 0)
    shares = jnp.linspace(absent, jnp.where(absent < 0.95, 0.95, 1), _THRESHOLDS)
    places = jnp.arange(len(mean), dtype=jnp.float32)
    thresholds = jnp.interp(shares * (len(mean) - 1), places, order.sort(mean))

    def count(threshold: jax.Array) -> jax.Array:
        return discoveries(jnp.where(mean >= threshold, log_p, jnp.nan), level, "bh").sum()

    found = jax.vmap(count)(thresholds).astype(jnp.float32)
    steps = jnp.arange(_THRESHOLDS, dtype=jnp.float32)
    smooth = lowess(steps, found, span=0.2, points=_THRESHOLDS).heights
    enough = smooth.max() - jnp.sqrt(jnp.mean((found - smooth) ** 2, where=found > 0))
    chosen = jnp.where(found.max() > 10, jnp.argmax(found > enough), 0)
    return (mean >= thresholds[chosen]) & ~jnp.isnan(log_p)
