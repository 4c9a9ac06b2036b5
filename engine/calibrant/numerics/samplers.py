"""Samplers that take a fixed amount of arithmetic per draw, so that every device vectorises."""

import jax
import jax.numpy as jnp
from jax import lax

_SMALL_MEAN, _TERMS = 10, 30


def open_uniform(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Uniform on (0, 1), both ends excluded."""
    return jax.random.uniform(key, shape) + 2.0**-24


def normal_of(u: jax.Array) -> jax.Array:
    """The standard normal quantile."""
    return 2**0.5 * lax.erf_inv(2 * u - 1)


def _count_quantile(
    u: jax.Array, mean: jax.Array, none: jax.Array, p: jax.Array | float = 0.0
) -> jax.Array:
    """The quantile of a binomial count with this mean, within 0.0003 of its true probability.

    `none` is the probability of zero, and `p` that of one trial: zero for a Poisson count. Small
    means add up the probabilities; larger ones use the Cornish-Fisher expansion with a correction
    for continuity.
    """
    # The margin keeps rounding in the running total from reading as a far tail.
    left, mass, summed = u * (1 - 2e-6), none, jnp.zeros_like(u)
    first, odds = mean / (1 - p), p / (1 - p)
    for count in range(_TERMS):
        left -= mass
        summed += left > 0
        mass *= first * (1 / (count + 1)) - odds * (count / (count + 1))

    z, pq, spread = normal_of(u), p * (1 - p), jnp.sqrt(mean * (1 - p))
    skew = (2 + 2 * p + (1 - 2 * p) * z**2) / 6
    third = z * (14 * pq - 2 - (1 + 2 * pq) * z**2) / (72 * spread)
    expanded = jnp.maximum(jnp.floor(mean + (spread * z + skew + third)), 0)
    return jnp.where(mean < _SMALL_MEAN, summed, expanded)


def binomial_quantile(u: jax.Array, trials: jax.Array, log_p: jax.Array) -> jax.Array:
    """The rarer outcome is counted."""
    success = jnp.exp(log_p)
    flipped = success > 0.5
    p, u = jnp.where(flipped, 1 - success, success), jnp.where(flipped, 1 - u, u)
    rarer = jnp.minimum(_count_quantile(u, trials * p, jnp.exp(trials * jnp.log1p(-p)), p), trials)
    return jnp.where(flipped, trials - rarer, rarer)


def thin(key: jax.Array, counts: jax.Array, log_kept: jax.Array) -> jax.Array:
    """Keep each read with probability exp(log_kept). A fraction of a read is scaled."""
    whole = jnp.floor(counts)
    kept = binomial_quantile(open_uniform(key, counts.shape), whole, log_kept)
    return kept + (counts - whole) * jnp.exp(log_kept)


def rescale(key: jax.Array, counts: jax.Array, log_factor: jax.Array) -> jax.Array:
    """Thin the counts where the factor is below one. Elsewhere multiply, and round at random."""
    raised = jnp.floor(counts * jnp.exp(log_factor) + open_uniform(key, counts.shape))
    return jnp.where(log_factor > 0, raised, thin(key, counts, jnp.minimum(log_factor, 0)))


def student_pair(u: jax.Array, v: jax.Array, df: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Two normal draws over one shared chi-square scale, from two uniforms, by the polar method."""
    radius = jnp.sqrt(df * jnp.expm1(-2 * jnp.log(u) / df))
    return radius * jnp.cos(2 * jnp.pi * v), radius * jnp.sin(2 * jnp.pi * v)


def gamma(
    key: jax.Array, shape: jax.Array, size: tuple[int, ...], *, log: bool = False
) -> jax.Array:
    """Marsaglia and Tsang's method, with three proposals. Logs keep tiny shapes apart.

    At most one draw in 400 gets to the third, which is taken untested: it is itself within a few
    percent of the distribution.
    """
    u = open_uniform(key, (6, *size))
    boosted = shape < 1
    d = jnp.where(boosted, shape + 1, shape) - 1 / 3
    drawn = None
    for index in range(3):
        z = normal_of(u[index])
        step = jnp.maximum(z / jnp.sqrt(9 * d), -0.999)
        # The log of the acceptance probability cancels badly for small steps; its series does not.
        exact = 3 * jnp.log1p(step) - step * (3 - step * (1.5 - step))
        log_accept = d * jnp.where(jnp.abs(step) < 0.05, step**4 * (0.6 * step - 0.75), exact)
        drawn = (
            step if drawn is None else jnp.where(jnp.log(u[2 + index]) < log_accept, step, drawn)
        )
    assert drawn is not None
    logs = jnp.log(d) + 3 * jnp.log1p(drawn) + jnp.where(boosted, jnp.log(u[5]) / shape, 0)
    return logs if log else jnp.exp(logs)


def poisson(key: jax.Array, mean: jax.Array) -> jax.Array:
    return _count_quantile(open_uniform(key, mean.shape), mean, jnp.exp(-mean))


def negative_binomial(key: jax.Array, mean: jax.Array, dispersion: jax.Array) -> jax.Array:
    """Counts with variance mean + dispersion * mean^2."""
    first, second = jax.random.split(key)
    return poisson(second, mean * dispersion * gamma(first, 1 / dispersion, mean.shape))
