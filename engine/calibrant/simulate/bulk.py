"""Simulated bulk studies with known effects."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.study import Kind


class Simulated(NamedTuple):
    data: pd.DataFrame
    samples: pd.DataFrame
    """With the column `condition`, and `confounder` if one was given."""
    effects: NDArray[np.float64]


def bulk(
    sizes: tuple[int, int] = (6, 6),
    features: int = 2000,
    *,
    kind: Kind = "counts",
    changed: float = 0.1,
    rising: float = 0.5,
    effect: float = 1.0,
    depth: tuple[float, float] = (1, 1),
    noise: tuple[float, float] = (1, 1),
    confounder: NDArray[np.floating] | None = None,
    seed: int = 0,
) -> Simulated:
    """A control and a treated group, as negative binomial counts or as normal log values.

    A share `changed` of the features moves by about `effect` in natural logs, a share `rising` of
    them upwards. `depth` and `noise` scale each group's reads and biological standard deviation.
    A `confounder`, one number per sample, moves every feature by its own amount.
    """
    rng = np.random.default_rng(seed)
    group = np.repeat([0, 1], sizes)
    effects = effect * rng.gamma(8, 1 / 8, features) * (rng.random(features) < changed)
    effects *= np.where(rng.random(features) < rising, 1, -1)
    logs = rng.normal(4.5, 1.7, (features, 1)) + np.outer(effects, group)
    samples = pd.DataFrame({"condition": np.array(["control", "treated"])[group]})
    if confounder is not None:
        logs += np.outer(rng.normal(0, 0.3, features), confounder - confounder.mean())
        samples["confounder"] = confounder
    deviation = 0.25 * np.sqrt(8 / rng.chisquare(8, (features, 1))) * np.array(noise)[group]
    if kind == "counts":
        # Depths vary within each group, but their ratio between the groups is the one asked for.
        uneven = np.exp(np.concatenate([np.linspace(-0.15, 0.15, size) for size in sizes]))
        mean = np.exp(logs) * np.array(depth)[group] * uneven
        values = rng.poisson(rng.gamma(deviation**-2, mean * deviation**2))
    else:
        values = rng.normal(logs, deviation)
    samples.index = pd.Index([f"s{index + 1}" for index in range(len(group))], name="sample")
    genes = pd.Index([f"g{index + 1}" for index in range(features)], name="feature")
    return Simulated(pd.DataFrame(values, genes, list(samples.index)), samples, effects)
