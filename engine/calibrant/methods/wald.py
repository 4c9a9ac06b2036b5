"""A test and a confidence interval from an estimate and its standard error."""

import jax
import jax.numpy as jnp
from jax import lax

from calibrant.methods.protocol import Result
from calibrant.numerics.tails import log_p_of_t


def wald(estimate: jax.Array, error: jax.Array, df: jax.Array | float) -> Result:
    """A NaN error means not tested."""
    df = jnp.broadcast_to(df, estimate.shape)
    return Result(log_p_of_t(estimate / error, df), estimate, error=error, df=df)


@jax.jit
def half_width(error: jax.Array, df: jax.Array, level: float) -> jax.Array:
    """Of the interval that misses the truth at the rate `level`."""

    def narrow(step: int, log_t: jax.Array) -> jax.Array:
        short = log_p_of_t(jnp.exp(log_t), df) > jnp.log(level)
        return log_t + jnp.where(short, 8, -8) * 0.5**step

    return error * jnp.exp(lax.fori_loop(0, 22, narrow, jnp.zeros(df.shape)))
