"""Checking a matrix, and telling counts from other values."""

import numpy as np
import pandas as pd

from calibrant.errors import InputError, some
from calibrant.study.study import Kind

SUMMARY_ROWS = (
    r"(__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)


def clean(data: pd.DataFrame, name: str) -> tuple[pd.DataFrame, list[str]]:
    """Return a finite, numeric matrix with distinct feature ids, and what was done to it."""
    notes = []
    summary = np.asarray(data.index.str.fullmatch(SUMMARY_ROWS))
    if summary.any():
        notes.append(f"Summary rows were left out: {some(data.index[summary])}.")
        data = data[~summary]
    if data.index.has_duplicates:
        repeated = data.index.duplicated()
        notes.append(f"Repeated feature ids were kept apart: {some(data.index[repeated])}.")
        nth = data.groupby(level=0).cumcount() + 1
        data = data.set_axis(data.index.where(~repeated, data.index + "#" + nth.astype(str)))
    numbers = data
    if len(data.select_dtypes(exclude="number").columns):
        numbers = data.apply(pd.to_numeric, errors="coerce")
    values = numbers.to_numpy(dtype=np.float64, na_value=np.nan)
    if not np.isfinite(values).all():
        bad = np.argwhere(~np.isfinite(values))
        row, column = bad[0]
        raise InputError(
            f"{name} has {len(bad):,} missing or non-numeric values, the first for feature "
            f"'{data.index[row]}' in sample '{data.columns[column]}' ({data.iat[row, column]}). "
            "Fill them in, or remove those features."
        )
    if (values == np.rint(values)).all() and np.abs(values).max(initial=0) < 2**53:
        values = values.astype(np.int64)
    return pd.DataFrame(values, index=data.index, columns=data.columns), notes


def kind_of(data: pd.DataFrame) -> Kind:
    """Counts are never negative, and even estimated ones are often whole numbers.

    TPM and CPM give themselves away by their equal totals, and logs by their small range.
    """
    values = data.to_numpy()
    if values.min() < 0:
        return "continuous"
    if values.dtype.kind == "i":
        return "counts"
    positive, totals = values[values > 0], values.sum(axis=0)
    often_whole = np.mean(positive == np.rint(positive)) > 0.2
    scaled = np.ptp(totals) < 1e-3 * totals.mean()
    return "counts" if often_whole and not scaled and positive.max() > 50 else "continuous"
