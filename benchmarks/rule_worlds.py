"""Simulated studies in which the truth of a rule is known, made without the referee's nulls.

Each takes a generator and the effect of its `genes`, in log2 units. A tenth of the others change.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

FEATURES = 400
Tables = tuple[pd.DataFrame, pd.DataFrame]
Errors = Callable[[np.random.Generator, Any], tuple[Any, dict[str, Any]]]
"""From the labels to standardised errors, features by samples, and further columns of the sheet."""
_IDS = pd.Index([f"g{index + 1}" for index in range(FEATURES)])


class World(NamedTuple):
    sizes: tuple[int, int]
    errors: Errors
    counts: bool = False
    genes: tuple[str, ...] = ("g1",)

    def study(self, rng: np.random.Generator, effect: float) -> Tables:
        x, named = np.repeat([0, 1], self.sizes), slice(len(self.genes))
        errors, columns = self.errors(rng, x)
        effects = rng.normal(0, 1, FEATURES) * (rng.random(FEATURES) < 0.1)
        levels = rng.normal(7, 2, FEATURES)
        effects[named], levels[named] = effect, 8
        deviations = 0.25 * np.sqrt(8 / rng.chisquare(8, (FEATURES, 1)))
        values = levels[:, None] + np.outer(effects, x) + deviations * errors
        if self.counts:
            values = rng.poisson(2**values * rng.uniform(0.7, 1.4, len(x)))
        names = [f"s{index + 1}" for index in range(len(x))]
        condition = pd.Categorical.from_codes(x, ["control", "treated"])
        samples = pd.DataFrame({"condition": condition, **columns}, names)
        samples.attrs = {"test": "condition", "adjust": tuple(columns)}
        return pd.DataFrame(values, _IDS, names), samples


def _normal(rng: np.random.Generator, x: Any) -> Any:
    return rng.normal(size=(FEATURES, len(x)))


def plain(rng: np.random.Generator, x: Any) -> Any:
    return _normal(rng, x), {}


def skewed(rng: np.random.Generator, x: Any) -> Any:
    """The logs of gamma variables, as negative binomial counts have."""
    return 4 * np.log2(rng.gamma(4, 1 / 4, (FEATURES, len(x)))), {}


def noisy_samples(rng: np.random.Generator, x: Any) -> Any:
    """One sample of each group has five times the noise."""
    return _normal(rng, x) * np.where(np.isin(np.arange(len(x)), (0, len(x) - 1)), 5, 1), {}


def outliers(rng: np.random.Generator, x: Any) -> Any:
    """A tenth of the values have ten times the noise."""
    return _normal(rng, x) * np.where(rng.random((FEATURES, len(x))) < 0.1, 10, 1), {}


def factors(rng: np.random.Generator, x: Any) -> Any:
    """Three factors that the sheet does not record."""
    return _normal(rng, x) + rng.normal(0, 1.5, (FEATURES, 3)) @ rng.normal(size=(3, len(x))), {}


def noisy_group(rng: np.random.Generator, x: Any) -> Any:
    return _normal(rng, x) * (1 + 2 * x), {}


def curve(rng: np.random.Generator, x: Any) -> Any:
    """Age acts on a curve, and the treated are more often very young or very old."""
    age = np.tile(np.linspace(-1.6, 1.6, len(x) // 2), 2) * (0.6 + 0.6 * x)
    bends = np.r_[1.5, rng.normal(0, 1, FEATURES - 1)]
    return _normal(rng, x) + np.outer(bends, age**2), {"age": 50 + 10 * age}


def module(rng: np.random.Generator, x: Any) -> Any:
    """The first 20 genes move together."""
    errors = _normal(rng, x)
    errors[:20] += rng.normal(size=len(x))
    return errors, {}


def paired(within: Errors) -> Errors:
    """Those errors, and larger ones that the two samples of a pair share."""

    def errors(rng: np.random.Generator, x: Any) -> Any:
        pair = np.arange(len(x)) % (len(x) // 2)
        both = within(rng, x)[0] + 2 * _normal(rng, x)[:, pair]
        return both, {"pair": pd.Categorical([f"p{each}" for each in pair])}

    return errors
