"""Means over a fixed number of replicates, with their Monte Carlo errors and intervals."""

from dataclasses import dataclass
from math import nan, sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from calibrant.evidence.arrays import library
from calibrant.numerics.types import Floats


@dataclass(frozen=True)
class Estimate:
    """With its 95% interval, which covers Monte Carlo error and not the model's."""

    estimate: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.estimate, f"{name}_low": self.low, f"{name}_high": self.high}


def scale_for(values: Any) -> Any:
    """Per row, a power of two that keeps the squares of `values` within the range of their type.

    It is 1 for all but the extremes. In float32, 1e-25 squared is 0 and 1e25 squared is infinite.
    """
    xp = library(values)
    most = xp.finfo(values.dtype).maxexp
    small, shift = most // 4, 2 * most // 3
    largest = xp.where(xp.isnan(values), 0, abs(values)).max(axis=-1, initial=0)
    scale = xp.where(largest > 2.0 ** (shift - small), 2.0**-shift, 1.0)
    return xp.where(largest < 2.0**-small, 2.0**shift, scale).astype(values.dtype)


class Moments(NamedTuple):
    """All that a mean and its error need of any number of values."""

    size: int
    total: float
    squares: float
    """The sum of the squared deviations from the mean."""
    scale: float = 1.0
    """What the values were multiplied by before `total` and `squares` were summed."""

    @classmethod
    def of(cls, values: Floats) -> "Moments":
        """Of the values that are not NaN."""
        scale = float(scale_for(values := values[~np.isnan(values)]))
        total = float((values := scale * values).sum())
        squares = float(((values - total / max(len(values), 1)) ** 2).sum())
        return cls(len(values), total, squares, scale)

    @property
    def mean(self) -> float:
        return self.total / self.size / self.scale if self.size else nan

    @property
    def variance(self) -> float:
        return self.squares / (self.size - 1) / self.scale / self.scale if self.size > 1 else nan

    @property
    def standard_error(self) -> float:
        if self.size < 2:
            return nan
        return sqrt(self.squares / (self.size - 1)) / sqrt(self.size) / self.scale

    def wilson(self) -> Estimate:
        """Wilson's interval for a rate, at the number of coin tosses with this standard error."""
        runs, mean, variance = self.size, self.mean, self.variance
        if runs < 2:
            return Estimate(mean, 0, 1) if runs else Estimate(nan, nan, nan)
        tosses = runs * mean * (1 - mean) / variance if variance > 1e-12 else runs
        pull = float(stdtrit(runs - 1, 0.975)) ** 2 / tosses
        centre, half = mean + pull / 2, sqrt(pull * mean * (1 - mean) + pull**2 / 4)
        return Estimate(
            mean, max((centre - half) / (1 + pull), 0), min((centre + half) / (1 + pull), 1)
        )

    def student(self) -> Estimate:
        """Student's interval, for a mean that is no rate."""
        if self.size < 2:
            return Estimate(self.mean, nan, nan)
        half = float(stdtrit(self.size - 1, 0.975)) * self.standard_error
        return Estimate(self.mean, self.mean - half, self.mean + half)
