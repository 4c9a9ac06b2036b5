"""Which effects to plant."""

from typing import Any, Literal, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr

from calibrant.numerics.samplers import normal_of
from calibrant.numerics.types import Floats

Name = Literal["matched", "standard", "strong", "none"]

_GRID = np.array([-10, -8, -6.5, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6.5, 8, 10])
_MOST_PLANTED = 0.8


class Signal(NamedTuple):
    """A row for falls and a row for rises, by features."""

    odds: Floats
    """The probability of each."""
    sizes: Floats
    """Per unit of the tested variable, on the study's symmetric scale."""
    pattern: Floats | None = None
    """For several levels, each one's share of the effect: a row for each but the reference."""
    scatter: Floats | None = None
    """The standard deviation of a feature's effect from one replicate to the next."""

    def _by_level(self, effects: Any) -> Any:
        return effects if self.pattern is None else effects * self.pattern

    def plant(self, u: jax.Array, index: jax.Array) -> jax.Array:
        """One replicate's effects, from a uniform per feature."""
        rise = jnp.where(u > 1 - self.odds[1], self.sizes[1], 0)
        effects = jnp.where(u < self.odds[0], -self.sizes[0], rise)
        if self.scatter is not None:  # given its direction, u is uniform again
            again = jnp.where(u < self.odds[0], u / self.odds[0], (1 - u) / self.odds[1])
            effects += (effects != 0) * self.scatter * normal_of(again.clip(1e-4, 1 - 1e-4))
        return jnp.asarray(self._by_level(effects))

    @property
    def expected(self) -> Floats:
        """Each feature's mean effect."""
        return np.asarray(self._by_level(np.array([-1, 1]) @ (self.odds * self.sizes)))


class Chosen(NamedTuple):
    """Effects that were drawn beforehand, for the replicates at `indices`."""

    effects: Floats
    indices: NDArray[np.int32]

    def plant(self, u: jax.Array, index: jax.Array) -> jax.Array:
        return jnp.asarray(self.effects)[jnp.argmax(self.indices == index)]


Planting = Signal | Chosen


def sized(effect: float, changed: float) -> Name:
    """The name of one size of effect, as methods report it, in a share of the features."""
    return cast(Name, f"effect={float(effect)!r} changed={float(changed)!r}")


def size_of(name: str) -> tuple[float, ...]:
    """What `sized` was given. Nothing for any other name."""
    return tuple(float(each.partition("=")[2]) for each in name.split() if "=" in each)


def either_way(share: Floats, size: Floats | float) -> Signal:
    """Each feature changes with the probability `share`, as often up as down."""
    odds = np.stack([share, share]) / 2
    return Signal(odds, size * np.ones_like(odds))


def none(features: int) -> Signal:
    return either_way(np.zeros(features), 0)


def standard(error: Floats) -> Signal:
    """For a method that reports nothing on the real data, and so has no operating point."""
    return either_way(np.full(len(error), 0.1), 5 * error)


def strong(measurable: NDArray[np.bool_], size: Floats | float) -> Signal:
    """Effects that any real test recovers, in a tenth of the features that allow it."""
    return either_way(measurable * np.clip(3 / measurable.sum(), 0.1, 0.5), size)


def bands(abundance: Floats) -> list[NDArray[np.intp]]:
    """Features of like abundance, which share a prior on their effects."""
    return np.array_split(np.argsort(abundance), np.clip(len(abundance) // 1000, 1, 8))


def deconvolved(likelihood: Floats, start: Floats, count: NDArray[Any]) -> Floats:
    """Each row's posterior under the most likely prior, if it was seen `count` times."""
    prior = start.copy()
    for _ in range(200):
        prior *= (count / (likelihood @ prior)) @ likelihood / count.sum()
    return np.asarray(likelihood * prior / (likelihood @ prior)[:, None])


def _deconvolve(score: Floats) -> Floats:
    """Each normal score's posterior over `_GRID`, under the most likely prior on it."""
    levels, level, count = np.unique(score.round(1), return_inverse=True, return_counts=True)
    likelihood = np.exp(-((levels[:, None] - _GRID) ** 2) / 2)
    return deconvolved(likelihood, np.where(_GRID == 0, len(_GRID), 1.0), count)[level]


def matched(
    estimate: Floats, error: Floats, df: Floats, abundance: Floats
) -> tuple[Signal, Floats]:
    """The real effects, each with the probability that it is one; and that of no effect at all.

    Effects under two standard errors count as none: they cannot be told from correlated noise, and
    would mostly turn false discoveries into true ones. In their own features, the effects shift a
    library's composition as far as the real ones do, and control genes stay controls.
    """
    t = estimate / error
    score = -np.sign(t) * np.maximum(ndtri(stdtr(df, -np.abs(t))), -_GRID[-1])
    posterior = np.empty((len(t), len(_GRID)))
    for band in bands(abundance):
        posterior[band] = _deconvolve(score[band])
    signs = np.stack([_GRID <= -2, _GRID >= 2])
    odds = signs @ posterior.T
    sizes = (signs * np.abs(_GRID)) @ posterior.T / np.maximum(odds, 1e-300)
    sizes += np.stack([t < 0, t > 0]) * (np.abs(t) - np.abs(score))
    odds *= _MOST_PLANTED / max(odds.sum(axis=0).mean(), _MOST_PLANTED)
    return Signal(odds, sizes * error), posterior[:, len(_GRID) // 2]
