"""Normal logs in several groups, and their moderated linear model."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

FEATURES = 600
GENES = pd.Index([f"g{index}" for index in range(FEATURES)])


def study(rng, effects, levels, size):
    """`effects` is features by levels, and each level has `size` samples."""
    deviation = 0.4 * np.sqrt(8 / rng.chisquare(8, (FEATURES, 1)))
    means = rng.normal(8, 1.5, (FEATURES, 1)) + np.repeat(effects, size, axis=1)
    names = [f"s{index}" for index in range(means.shape[1])]
    sheet = pd.DataFrame({"arm": np.repeat(levels, size)}, names)
    return pd.DataFrame(rng.normal(means, deviation), GENES, names), sheet


def stepped(rng, levels, share):
    """In a share of the features, some of the levels stand apart from the others."""
    rank = rng.permuted(np.tile(np.arange(levels), (FEATURES, 1)), axis=1)
    sizes = rng.gamma(8, 1.4 / 8, FEATURES) * rng.choice([-1, 1], FEATURES)
    raised = rank >= rng.integers(1, levels, (FEATURES, 1))
    return raised * (sizes * (rng.random(FEATURES) < share))[:, None]


class Groups(NamedTuple):
    means: np.ndarray
    """Levels by features."""
    sizes: np.ndarray
    variance: np.ndarray
    df: float

    def contrast(self, first, second):
        """The estimate and its standard error."""
        share = 1 / self.sizes[first] + 1 / self.sizes[second]
        return self.means[second] - self.means[first], np.sqrt(self.variance * share)

    def p(self, first, second):
        return 2 * special.stdtr(self.df, -np.abs(np.divide(*self.contrast(first, second))))


def fit(data, samples, levels):
    """With variances moderated by the moments of their logs (Smyth 2004)."""
    member, y = 1.0 * (np.array(levels)[:, None] == samples["arm"].to_numpy(str)), data.to_numpy().T
    sizes, df = member.sum(axis=1), len(y) - len(levels)
    means = member @ y / sizes[:, None]
    variance = ((y - member.T @ means) ** 2).sum(axis=0) / df
    logs = np.log(variance) - special.digamma(df / 2) + np.log(df / 2)
    half = 0.5 + 1 / max(logs.var() - special.polygamma(1, df / 2), 0.01)
    prior = np.exp(logs.mean() + special.digamma(half) - np.log(half))
    return Groups(means, sizes, (2 * half * prior + df * variance) / (2 * half + df), df + 2 * half)
