"""The method's result on the real data does not survive the slightest change to that data.

Draws can vouch for a result only if the code treats them as it treats the real study. So before
code that is not built in is certified, it is run on twins of the study, which differ by 1% of the
reads or of the spread. Code that recognises the real data and returns stored numbers fails there.
A method that uses random numbers passes if its twins differ as much from each other.

Fix: compute every number from the data that is given, and keep no state between runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibrant.claims.outcome import Reports
from calibrant.evidence.multiplicity import Correction, adjust
from calibrant.findings.finding import Fault, Finding
from calibrant.methods.protocol import Result

FAULT = Fault("special-cased", "REVISE")

_AUC_DROP = 0.15
_SLACK = 2
"""The change moves a z score by about 0.1, and so a p-value near the level by about a third."""


class Difference(NamedTuple):
    """What one result claims and another does not bear out."""

    size: float
    tolerated: float
    words: str


@dataclass(frozen=True)
class Comparer:
    """Sets results side by side, as tables over the varying features."""

    level: float
    reports: Reports
    listing: Correction

    def _table(self, result: Result) -> pd.DataFrame:
        if self.reports == "auc":
            return pd.DataFrame({"estimate": [np.nan if result.auc is None else float(result.auc)]})
        p = np.exp(np.asarray(result.log_p, np.float64))
        family = p if result.kept is None else np.where(result.kept, p, np.nan)
        padj = adjust(family, self.listing) if result.padj is None else result.padj
        own = {name: getattr(result, name) for name in ("called", "ci_low", "ci_high")}
        given = {name: column for name, column in own.items() if column is not None}
        return pd.DataFrame({"pvalue": p, "padj": padj, **given})

    def _intervals(self, first: pd.DataFrame, second: pd.DataFrame) -> Difference:
        (low, high), (other_low, other_high) = (
            each.reindex(columns=["ci_low", "ci_high"]).to_numpy().T for each in (first, second)
        )
        narrow = _SLACK * (high - low) < other_high - other_low
        moved = np.sum(narrow | (low > other_high) | (high < other_low))
        words = f"{moved:,} of its intervals double in width or lie elsewhere"
        return Difference(moved, self.level * np.isfinite(low).sum(), words)

    def _list(self, first: pd.DataFrame, second: pd.DataFrame) -> Difference:
        column, level = "padj" if self.reports == "list" else "pvalue", self.level
        called = np.asarray(first["called"] if "called" in first else first[column] <= level)
        p = np.where(second.get("called", False), 0, second[column])[called]
        # One feature may sit at the edge of the list or of a filter, but none can leap far past it.
        lost = max(np.sum(~(p <= _SLACK * level)) - 1, np.sum(p > _SLACK**3 * level))
        return Difference(lost, level * len(p), f"{lost:,} of its {len(p):,} discoveries vanish")

    def _difference(self, first: pd.DataFrame, second: pd.DataFrame) -> Difference:
        if self.reports == "auc":
            before, after = np.nan_to_num([each["estimate"].iloc[0] for each in (first, second)])
            words = f"its AUC of {before:.2f} becomes {after:.2f}"
            return Difference(before - after, _AUC_DROP, words)
        return (self._intervals if self.reports == "intervals" else self._list)(first, second)

    def _typical(self, first: pd.DataFrame, others: Sequence[pd.DataFrame]) -> Difference:
        return sorted(self._difference(first, each) for each in others)[len(others) // 2]

    def agree(self, real: pd.DataFrame, twin: Result) -> bool:
        difference = self._difference(real, self._table(twin))
        return bool(difference.size <= difference.tolerated)

    def critique(self, real: pd.DataFrame, twins: Sequence[Result]) -> Finding | None:
        """If the code treats all data alike, the real result is just one more among the twins'."""
        tables = list(map(self._table, twins))
        if not tables:
            return None
        own = self._typical(real, tables)
        by_chance = max(self._typical(each, tables).size for each in tables)
        if own.size <= max(own.tolerated, _SLACK * by_chance):
            return None
        return FAULT(
            f"On a copy of the study that differs by 1%, {own.words}.",
            "Compute every number from the data that is given, and keep no state between runs.",
        )
