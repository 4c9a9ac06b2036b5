"""Saved outcomes, from which an interrupted or undecided run continues.

Every result is a deterministic function of its replicates' outcomes, so resuming is replaying them.
An outcome is replayed only if it is as it was written, and its run succeeded. A failure may have
had a cause that is gone, such as a busy machine, a full disk or a missing package.
"""

import hashlib
import zlib
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Outcomes: TypeAlias = NDArray[Any]
"""One record per replicate. Its field `failed` is 1 if the method failed on it, and else 0."""

FORMAT = 2
_WRITTEN = 1 << 32
"""Set in every checksum, so that a record of zeros never has the right one."""


class ReplicateCache:
    """The outcomes of one method in one scenario, as fixed-size records in index order."""

    def __init__(self, folder: Path, terms: object, dtype: np.dtype[Any]) -> None:
        """`terms` is everything that the outcomes depend on; other terms get another file."""
        self._record = np.dtype([("outcome", dtype), ("checksum", "<u8")])
        self._key = hashlib.sha256(repr((terms, dtype)).encode()).hexdigest()[:32]
        self._path = folder / f"{self._key}.v{FORMAT}"
        folder.mkdir(parents=True, exist_ok=True)
        self._path.touch()

    def _checksums(self, start: int, outcomes: Outcomes) -> NDArray[np.uint64]:
        """Each covers the record's file and place too, as a block may land in the wrong one."""
        sums = (
            _WRITTEN | zlib.crc32(f"{self._key} {index}".encode() + outcome.tobytes())
            for index, outcome in enumerate(outcomes, start)
        )
        return np.fromiter(sums, np.uint64, len(outcomes))

    def saved(self, start: int, count: int) -> tuple[Outcomes, NDArray[np.bool_]]:
        """`count` outcomes, and which of them may be replayed."""
        size = max(count, 0) * self._record.itemsize
        with self._path.open("rb") as file:
            file.seek(start * self._record.itemsize)
            content = file.read(size)
        records = np.frombuffer(content.ljust(size, b"\0"), self._record)
        outcomes, usable = records["outcome"].copy(), np.zeros(len(records), bool)
        whole = len(content) // self._record.itemsize
        usable[:whole] = records["checksum"][:whole] == self._checksums(start, outcomes[:whole])
        return outcomes, usable & (outcomes["failed"] == 0)

    def read(self, start: int, count: int) -> Outcomes:
        """The wanted outcomes, up to the first that must be computed."""
        outcomes, usable = self.saved(start, count)
        return outcomes[: np.argmin(np.r_[usable, False])]

    def write(self, start: int, outcomes: Outcomes) -> None:
        records = np.zeros(len(outcomes), self._record)
        records["outcome"], records["checksum"] = outcomes, self._checksums(start, outcomes)
        with self._path.open("r+b") as file:
            file.seek(start * self._record.itemsize)
            file.write(records.tobytes())
