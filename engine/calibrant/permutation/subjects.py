"""A group-by-time design, in which whole subjects move between the groups.

Under the null a subject's differences over time have one distribution in every group, whatever
their correlation. Each subject gets its own intercept, so neither its level nor its group's counts.
Subjects are exchanged only with those that were seen at the same times.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibrant.study import Design
from calibrant.study.covariates import Matrix, independent
from calibrant.study.sheet import is_factor
from calibrant.study.structure import fixes
from calibrant.study.units import Units


class Visits(NamedTuple):
    """The rows of the model, each of which is one subject at one time."""

    subject: Any
    time: Any
    row: Any
    """Subjects by times."""


@dataclass(frozen=True, eq=False)
class Subjects:
    name: str
    group: str
    time: str
    movers: Units
    """One for each subject, whose `x` is its group."""
    rows: Units
    """One for each visit. The covariates hold an intercept for each subject."""
    visits: Visits
    unmoved: Matrix
    """Columns whose span no exchange of subjects alters."""


def _readings(design: Design, sheet: pd.DataFrame) -> Iterator[tuple[str, str, str]]:
    """The columns of the subject, of its group, and of the time that varies within it.

    Without a unit, a factor that is adjusted for serves if each level has one sample at a time.
    """
    blocks = [n for n in design.adjust if n not in design.interaction and is_factor(sheet[n])]
    for name in [design.unit] if design.unit else blocks:
        for group, time in permutations(design.interaction, 2):
            single = design.unit or not sheet.duplicated([name, time]).any()
            if single and fixes(sheet[name], sheet[group]) and not fixes(sheet[name], sheet[time]):
                yield name, group, time


def subjects_of(design: Design, units: Units, sheet: pd.DataFrame) -> Subjects | None:
    """If the design is of this kind. `sheet` is in the order of `units.of_sample`."""
    if not (found := next(_readings(design, sheet), None)):
        return None
    unit, group, time = found
    between = [name for name in design.adjust if fixes(sheet[unit], sheet[name])]
    by_row = sheet.iloc[np.unique(units.of_sample, return_index=True)[1]]
    subject, at = (pd.factorize(by_row[name])[0] for name in (unit, time))
    first = np.unique(subject, return_index=True)[1]
    row = np.full((len(first), at.max() + 1), -1)
    row[subject, at] = np.arange(len(units))

    strata = [
        by_row[name].cat.codes for name in between if is_factor(sheet[name]) and name not in found
    ]
    alone = np.where((row >= 0).sum(axis=1) > 1, -1, np.arange(len(first)))
    keys = np.column_stack([row >= 0, alone, *(each.to_numpy()[first] for each in strata)])
    movers = Units(
        of_sample=subject[units.of_sample],
        x=by_row[group].cat.codes.to_numpy(np.float32)[first],
        tested=np.empty((len(first), 0), np.float32),
        compared=units.compared[first],
        block=np.unique(keys, axis=0, return_inverse=True)[1],
        covariates=np.empty((len(first), 0)),
        continuous=(),
    )
    unmoved = independent(np.hstack([np.eye(len(first))[subject], np.eye(row.shape[1])[at]]))
    rows = replace(
        units,
        covariates=independent(np.hstack([unmoved, units.covariates])),
        continuous=tuple(name for name in design.adjust if name not in (*between, time)),
    )
    return Subjects(unit, group, time, movers, rows, Visits(subject, at, row), unmoved)
