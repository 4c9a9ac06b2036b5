"""The negative binomial likelihood of single counts, in forms that keep their digits in float32.

The variance is mean + dispersion * mean^2. Log-gamma terms reach 1e8 and cancel to about one, so
Stirling's formula is taken out of them by hand and only its small remainder is computed.
"""

import jax
import jax.numpy as jnp

POISSON = 1e-15
"""A dispersion that stands for zero."""
_SMALL = 0.1


def _shortfall(x: jax.Array) -> jax.Array:
    """x - log(1 + x), for x within `_SMALL` of zero."""
    return x**2 * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x * (1 / 5 - x * (1 / 6 - x / 7)))))


def _log(ratio: jax.Array, excess: jax.Array) -> jax.Array:
    """log(ratio), given also ratio - 1, which holds the digits that rounding takes near one."""
    return jnp.where(jnp.abs(excess) < _SMALL, excess - _shortfall(excess), jnp.log(ratio))


def _stirling(z: jax.Array) -> tuple[jax.Array, jax.Array]:
    """lgamma(z) less Stirling's formula, and its derivative: the series at z + 2 when z < 2."""
    near = z < 2
    inverse = 1 / jnp.where(near, z + 2, z)
    square = inverse**2
    value = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 2500)))
    slope = -square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square / 390)))
    stride = jnp.log(z * inverse)
    value += jnp.where(near, -(z + 0.5) * stride - jnp.log((z + 1) * inverse) - 2, 0)
    slope += jnp.where(near, -stride - inverse / 2 - (1.5 * z + 0.5) / (z * (z + 1)), 0)
    return value, slope


def deviance(y: jax.Array, mean: jax.Array, dispersion: jax.Array | float) -> jax.Array:
    seen, fitted = 1 + dispersion * y, 1 + dispersion * mean
    own, shared = 1 / (mean * seen), 1 / fitted
    first = jnp.where(y > 0, y * _log(y * fitted * own, (y - mean) * own), 0)
    second = _log(seen * shared, dispersion * (y - mean) * shared)
    return 2 * (first - second * (1 / dispersion))


def log_likelihood(y: jax.Array, mean: jax.Array, dispersion: jax.Array) -> jax.Array:
    """Up to a term in the count alone."""
    size = 1 / dispersion
    remainder = _stirling(y + size)[0] - _stirling(size)[0]
    return remainder - (jnp.log(1 + dispersion * y) + deviance(y, mean, dispersion)) / 2


def dispersion_score(y: jax.Array, mean: jax.Array, dispersion: jax.Array) -> jax.Array:
    """The derivative of the log likelihood in the log of the dispersion."""
    size = 1 / dispersion
    shared = 1 / (mean + size)
    gap = (y - mean) * shared
    misfit = jnp.where(jnp.abs(gap) < _SMALL, _shortfall(gap), gap - jnp.log((y + size) * shared))
    remainder = _stirling(y + size)[1] - _stirling(size)[1]
    return size * (misfit - remainder) - y / (2 * (y + size))
