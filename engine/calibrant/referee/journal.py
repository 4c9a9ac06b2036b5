"""Saved evidence, from which an interrupted or undecided check continues.

The referee is a deterministic function of its replicates' outcomes, so resuming is replaying them.
"""

import hashlib
from pathlib import Path

import numpy as np

from calibrant.claims.outcome import OUTCOME, Outcomes

FORMAT = 1


class Journal:
    """The outcomes of one method on one stream of draws, as fixed-size records in index order."""

    def __init__(self, folder: Path, terms: object) -> None:
        """`terms` is everything that the outcomes depend on; other terms get another file."""
        self._path = folder / f"{hashlib.sha256(repr(terms).encode()).hexdigest()[:32]}.v{FORMAT}"
        self._error = self._path.with_suffix(".error")
        folder.mkdir(parents=True, exist_ok=True)
        self._path.touch()

    def read(self, start: int, count: int) -> Outcomes:
        """As many of the wanted records as were saved whole."""
        saved = self._path.stat().st_size // OUTCOME.itemsize
        count = min(count, saved - start)
        if count <= 0:
            return np.zeros(0, OUTCOME)
        return np.fromfile(self._path, OUTCOME, count, offset=start * OUTCOME.itemsize)

    def write(self, start: int, outcomes: Outcomes) -> None:
        with self._path.open("r+b") as file:
            file.seek(start * OUTCOME.itemsize)
            file.write(outcomes.tobytes())

    @property
    def error(self) -> str | None:
        """The text of the method's first failure."""
        return self._error.read_text("utf-8") if self._error.exists() else None

    def keep_error(self, text: str) -> None:
        self._error.write_text(text, "utf-8")
