"""Reducing replicates to their moments, a block at a time.

The blocks are fixed by the study, and are added up in their order. So a mean does not depend on
how they were grouped into batches.
"""

from itertools import combinations
from typing import Any

import numpy as np

from calibrant.core.intervals import Moments, scale_for
from calibrant.evidence.arrays import library
from calibrant.numerics.types import Floats


def pairs(methods: int) -> list[tuple[int, int]]:
    return list(combinations(range(methods), 2))


def reduce_block(values: Any) -> Any:
    """From methods by columns by replicates, to the four `Moments` by series by columns.

    The series are the methods, and then the difference within each of their `pairs`.
    """
    xp = library(values)
    series = xp.stack([*values, *(values[a] - values[b] for a, b in pairs(len(values)))])
    scale = scale_for(series)
    series, seen = series * scale[..., None], ~xp.isnan(series)
    size, total = seen.sum(axis=-1), xp.where(seen, series, 0).sum(axis=-1)
    deviations = xp.where(seen, series - (total / xp.maximum(size, 1))[..., None], 0)
    return xp.stack([size, total, (deviations**2).sum(axis=-1), scale])


class RunningMoments:
    """The moments of all blocks so far, in float64 and constant memory."""

    def __init__(self) -> None:
        self._sums: Floats | None = None
        self._origin: Floats | float = 0.0
        """The first block's means. Squares are summed about them, so that no digits cancel."""
        self._scale: Floats | float = np.inf
        """That of the sums and the origin: the least of the blocks', which suits the largest."""

    @np.errstate(invalid="ignore")  # an infinite measure has no variance
    def add(self, blocks: Floats) -> None:
        """`blocks` leads with an axis of results of `reduce_block`."""
        size, total, squares, scales = np.moveaxis(blocks, 1, 0)
        scale = np.minimum(self._scale, scales.min(axis=0))
        # Scales are powers of two, so changing from one to another rounds nothing.
        new, old, self._scale = scale / scales, scale / self._scale, scale
        total, squares = total * new, squares * new * new
        means = total / np.maximum(size, 1)
        if self._sums is None:
            self._sums, self._origin = np.zeros((3, *scale.shape)), means[0]
        else:
            self._sums[1:] *= old
            self._sums[2] *= old
            self._origin = self._origin * old
        terms = np.stack([size, total, squares + size * (means - self._origin) ** 2], axis=1)
        self._sums = np.cumsum(np.concatenate([self._sums[None], terms]), axis=0)[-1]

    @np.errstate(invalid="ignore")
    def moments(self, series: int, column: int) -> Moments:
        assert self._sums is not None
        size, total, squares = self._sums[:, series, column]
        gap = total / max(size, 1) - np.asarray(self._origin)[series, column]
        squares, scale = np.maximum(squares - size * gap**2, 0), np.asarray(self._scale)
        return Moments(int(size), float(total), float(squares), float(scale[series, column]))
