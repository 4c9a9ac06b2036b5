"""One cell of a grid: one method's outcomes in one condition, saved as they come."""

from typing import Any, NamedTuple

import numpy as np

from calibrant.claims.outcome import OUTCOME
from calibrant.core.cache import ReplicateCache
from calibrant.core.replicates import Scored


class Label(NamedTuple):
    scenario: str
    null: str
    size: int | None
    effect: float | None
    level: float
    method: str


class Cell:
    def __init__(
        self,
        label: Label,
        replicates: int,
        cache: ReplicateCache | None,
        dtype: np.dtype[Any] = OUTCOME,
        parts: tuple[str, ...] = (),
    ) -> None:
        self.label, self._cache, self.parts = label, cache, parts
        self.outcomes, saved = np.zeros(replicates, dtype), np.zeros(replicates, bool)
        if cache:
            self.outcomes, saved = cache.saved(0, replicates)
        self.reused = int(saved.sum())
        edges = np.flatnonzero(np.diff(np.r_[True, saved, True])).tolist()
        self.missing = tuple(map(range, edges[::2], edges[1::2]))
        """The stretches of replicates that are still to run."""
        self._errors: dict[int, str] = {}

    @property
    def error(self) -> str | None:
        """The text of the first failure."""
        return self._errors[min(self._errors)] if self._errors else None

    def add(self, start: int, scored: Scored) -> None:
        """Pieces may come in any order."""
        self.outcomes[start : start + len(scored.outcomes)] = scored.outcomes
        if scored.outcomes["failed"].any():
            self._errors[start] = scored.error or ""
        if self._cache:
            self._cache.write(start, scored.outcomes)
