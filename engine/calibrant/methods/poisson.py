"""Poisson regression. It ignores biological variation, so it shows what a conviction looks like."""

import jax
import jax.numpy as jnp

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.glm import fit_counts
from calibrant.methods.limma import varies
from calibrant.methods.normalise import library_sizes
from calibrant.methods.protocol import Result
from calibrant.numerics.linear import extend
from calibrant.numerics.tails import NORMAL, log_p_of_t


def poisson(y: jax.Array, model: Model, key: jax.Array) -> Result:
    matrix, length = extend(model.basis, model.x)
    fit = fit_counts(y, matrix, library_sizes(y))
    effect = jnp.where(varies(y), fit.coefficients[-1], jnp.nan)
    log_p = log_p_of_t(effect * jnp.sqrt(fit.precision), NORMAL)
    return Result(log_p, effect / (length * jnp.log(2)))


METHODS = (
    DeviceMethod(
        "poisson",
        "Poisson regression with TMM offsets and a Wald test. It ignores overdispersion.",
        poisson,
        needs_counts=True,
    ),
)
