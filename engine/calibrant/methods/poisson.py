"""Poisson regression. It ignores biological variation, so it shows what a conviction looks like."""

import jax
import jax.numpy as jnp

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.glm import Layout, fit_nested, log_p_of_deviance
from calibrant.methods.limma import varies
from calibrant.methods.normalise import library_sizes
from calibrant.methods.protocol import Result
from calibrant.numerics.blocks import in_blocks
from calibrant.numerics.negative_binomial import POISSON, deviance
from calibrant.numerics.tails import NORMAL


def poisson_test(y: jax.Array, layout: Layout, wanted: jax.Array, rare: bool = False) -> Result:
    """The likelihood ratio test of the wanted features."""

    def test(y: jax.Array) -> jax.Array:
        fit = fit_nested(y, layout, POISSON, layout.guess(y))
        # This equals the difference of the two fits' deviances, which can each be in the millions.
        gains = [layout.total(deviance(fit.mean, null, POISSON)) for null in fit.null_means]
        return jnp.stack([*gains, fit.estimate])

    found = jnp.where(wanted, in_blocks(test, y, wanted=wanted, rare=rare), jnp.nan)
    return Result(log_p_of_deviance(found[:-1], found[-1], layout, NORMAL), found[-1])


def poisson(y: jax.Array, model: Model, key: jax.Array) -> Result:
    sizes = library_sizes(y)
    return poisson_test(y, Layout.of(model, sizes / sizes.mean()), varies(y))


METHODS = (
    DeviceMethod(
        "poisson",
        """Poisson regression with TMM offsets and a likelihood ratio test, in Calibrant's own
        implementation. It ignores overdispersion.""",
        poisson,
        answers=("joint", "threshold"),
        needs_counts=True,
    ),
)
