"""What a grid measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibrant.claims.coverage import COVERAGE, COVERAGE_OF_ZERO
from calibrant.claims.pvalue import PER_TEST
from calibrant.core.cache import Outcomes
from calibrant.core.intervals import Moments
from calibrant.grids.cell import Cell, Label
from calibrant.methods.protocol import Identity
from calibrant.numerics.types import Floats
from calibrant.referee.rates import error_and_power, suffered
from calibrant.referee.verdict import Summary

_TYPES = {"size": "Int64", "effect": "float64"}
_COUNTS = "discoveries", "false", "planted"
_MEASURES = "error", "power", "bias", "coverage", "coverage_null", "false_positives"
COLUMNS = *Label._fields, *_COUNTS, *_MEASURES, "replicate", "replicates", "failed", "part"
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
    """One row per cell. `size` is missing for a whole study, and `effect` for matched effects.

    If a scenario has contrasts or strata, each also has a row, which `part` names.
    """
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


def _by_part(cells: Sequence[Cell]) -> Iterator[tuple[dict[str, object], Outcomes]]:
    """Each row's labels and outcomes: those of a whole cell, and then of each of its parts."""
    divided = any(cell.parts for cell in cells)
    for cell in cells:
        labels = cell.label._asdict()
        yield labels | ({"part": ""} if divided else {}), cell.outcomes
        for at, part in enumerate(cell.parts):
            yield labels | {"part": part}, cell.outcomes["parts"][:, at]


def _measures(seen: Outcomes, claim: str) -> dict[str, Floats]:
    error, power = error_and_power(seen, claim)
    covered = (1 - suffered(loss, seen) for loss in (COVERAGE, COVERAGE_OF_ZERO))
    values = error, power, seen["bias"], *covered, suffered(PER_TEST, seen)
    return dict(zip(_MEASURES, values, strict=True))


def tables(cells: Sequence[Cell], claim: str, own_losses: Sequence[str] = ()) -> Tables:
    rows, losses = [], []
    for label, seen in _by_part(cells):
        measures = _measures(seen, claim)
        if not label.get("part"):
            measures |= {name: seen["own"][:, at] for at, name in enumerate(own_losses)}
        row = {**label, "replicates": len(seen), "failed": int(seen["failed"].sum())}
        for name, values in measures.items():
            moments = Moments.of(values)
            row |= (moments.student() if name == "bias" else moments.wilson()).columns(name)
        rows.append(row)
        own = {"replicate": np.arange(len(seen)), "failed": seen["failed"] > 0}
        losses.append(pd.DataFrame(own | measures | {n: seen[n].astype(int) for n in _COUNTS}))
    table = pd.DataFrame(rows).astype(_TYPES)
    labels = table.loc[table.index.repeat(table["replicates"]), list(label)]
    return Tables(table, labels.reset_index(drop=True).join(pd.concat(losses, ignore_index=True)))
