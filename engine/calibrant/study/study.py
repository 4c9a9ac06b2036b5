"""A loaded study, and the views of it that methods and nulls work on."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from calibrant.study.design import Design
from calibrant.study.events import happened
from calibrant.study.hypotheses import Hypotheses, OneTable
from calibrant.study.sets import FeatureSets
from calibrant.study.sparse import SparseTable
from calibrant.study.survival import Outcomes, outcomes_of

Kind = Literal["counts", "intensities", "proportions", "continuous", "genotypes"]
"""What the values are.

- counts: reads or molecules, perhaps estimated.
- intensities: never negative and not logged, so that effects are ratios (TPM, LFQ, shares of a
  sample).
- proportions: each value is a fraction of its own whole (methylation, PSI), or a percentage.
- continuous: values whose errors add, such as logs.
"""
RATIO_KINDS = ("counts", "intensities")
"""Those whose effects are stated as log2 fold changes."""


@dataclass(frozen=True)
class Source:
    """Where a study came from, for handing a method its input in the same form."""

    data: Path | None = None
    samples: Path | None = None
    annotated: Any = None
    """The AnnData object, cut to the study's samples, if the input was one."""
    variants: pd.DataFrame | None = None
    """For genotypes, each feature's `chromosome` and `position`."""
    formats: tuple[str, str] = ("", "")
    """Those of the two files."""
    parts: tuple[Path, ...] = ()
    """The files that hold the matrix, if there are several."""
    sheet: pd.DataFrame | None = None
    """The sheet as it was read, with the samples that --where dropped."""
    sets: Path | None = None

    @property
    def files(self) -> tuple[Path, ...]:
        """Whatever holds the real study."""
        return tuple(filter(None, (self.data, self.samples, *self.parts)))


