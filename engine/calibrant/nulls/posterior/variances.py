"""Empirical Bayes for one variance per feature, under a prior of no fixed shape.

A method that moderates variances assumes a shape for their distribution. If the referee assumed
the same one, it could not see that assumption fail.
"""

from typing import NamedTuple

import numpy as np

from calibrant.numerics.types import Floats

_POINTS = 48
_MOST_DF = 30
"""With more degrees of freedom, a likelihood would be narrower than the steps of the grid."""
_WIDTHS = np.array([0.02, 0.3, 0.6, 1.1, 2, 4])
"""The standard deviations of the log-normal priors that are averaged over."""
_BAND, _MOST_BANDS = 250, 16
"""Features of like abundance share a prior, in bands of at least this many."""


class Squares(NamedTuple):
    """Per feature, a mean square distributed as (known + slope * variance) * chi-square / df."""

    mean: Floats
    df: Floats
    known: Floats
    slope: Floats


class Variances(NamedTuple):
    """Each feature's posterior over a grid of variances: features by points."""

    points: Floats
    chances: Floats
    squares: Squares

    def _sharpened(self, variance: Floats) -> Floats:
        """Give back the degrees of freedom that the grid was too coarse for."""
        mean, df, known, slope = self.squares
        own = np.maximum((mean - known) / slope, 0)
        kept = _MOST_DF / np.maximum(df, _MOST_DF)
        return np.asarray(kept * variance + (1 - kept) * own)

    def _totals(self) -> Floats:
        return self.squares.known[:, None] + self.squares.slope[:, None] * self.points

    @property
    def estimate(self) -> Floats:
        """The variance at which the precision is its posterior mean: a moderated variance."""
        weights = self.chances / self._totals()
        return self._sharpened((weights * self.points).sum(axis=1) / weights.sum(axis=1))

    @property
    def df(self) -> Floats:
        """The degrees of freedom of a t statistic that uses `estimate`."""
        logs = np.log(self._totals())
        logs -= (self.chances * logs).sum(axis=1, keepdims=True)
        spread = np.maximum((self.chances * logs**2).sum(axis=1), 0.01)
        return np.asarray(2 / spread + 1 + np.maximum(self.squares.df - _MOST_DF, 0))

    def draw(self, rng: np.random.Generator, count: int = 1) -> Floats:
        """Draws by features."""
        running, features = self.chances.cumsum(axis=1)[:, :-1], np.arange(len(self.points))
        picks = [(running < rng.random((len(running), 1))).sum(axis=1) for _ in range(count)]
        return self._sharpened(self.points[features, np.array(picks)])


def _grid(squares: Squares) -> Floats:
    """Log variances, from the negligible to beyond the largest that the features suggest."""
    sizes = np.maximum(squares.mean, squares.known) / squares.slope
    low, high = np.log(np.quantile(sizes[sizes > 0], [0.02, 1])) if sizes.any() else (0, 0)
    margin = 0.5 + 8 / np.median(squares.df).clip(2) * (len(sizes) < _BAND)
    return np.linspace(low - margin - 5 * squares.known.any(), high + margin, _POINTS)


def _of_band(squares: Squares) -> tuple[Floats, Floats]:
    """The posterior averages over log-normal priors. Many features then reshape that prior."""
    logs = _grid(squares)
    mean, df, known, slope = (each[:, None] for each in squares)
    total = known + slope * np.exp(logs)
    fit = -np.minimum(df, _MOST_DF) / 2 * (np.log(total) + mean / total)
    likelihood = np.exp(fit - fit.max(axis=1, keepdims=True)) + 1e-100

    step = logs[1] - logs[0]
    priors = np.exp(-(((logs - logs[::2, None, None]) / (_WIDTHS[:, None] + step / 2)) ** 2) / 2)
    priors = priors.reshape(-1, _POINTS) / priors.sum(axis=-1).reshape(-1, 1)
    marginal = likelihood @ priors.T
    evidence = np.log(marginal).sum(axis=0)
    belief = np.exp(evidence - evidence.max())
    if len(mean) < _BAND:  # dividing by its marginal keeps a feature out of its own prior
        chances = likelihood * ((belief / marginal) @ priors)
    else:
        prior = 0.999 * belief @ priors / belief.sum() + 0.001 / _POINTS
        for _ in range(20):
            prior *= (1 / (likelihood @ prior)) @ likelihood / len(mean)
        chances = likelihood * prior
    return np.exp(logs), chances / chances.sum(axis=1, keepdims=True)


def variances_of(squares: Squares, abundance: Floats) -> Variances:
    count = len(abundance)
    points, chances = np.empty((2, count, _POINTS))
    for band in np.array_split(np.argsort(abundance), np.clip(count // _BAND, 1, _MOST_BANDS)):
        points[band], chances[band] = _of_band(Squares(*(each[band] for each in squares)))
    return Variances(points, chances, squares)
