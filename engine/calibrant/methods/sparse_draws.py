"""Draws of sparse counts. One is made when a method asks, and in the form that it asks for."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from calibrant.numerics.samplers import poisson, thin
from calibrant.study.sparse import SparseTable, by_blocks

_CHUNK = 2**20

_LEAST_DISPERSION = 0.01
"""Between the cells of a unit. It bounds the number of reads that are dealt out one by one."""
_TICKETS = 16
"""Per cell on average. A cell holds tickets in proportion to its depth."""

_thin, _poisson = jax.jit(thin), jax.jit(poisson)


@jax.jit
def _thin_chunk(
    key: jax.Array, number: int, counts: jax.Array, log_kept: jax.Array, *places: jax.Array
) -> jax.Array:
    # Fused with the gather, the thinning would not vectorise.
    return thin(jax.random.fold_in(key, number), counts, lax.optimization_barrier(log_kept[places]))


@dataclass(frozen=True, eq=False)
class SparseDraw(ABC):
    """It holds the truth of the replicate, so a method gets only what its functions return."""

    table: SparseTable

    @abstractmethod
    def matrix(self) -> sparse.csc_array:
        """As `SparseTable.counts`, but some stored entries may be zero."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """As `Study.y`, if that fits."""
        return np.asarray(self.table.dense(self.matrix()), dtype)

    def sums(self, of_sample: NDArray[np.intp]) -> jax.Array:
        """Units by varying features."""
        return jnp.asarray(self.table.sums(self.matrix(), of_sample))


@dataclass(frozen=True, eq=False)
class Thinned(SparseDraw):
    """Some of the real reads."""

    of_sample: NDArray[np.intp]
    real_sums: jax.Array
    log_kept: jax.Array
    """Units by varying features."""
    key: jax.Array

    def matrix(self) -> sparse.csc_array:
        real, varying = self.table.counts, self.table.varying
        kept, size = np.empty_like(real.data), min(_CHUNK, 1 << int(real.nnz).bit_length())
        unit, feature = self.of_sample.astype(np.int32), np.cumsum(varying, dtype=np.int32) - 1
        for number, start in enumerate(range(0, real.nnz, size)):
            part = slice(start, min(start + size, real.nnz))
            lengths = np.diff(np.clip(real.indptr, part.start, part.stop))
            entries = real.data[part], unit[real.indices[part]], np.repeat(feature, lengths)
            counts, *places = (np.pad(each, (0, size - len(each))) for each in entries)
            drawn = _thin_chunk(self.key, number, counts, self.log_kept, *places)
            kept[part] = np.asarray(drawn)[: part.stop - start]
        for constant in np.flatnonzero(~varying & (np.diff(real.indptr) > 0)):
            part = slice(*real.indptr[constant : constant + 2])
            kept[part] = real.data[part]
        return sparse.csc_array((kept, real.indices, real.indptr), shape=real.shape)

    def sums(self, of_sample: NDArray[np.intp]) -> jax.Array:
        # The whole reads of one unit are all kept at one rate, so thinning their sum gives the
        # distribution that adding up thinned cells does.
        if self.table.dtype.kind == "i" and np.array_equal(of_sample, self.of_sample):
            return jnp.asarray(_thin(self.key, self.real_sums, self.log_kept))
        return super().sums(of_sample)


class Shares:
    """How a unit's reads of a feature are shared among its cells.

    Part follows the real counts, and the rest the cells' depths. The first part is as large as
    keeps the real variance between the cells' rates, without their counting noise. A unit that
    has no read of a feature is given one to follow, since its cells' rates differ too.
    """

    def __init__(self, table: SparseTable, of_sample: NDArray[np.intp]) -> None:
        counts, depth = table.counts, table.depth(table.counts).astype(np.float64) + 1e-9
        self.of_sample, cells = of_sample, np.bincount(of_sample)
        of_depth = depth / np.bincount(of_sample, depth)[of_sample]
        self.real_sums = sums = table.sums(counts, of_sample).astype(np.float64)
        # Pearson's statistic, less what counting alone gives.
        pearson = (counts.power(2).T @ (1 / of_depth).astype(np.float32))[table.varying]
        excess = pearson - (sums * (sums + cells[:, None] - 1)).sum(axis=0)
        pairs = np.maximum((sums * np.maximum(sums - 1, 0)).sum(axis=0), 1)
        spread, reads = np.maximum(excess / pairs, _LEAST_DISPERSION), np.maximum(sums, 1)
        seen = cells[:, None] - 1 + (reads - 1) * spread + 1e-30
        self.following = np.sqrt(np.minimum(reads * spread / seen, 1))
        """Units by varying features: the part that follows the real counts."""
        tickets = np.rint(_TICKETS * of_depth * cells[of_sample]).astype(np.intp)
        order = np.argsort(of_sample, kind="stable").astype(np.int32)
        self._holders = np.repeat(order, tickets[order])
        self._held = np.bincount(of_sample, tickets).astype(np.intp)

    def dealt(self, rng: np.random.Generator, reads: NDArray[np.int64]) -> sparse.csc_array:
        """Cells by features: these reads, units by features, go to cells by their depth."""
        first = np.cumsum(self._held) - self._held
        unit = np.repeat(np.tile(np.arange(len(reads)), reads.shape[1]), reads.T.ravel())
        ticket = first[unit] + (rng.random(len(unit)) * self._held[unit]).astype(np.intp)
        cells, totals = len(self.of_sample), reads.sum(axis=0)
        places = np.repeat(np.arange(len(totals)) * cells, totals) + self._holders[ticket]
        places, counts = np.unique(places, return_counts=True)
        ends = np.searchsorted(places, np.arange(len(totals) + 1) * cells)
        entries = (
            counts.astype(np.float32),
            (places % cells).astype(np.int32),
            ends.astype(np.int32),
        )
        return sparse.csc_array(entries, shape=(cells, len(totals)))


@dataclass(frozen=True, eq=False)
class Redrawn(SparseDraw):
    """New reads, at given rates for each unit."""

    shares: Shares
    rates: jax.Array
    """Units by varying features: the mean of the unit's total."""
    key: jax.Array

    def matrix(self) -> sparse.csc_array:
        table, shares, rates = self.table, self.shares, np.asarray(self.rates)
        per_read, by_depth = np.zeros((2, len(rates), len(table)))
        none, sums = np.zeros(per_read.shape, np.int64), shares.real_sums
        none[:, table.varying] = sums == 0
        per_read[:, table.varying] = rates * shares.following / np.where(sums > 0, sums, 1)
        by_depth[:, table.varying] = rates * (1 - shares.following)
        seed = np.asarray(jax.random.key_data(self.key))

        def of_block(first: int, last: int) -> sparse.csc_array:
            rng = np.random.default_rng([*seed, first])
            block = table.counts[:, first:last] + shares.dealt(rng, none[:, first:last])
            feature = np.repeat(np.arange(first, last), np.diff(block.indptr))
            drawn = rng.poisson(block.data * per_read[shares.of_sample[block.indices], feature])
            block.data = np.where(table.varying[feature], drawn, block.data).astype(np.float32)
            return block + shares.dealt(rng, rng.poisson(by_depth[:, first:last]))

        return sparse.hstack(by_blocks(of_block, table.counts), format="csc")

    def sums(self, of_sample: NDArray[np.intp]) -> jax.Array:
        if np.array_equal(of_sample, self.shares.of_sample):
            return jnp.asarray(_poisson(self.key, self.rates))
        return super().sums(of_sample)
