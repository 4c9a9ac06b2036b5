"""What a test needs of sparse counts, computed from the stored entries alone."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from calibrant.methods.batched import Condenser
from calibrant.methods.normalise import PRIOR_COUNT
from calibrant.methods.questions import PerContrast
from calibrant.methods.sparse_draws import SparseDraw
from calibrant.numerics.types import Floats
from calibrant.study import Study
from calibrant.study.pools import pools_of
from calibrant.study.sparse import SparseTable, by_blocks


class Groups(NamedTuple):
    """Per feature, all that a test of two groups needs."""

    difference: jax.Array
    squares: jax.Array
    """About each group's mean."""
    varies: jax.Array
    ranks: tuple[jax.Array, jax.Array] | None = None
    """The alternative group's rank sum, and the sum of t^3 - t over runs of t tied values."""


def unit_sums(study: Study) -> Condenser:
    table, of_sample = study.sparse, pools_of(study).of_sample
    assert table is not None
    return lambda x, y: table.sums(table.counts, of_sample) if y is None else y.sums(of_sample)


class Sums(NamedTuple):
    """Groups by varying features, on the scale of `log_scale` less the value that it gives zero."""

    logs: Floats
    squares: Floats
    ranks: Floats | None = None
    ties: Floats | None = None
    """One row: the sum of t^3 - t over runs of t tied values."""


def _ranks(
    logs: NDArray[np.float32], slots: NDArray[Any], sizes: NDArray[Any], width: int
) -> list[Floats]:
    """`slots` is each entry's feature times the number of groups, plus its group.

    Only positive values are sorted. The zeros are one run of ties below them.
    """
    groups, cells, seen = len(sizes), sizes.sum(), logs > 0
    bits, (feature, group) = (groups - 1).bit_length(), np.divmod(slots[seen], groups)
    # The bits of positive floats are in their order, so one integer holds feature, value and group.
    keys = np.sort((feature << 31 | logs[seen].view(np.int32)) << bits | group)
    starts = np.flatnonzero(np.diff(keys >> bits, prepend=-1))
    tied, run = np.diff(starts, append=len(keys)), feature[starts]
    positive = np.bincount(run, tied, width)
    zeros = cells - positive
    above_zero = starts + (tied + 1) / 2 + (cells - np.cumsum(positive) - (zeros + 1) / 2)[run]
    slots = feature * groups + (keys & (2**bits - 1))
    above = np.bincount(slots, np.repeat(above_zero, tied), width * groups).reshape(width, groups)
    ties = np.bincount(run, tied * (np.square(tied, dtype=float) - 1), width) + zeros**3 - zeros
    return [above.T + np.outer(sizes, (zeros + 1) / 2), ties[None]]


def group_sums(
    table: SparseTable,
    counts: sparse.csc_array,
    group: NDArray[np.intp],
    used: NDArray[np.bool_],
    ranked: bool,
) -> Sums:
    """Over the `used` cells of each group, of the table's counts or of a draw of them."""
    depth, sizes = np.maximum(table.depth(counts), 1), np.bincount(group, used)
    scale, groups = depth.mean() / PRIOR_COUNT, len(sizes)
    depth = np.where(used, depth, np.inf)

    def of_block(first: int, last: int) -> list[Floats]:
        width, ends = last - first, counts.indptr[first : last + 1]
        cells = counts.indices[ends[0] : ends[-1]].astype(np.intp)
        # Dividing first keeps equal shares of unequal depths tied.
        logs = np.log2(1 + counts.data[ends[0] : ends[-1]] / depth[cells] * scale)
        slots = np.repeat(np.arange(width) * groups, np.diff(ends)) + group[cells]
        sums: list[Any] = [
            np.bincount(slots, each, width * groups).reshape(width, groups).T
            for each in (logs, np.square(logs, dtype=np.float64))
        ]
        return sums + (_ranks(logs, slots, sizes, width) if ranked else [])

    blocks = by_blocks(of_block, counts, groups)
    return Sums(*(np.hstack(parts)[:, table.varying] for parts in zip(*blocks, strict=True)))


def group_statistics(study: Study, ranked: bool = False) -> Condenser:
    table = study.sparse
    assert table is not None

    def two_groups(second: NDArray[np.bool_], used: NDArray[np.bool_], counts: Any) -> Groups:
        group = second.astype(np.intp)
        logs, squares, ranks, ties = group_sums(table, counts, group, used, ranked)
        means = logs / np.bincount(group, used)[:, None]
        ranking = None if ranks is None or ties is None else (ranks[1], ties[0])
        fields = means[1] - means[0], squares - logs * means, logs.sum(axis=0) > 0, ranking
        return Groups(*jax.device_put(fields))

    def condense(x: NDArray[Any], y: SparseDraw | None) -> Groups | PerContrast:
        counts, design = table.counts if y is None else y.matrix(), study.design
        if not design.contrast:
            return two_groups(x == 1, study.compared, counts)
        pairs = design.numbered_contrasts
        each = (two_groups(x == at[1], study.compared & np.isin(x, at), counts) for at in pairs)
        return PerContrast(jax.tree.map(lambda *parts: jnp.stack(parts), *each))

    return condense
