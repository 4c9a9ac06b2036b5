"""Telling what kind of values a matrix holds, and whether its zeros are measurements.

The kind decides how a draw changes the values and on what scale the built-ins test them. It is
told from the range of the values and from how a feature's spread grows with its mean: by at least
the square root for counts, in proportion for intensities, and not at all for logs.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.errors import InputError
from calibrant.study.counting import sign_of_rounding
from calibrant.study.sparse import SparseTable
from calibrant.study.study import Kind

Array = NDArray[np.float64]

LARGEST_LOG = 45
"""No instrument reports more than 2 to this power."""
_MOST_VALUES = 2_000_000
"""The shape of a larger matrix is told from evenly spaced features."""
_FEW_FEATURES = 30
"""Fewer show no trend."""


def _moments(values: Array, used: NDArray[np.bool_]) -> tuple[Array, Array]:
    """The mean and variance of the used values, for each feature that has two, by rising mean."""
    rows = used.sum(axis=1) > 1
    values, used = values[rows], used[rows]
    mean, variance = values.mean(axis=1, where=used), values.var(axis=1, where=used, ddof=1)
    order = np.argsort(mean)
    return mean[order], variance[order]


@dataclass(frozen=True)
class _Shape:
    """What tells the kinds apart, in a matrix with no negative value."""

    values: Array
    """Features by samples: all of them, or some of a large matrix."""
    totals: Array
    largest: float
    has_gaps: bool

    @cached_property
    def positive(self) -> Array:
        return self.values[self.values > 0]

    def quantile(self, share: float) -> float:
        """Of the positive values."""
        return float(np.quantile(self.positive, share))

    @cached_property
    def share_whole(self) -> float:
        return float(np.mean(self.positive == np.rint(self.positive)))

    @cached_property
    def has_zeros(self) -> bool:
        """Other than in features that are zero throughout."""
        return bool((self.values[(self.values > 0).any(axis=1)] == 0).any())

    @property
    def equal_totals(self) -> bool:
        return bool(np.ptp(self.totals) < 1e-3 * self.totals.mean())

    def totals_are(self, total: float, within: float = 0.01) -> bool:
        return bool(np.abs(self.totals / total - 1).max() < within)

    def reaches(self, ceiling: float) -> bool:
        """Whether the values crowd against a ceiling. A tail would thin out before it."""
        near = np.count_nonzero(self.positive > 0.9 * ceiling)
        return self.largest <= ceiling and int(near) >= max(10, 0.005 * len(self.positive))

    @cached_property
    def spread_power(self) -> float:
        """The power of the mean by which the SD grows, in the upper sixth of the features.

        The lower ones mislead, since log(x + 1) is close to x there.
        """
        mean, variance = _moments(self.values, self.values > 0)
        mean, variance = mean[variance > 0], variance[variance > 0]
        start = min(5 * len(mean) // 6, max(len(mean) - 4 * _FEW_FEATURES, 0))
        x, y = np.log(mean[start:]), np.log(variance[start:]) / 2
        return float(np.cov(x, y)[0, 1] / x.var(ddof=1)) if len(x) > 2 and np.ptp(x) else 0.0

    @cached_property
    def steadier_than_counts(self) -> bool:
        """Counting alone makes a variance as large as the mean. Rounded logs and CPM have less."""
        mean, variance = _moments(self.values, self.values >= 0)
        ratio = variance[mean >= 2] / mean[mean >= 2]
        lowest = ratio[: max(len(ratio) // 4, _FEW_FEATURES)]
        return len(ratio) >= _FEW_FEATURES and bool(np.quantile(lowest, 0.75) < 0.55)


def _shape_of(values: NDArray[Any]) -> _Shape:
    filled = np.flatnonzero((values > 0).any(axis=1))
    step = max(len(filled) * values.shape[1] // _MOST_VALUES, 1)
    totals = np.asarray(np.nansum(values, axis=0, dtype=np.float64))
    some = values[filled[::step]].astype(np.float64)
    return _Shape(some, totals, float(np.nanmax(values)), bool(np.isnan(values).any()))


def _are_counts(shape: _Shape, name: str) -> bool:
    """Even estimated counts are often whole numbers, but so are the intensities of MaxQuant."""
    if shape.share_whole < 1:
        if shape.share_whole <= 0.2 or shape.equal_totals or shape.largest <= 50:
            return False
    elif shape.reaches(100):
        return False
    # Rarefied counts have exactly one total, which rounding would not leave.
    per_million = shape.totals_are(1e6, 0.005) and np.ptp(shape.totals) > 0
    if per_million or shape.steadier_than_counts:
        return False
    lowest, typical = shape.quantile(0.01), shape.quantile(0.5)
    if typical >= 1e6 or shape.largest >= 2**31 or (shape.has_gaps and lowest >= 100):
        return False
    if lowest >= 1000 and shape.has_zeros and typical >= 1e5:
        return False
    complete = (shape.values > 0).all(axis=1)
    if complete.mean() > 0.99 and (sign := sign_of_rounding(shape.values[complete])):
        raise InputError(
            f"{name} holds whole numbers, but next to no zeros, and {sign}. They could be rounded "
            "intensities, as from an array, or counts that were filtered or adjusted. Give "
            "--kind intensities or --kind counts."
        )
    if lowest < 1000 or not shape.has_zeros or complete.mean() > 0.99:
        return True
    raise InputError(
        f"{name} holds whole numbers with zeros, and next to nothing between 0 and "
        f"{lowest:,.0f}. They could be deep counts, or intensities in which 0 means that nothing "
        "was measured. Give --kind counts or --kind intensities."
    )


def _kind_of_measurements(shape: _Shape) -> Kind:
    if shape.largest <= 100 and (shape.totals_are(1) or shape.totals_are(100)):
        return "intensities"  # shares of each sample
    if shape.reaches(1) or shape.reaches(100):
        return "proportions"
    typical = shape.quantile(0.5)
    if shape.largest > LARGEST_LOG:
        wide = shape.quantile(0.95) > 1.7 * typical  # logs too can have a few wild values
        skewed = shape.quantile(0.999) > 3 * typical or shape.spread_power > 0.6
        return "intensities" if wide and skewed else "continuous"
    # Small values with zeros are nearly always log(x + 1), which is itself skewed in sparse data.
    long_tail = 20 if shape.has_zeros and shape.largest > 1 else 2
    if shape.spread_power > 0.7 and shape.quantile(0.999) > long_tail * shape.quantile(0.75):
        return "intensities"
    return "proportions" if shape.largest <= 1 else "continuous"


def _kind_of_shape(shape: _Shape, name: str) -> Kind:
    return "counts" if _are_counts(shape, name) else _kind_of_measurements(shape)


def _kind_of_sparse(table: SparseTable) -> Kind:
    """Only counts stay sparse. Whatever else it is can be told once it is dense."""
    values, totals = table.counts.data, table.counts.sum(axis=1)
    if values.min(initial=0) < 0:
        return "continuous"
    if table.dtype.kind == "i":
        return "counts"
    often_whole = np.mean(values == np.rint(values)) > 0.2
    scaled = np.ptp(totals) < 1e-3 * totals.mean()
    return "counts" if often_whole and not scaled and values.max() > 50 else "continuous"


def kind_of(data: pd.DataFrame | SparseTable, name: str = "The matrix") -> Kind:
    """Raises InputError if the values could as well be of two kinds."""
    if isinstance(data, SparseTable):
        return _kind_of_sparse(data)
    values = data.to_numpy()
    negative = values < 0
    if not (values > 0).any():
        return "continuous"
    if not negative.any():
        return _kind_of_shape(_shape_of(values), name)
    # A few negative values, or one that is a code for "missing", do not make counts into logs.
    coded = negative.mean() < 0.2 and np.ptp(values[negative]) == 0
    if coded or (negative.mean() < 0.01 and np.nanmax(values) > LARGEST_LOG):
        rest = _kind_of_shape(_shape_of(np.maximum(values, 0)), name)
        if rest != "continuous" and (np.nanmax(values) > LARGEST_LOG or values[negative][0] <= -1):
            raise InputError(
                f"{name} looks like {rest}, but has negative values ({negative.sum():,}), "
                f"{_first(data, negative)}. Correct them or, if values can be negative here, give "
                "--kind continuous."
            )
    return "continuous"


def doubts(data: pd.DataFrame | SparseTable, kind: Kind) -> list[str]:
    """What else a matrix could be that was told to be of this kind.

    Counts that were scaled by length have no whole values, and nothing tells them from FPKM.
    """
    if kind != "intensities":
        return []
    shape = _shape_of(data.to_numpy())
    if shape.equal_totals or shape.has_gaps or shape.largest <= 50 or shape.quantile(0.01) > 1000:
        return []
    return [
        "The built-in methods do not normalise intensities. If these are estimated counts, give "
        "--kind counts."
    ]


def zeros_mean_missing(data: pd.DataFrame | SparseTable, kind: Kind) -> bool:
    """Whether zeros lie so far below the other values that they cannot be measurements.

    That is so in mass spectrometry, logged or not. In TPM, a zero is a count of none.
    """
    if isinstance(data, SparseTable) or kind not in ("intensities", "continuous"):
        return False
    values = data.to_numpy()
    if (values < 0).any() or not (values > 0).any() or not (shape := _shape_of(values)).has_zeros:
        return False
    lowest = shape.quantile(0.001)
    if kind == "continuous":
        return lowest >= 8 and shape.largest <= LARGEST_LOG
    if lowest >= 50 or shape.equal_totals:
        return lowest >= 50 and not shape.totals_are(1e6)
    # On any scale: zeros are common even in high features whose other values agree closely.
    seen = shape.values > 0
    logs = np.log(shape.values, where=seen, out=np.zeros(seen.shape))
    level = logs.mean(axis=1, where=seen)
    high = (level >= np.quantile(level, 0.75)) & (seen.sum(axis=1) > 2)
    if not high.any():
        return False
    steady = np.median(logs[high].std(axis=1, where=seen[high], ddof=1)) < 0.8
    return bool(steady and 0.01 < np.mean(shape.values[high] == 0) < 0.5)


def _first(data: pd.DataFrame, marked: NDArray[np.bool_]) -> str:
    row, column = np.argwhere(marked)[0]
    value = data.iat[row, column]
    shown = "" if np.isnan(value) else f" ({value:g})"
    return f"the first for feature '{data.index[row]}' in sample '{data.columns[column]}'{shown}"


def require_possible(data: pd.DataFrame | SparseTable, kind: Kind, name: str) -> None:
    """Refuse values that data of this kind cannot have."""
    if isinstance(data, SparseTable):
        if data.counts.data.min(initial=0) < 0:
            raise InputError(f"{name} has negative values, so it does not hold counts.")
        totals = data.counts.sum(axis=1)
    else:
        values = data.to_numpy()
        if kind in ("counts", "intensities", "proportions") and (negative := values < 0).any():
            raise InputError(
                f"{name} has negative values, {_first(data, negative)}, so it does not hold {kind}."
            )
        if kind == "proportions" and (above := values > 100).any():
            raise InputError(
                f"{name} has values above 100, {_first(data, above)}, so it holds neither "
                "fractions nor percentages."
            )
        gaps = np.isnan(values)
        if kind in ("counts", "genotypes") and gaps.any():
            raise InputError(
                f"{name} holds {kind}, but {gaps.sum():,} are missing, {_first(data, gaps)}. Fill "
                "them in (with 0 if nothing was counted) or, if these are other measurements, "
                "give --kind intensities or --kind continuous."
            )
        if len(blank := data.columns[gaps.all(axis=0)]):
            raise InputError(
                f"Sample '{blank[0]}' of {name} has no values ({len(blank):,} such in all). Give "
                "--samples a sheet without them."
            )
        totals = values.sum(axis=0)
    if kind == "counts" and len(empty := data.columns[totals == 0]):
        raise InputError(
            f"Sample '{empty[0]}' of {name} has no counts ({len(empty):,} such in all). Give "
            "--samples a sheet without them or, for single cells, give the filtered matrix."
        )


def notes_on_gaps(data: pd.DataFrame | SparseTable, zeros_missing: bool) -> list[str]:
    if isinstance(data, SparseTable):
        return []
    values, notes = data.to_numpy(), []
    if gaps := np.count_nonzero(np.isnan(values)):
        notes.append(f"Missing values: {gaps:,} ({gaps / values.size:.1%}).")
    if zeros_missing:
        notes.append(
            f"Zeros ({np.mean(values == 0):.1%} of the values) lie far below what was measured, "
            "so they were taken to mean missing."
        )
    return notes