@dataclass(frozen=True, eq=False)
class Study:
    data: pd.DataFrame | SparseTable
    """Features by samples, as given. A missing value is NaN; counts have none."""
    sheet: pd.DataFrame
    """One row per column of `data`, in its order. Factors are categorical, reference first."""
    design: Design
    kind: Kind
    notes: tuple[str, ...] = ()
    """Every choice that was made while reading."""
    source: Source = field(default_factory=Source)
    zeros_missing: bool = False
    """Whether a zero means that nothing was measured. `data` and `y` keep such zeros."""
    one_table: OneTable | None = None
    sets: FeatureSets | None = None
    """The sets of features, if those are the hypotheses."""

    @property
    def sparse(self) -> SparseTable | None:
        return self.data if isinstance(self.data, SparseTable) else None

    @property
    def in_one_piece(self) -> bool:
        """Whether the data came with its sheet: as an AnnData, or as a sheet of cells."""
        return self.source.annotated is not None or bool(self.design.abundance)

    @property
    def dtype(self) -> np.dtype[Any]:
        data = self.data
        return data.dtype if isinstance(data, SparseTable) else np.dtype(data.dtypes.iloc[0])

    @cached_property
    def varying(self) -> NDArray[np.bool_]:
        """Which features can be tested. Draws and results hold only these."""
        if self.sparse:
            return self.sparse.varying
        values = self.data.to_numpy()
        return np.asarray(np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1))

    @cached_property
    def y(self) -> NDArray[np.float32]:
        """Samples by varying features: the device's layout, with the long axis last.

        Raises InputError if the study is sparse and too large for that.
        """
        if self.sparse:
            return self.sparse.dense(self.sparse.counts)
        return np.ascontiguousarray(self.data.to_numpy()[self.varying].T, dtype=np.float32)

    @cached_property
    def depth(self) -> NDArray[np.float32]:
        """Each sample's total over the varying features."""
        return self.sparse.depth(self.sparse.counts) if self.sparse else np.nansum(self.y, axis=1)

    @cached_property
    def has_gaps(self) -> bool:
        """Whether any value of `y` is missing: NaN, or a zero that means so."""
        return not self.sparse and (self.zeros_missing or bool(np.isnan(self.y).any()))

    @cached_property
    def seen(self) -> NDArray[np.bool_]:
        """Which values of `y` were measured."""
        return np.asarray(self.y > 0 if self.zeros_missing else ~np.isnan(self.y))

    @cached_property
    def log_offset(self) -> float:
        """What is added to intensities before taking logs: nothing, unless zeros were measured."""
        if self.kind != "intensities" or self.zeros_missing or not (self.y == 0).any():
            return 0.0
        return float(np.quantile(self.y[self.y > 0], 0.01)) / 2

    @cached_property
    def ceiling(self) -> float:
        """The top of the scale of proportions: 1, or 100 for percentages."""
        return 100.0 if np.nanmax(self.data.to_numpy()) > 1 else 1.0

    @cached_property
    def single_cell(self) -> bool:
        """Whether the samples look like cells: many, with counts that are mostly zero."""
        if self.kind != "counts" or self.sparse:
            return self.kind == "counts"
        return len(self.y) >= 200 and 3 * int(np.count_nonzero(self.y)) < self.y.size

    @cached_property
    def compared(self) -> NDArray[np.bool_]:
        """Which samples belong to the contrast. The others only stay in the fit."""
        design, inside = self.design, np.ones(len(self.sheet), dtype=bool)
        if design.levels:
            inside &= np.asarray(self.sheet[design.test].isin(design.levels))
        if design.within:
            inside &= np.asarray(self.sheet[design.within[0]] == design.within[1])
        return inside

    @cached_property
    def events(self) -> NDArray[np.bool_]:
        """For survival, which samples' times are not censored."""
        return happened(self.sheet[self.design.event])

    @cached_property
    def outcomes(self) -> Outcomes:
        """For survival, what each value of `x` stands for."""
        return outcomes_of(self.sheet[self.design.test], self.events)

    @cached_property
    def x(self) -> NDArray[np.float32]:
        """Each sample's label: the number of its level, the reference being 0, or a centred value.

        It is 0 outside the contrast. For survival it is the log-rank score.
        """
        if not self.design.test:
            return np.zeros(len(self.sheet), dtype=np.float32)
        column, levels = self.sheet[self.design.test], self.design.levels
        if self.design.event:
            return self.outcomes.score(column, self.events)
        tested = pd.Index(levels).get_indexer(column) if levels else column - column.mean()
        return np.asarray(np.where(self.compared, tested, 0), dtype=np.float32)

    @cached_property
    def tested(self) -> NDArray[np.float32]:
        """The tested part of the model matrix: a column per level but the reference, or `x`."""
        x, levels = self.x[:, None], self.design.levels
        return (x == np.arange(1, len(levels))).astype(np.float32) if levels else x

    @cached_property
    def hypotheses(self) -> Hypotheses:
        if self.sets:
            return Hypotheses(self.sets.names, self.sets.testable, "set")
        contrasts, by = self.design.contrast, self.design.by
        if by:
            parts = tuple(self.sheet[by].cat.remove_unused_categories().cat.categories)
            apart = not (self.one_table and self.one_table.together)
            return Hypotheses(self.data.index, self.varying, "feature", parts, by, apart)
        column = "contrast" if contrasts else ""
        noun = "type" if self.design.abundance else "feature"
        return Hypotheses(self.data.index, self.varying, noun, parts=contrasts, part_column=column)

    @cached_property
    def pairwise(self) -> tuple["Study", ...]:
        """For `joint` or `contrast`, the study as each of the design's `pairs` alone. Else none."""
        design = self.design
        if not (design.joint or design.contrast):
            return ()
        plain = replace(design, joint=False, contrast=())
        return tuple(replace(self, design=replace(plain, levels=pair)) for pair in design.pairs)

    @cached_property
    def strata(self) -> tuple["Stratum", ...]:
        """If one table answers for each level of a column, the study within each. Else none."""
        by = self.design.by
        if not by:
            return ()
        each = (np.flatnonzero(self.sheet[by] == part) for part in self.hypotheses.parts)
        return tuple(map(self._stratum, each))

    def _stratum(self, samples: NDArray[np.intp]) -> "Stratum":
        table, sheet = self.sparse, self.sheet.iloc[samples].copy()
        for name in sheet.select_dtypes("category").columns.drop(self.design.test, "ignore"):
            sheet[name] = sheet[name].cat.remove_unused_categories()
        if table:
            data = replace(
                table, counts=table.counts[samples].sorted_indices(), columns=sheet.index
            )
        else:
            data = self.data.iloc[:, samples]
        design = replace(self.design, by=None)
        study = replace(
            self, data=data, sheet=sheet, design=design, source=Source(), one_table=None
        )
        return Stratum(study, samples, study.varying[self.varying])

    def sheet_with(self, x: ArrayLike) -> pd.DataFrame:
        """A fresh copy of the sheet in which the tested variable is `x`, coded as `self.x`."""
        sheet, test = self.sheet.copy(), self.design.test
        if not test:
            return sheet
        if event := self.design.event:
            place, seen = self.outcomes.behind(x)
            holder = np.where(seen, np.argmax(self.events), np.argmin(self.events))
            sheet[test], sheet[event] = self.outcomes.times[place], sheet[event].array[holder]
            return sheet
        if not np.isin(x, self.x).all():  # a simulated trait, and no rearrangement
            return sheet.assign(**{test: np.asarray(x) + sheet[test].mean()})
        rows = np.flatnonzero(self.compared)
        values, first = np.unique(self.x[rows], return_index=True)
        holder = np.arange(len(sheet))
        holder[rows] = rows[first[np.searchsorted(values, np.asarray(x)[rows])]]
        sheet[test] = self.sheet[test].array[holder]
        return sheet

    def data_with(self, y: ArrayLike | None) -> pd.DataFrame:
        """A fresh copy of the data in which the varying features are `y`, if it is given."""
        values = self.data.to_numpy(copy=True)
        if y is not None:
            values[self.varying] = np.asarray(y).T
        return pd.DataFrame(values, index=self.data.index.copy(), columns=self.data.columns.copy())

    @cached_property
    def hashes(self) -> dict[str, str]:
        """SHA-256 of the matrix with its ids, of the sheet, and of any sets."""
        data = hashlib.sha256(
            self.sparse.digest
            if self.sparse
            else np.ascontiguousarray(self.data.to_numpy(), dtype="<f8").data
        )
        data.update("\0".join([*self.data.index, *self.data.columns]).encode())
        sheet = hashlib.sha256(self.sheet.to_csv(lineterminator="\n").encode())
        sets = {"sets": self.sets.sha256} if self.sets else {}
        return {"data": data.hexdigest(), "samples": sheet.hexdigest(), **sets}


@dataclass(frozen=True, eq=False)
class Stratum:
    """Some samples of a whole study."""

    study: Study
    samples: NDArray[np.intp]
    features: NDArray[np.bool_]
    """Which of the whole's varying features vary here."""

    def labels_in(self, whole: Study, x: NDArray[Any]) -> NDArray[np.float32]:
        """Rearranged labels as the whole codes them. A number is centred otherwise in each."""
        return _recoded(x, self.study.x, whole.x[self.samples])

    def own_labels(self, whole: Study, x: NDArray[Any]) -> NDArray[np.float32]:
        return _recoded(x, whole.x[self.samples], self.study.x)


def _recoded(x: NDArray[Any], old: NDArray[Any], new: NDArray[Any]) -> NDArray[np.float32]:
    values, first = np.unique(old, return_index=True)
    return np.asarray(new[first[np.searchsorted(values, x)]])
