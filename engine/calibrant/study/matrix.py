"""Checking that a matrix holds numbers, and leaving out the rows that are no features."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from calibrant.errors import InputError, some
from calibrant.study.formats.grid import MISSING
from calibrant.study.kinds import kind_of
from calibrant.study.sparse import SparseTable, is_large, require_room
from calibrant.study.study import Kind

LARGEST = 1e36
"""Devices compute in float32, which ends soon after."""
_STRAY = 1e9
"""A cell that is this many times the size of nearly all others is a code or a slip."""
SUMMARY_ROWS = (
    r"(__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|([Gg]rand )?[Tt]otals?:?|TOTAL|Sum|SUM"
)
_HEADERS = (
    r"(sample.?)?(group|condition|class|label|treatment|genotype|phenotype|batch|type|rep(licate)?"
    r"|status|sex|time(point)?|tissue|cohort|donor|patient|subject)(e?s)?:?"
)
_DECOYS = "(REV|CON)__"
_MONTH = "(Feb|Mar|Apr|Sep|Oct|Nov|Dec)"
_DATE = rf"\d\d?-{_MONTH}(-\d+)?|{_MONTH}-\d\d|\d{{4}}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{{4}}"


def _not_numbers(name: str, count: int, feature: str, sample: str, value: object) -> InputError:
    return InputError(
        f"{name} has {count:,} values that are not usable numbers, the first for feature "
        f"'{feature}' in sample '{sample}' ({value}). Correct them, or write NA where nothing "
        "was measured."
    )


def ids_after_numbers(data: pd.DataFrame) -> pd.Index | None:
    """The ids, if they are a column of words after the row numbers that R and pandas write."""
    if data.index.name or data.shape[1] < 2 or data.index[0] not in ("0", "1"):
        return None
    if list(data.index) != [str(int(data.index[0]) + at) for at in range(len(data))]:
        return None
    ids = pd.Index(
        data.iloc[:, 0].dropna().astype(str).str.strip().reindex(data.index, fill_value="")
    )
    return None if ids.str.fullmatch(r"[+-]?[\d.,]+([eE][+-]?\d+)?").any() else ids


def distinct(ids: pd.Index) -> pd.Index:
    """The second 1-Mar becomes 1-Mar#2."""
    if ids.is_unique:
        return ids
    nth = ids.to_series().groupby(level=0).cumcount() + 1
    return ids.where(~ids.duplicated(), ids + "#" + nth.astype(str).to_numpy())


def _about(ids: pd.Index) -> list[str]:
    notes = []
    if ids.has_duplicates and len(repeated := ids[ids.duplicated() & (ids != "")]):
        notes.append(f"Repeated feature ids were kept apart: {some(repeated.unique())}.")
    if len(dates := ids[ids.str.fullmatch(_DATE)]):
        notes.append(f"A spreadsheet may have made dates of these ids: {some(dates.unique())}.")
    if len(decoys := ids[ids.str.match(_DECOYS)]):
        notes.append(
            f"MaxQuant's decoys and contaminants are among the features: {some(decoys, 3)}. The "
            "built-in methods test them like the rest."
        )
    if blank := (ids == "").sum():
        notes.append(f"Features with no id were kept: {blank:,}.")
    return notes


def _describes_samples(name: str, row: pd.Series, sheet: pd.DataFrame) -> bool:
    if 2 * row.nunique() > len(row):
        return False
    if re.fullmatch(_HEADERS, name, re.IGNORECASE) or name in sheet:
        return True
    # Under any name: the levels of a factor in the sheet, by name or numbered from 1.
    codes, seen = row.factorize()
    numbered = set(pd.to_numeric(seen, errors="coerce")) == set(range(1, len(seen) + 1))
    numbered &= not re.search(r"\d", name)  # a feature's id nearly always has a digit
    return len(row) >= 6 and any(
        np.array_equal(codes, column.factorize()[0]) and (numbered or set(seen) == set(column))
        for _, column in sheet.select_dtypes("category").items()
        if column.nunique() > 1
    )


