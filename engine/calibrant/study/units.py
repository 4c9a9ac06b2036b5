"""The study at the level of its independent units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.study.covariates import Matrix, covariates, encode, independent
from calibrant.study.sheet import is_factor
from calibrant.study.study import Study


@dataclass(frozen=True, eq=False)
class Units:
    """One row per set of samples that must share a label.

    That is a sample, if no unit is declared; a unit; or, where the tested variable varies within
    a unit, each of its groups. Such a unit is then a block.
    """

    of_sample: NDArray[np.intp]
    x: NDArray[np.float32]
    tested: NDArray[np.float32]
    compared: NDArray[np.bool_]
    block: NDArray[np.intp]
    """Labels may be exchanged between rows of one block."""
    covariates: Matrix
    continuous: tuple[str, ...]
    """Adjustments that cannot be blocks: numbers, factors that vary within a row, and the two
    factors of a tested interaction."""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def pooled(self) -> bool:
        """Whether any row has more than one sample."""
        return len(self) < len(self.of_sample)

    @property
    def residual_df(self) -> int:
        return len(self) - int(self.covariates.shape[1] + self.tested.shape[1])

    def mean(self, columns: Matrix) -> Matrix:
        return _row_means(columns, self.of_sample)


def _row_means(columns: Matrix, row: NDArray[np.intp]) -> Matrix:
    return np.asarray(pd.DataFrame(columns).groupby(row).mean())


def _codes(*keys: object) -> NDArray[np.intp]:
    """Number the distinct combinations of the keys, in order of appearance."""
    return np.asarray(pd.MultiIndex.from_arrays(keys).factorize()[0])


def units_of(study: Study, formula: str | None = None) -> Units:
    """A method's `formula` takes the place of the design's adjustments among the covariates."""
    sheet, design = study.sheet, study.design
    fixed = covariates(study, formula)
    row = np.arange(len(sheet))
    strata = [np.asarray(study.compared, dtype=np.intp)]
    if design.unit:
        row = _codes(*(sheet[name] for name in (design.unit, *design.labels, *design.crossed)))
        groups = (
            pd.Series(row).groupby(sheet[design.unit].cat.codes.to_numpy()).transform("nunique")
        )
        shared = np.where(groups > 1, sheet[design.unit].cat.codes, -1)
        strata.append(shared)
        fixed = np.column_stack([fixed, encode(pd.DataFrame({"u": pd.Categorical(shared)}), ["u"])])
    continuous = tuple(
        name
        for name in design.adjust
        if name in design.interaction
        or not is_factor(sheet[name])
        or _codes(row, sheet[name]).max() > row.max()
    )
    strata += [sheet[name] for name in design.adjust if name not in continuous]
    first = np.unique(row, return_index=True)[1]
    return Units(
        of_sample=row,
        x=study.x[first],
        tested=study.tested[first],
        compared=study.compared[first],
        block=_codes(*strata)[first],
        covariates=independent(_row_means(fixed, row)),
        continuous=continuous,
    )
