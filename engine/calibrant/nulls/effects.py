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
from calibrant.numerics.sums import combine


class Effects(NamedTuple):
    """Per feature, on the study's symmetric scale: natural logs for counts and intensities."""

    estimate: AnyArray
    """For several levels, it has a row for each but the reference."""
    variances: AnyArray
    """What each level, or side of the contrast, adds to an estimate's variance."""
    df: AnyArray
    abundance: AnyArray
    counted: AnyArray
    """The share of the variance that is counting noise."""

    @property
    def uniforms(self) -> int:
        """How many a draw takes for each feature."""
        return len(self.variances) + len(self.variances) % 2

    @property
    def error(self) -> NDArray[np.float64]:
        """The standard error of the contrast in which it is largest."""
        return np.asarray(np.sqrt(np.sort(np.asarray(self.variances, np.float64), 0)[-2:].sum(0)))

    def draw(self, u: jax.Array, span: jax.Array, counts: bool) -> jax.Array:
        """A true effect from `uniforms` rows. `span` is the distance in x between two sides."""
        noise = jnp.vstack(student_pair(u[::2], u[1::2], jnp.asarray(self.df)))
        noise = noise[: len(self.variances)] * jnp.sqrt(self.variances)
        if counts:
            # A rate seen in few reads may be far smaller than it looks, but not far larger: bend
            # the counting noise into the log of a gamma variable.
            bend = span * jnp.maximum(self.counted, 1e-3)
            noise = noise * bend - self.variances * bend**2 / 3
            noise = jnp.where(noise > 0, 3 * jnp.log1p(noise / 3), noise - noise**2 / 6) / bend
        return self.estimate + noise[1:].reshape(self.estimate.shape) - noise[0]


def moved(tested: jax.Array, effects: jax.Array) -> jax.Array:
    """Samples by features: what effects add, given the tested columns."""
    return combine(tested, jnp.atleast_2d(effects))


def span_of(x: NDArray[Any], grouped: bool) -> float:
    centred = x - x.mean()
    return 1.0 if grouped else float(2 * (centred @ centred) / np.abs(centred).sum())
