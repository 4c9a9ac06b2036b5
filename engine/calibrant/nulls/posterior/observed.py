"""What the observed numbers say of the latent values behind them.

A latent value is a log rate for counts, and otherwise the value on its symmetric scale, whether or
not it was measured. Its prior is normal, with a mean and a variance that the fit supplies.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri_exp

from calibrant.nulls.posterior.detection import Detection, first_guess, fit_detection, mills
from calibrant.numerics.types import Floats

_TRACE = 0.005
"""The weight that a gap always has. It keeps a fit finite where a whole group is missing."""


class Working(NamedTuple):
    """The observations as a weighted regression sees them, near the current fit."""

    residual: Floats
    square: Floats
    """What each adds to the sum of squares."""
    noise: Floats | float
    """The variance of the measurement itself."""
    presence: Floats | float
    """How much of an observation each is: 1 if it was measured, and else less."""


@dataclass(frozen=True)
class Measured:
    """Values that were all measured."""

    values: Floats

    def of(self, features: NDArray[np.intp]) -> Self:
        return replace(self, values=self.values[:, features].astype(np.float64))

    @property
    def start(self) -> Floats:
        """Rough latent values."""
        return self.values

    @cached_property
    def abundance(self) -> Floats:
        return np.asarray(self.start.mean(axis=0))

    def working(self, mean: Floats, variance: Floats) -> Working:
        residual = self.values - mean
        return Working(residual, residual**2, 0.0, 1.0)

    def refitted(self, mean: Floats, variance: Floats) -> Self:
        """With a better account of its gaps, if it has any."""
        return self

    def gaps_like(self, mean: Floats, variance: Floats) -> Detection | None:
        """How to make gaps like the real ones."""
        return None

    def log_total(self, mean: Floats, variance: Floats) -> Floats:
        return np.zeros(mean.shape[1])

    def latent(self, rng: np.random.Generator, mean: Floats, variance: Floats) -> Floats:
        """A draw of the latent values."""
        return self.values


@dataclass(frozen=True)
class Incomplete(Measured):
    """Values with NaN where nothing was measured."""

    detection: Detection | None = None
    """None until it has been fitted: the gaps then say nothing."""
    own_limits: bool = False
    """Whether each feature has a sharp limit of its own, just under its lowest seen value."""

    @cached_property
    def gaps(self) -> NDArray[np.bool_]:
        return np.isnan(self.values)

    @cached_property
    def start(self) -> Floats:
        seen = np.sum(~self.gaps, axis=0)
        typical = np.nansum(self.values, axis=0) / np.maximum(seen, 1)
        return np.where(self.gaps, np.where(seen, typical, typical[seen > 0].min()), self.values)

    @cached_property
    def _detection(self) -> Detection | None:
        if not self.own_limits:
            return self.detection
        lowest = np.fmin.reduce(self.values) - 1e-3 * self.start.std(axis=0)
        limit = np.where(self.gaps.any(axis=0), lowest, -1e6)
        return Detection(limit[None], np.array(0.0), np.zeros((len(self.values), 1)))

    def _censoring(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats, Floats]:
        """The probability that a gap is due to the limit; the limit as a z score; and its scale."""
        if not (detection := self._detection):
            return np.zeros_like(mean), np.zeros_like(mean), np.sqrt(variance)
        by_chance, by_limit = detection.causes(mean, variance)
        scale = np.sqrt(detection.width**2 + variance)
        z = np.clip((detection.limit - mean) / scale, -30, 30)
        return by_limit / (by_limit + by_chance), z, scale

    def working(self, mean: Floats, variance: Floats) -> Working:
        censored, z, scale = self._censoring(mean, variance)
        ratio = mills(z)
        shift = -censored * ratio * variance / scale
        presence = censored * ratio * (z + ratio) * variance / scale**2 + _TRACE
        apart = self.start - mean
        return Working(
            np.where(self.gaps, (shift + _TRACE * apart) / presence, apart),
            np.where(self.gaps, shift, apart) ** 2,
            0.0,
            np.where(self.gaps, presence, 1),
        )

    def refitted(self, mean: Floats, variance: Floats) -> Self:
        if self.own_limits or not self.gaps.any():
            return self
        gaps, spread = 1.0 * self.gaps, float(np.sqrt(np.median(variance)))
        start = self.detection or first_guess(self.start, gaps, spread)
        found = replace(self, detection=fit_detection(start, self.start, gaps, mean, variance))
        unexplained = found._censoring(mean, variance)[0][self.gaps].mean() < 0.5
        return replace(found, own_limits=unexplained and self._cut_off())

    def _cut_off(self) -> bool:
        """Whether, in features with gaps, the lowest values crowd as they do at a sharp limit."""
        seen = np.sum(~self.gaps, axis=0)
        some = (seen >= 5) & (seen < len(self.values))
        ordered, last = np.sort(self.values[:, some], axis=0), seen[some][None] - 1
        top = np.take_along_axis(ordered, last, 0) - np.take_along_axis(ordered, last - 1, 0)
        crowded = np.sum(ordered[1] - ordered[0] < top)
        return bool(crowded > 0.56 * some.sum() + np.sqrt(some.sum()))

    def gaps_like(self, mean: Floats, variance: Floats) -> Detection | None:
        by_chance = self.gaps * (1 - self._censoring(mean, variance)[0])
        return self._detection and self._detection.by_feature(by_chance)

    def latent(self, rng: np.random.Generator, mean: Floats, variance: Floats) -> Floats:
        censored, z, scale = self._censoring(mean, variance)
        z = np.where(rng.random(mean.shape) < censored, z, np.inf)
        below = ndtri_exp(np.log1p(-rng.random(mean.shape)) + log_ndtr(z))
        rest = np.sqrt(np.maximum(variance * (1 - variance / scale**2), 0))
        drawn = mean + below * variance / scale + rest * rng.standard_normal(mean.shape)
        return np.where(self.gaps, drawn, self.values)


def chance_of_zero(rate: Floats, dispersion: Floats) -> Floats:
    """Under the negative binomial distribution."""
    return np.asarray(np.exp(-np.log1p(dispersion * rate) / dispersion))


@dataclass(frozen=True)
class Counted(Measured):
    """Poisson counts of latent rates."""

    prior_share: Floats
    """Of a read, added to each unit while fitting, so that a group with no read has a rate."""
    dropouts: bool = False
    """Whether some zeros are gaps."""
    detection: Detection | None = None

    @cached_property
    def _padded(self) -> Floats:
        return np.asarray(self.values + self.prior_share)

    @cached_property
    def start(self) -> Floats:
        level = self._padded.mean(axis=0)
        logs = np.log(self._padded + 0.1 * level)
        return np.asarray(np.where((self.values == 0) & self.dropouts, np.log(level), logs))

    @cached_property
    def abundance(self) -> Floats:
        return np.asarray(np.log(self._padded.mean(axis=0)))

    def _dropped(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The probability that a value was lost by chance, and that it was lost at all."""
        by_chance, by_limit = (
            self.detection.causes(mean, variance) if self.detection else (np.array(0.1), 0.0)
        )
        lost = by_chance + by_limit
        zero = lost + (1 - lost) * chance_of_zero(np.exp(mean), np.clip(variance, 1e-3, 4))
        share = (self.values == 0) / zero
        return by_chance * share, lost * share

    def working(self, mean: Floats, variance: Floats) -> Working:
        """The residual is linear where reads are few, and logarithmic elsewhere.

        The switch is at one over the dispersion, where its bias does not depend on the mean.
        """
        rate = np.exp(mean)
        knee = rate + 1 / np.clip(variance, 1e-3, 2)
        residual = np.log1p((self._padded - rate) / knee) * knee / rate
        if not self.dropouts:
            return Working(residual, residual**2, 1 / rate, 1.0)
        counted = 1 - self._dropped(mean, variance)[1]
        presence = counted + _TRACE * (1 - counted)
        pulled = counted * residual + (presence - counted) * (self.start - mean)
        return Working(pulled / presence, counted * residual**2, 1 / rate, presence)

    def refitted(self, mean: Floats, variance: Floats) -> Self:
        if not self.dropouts:
            return self
        gaps = 1.0 * (self.values == 0)
        natural = chance_of_zero(np.exp(mean), np.clip(variance, 1e-3, 4))
        start = self.detection or first_guess(mean, gaps, 1.0)
        found = fit_detection(start, mean, gaps, mean, np.maximum(variance, 0.01), natural)
        return replace(self, detection=found)

    def gaps_like(self, mean: Floats, variance: Floats) -> Detection | None:
        if not self.detection:
            return None
        rate = np.exp(mean)
        # Where a zero is likely anyway, the values that were not zero are evidence too.
        unknown = chance_of_zero(rate, np.clip(variance, 1e-3, 4)) > 0.5
        lost = np.where(unknown, self.detection.chance, self._dropped(mean, variance)[0])
        return self.detection.by_feature(lost)

    def log_total(self, mean: Floats, variance: Floats) -> Floats:
        lost = self._dropped(mean, variance)[1] * np.exp(mean) if self.dropouts else 0
        return np.asarray(np.log((self.values + lost).sum(axis=0)))

    def latent(self, rng: np.random.Generator, mean: Floats, variance: Floats) -> Floats:
        """From the gamma posterior of each rate."""
        rate, shape = np.exp(mean), 1 / np.clip(variance, 1e-8, 4)
        counted = np.array(True)
        if self.dropouts:
            counted = rng.random(mean.shape) >= self._dropped(mean, variance)[1]
        drawn = rng.standard_gamma(shape + self.values) / (shape / rate + counted)
        # All rates that are too low to give a read look alike.
        return np.asarray(np.log(np.maximum(drawn, 0.05 * np.minimum(rate, 1))))


def has_dropouts(counts: Floats, groups: Floats) -> bool:
    """Whether zeros are common where the other counts of their group rule them out."""
    depth, seen = counts.sum(axis=1, keepdims=True), counts > 0
    rate = depth * (groups @ (groups.T @ counts / (groups.T @ (depth * seen) + 1e-9)))
    df = np.maximum(seen.sum(axis=0) - groups.shape[1], 1)
    excess = ((counts - rate) ** 2 - rate) / (rate + 1e-9) ** 2
    own = np.sum(excess, axis=0, where=seen) / df
    deep = counts.mean(axis=0) > 5
    if not deep.any():
        return False
    # Without its zeros, and in a few samples, a feature's dispersion comes out too low.
    expected = chance_of_zero(rate, 1.5 * np.maximum(own, max(np.quantile(own[deep], 0.8), 0.01)))
    telling = expected < 0.005
    zeros = np.count_nonzero(telling & ~seen)
    return bool(zeros > max(0.003 * telling.sum() + 3 * expected[telling].sum(), 4))
