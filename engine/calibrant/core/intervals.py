"""Means over a fixed number of replicates, with their Monte Carlo errors and intervals."""

from dataclasses import dataclass
from math import nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from calibrant.numerics.types import Floats


@dataclass(frozen=True)
class Estimate:
    """With its 95% interval, which covers Monte Carlo error and not the model's."""

    estimate: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.estimate, f"{name}_low": self.low, f"{name}_high": self.high}


class Moments(NamedTuple):
    """All that a mean and its error need of any number of values."""

    size: int
    total: float
    squares: float
    """The sum of the squared deviations from the mean."""

    @classmethod
    def of(cls, values: Floats) -> "Moments":
        """Of the values that are not NaN."""
        values = values[~np.isnan(values)]
        total = float(values.sum())
        return cls(len(values), total, float(((values - total / max(len(values), 1)) ** 2).sum()))

    @property
    def mean(self) -> float:
        return self.total / self.size if self.size else nan

    @property
    def variance(self) -> float:
        return self.squares / (self.size - 1) if self.size > 1 else nan

    @property
    def standard_error(self) -> float:
        return sqrt(self.variance) / sqrt(self.size) if self.size > 1 else nan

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
        half = float(stdtrit(self.size - 1, 0.975)) * sqrt(self.variance) / sqrt(self.size)
        return Estimate(self.mean, self.mean - half, self.mean + half)
