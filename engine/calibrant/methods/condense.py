"""What a test needs of sparse counts, computed from the stored entries alone."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from calibrant.device import cores
from calibrant.methods.batched import Condenser
from calibrant.methods.normalise import PRIOR_COUNT
from calibrant.methods.thinned import Thinned
from calibrant.study import Study
from calibrant.study.pools import pools_of

_BLOCK = 2**18
"""Stored entries in one piece of work."""
_THREADS = 16

Floats = NDArray[np.float64]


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


def _ranks(logs: sparse.csc_array, member: Floats) -> list[Floats]:
    """Only positive values are sorted. The zeros are one run of ties below them."""
    features, (both, second) = logs.shape[1], (member.sum(), member[:, 1].sum())
    # The bits of positive floats are in their order, so one integer holds feature, value and group.
    keys = logs.data.view(np.uint32) << 1 | (member[:, 1] > 0)[logs.indices]
    keys = np.repeat(np.arange(features) << 32, np.diff(logs.indptr)) | keys
    keys = np.sort(keys[logs.data > 0])
    starts = np.flatnonzero(np.diff(keys >> 1, prepend=-1))
    tied = np.diff(starts, append=len(keys)).astype(np.float64)
    seconds, feature = np.add.reduceat(keys & 1, starts), keys[starts] >> 32
    total = partial(np.bincount, feature, minlength=features)
    positive = total(tied)
    zeros = both - positive
    rank = starts + (tied + 1) / 2 + (both - np.cumsum(positive))[feature]
    return [
        total(seconds * rank) + (second - total(seconds)) * (zeros + 1) / 2,
        total(tied * (tied * tied - 1)) + zeros**3 - zeros,
    ]


def group_statistics(study: Study, ranked: bool = False) -> Condenser:
    """On the scale of `log_scale`, less the value that it gives to a zero."""
    table = study.sparse
    assert table is not None
    cuts = np.searchsorted(table.counts.indptr, np.arange(0, table.counts.nnz, _BLOCK))
    blocks = list(pairwise(np.unique([*cuts, len(table)])))

    def condense(x: NDArray[Any], y: Thinned | None) -> Groups:
        counts = table.counts if y is None else y.matrix()
        sizes = np.maximum(table.depth(counts), 1)
        scale = np.where(study.compared, sizes.mean() / PRIOR_COUNT / sizes, 0)
        member = np.column_stack([1 - x, x]).astype(np.float64) * study.compared[:, None]

        def of_block(block: tuple[int, int]) -> Floats:
            logs = counts[:, slice(*block)]
            logs.data = np.log2(1 + logs.data * scale[logs.indices])
            ranks = _ranks(logs, member) if ranked else []
            sums = (logs.T @ member).T
            logs.data = np.square(logs.data, dtype=np.float64)
            means = sums / member.sum(axis=0)[:, None]
            return np.vstack([means, (logs.T @ member).T - sums * means, *ranks])

        with ThreadPoolExecutor(min(cores(), _THREADS)) as pool:
            rows = np.hstack(list(pool.map(of_block, blocks)))[:, table.varying]
        fields = rows[1] - rows[0], rows[2:4], rows[0] + rows[1] > 0, tuple(rows[4:]) or None
        return Groups(*jax.device_put(fields))

    return condense
