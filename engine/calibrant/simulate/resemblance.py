"""How closely a simulated matrix resembles the real one, in what bears on a test."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calibrant.numerics.types import Floats
from calibrant.simulate.pooled import Pooled

SHARES = np.linspace(0.01, 0.99, 50)


@dataclass(frozen=True)
class Resemblance:
    name: str
    real: tuple[float, ...]
    """Quantiles at `SHARES`."""
    simulated: tuple[float, ...]
    distance: float
    """The largest gap between the two cumulative distributions: 0 is alike, and 1 disjoint."""

    @property
    def caution(self) -> str:
        far = self.distance > 0.2
        return f"The simulation is unlike the data in this: {self.name}." if far else ""


def _statistics(pooled: Pooled, columns: Floats) -> Iterator[tuple[str, Floats]]:
    if pooled.counts:
        yield "Abundance (log10 reads per unit)", np.log10(pooled.y.mean(axis=0) + 0.5)
        yield "Share of zeros", (pooled.samples == 0).mean(axis=0)
    else:
        yield "Mean value", pooled.y.mean(axis=0)
    residuals = pooled.residuals(columns)[:, pooled.measured]
    length = np.maximum(np.linalg.norm(residuals, axis=0), 1e-9)
    df = max(len(columns) - np.linalg.matrix_rank(columns), 1)
    yield "Noise between units (SD)", length / np.sqrt(df)
    scaled = residuals / length
    yield "Largest residual (in SD)", np.abs(scaled).max(axis=0) * np.sqrt(df)
    some = scaled[:, :: max(scaled.shape[1] // 300, 1)]
    yield "Correlation between features", (some.T @ some)[np.triu_indices(some.shape[1], 1)]


def _distance(first: Floats, second: Floats) -> float:
    at = np.r_[first, second]
    one, other = (np.searchsorted(np.sort(v), at, "right") / len(v) for v in (first, second))
    return float(np.abs(one - other).max())


def resemblance(real: Pooled, simulated: Pooled, columns: Floats) -> tuple[Resemblance, ...]:
    """`columns` is the model matrix of the units, which both share."""
    pairs = zip(_statistics(real, columns), _statistics(simulated, columns), strict=True)
    return tuple(
        Resemblance(
            name,
            tuple(np.quantile(theirs, SHARES).tolist()),
            tuple(np.quantile(ours, SHARES).tolist()),
            _distance(theirs, ours),
        )
        for (name, theirs), (_, ours) in pairs
        if len(theirs) and len(ours)
    )
