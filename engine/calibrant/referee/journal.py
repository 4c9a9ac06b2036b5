"""Saved evidence, from which an interrupted or undecided check continues.

The referee is a deterministic function of its replicates' outcomes, so resuming is replaying them.
An outcome is replayed only if it is as it was written, and its run succeeded. A failure may have
had a cause that is gone, such as a busy machine, a full disk or a missing package.
"""

import hashlib
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from calibrant.claims.outcome import OUTCOME, Outcomes

FORMAT = 2
_RECORD = np.dtype([("outcome", OUTCOME), ("checksum", "<u8")])
_WRITTEN = 1 << 32
"""Set in every checksum, so that a record of zeros never has the right one."""


class Journal:
    """The outcomes of one method on one stream of draws, as fixed-size records in index order."""

    def __init__(self, folder: Path, terms: object) -> None:
        """`terms` is everything that the outcomes depend on; other terms get another file."""
        self._key = hashlib.sha256(repr((terms, OUTCOME)).encode()).hexdigest()[:32]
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
        size = max(count, 0) * _RECORD.itemsize
        with self._path.open("rb") as file:
            file.seek(start * _RECORD.itemsize)
            content = file.read(size)
        records = np.frombuffer(content.ljust(size, b"\0"), _RECORD)
        outcomes, usable = records["outcome"].copy(), np.zeros(len(records), bool)
        whole = len(content) // _RECORD.itemsize
        usable[:whole] = records["checksum"][:whole] == self._checksums(start, outcomes[:whole])
        return outcomes, usable & (outcomes["failed"] == 0)

    def read(self, start: int, count: int) -> Outcomes:
        """The wanted outcomes, up to the first that must be computed."""
        outcomes, usable = self.saved(start, count)
        return outcomes[: np.argmin(np.r_[usable, False])]

    def write(self, start: int, outcomes: Outcomes) -> None:
        records = np.zeros(len(outcomes), _RECORD)
        records["outcome"], records["checksum"] = outcomes, self._checksums(start, outcomes)
        with self._path.open("r+b") as file:
            file.seek(start * _RECORD.itemsize)
            file.write(records.tobytes())
