"""From a sheet of cells to a table of counts: the levels of one column, by samples."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.errors import InputError, some, unknown
from calibrant.study.design import Design
from calibrant.study.sheet import as_text, require_complete

_FEWEST_CELLS = 20
"""On average, in a library."""


class Tally(NamedTuple):
    counts: pd.DataFrame
    sheet: pd.DataFrame
    """A row per sample, with the columns that all of its cells share."""
    notes: list[str]


def with_all_columns(cells: pd.DataFrame, design: Design) -> pd.DataFrame:
    """A sheet of cells needs no ids, so what was read as those may be a column."""
    name = cells.index.name
    labels = cells.index.has_duplicates or name in (*design.columns, design.abundance)
    return cells.reset_index() if name and labels and name not in cells else cells


def _groups(cells: pd.DataFrame, columns: list[str]) -> NDArray[np.intp]:
    return np.asarray(cells.groupby(columns, sort=False, observed=True, dropna=False).ngroup())


def _determines(first: NDArray[np.intp], second: NDArray[np.intp]) -> bool:
    some_holder = np.empty(first.max() + 1, np.intp)
    some_holder[first] = second
    return bool((some_holder[first] == second).all())


def _types(column: pd.Series) -> tuple[NDArray[np.intp], pd.Index]:
    """Each cell's type, and the types' names."""
    codes, found = column.factorize(sort=isinstance(column.dtype, pd.CategoricalDtype))
    merged, names = as_text(pd.Series(found)).factorize(use_na_sentinel=False)
    if not 1 < len(names) <= len(column) / 2:
        raise InputError(
            f"'{column.name}' has {len(names):,} level(s) among {len(column):,} rows. --abundance "
            "needs a row for each cell, and a column that sorts them into two or more types."
        )
    return merged[codes], pd.Index(names.fillna("(blank)"), dtype=str)


def _require_fitting(cells: pd.DataFrame, design: Design) -> None:
    if not design.unit:
        raise InputError(
            "--abundance needs --unit: the column of the donors, animals or cultures whose cells "
            "were counted. Shares are compared between those."
        )
    if design.test not in cells and ":" in design.test:
        raise InputError("Shares have no one scale on which two effects add, so no interaction.")
    if design.abundance in design.columns:
        raise InputError(f"'{design.abundance}' is counted, so it can have no other part.")
    named = [*design.columns, str(design.abundance)]
    for name in (*named, *design.ignore, *design.factor, *design.numeric):
        if name not in cells:
            raise unknown("column", name, cells.columns)
    require_complete(cells, named)


def _names(sheet: pd.DataFrame, keys: list[str]) -> pd.Index:
    """From as few of the columns as tell the samples apart."""
    names = as_text(sheet[keys[0]]).fillna("")
    for key in keys[1:]:
        longer = names + ":" + as_text(sheet[key]).fillna("")
        names = longer if longer.nunique() > names.nunique() else names
    again = names.groupby(names.to_numpy()).cumcount()
    return pd.Index(names.where(again == 0, names + "." + again.astype(str)), name="sample")


def tally(cells: pd.DataFrame, design: Design) -> Tally:
    """A sample is the cells that are alike in the design's columns, and come from one library."""
    _require_fitting(cells, design)
    types, names = _types(cells[design.abundance])
    keys = list(dict.fromkeys([str(design.unit), *design.columns]))
    sample = _groups(cells, keys)
    if 2 * sample.max() >= len(cells):
        raise InputError(
            f"Nearly every cell has its own values of {some(keys)}. With --abundance, the design's "
            "columns must describe whole samples."
        )
    others = {name: _groups(cells, [name]) for name in cells if name != design.abundance}
    for name, level in others.items():
        few = _FEWEST_CELLS * level.max() < len(cells) and cells[name].notna().all()
        if few and _determines(level, sample) and not _determines(level, types):
            keys.append(name)
    sample = _groups(cells, keys)
    shared = [name for name, level in others.items() if _determines(sample, level)]
    sheet = cells[shared].iloc[np.unique(sample, return_index=True)[1]].reset_index(drop=True)
    sheet.index = _names(sheet, keys)
    counts = np.bincount(types * len(sheet) + sample, minlength=len(names) * len(sheet))
    notes = [
        f"{len(cells):,} cells were counted by '{design.abundance}' in {len(sheet):,} samples. "
        "No expression was read."
    ]
    if left := [name for name in others if name not in shared]:
        notes.append(f"Left out, since they vary within a sample: {some(left)}.")
    return Tally(pd.DataFrame(counts.reshape(len(names), -1), names, sheet.index), sheet, notes)
