"""NumPyro distributions that draw with the engine's samplers, which are far faster on a CPU."""

import jax
import jax.numpy as jnp
from numpyro import distributions

from calibrant.numerics import samplers


class Gamma(distributions.Gamma):  # type: ignore[misc]
    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        drawn = samplers.gamma(key, self.concentration, self.shape(sample_shape))
        return jnp.asarray(drawn / self.rate)


class Poisson(distributions.Poisson):  # type: ignore[misc]
    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        return samplers.poisson(key, jnp.broadcast_to(self.rate, self.shape(sample_shape)))
