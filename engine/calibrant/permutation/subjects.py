"""A group-by-time design, in which whole subjects move between the groups.

Under the null a subject's differences over time have one distribution in every group, whatever
their correlation. Each subject gets its own intercept, so neither its level nor its group's counts.
Subjects are exchanged only with those that were seen at the same times.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from calibrant.study import Study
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
    group: str
    time: str
    movers: Units
    """One for each subject, whose `x` is its group."""
    rows: Units
    """One for each visit. The covariates hold an intercept for each subject."""
    visits: Visits
    unmoved: Matrix
    """Columns whose span no exchange of subjects alters."""


def subjects_of(study: Study, units: Units, sheet: pd.DataFrame) -> Subjects | None:
    """If an interaction is tested, just one of whose factors varies within the units.

    `sheet` is in the order of `units.of_sample`.
    """
    design = study.design
    if not (design.interaction and design.unit):
        return None
    between = [name for name in design.adjust if fixes(sheet[design.unit], sheet[name])]
    group, time = sorted(design.interaction, key=lambda name: name not in between)
    if group not in between or time in between:
        return None
    by_row = sheet.iloc[np.unique(units.of_sample, return_index=True)[1]]
    subject, at = (pd.factorize(by_row[name])[0] for name in (design.unit, time))
    first = np.unique(subject, return_index=True)[1]
    row = np.full((len(first), at.max() + 1), -1)
    row[subject, at] = np.arange(len(units))

    strata = [
        by_row[name].cat.codes for name in between if is_factor(sheet[name]) and name != group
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
    return Subjects(group, time, movers, rows, Visits(subject, at, row), unmoved)
