"""From samples to independent units, on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrant.numerics.gaps import first_seen
from calibrant.study.units import Units

_MANY = 64
"""From this many units, a CPU adds up rows faster than it multiplies by their membership."""


class Pooling(NamedTuple):
    """`Units` as arrays."""

    of_sample: jax.Array
    first: jax.Array
    size: jax.Array
    compared: jax.Array
    basis: jax.Array

    def pool(self, y: jax.Array, counts: bool, gaps: bool = False) -> jax.Array:
        """Each unit's total counts, or its mean of other values. Rows per unit stay as they are.

        With `gaps`, it is the mean of the values that were seen, and NaN if none was.
        """
        if len(self.first) == len(y):
            return y
        if gaps:
            first = first_seen(y)
            sums = self.pool(jnp.nan_to_num(y - first), counts=True)
            return first + sums / self.pool(1.0 * ~jnp.isnan(y), counts=True)

        def by_product(y: jax.Array) -> jax.Array:
            member = self.of_sample == jnp.arange(len(self.first))[:, None]
            return (member if counts else member / self.size[:, None]) @ y

        def by_rows(y: jax.Array) -> jax.Array:
            sums = jax.ops.segment_sum(y, self.of_sample, len(self.first))
            return sums if counts else sums / self.size[:, None]

        if len(self.first) < _MANY:
            return by_product(y)
        return jnp.asarray(lax.platform_dependent(y, cpu=by_rows, default=by_product))


def pooling_of(units: Units) -> Pooling:
    _, first, size = np.unique(units.of_sample, return_index=True, return_counts=True)
    basis = np.linalg.qr(units.covariates)[0]
    return Pooling(*jax.device_put((units.of_sample, first, size, units.compared, basis)))
