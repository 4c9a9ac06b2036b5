"""What a grid measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibrant.claims.coverage import COVERAGE, COVERAGE_OF_ZERO
from calibrant.claims.pvalue import PER_TEST
from calibrant.core.intervals import Moments
from calibrant.grids.cell import Cell, Label
from calibrant.methods.protocol import Identity
from calibrant.numerics.types import Floats
from calibrant.referee.rates import error_and_power, suffered
from calibrant.referee.verdict import Summary

_TYPES = {"size": "Int64", "effect": "float64"}
_COUNTS = "discoveries", "false", "planted"
_MEASURES = "error", "power", "bias", "coverage", "coverage_null", "false_positives"
COLUMNS = *Label._fields, *_COUNTS, *_MEASURES, "replicate", "replicates", "failed"
"""The names that a user's own loss cannot have."""


@dataclass(frozen=True)
class Skipped:
    method: str
    scenario: str
    size: int | None
    reason: str


@dataclass(frozen=True)
class Drawn:
    """One scenario at one size."""

    scenario: str
    size: int | None
    study: Summary
    draws: tuple[str, ...]
    """Sentences on how the draws were made."""


@dataclass(frozen=True, eq=False, repr=False)
class Bench:
    """What `bench` measured: the error rate and the power of each method in each scenario."""

    table: pd.DataFrame
    """One row per cell. `size` is missing for a whole study, and `effect` for matched effects."""
    losses: pd.DataFrame
    """One row per replicate of each cell."""
    claim: str
    correction: str
    replicates: int
    seed: int
    methods: dict[str, Identity]
    scenarios: tuple[Drawn, ...]
    skipped: tuple[Skipped, ...]
    failures: dict[str, str]
    """By method, the text of its first failure."""
    reused: int
    """How many cells were finished by earlier runs."""
    device: str
    versions: dict[str, str]
    seconds: float

    def __repr__(self) -> str:
        return repr(self.table)


class Tables(NamedTuple):
    table: pd.DataFrame
    losses: pd.DataFrame


def _measures(cell: Cell, claim: str) -> dict[str, Floats]:
    seen = cell.outcomes
    error, power = error_and_power(seen, claim)
    covered = (1 - suffered(loss, seen) for loss in (COVERAGE, COVERAGE_OF_ZERO))
    values = error, power, seen["bias"], *covered, suffered(PER_TEST, seen)
    return dict(zip(_MEASURES, values, strict=True))


def tables(cells: Sequence[Cell], claim: str, own_losses: Sequence[str] = ()) -> Tables:
    rows, losses = [], []
    for cell in cells:
        seen, measures = cell.outcomes, _measures(cell, claim)
        measures |= {name: seen["own"][:, at] for at, name in enumerate(own_losses)}
        row = {**cell.label._asdict(), "replicates": len(seen), "failed": int(seen["failed"].sum())}
        for name, values in measures.items():
            moments = Moments.of(values)
            row |= (moments.student() if name == "bias" else moments.wilson()).columns(name)
        rows.append(row)
        own = {"replicate": np.arange(len(seen)), "failed": seen["failed"] > 0}
        losses.append(pd.DataFrame(own | measures | {n: seen[n].astype(int) for n in _COUNTS}))
    table = pd.DataFrame(rows).astype(_TYPES)
    labels = table.loc[table.index.repeat(table["replicates"]), list(Label._fields)]
    return Tables(table, labels.reset_index(drop=True).join(pd.concat(losses, ignore_index=True)))
