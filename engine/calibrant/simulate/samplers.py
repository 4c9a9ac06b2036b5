"""Samplers without rejection: a fixed amount of arithmetic per draw, which every device vectorises."""

import jax
import jax.numpy as jnp
from jax import lax

_SMALL_MEAN, _TERMS = 10, 30


def open_uniform(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Uniform on (0, 1), both ends excluded."""
    return jax.random.uniform(key, shape) + 2.0**-24


def binomial_quantile(u: jax.Array, trials: jax.Array, log_p: jax.Array) -> jax.Array:
    """The quantile of a binomial distribution, within 0.0003 of its true probability.

    The rarer outcome is counted. Small means add up its probabilities; larger ones use the
    Cornish-Fisher expansion with a correction for continuity.
    """
    success = jnp.exp(log_p)
    flipped = success > 0.5
    p = jnp.where(flipped, 1 - success, success)
    mean = trials * p
    u = jnp.where(flipped, 1 - u, u)

    # The margin keeps rounding in the running total from reading as a far tail.
    left = u * (1 - 2e-6)
    mass, odds, summed = jnp.exp(trials * jnp.log1p(-p)), p / (1 - p), jnp.zeros_like(u)
    for count in range(_TERMS):
        left -= mass
        summed += left > 0
        mass *= odds * (trials - count) * (1 / (count + 1))

    z = 2**0.5 * lax.erf_inv(2 * u - 1)
    pq = p * (1 - p)
    spread = jnp.sqrt(trials * pq)
    skew = (2 + 2 * p + (1 - 2 * p) * z**2) / 6
    third = z * (14 * pq - 2 - (1 + 2 * pq) * z**2) / (72 * spread)
    expanded = jnp.floor(mean + (spread * z + skew + third))
    rarer = jnp.clip(jnp.where(mean < _SMALL_MEAN, summed, expanded), 0, trials)
    return jnp.where(flipped, trials - rarer, rarer)


def thin(key: jax.Array, counts: jax.Array, log_kept: jax.Array) -> jax.Array:
    """Keep each read with probability exp(log_kept). A fraction of a read is scaled."""
    whole = jnp.floor(counts)
    kept = binomial_quantile(open_uniform(key, counts.shape), whole, log_kept)
    return kept + (counts - whole) * jnp.exp(log_kept)


def student_pair(u: jax.Array, v: jax.Array, df: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Two normal draws over one shared chi-square scale, from two uniforms, by the polar method."""
    radius = jnp.sqrt(df * jnp.expm1(-2 * jnp.log(u) / df))
    return radius * jnp.cos(2 * jnp.pi * v), radius * jnp.sin(2 * jnp.pi * v)
