"""A matrix summed up by unit: what the fit and the comparison with real data both start from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from calibrant.numerics.types import Floats


@dataclass(frozen=True, eq=False)
class Pooled:
    samples: NDArray[np.floating]
    """Samples by features."""
    unit: NDArray[np.intp]
    counts: bool

    def _sum(self, values: NDArray[np.floating]) -> Floats:
        member = csr_array((np.ones(len(self.unit)), (self.unit, np.arange(len(self.unit)))))
        return np.asarray(member @ values)

    @cached_property
    def _cells(self) -> Floats:
        return np.bincount(self.unit)[:, None].astype(float)

    @cached_property
    def y(self) -> Floats:
        """Each unit's total counts, or its mean values."""
        return self._sum(self.samples) / (1 if self.counts else self._cells)

    @cached_property
    def measured(self) -> NDArray[np.bool_]:
        """The features with 5 reads per unit, or the best quarter."""
        reads = self.y.mean(axis=0) if self.counts else np.ones(self.y.shape[1])
        return np.asarray(reads >= min(5, np.quantile(reads, 0.75)))

    @cached_property
    def offset(self) -> Floats:
        """Each unit's median log ratio to the average unit, as a column."""
        y = self.y[:, self.measured]
        logs = np.log(y + 0.5) if self.counts else y
        return np.asarray(np.median(logs - logs.mean(axis=0), axis=1, keepdims=True))

    @cached_property
    def logs(self) -> Floats:
        """Normalised, on the model's scale."""
        return np.log(self.y / np.exp(self.offset) + 0.5) if self.counts else self.y - self.offset

    def residuals(self, columns: Floats) -> Floats:
        return np.asarray(self.logs - columns @ np.linalg.lstsq(columns, self.logs)[0])

    @cached_property
    def _share(self) -> Floats:
        """Each sample's share of its unit."""
        reads = np.ones((len(self.unit), 1))
        if self.counts:
            reads = self.samples.sum(axis=1, keepdims=True) + 0.5
        return np.asarray(reads / self._sum(reads)[self.unit])

    @cached_property
    def _within(self) -> Floats:
        """Each sample's log library size, or its level, against its unit's."""
        if self.counts:
            return np.log(self._share)
        return np.asarray((self.samples.mean(axis=1) - self.y.mean(axis=1)[self.unit])[:, None])

    @property
    def cell_offset(self) -> Floats:
        """The offset of each unit's typical sample."""
        return self.offset + self._sum(self._within) / self._cells

    @property
    def depth(self) -> Floats:
        """The standard deviations of the offsets: between units, and within them."""
        typical = (self._sum(self._within) / self._cells)[self.unit]
        return np.array([self.cell_offset.std(ddof=1), (self._within - typical).std()])

    @property
    def cell_noise(self) -> tuple[Floats, float]:
        """Noise within units, by moments; and the share of its variance that a unit retains."""
        kept, level = 1 - self._share, self.y[self.unit]
        if not kept.any():
            return np.full(self.y.shape[1], 1e-3), 0
        if self.counts:
            mean = self._share * level
            excess = ((self.samples - mean) ** 2 - mean * kept).sum(axis=0)
            weight = (mean**2 * kept).sum(axis=0)
            typical = np.median(excess[self.measured] / (weight[self.measured] + 1e-9))
            variance = (excess + typical) / (weight + 1)  # rare features borrow the typical value
        else:
            variance = ((self.samples - level - self._within) ** 2).sum(axis=0) / kept.sum()
        return np.sqrt(np.maximum(variance, 1e-6)), float(self._sum(self._share**2).mean())
