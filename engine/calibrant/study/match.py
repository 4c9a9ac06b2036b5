"""Joining the matrix to the sheet on sample ids."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile

import pandas as pd

from calibrant.errors import InputError, some

ANNOTATIONS = {"chr", "start", "end", "strand", "length", "width", "gene_name", "description"}


def _as_r_names(ids: Sequence[str]) -> list[str]:
    dotted = [re.sub(r"[^\w.]", ".", name) for name in ids]
    return [re.sub(r"^(?=[\d_])", "X", name) for name in dotted]


def _shared_start(ids: Sequence[str]) -> int:
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*ids, strict=False))))


def _without_affixes(ids: Sequence[str]) -> list[str]:
    start = _shared_start(ids)
    stop = _shared_start([name[start:][::-1] for name in ids])
    return [name[start : len(name) - stop] for name in ids]


_READINGS: dict[str, Callable[[Sequence[str]], list[str]]] = {
    "": list,
    "as R would rename them": _as_r_names,
    "without their common prefix and suffix": _without_affixes,
}


def match(data: pd.DataFrame, sheet: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Return features by samples, the sheet in the same order, and what had to be assumed.

    Every row of the sheet needs its sample in the matrix; samples keep the matrix's order.
    """
    if sheet.index.has_duplicates:
        twice = some(sheet.index[sheet.index.duplicated()].unique())
        raise InputError(f"The sheet lists {twice} more than once. Give each sample one row.")
    for reading, rename in _READINGS.items():
        for turned, table in ((False, data), (True, data.T)):
            columns = [name for name in table.columns if name.lower() not in ANNOTATIONS]
            theirs, ours = pd.Index(rename(columns)), pd.Index(rename(list(sheet.index)))
            if not (theirs.is_unique and ours.is_unique and ours.isin(theirs).all()):
                continue
            # Among spare ids, bare numbers would match by chance: s1 to s6 with genes g1 to g6.
            if rename is _without_affixes and len(ours) != len(theirs):
                continue
            rows = ours.get_indexer(theirs)
            kept = [name for name, row in zip(columns, rows, strict=True) if row >= 0]
            sheet = sheet.iloc[rows[rows >= 0]]
            notes = [f"Sample ids were matched {reading}."] if reading else []
            if turned:
                notes.append("The matrix has its samples in rows.")
            if len(left := table.columns.difference(kept, sort=False)):
                notes.append(f"Not in the sheet, so left out: {some(left)}.")
            table = table[kept].infer_objects()
            return table.set_axis(sheet.index, axis="columns"), sheet, notes
    raise InputError(
        "The sheet's first column must name the matrix's samples. Only in the sheet: "
        f"{some(sheet.index.difference(data.columns)) or 'none'}. Only in the matrix: "
        f"{some(data.columns.difference(sheet.index)) or 'none'}. Repeated in the matrix: "
        f"{some(data.columns[data.columns.duplicated()]) or 'none'}."
    )
