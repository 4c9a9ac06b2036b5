"""The posterior of each feature's true effect.

Subtracting a draw from it leaves an estimate that is a fresh draw from its null distribution,
while the real residuals, outliers and correlation stay as they are.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.methods.protocol import AnyArray
from calibrant.numerics.samplers import student_pair


class Effects(NamedTuple):
    """Per feature, on the study's symmetric scale: natural logs for counts and intensities."""

    estimate: AnyArray
    variances: AnyArray
    """What each side of the contrast adds to the estimate's variance."""
    df: AnyArray
    abundance: AnyArray
    counted: AnyArray
    """The share of the variance that is counting noise."""

    def draw(self, u: jax.Array, span: jax.Array, counts: bool) -> jax.Array:
        """A true effect from two uniforms. `span` is the distance in x between the two sides."""
        noise = jnp.stack(student_pair(u[0], u[1], jnp.asarray(self.df))) * jnp.sqrt(self.variances)
        if counts:
            # A rate seen in few reads may be far smaller than it looks, but not far larger: bend
            # the counting noise into the log of a gamma variable.
            bend = span * jnp.maximum(self.counted, 1e-3)
            noise = noise * bend - self.variances * bend**2 / 3
            noise = jnp.where(noise > 0, 3 * jnp.log1p(noise / 3), noise - noise**2 / 6) / bend
        return self.estimate + noise[1] - noise[0]


def span_of(x: NDArray[Any], grouped: bool) -> float:
    centred = x - x.mean()
    return 1.0 if grouped else float(2 * (centred @ centred) / np.abs(centred).sum())
