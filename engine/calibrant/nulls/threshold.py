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

_BUMPS = np.arange(-16, 17) / 4
"""The centres of the prior's components, in thresholds. Each is as wide as their spacing."""


def _posterior(estimate: Floats, error: Floats) -> Floats:
    """The chance of an effect, and then its mean and standard deviation. All is in thresholds.

    Estimates are more spread than effects are, and would put too many beyond the threshold. The
    prior is a spike at zero and the most likely smooth density. A rough one would have chance gaps
    beside the threshold, where most errors are made.
    """
    centres = np.r_[0, _BUMPS]
    variances = np.r_[0, np.full(len(_BUMPS), (_BUMPS[1] - _BUMPS[0]) ** 2)]
    inside = estimate.clip(_BUMPS[0], _BUMPS[-1])[:, None]
    total = variances + error[:, None] ** 2
    likelihood = np.exp(-((inside - centres) ** 2) / (2 * total)) / np.sqrt(total)
    start = np.r_[len(_BUMPS), np.ones(len(_BUMPS))]
    chances = signal.deconvolved(likelihood, start, np.ones(len(estimate)))
    trust, odds = variances / total, 1 - chances[:, 0]
    chances = chances[:, 1:] / chances[:, 1:].sum(axis=1, keepdims=True)
    means = (centres + trust * (inside - centres))[:, 1:]
    mean = (chances * means).sum(axis=1)
    variance = (chances * ((means - mean[:, None]) ** 2 + trust[:, 1:] * error[:, None] ** 2)).sum(
        1
    )
    return np.stack([odds, mean + estimate - inside[:, 0], np.sqrt(variance)])


@jax.jit
def beyond(effects: jax.Array, threshold: float) -> jax.Array:
    return jnp.where(jnp.abs(effects) <= threshold * (1 + 1e-5), 0, effects)


def half_on(plain: signal.Signal, threshold: float) -> signal.Signal:
    """As many effects again, which lie on the threshold: the nulls that are hardest to keep out."""
    if plain.odds.sum(axis=0).max() > 0.5:
        raise InputError(
            "With --threshold, --changed can be at most 0.5: as many features lie on the threshold."
        )
    every_other = np.arange(plain.odds.shape[1]) % 2
    sizes = np.where(every_other, plain.sizes, np.minimum(plain.sizes, threshold))
    return signal.Signal(2 * plain.odds, sizes)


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
        estimate = np.asarray(self.effects.estimate, np.float64)
        found = np.empty((3, len(estimate)))
        for band in signal.bands(np.asarray(self.effects.abundance)):
            terms = estimate[band] / self._threshold, self.error[band] / self._threshold
            found[:, band] = _posterior(*terms)
        chance, (mean, scatter) = found[0], found[1:] * self._threshold
        odds = np.stack([mean < 0, mean > 0]) * chance
        return signal.Signal(odds, np.abs([mean, mean]), scatter=scatter)

    def _make_signal(self, name: signal.Name) -> signal.Signal:
        if name == "matched":
            return self._real()
        if name == "none":
            real = self._real()
            return signal.Signal(real.odds, np.minimum(real.sizes, self._threshold))
        plain = super()._make_signal(name)
        if signal.size_of(name):
            return half_on(plain, self._threshold)
        if name == "strong":
            return plain._replace(sizes=plain.sizes + self._threshold)
        return half_on(plain._replace(sizes=plain.sizes + self._threshold), self._threshold)

    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        draws, effects = super().draw(null, planting, key, indices)
        return draws, beyond(effects, self._reported)

    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        lines = [f"A planted effect of at most {self._reported:g} either way counted as null."]
        lines += ["As many effects again lay on the threshold."] * bool(signal.size_of(planting))
        if planting == "standard":
            lines.append("That signal lay beyond the threshold, and as many effects lay on it.")
        return super().describe(names, planting) + lines
