"""The nulls of a factor with several levels, for a joint test or a family of contrasts.

All the levels are relabelled, or mirrored, at once. A planted effect leaves some of them alike, so
a feature may be null in one contrast and not in another.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.methods.protocol import Draws
from calibrant.nulls import signal
from calibrant.nulls.family import Family
from calibrant.nulls.replace import Replacement
from calibrant.study import Study


@jax.jit(static_argnums=1)
def of_hypotheses(effects: jax.Array, contrasts: tuple[tuple[int, int], ...]) -> jax.Array:
    """From each level's effect against the reference: the contrasts', or else the widest one."""
    means = jnp.pad(effects.reshape(len(effects), -1, effects.shape[-1]), ((0, 0), (1, 0), (0, 0)))
    if contrasts:
        return jnp.hstack([means[:, second] - means[:, first] for first, second in contrasts])
    return jnp.ptp(means, axis=1) * jnp.sign(means.argmax(axis=1) - means.argmin(axis=1))


def steps(levels: int, features: int) -> NDArray[np.float32]:
    """For each feature, one or more of the levels stand apart from the reference and the rest."""
    rng = np.random.default_rng(0)
    rank = rng.permuted(np.tile(np.arange(levels)[:, None], features), axis=0)
    raised = rank >= rng.integers(1, levels, features)
    return np.asarray(raised[1:] != raised[0], np.float32)


class Levels(Replacement):
    """The truth of a joint hypothesis is the largest difference between two levels."""

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        design = study.design
        self._contrasts = design.numbered_contrasts
        sized = not (design.joint or design.abundance)
        self.claims = (*Family.claims, "coverage") if sized else Family.claims

    def _make_signal(self, name: signal.Name) -> signal.Signal:
        plain, levels = super()._make_signal(name), len(self.study.design.levels or ())
        if plain.pattern is not None or levels == 2:
            return plain
        return plain._replace(pattern=steps(levels, len(self.error)))

    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        draws, effects = super().draw(null, planting, key, indices)
        return draws, of_hypotheses(effects, self._contrasts)

    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        alike = "Levels that cannot be told apart in a feature were given the same mean."
        return super().describe(names, planting) + [alike] * (planting == "matched")
