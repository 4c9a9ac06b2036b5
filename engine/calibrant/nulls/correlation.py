"""How a study's features are correlated within a population, as a factor model.

Real clusters correlate the features too, but a method is right to find those. So samples are first
divided wherever a valley in their density parts them. What then rises above the principal
components of shuffled features (Horn's parallel analysis) is correlation within a population.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.special import bdtr

Values = NDArray[np.float32]
Rows = NDArray[np.intp]

_MOST_SAMPLES = 1500
_MOST_FACTORS = 30
_MARGIN = 1.08
"""How far above the shuffled features' first component a real one must be."""
_FEWEST_SEEN = 5


class Correlation(NamedTuple):
    samples: Rows
    """The population in which it was found."""
    loadings: Values
    """Factors by features: on log rates for counts, and else in standard deviations."""
    strength: float
    """The first factor's variance, over the most that independent features give."""


def _of_counts(y: Values) -> tuple[Values, Values]:
    """Pearson residuals, and how far each moves with its log rate.

    A total follows its few largest features, and its error would pass for a factor. So each
    sample's depth is refitted to all features.
    """
    depth = np.maximum(y.sum(axis=1, keepdims=True), 1)
    for _ in range(3):
        expected = np.maximum(depth * (y.sum(axis=0) / depth.sum()), 1e-6)
        excess = np.sum((y - expected) ** 2 - expected, axis=0) / np.sum(expected**2, axis=0)
        deviation = np.sqrt(expected + np.maximum(excess, 0) * expected**2)
        residuals, slopes = (y - expected) / deviation, expected / deviation
        error = np.average(residuals / slopes, 1, slopes**2, keepdims=True)
        depth = depth * np.maximum(1 + error, 0.1)
    return residuals - slopes * error, slopes


def _of_measurements(y: Values) -> tuple[Values, Values]:
    seen = ~np.isnan(y)
    count = np.maximum(seen.sum(axis=0), 1).astype(np.float32)
    centred = np.where(seen, y - np.nansum(y, axis=0) / count, 0)
    deviation = np.sqrt(np.sum(centred**2, axis=0) / count)
    return centred / np.maximum(deviation, 1e-20), seen.astype(np.float32)


def _components(values: Values, count: int) -> tuple[Values, Values]:
    """The largest variances, and their scores with length one."""
    tall = len(values) > values.shape[1]
    gram = values.T @ values if tall else values @ values.T
    variances, vectors = eigh(gram, subset_by_index=(max(len(gram) - count, 0), len(gram) - 1))
    scores = values @ vectors / np.sqrt(np.maximum(variances, 1e-20)) if tall else vectors
    return variances[::-1], scores[:, ::-1]


def _valley(scores: Values) -> tuple[float, float]:
    """The chance that one mode leaves so deep a valley among these scores, and where it is.

    Under one mode, a window holds at least as many as the emptier of any two on either side of it.
    The valley must hold under a third of that.
    """
    ordered, best = np.sort(scores), (1.0, 0.0)
    centres = np.linspace(np.quantile(scores, 0.01), np.quantile(scores, 0.99), 64)
    for width in np.ptp(centres) / np.array([3, 6, 12]):
        ends = np.searchsorted(ordered, [centres - width / 2, centres + width / 2])
        inside = ends[1] - ends[0]
        peak = np.minimum(np.maximum.accumulate(inside), np.maximum.accumulate(inside[::-1])[::-1])
        chance = np.where(3 * inside < peak, bdtr(inside, inside + peak, 0.5), 1)
        # Among equally deep windows, the middle one is furthest from both clusters.
        deepest = np.flatnonzero(chance == chance.min())
        best = min(best, (float(chance.min()), float(centres[deepest[len(deepest) // 2]])))
    return best


def _cluster(scores: Values) -> NDArray[np.bool_] | None:
    """Samples that stand apart from the rest, along a component or between two means."""
    axes = list(scores.T[:5])
    for axis in list(axes):
        for _ in range(10):
            side = axis > (axis[axis > axis.mean()].mean() + axis[axis <= axis.mean()].mean()) / 2
            axis = scores @ (scores[side].mean(axis=0) - scores[~side].mean(axis=0))
        axes.append(axis)
    valleys = list(map(_valley, axes))
    best = valleys.index(min(valleys))
    chance, place = valleys[best]
    return np.asarray(axes[best] > place) if chance < 2e-3 else None


def _within(y: Values, rows: Rows, counts: bool) -> Iterator[Correlation]:
    """The correlation in each population among these rows that has any."""
    values = y[rows]
    residuals, slopes = _of_counts(values) if counts else _of_measurements(values)
    used = np.sum(values > np.fmin.reduce(values), axis=0) >= min(_FEWEST_SEEN, len(rows) // 2)
    if len(rows) < 4 or used.sum() < 2:
        return
    # Two rare features that meet in one sample are no factor.
    clipped = np.clip(residuals[:, used], -4, 4)
    scaled = _of_measurements(clipped)[0]
    variances, scores = _components(scaled, _MOST_FACTORS)
    shuffled = np.random.default_rng(0).permuted(scaled, axis=0)
    edge = _MARGIN * _components(shuffled, 1)[0][0]
    if not (count := int(np.sum(variances > edge))):
        return
    scores = scores[:, :count]
    if (side := _cluster(scores * np.sqrt(variances[:count]))) is not None:
        yield from _within(y, rows[side], counts)
        yield from _within(y, rows[~side], counts)
        return
    factors = scores.T * np.float32(np.sqrt(len(rows)))
    loadings = factors @ (slopes * residuals) / np.maximum(factors**2 @ slopes**2, 1e-20)
    yield Correlation(rows, loadings * used, float(variances[0] / edge))


def correlation_of(y: Values, counts: bool) -> Correlation | None:
    """That of the population in which it is strongest. None if the features look independent.

    `y` is samples by features: counts, or else values whose errors add, with NaN for gaps.
    """
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:_MOST_SAMPLES])
    return max(_within(y, rows, counts), key=lambda found: found.strength, default=None)
