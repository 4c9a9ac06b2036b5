"""Why a value was not measured: it fell below its sample's limit, or was lost by chance.

A floor is a sharp limit, the missing values of mass spectrometry have a soft one, and dropouts and
broken pairs are losses by chance. One selection model (Heckman 1979) covers them all:

    P(gap | value) = chance + (1 - chance) * Phi((limit - value) / width)
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_ndtr, logit, ndtr

from calibrant.numerics.types import Floats

_MOST_CHANCE = 0.98
_ENOUGH = 25_000
"""Values to fit the model to."""


def mills(z: Floats) -> Floats:
    """The normal density over the normal distribution function."""
    return np.asarray(np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi))


def _in_blocks(lost: Floats) -> bool:
    """Whether the losses are correlated between samples, beyond the features' own rates."""
    lost = lost[:, :: max(lost.shape[1] // 1000, 1)]
    rest = lost - np.outer(lost.sum(axis=1), lost.sum(axis=0)) / (lost.sum() + 1e-9)
    rest = rest[lost.sum(axis=1) >= 10]
    if len(rest) < 4:
        return False
    rest /= np.linalg.norm(rest, axis=1, keepdims=True) + 1e-9
    edge = (1 + np.sqrt(len(rest) / rest.shape[1])) ** 2 * len(rest) / (len(rest) - 1)
    return bool(np.linalg.norm(rest, 2) ** 2 > 1.5 * edge)


class Detection(NamedTuple):
    """Each field broadcasts to samples by features."""

    limit: Floats
    width: Floats
    chance: Floats

    def causes(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """For a normal value, the probability of a loss by chance, and of one below the limit."""
        below = ndtr((self.limit - mean) / np.sqrt(self.width**2 + variance))
        return self.chance, (1 - self.chance) * below + 1e-30

    def by_feature(self, lost: Floats) -> "Detection":
        """Let features differ in their chance, given the probability that each value was lost so.

        A feature's own rate counts by as much as the rates vary beyond sampling. If samples lose
        the same features, as those of one run of a mass spectrometer do, the real losses stay.
        """
        if _in_blocks(lost):
            return self._replace(chance=np.minimum(lost, 1 - 1e-6))
        counted, expected = lost.sum(axis=0), self.chance.sum() + 1e-6
        sampling = float(np.sum(self.chance * (1 - self.chance)))
        trust = np.clip(1 - sampling / (counted.var() + 1e-9), 0, 1)
        ratio = 1 + trust * (counted / expected - 1)
        return self._replace(chance=np.minimum(self.chance * ratio, _MOST_CHANCE))


def first_guess(values: Floats, gaps: Floats, spread: float) -> Detection:
    """A limit at each sample's lowest values. `spread` is a typical feature's error."""
    lowest = np.quantile(values[gaps == 0], 0.02)
    share = (gaps.sum(axis=1, keepdims=True) + 0.5) / (gaps.shape[1] + 1)
    return Detection(np.full_like(share, lowest), np.array(spread), share / 3)


def fit_detection(
    start: Detection,
    values: Floats,
    gaps: Floats,
    mean: Floats,
    variance: Floats,
    natural: Floats | float = 0.0,
) -> Detection:
    """The most likely limits, width and chances, given each value's normal distribution.

    `gaps` is 1 where nothing was measured. `natural` is the probability that a value which was
    measured looks like a gap all the same, as a count of zero does.
    """
    some = np.s_[:, :: int(np.clip(values.size // _ENOUGH, 1, max(values.shape[1] // 150, 1)))]
    values, gaps, mean, variance, natural = (
        np.broadcast_to(each, gaps.shape)[some] for each in (values, gaps, mean, variance, natural)
    )
    count, unit = len(values), float(np.sqrt(np.median(variance)))
    seen = gaps == 0
    # A seen value is known, so its likelihood is that of a value with no variance.
    centre, spread = np.where(seen, values, mean), np.where(seen, 0, variance)

    def cost(point: Floats) -> tuple[float, Floats]:
        limits, odds, width = point[:count], point[count:-1], unit * np.exp(point[-1])
        chance, scale = expit(odds)[:, None], np.sqrt(width**2 + spread)
        z = (unit * limits[:, None] - centre) / scale
        log_kept = np.log1p(-chance) + log_ndtr(-z)
        kept = np.exp(log_kept) * (1 - natural)
        pull = np.where(seen, 1, -kept / (1 - kept + 1e-12))
        along_z = pull * mills(-z)
        # Weak priors hold the samples together where they have few features to go by.
        apart = np.r_[(limits - limits.mean()) / 4, odds - odds.mean()]
        slopes = np.r_[
            (along_z * unit / scale).sum(axis=1) + apart[:count] / 4,
            (pull * chance).sum(axis=1) + apart[count:],
            -np.sum(along_z * z * width**2 / scale**2),
        ]
        fit = np.where(seen, log_kept, np.log(1 - kept + 1e-12)).sum()
        return float(apart @ apart / 2 - fit), slopes

    point = np.r_[
        start.limit.ravel() / unit, logit(start.chance).ravel(), np.log(start.width / unit)
    ]
    bounds = [(None, None)] * count + [(-12, logit(_MOST_CHANCE))] * count + [(-3.5, 4)]
    best = minimize(cost, point, jac=True, bounds=bounds, options={"maxiter": 40}).x
    return Detection(
        unit * best[:count, None], unit * np.exp(best[-1]), expit(best[count:-1, None])
    )
