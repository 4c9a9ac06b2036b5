"""Counts that are too many to hold densely."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import psutil
from numpy.typing import NDArray
from scipy import sparse

from calibrant.device import cores
from calibrant.errors import InputError

T = TypeVar("T")

LARGEST_DENSE = 2**25
"""A sparse matrix with at most this many entries, zeros included, is simply made dense."""
_BYTES_PER_ENTRY = 64
"""What a check needs for a dense matrix: its draws, and a method's work on them."""
_BLOCK = 2**18
"""Stored entries in one piece of work."""
_THREADS = 16


def is_large(values: Any) -> bool:
    return bool(sparse.issparse(values) and values.shape[0] * values.shape[1] > LARGEST_DENSE)


def by_blocks(work: Callable[[int, int], T], counts: sparse.csc_array, rows: int = 1) -> list[T]:
    """`work(first, last)` on runs of features, in threads. It may hold `rows` values for each."""
    features = counts.shape[1]
    cuts = np.searchsorted(counts.indptr, np.arange(0, counts.nnz, _BLOCK))
    cuts = np.unique([*cuts, *range(0, features, max(_BLOCK // rows, 1)), features])
    with ThreadPoolExecutor(min(cores(), _THREADS)) as pool:
        return list(pool.map(work, cuts[:-1], cuts[1:]))


def require_room(shape: tuple[int, int], why: str, cure: str) -> None:
    samples, features = shape
    needed, present = samples * features * _BYTES_PER_ENTRY, psutil.virtual_memory().total
    if needed > present:
        raise InputError(
            f"{why}, and {samples:,} samples by {features:,} features would take about "
            f"{needed / 2**30:,.0f} GiB of this machine's {present / 2**30:,.0f}. {cure}, or check "
            "fewer cells with --where."
        )


@dataclass(frozen=True, eq=False)
class SparseTable:
    """Stands in for a DataFrame of features by samples, and is made one for whatever it lacks."""

    counts: sparse.csc_array
    """Samples by features in float32, with sorted entries, no repeats and no stored zeros."""
    index: pd.Index
    columns: pd.Index

    def __len__(self) -> int:
        return len(self.index)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), len(self.columns)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """That of the same table, dense."""
        values = self.counts.data
        return np.dtype(np.int64 if (values == np.rint(values)).all() else np.float64)

    @cached_property
    def varying(self) -> NDArray[np.bool_]:
        stored = np.diff(self.counts.indptr)
        varying, full = stored > 0, np.flatnonzero(stored == len(self.columns))
        part = self.counts[:, full]
        varying[full] = (part.max(axis=0) - part.min(axis=0)).toarray().ravel() > 0
        return np.asarray(varying)

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256(self.counts.indptr.astype("<i8").data)
        digest.update(self.counts.indices.astype("<i4", copy=False).data)
        digest.update(self.counts.data.astype("<f4", copy=False).data)
        return digest.digest()

    def require_room(self) -> None:
        require_room(
            self.counts.shape,
            "This needs the matrix dense",
            "Use a method that keeps it sparse (pseudobulk, t, welch, wilcoxon or a Python script, "
            "each with --test)",
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(pd.DataFrame, name):
            raise AttributeError(name)
        self.require_room()
        values = self.counts.T.astype(self.dtype).toarray()
        return getattr(pd.DataFrame(values, self.index, self.columns), name)

    def dense(self, counts: sparse.csc_array) -> NDArray[np.float32]:
        """These counts or a draw of them, laid out as `Study.y`."""
        self.require_room()
        return np.asarray(counts[:, self.varying].toarray(order="C"))

    def depth(self, counts: sparse.csc_array) -> NDArray[np.float32]:
        """Each sample's total over the varying features."""
        return np.asarray(counts @ self.varying.astype(np.float32))

    def sums(self, counts: sparse.csc_array, of_sample: NDArray[np.intp]) -> NDArray[np.float32]:
        """Units by varying features."""
        units = int(of_sample.max()) + 1
        require_room((units, len(self)), "Sums per unit are dense", "Declare a coarser --unit")
        rows = of_sample.astype(counts.indices.dtype)[counts.indices]
        repeated = sparse.csc_array((counts.data, rows, counts.indptr), shape=(units, len(self)))
        return np.ascontiguousarray(repeated.toarray()[:, self.varying])
