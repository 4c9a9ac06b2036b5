"""The mean of some features as one score per unit, and a sound interval for the effect on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.errors import InputError, some
from calibrant.methods.normalise import library_sizes
from calibrant.methods.pooling import Pooling, pooling_of
from calibrant.methods.wald import half_width
from calibrant.nulls.scales import Scale, scale_of
from calibrant.numerics.linear import extend
from calibrant.study import Study
from calibrant.study.pools import pools_of


def places_of(study: Study, features: Sequence[str]) -> NDArray[np.intp]:
    """Where the features are among the varying ones; -1 for one that is constant."""
    ids = study.data.index
    if strangers := [name for name in features if name not in ids]:
        raise InputError(
            f"The rule names {some(strangers)}, which the data does not have. Use the data's own "
            f"ids, such as '{ids[0]}'."
        )
    return np.asarray(ids[study.varying].get_indexer(list(features)), np.intp)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Logs:
    """From a draw to one row per unit, on the scale on which effects are planted."""

    pooling: Pooling
    floor: jax.Array

    def of(self, y: jax.Array, scale: Scale) -> jax.Array:
        if scale == "counts":
            y = self.pooling.pool(y, counts=True)
            sizes = library_sizes(y)
            return jnp.log2(y / sizes * sizes.mean() + self.floor)
        return self.pooling.pool(jnp.log2(y + self.floor) if scale == "ratios" else y, False)


def logs_of(study: Study) -> Logs:
    ratios = scale_of(study) == "ratios"
    floor = np.quantile(study.y[study.y > 0], 0.01) / 2 if ratios else 0.5
    return Logs(pooling_of(pools_of(study)), jnp.float32(floor))


class Contrast(NamedTuple):
    """The effect of the tested variable on a score, with an error that allows unequal variances.

    That is the HC2 error with Bell and McCaffrey's degrees of freedom: the paired t-test for
    pairs, and close to Welch's for two groups.
    """

    matrix: jax.Array
    pull: jax.Array
    """Each unit's weight in the estimate."""
    weight: jax.Array
    """The weight of each unit's residual in the error."""
    df: jax.Array

    def estimate(self, score: jax.Array) -> jax.Array:
        return self.pull @ (score - score[0])

    def residuals(self, score: jax.Array) -> jax.Array:
        score = score - score[0]
        return score - self.matrix @ (self.matrix.T @ score)

    def error(self, score: jax.Array) -> jax.Array:
        return jnp.sqrt(self.weight**2 @ self.residuals(score) ** 2)

    def interval(self, score: jax.Array, level: float) -> jax.Array:
        """The estimate and its two ends, along the first axis."""
        estimate = self.estimate(score)
        half = half_width(self.error(score), self.df, level)
        return jnp.stack([estimate, estimate - half, estimate + half])


@jax.jit
def contrast_of(basis: jax.Array, x: jax.Array) -> Contrast:
    matrix, length = extend(basis, x)
    pull, leverage = matrix[:, -1] / length, (matrix**2).sum(axis=1)
    squares = pull**2 / jnp.maximum(1 - leverage, 1e-4)
    shares = squares / (pull @ pull)
    spread = shares**2 @ (1 - 2 * leverage) + jnp.sum(((matrix.T * shares) @ matrix) ** 2)
    return Contrast(matrix, pull, jnp.sqrt(squares), 1 / spread)


def real_logs(study: Study, places: NDArray[np.intp]) -> tuple[jax.Array, Contrast]:
    """Units by these features in the real data, and the real contrast."""
    units, table, logs = pools_of(study), study.sparse, logs_of(study)
    y = table.sums(table.counts, units.of_sample) if table else study.y
    values = jax.jit(Logs.of, static_argnums=2)(logs, y, scale_of(study))
    return values[:, places], contrast_of(logs.pooling.basis, units.x)