def without_headers(data: pd.DataFrame, sheet: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Leave out the rows at the top that continue the header, such as each sample's group."""
    count = 0
    while count < len(data) - 1 and _describes_samples(data.index[count], data.iloc[count], sheet):
        count += 1
    if not count:
        return data, []
    return data[count:], [
        f"Rows that describe the samples were left out: {some(data.index[:count])}."
    ]


def _ends_in_totals(values: NDArray[np.float64]) -> bool:
    """Whatever the row is called. With few values or small sums, it could be chance."""
    enough = len(values) > 5 and values.shape[1] > 1 and np.all(np.abs(values[-1]) > 10)
    return bool(enough and np.allclose(values[:-1].sum(axis=0), values[-1], rtol=1e-4))


def _numbers(data: pd.DataFrame, name: str) -> NDArray[np.float64]:
    numbers, gaps = data, data.isna().to_numpy()
    if len(data.select_dtypes(exclude="number").columns):
        numbers = data.apply(pd.to_numeric, errors="coerce")
        gaps = gaps | data.astype(str).map(str.strip, na_action="ignore").isin(MISSING).to_numpy()
    values = numbers.to_numpy(dtype=np.float64, na_value=np.nan)
    sizes, most = np.abs(values), LARGEST
    if np.fmax.reduce(sizes, axis=None, initial=0) > _STRAY:
        most = min(most, _STRAY * np.quantile(sizes[sizes > 0], 0.99, method="lower"))
    if len(bad := np.argwhere(~(sizes <= most) & ~gaps)):
        row, column = bad[0]
        first = data.index[row], data.columns[column], data.iat[row, column]
        raise _not_numbers(name, len(bad), *first)
    return np.where(gaps, np.nan, values) if gaps.any() else values  # one NaN, for one hash


def clean(data: pd.DataFrame, name: str) -> tuple[pd.DataFrame, list[str]]:
    """Return a matrix of numbers and NaN with distinct feature ids, and what was done to it."""
    notes = []
    summary = np.asarray(data.index.str.fullmatch(SUMMARY_ROWS))
    if summary.any():
        notes.append(f"Summary rows were left out: {some(data.index[summary])}.")
        data = data[~summary]
    notes += _about(data.index)
    data = data.set_axis(distinct(data.index))
    values = _numbers(data, name)
    if _ends_in_totals(values):
        notes.append(f"The last row ('{data.index[-1]}') holds the totals, and was left out.")
        data, values = data[:-1], values[:-1]
    if (values == np.rint(values)).all() and np.abs(values).max(initial=0) < 2**53:
        values = values.astype(np.int64)
    return pd.DataFrame(values, index=data.index, columns=data.columns), notes


def clean_sparse(
    values: Any, features: pd.Index, rows: pd.Series, kind: Kind | None, name: str
) -> tuple[pd.DataFrame | SparseTable, list[str]]:
    """`clean` for some `rows` of sparse samples by features. Only large counts stay sparse."""
    places, notes = clean(pd.DataFrame({"place": np.arange(len(features))}, features), name)
    if len(rows) < values.shape[0]:
        values = values[rows.to_numpy()]
    if len(places) < values.shape[1]:
        values = values[:, places["place"].to_numpy()]
    if is_large(values):
        counts = sparse.csc_array(values, dtype=np.float32, copy=values.format == "csc")
        counts.sum_duplicates()
        counts.eliminate_zeros()
        if len(bad := np.flatnonzero(~(np.abs(counts.data) <= LARGEST))):
            feature = places.index[np.searchsorted(counts.indptr, bad[0], side="right") - 1]
            sample = rows.index[counts.indices[bad[0]]]
            raise _not_numbers(name, len(bad), feature, sample, counts.data[bad[0]])
        table = SparseTable(counts, places.index, rows.index)
        if (kind or kind_of(table)) == "counts":
            return table, notes
        why = f"{name} does not hold counts, so it must be made dense"
        require_room(counts.shape, why, "Give the raw counts (with --layer, if they are in one)")
    return clean(pd.DataFrame(values.toarray().T, places.index, rows.index), name)[0], notes
