"""The nulls of a test against a threshold: an effect no larger than it is planted, and is null."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.errors import InputError
from calibrant.methods.protocol import Draws
from calibrant.nulls import signal
from calibrant.nulls.family import Family
from calibrant.nulls.replace import Replacement
from calibrant.nulls.transformed import counts_behind
from calibrant.numerics.types import Floats
from calibrant.study import Study
from calibrant.study.study import RATIO_KINDS

_POINTS = 81


def _likely_sizes(estimate: Floats, error: Floats, threshold: float) -> Floats:
    """A posterior draw of each effect's size, under the most likely prior on the effects' scale.

    Estimates are more spread than effects are, and would put too many beyond the threshold. The
    grid reaches to three times that. Beyond it, and within a step, the estimate serves.
    """
    grid, step = np.linspace(-3 * threshold, 3 * threshold, _POINTS, retstep=True)
    grid = grid[:-1] + step / 2  # so that no point is on the threshold
    inside = estimate.clip(grid[0], grid[-1])[:, None]
    blurred = np.hypot(error, step / 2)[:, None]
    likelihood = np.exp(-(((inside - grid) / blurred) ** 2) / 2)
    chances = signal.deconvolved(likelihood, np.ones(len(grid)), np.ones(len(estimate)))
    chances *= np.abs(grid) >= np.minimum(2 * error[:, None], grid[-1])
    running = chances.cumsum(axis=1)
    u = np.random.default_rng(0).random((len(error), 1))
    drawn = np.abs(grid[(running < u * running[:, -1:]).sum(axis=1)])
    return np.where((np.abs(estimate) > grid[-1]) | (error < step), np.abs(estimate), drawn)


@jax.jit
def _beyond(effects: jax.Array, threshold: float) -> jax.Array:
    return jnp.where(jnp.abs(effects) <= threshold * (1 + 1e-5), 0, effects)


class Threshold(Replacement):
    claims = Family.claims

    def __init__(self, study: Study) -> None:
        if study.kind == "proportions":
            raise InputError(
                "On proportions an effect has no one size, so --threshold cannot be judged. Give "
                "the matrix as logits or M-values, and the threshold on that scale."
            )
        if counts_behind(study):
            raise InputError(
                "This matrix is counts with many zeros that were scaled or logged, on which an "
                "effect has no one size. To judge --threshold, give the counts."
            )
        super().__init__(study)
        self._reported = float(study.design.threshold or 0)
        self._threshold = self._reported * (np.log(2) if study.kind in RATIO_KINDS else 1)

    def _real(self) -> signal.Signal:
        real = super()._make_signal("matched")
        estimate, sizes = np.asarray(self.effects.estimate, np.float64), np.array(real.sizes)
        for band in signal.bands(np.asarray(self.effects.abundance)):
            likely = _likely_sizes(estimate[band], self.error[band], self._threshold)
            sizes[(estimate[band] > 0).astype(int), band] = likely
        return real._replace(sizes=sizes)

    def _make_signal(self, name: signal.Name) -> signal.Signal:
        if name == "matched":
            return self._real()
        if name == "none":
            real = self._real()
            return real._replace(sizes=np.minimum(real.sizes, self._threshold))
        plain = super()._make_signal(name)
        if name == "strong":
            return plain._replace(sizes=plain.sizes + self._threshold)
        every_other = np.arange(len(self.error)) % 2
        return signal.Signal(2 * plain.odds, plain.sizes * every_other + self._threshold)

    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        draws, effects = super().draw(null, planting, key, indices)
        return draws, _beyond(effects, self._reported)

    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        lines = [f"A planted effect of at most {self._reported:g} either way counted as null."]
        if planting == "standard":
            lines.append("That signal lay beyond the threshold, and as many effects lay on it.")
        return super().describe(names, planting) + lines
