"""The samples of a simulated study of any size, patterned on a few template units."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.errors import InputError, some
from calibrant.study import Design, Kind, Study
from calibrant.study.sheet import settle
from calibrant.study.units import units_of


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Layout:
    """What a generative model is told of the samples. A paired donor is two units."""

    x: jax.Array
    """Per sample, 0 in the reference group and 1 in the other."""
    unit: jax.Array
    """Per sample, the index of its unit."""
    covariates: jax.Array
    """Samples by centred columns: the batches, the pairs and the other adjustments."""
    donor: jax.Array
    """Per sample, an index below `units` that the two units of a pair share."""
    units: int = field(metadata={"static": True})


def in_turn(units: pd.DataFrame) -> list[pd.Index]:
    """The rows of each group `x`, ordered so that any first few keep the mix of `block`.

    The blocks that both groups share come first.
    """
    within = units.groupby(["x", "block"])
    ranked = units.assign(
        turn=within.cumcount() / within["x"].transform("size"),
        alone=units.groupby("block")["x"].transform("nunique") < 2,
    ).sort_values(["turn", "alone", "block"], kind="stable")
    return [group.index for _, group in ranked.groupby("x")]


class Plan(NamedTuple):
    """A larger study repeats the template's units, so it keeps their batches and imbalance."""

    sheet: pd.DataFrame
    """One row per template unit, with the design's columns."""
    design: Design
    x: NDArray[np.float32]
    block: NDArray[np.intp]
    covariates: NDArray[np.float64]
    cells: int
    """Samples per unit."""

    @property
    def paired(self) -> bool:
        return bool(self.design.unit and self.sheet[self.design.unit].duplicated().any())

    def layout(self, rows: NDArray[np.intp], unit: NDArray[np.intp]) -> Layout:
        """`rows` gives each unit's template, and `unit` each sample's unit."""
        of_sample = rows[unit]
        arrays = self.x[of_sample], unit, self.covariates[of_sample], self._donors(rows)[unit]
        x, index, covariates, donor = jax.device_put(arrays)
        return Layout(x, index, covariates, donor, len(rows))

    def _donors(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Each repeat of a template's pair is a new donor."""
        if not self.paired:
            return np.arange(len(rows))
        repeat = pd.Series(rows).groupby(rows).cumcount()
        template = self.sheet[self.design.unit].to_numpy()[rows]
        return np.asarray(pd.MultiIndex.from_arrays([template, repeat]).factorize()[0])

    def _rows(self, size: int) -> NDArray[np.intp]:
        table = pd.DataFrame({"x": self.x, "block": self.block})
        if self.paired:
            table = table[self.sheet[self.design.unit].duplicated(keep=False).to_numpy()]
        return np.concatenate([np.resize(group, size) for group in in_turn(table)])

    def of_size(self, size: int, filler: pd.DataFrame, kind: Kind) -> tuple[Study, Layout]:
        """A study of `size` units per group. Its matrix only repeats `filler`: draws replace it."""
        rows = self._rows(size)
        unit = np.repeat(np.arange(2 * size), self.cells)
        sheet = self.sheet.iloc[rows[unit]].copy()
        sheet.index = pd.Index([f"s{index + 1}" for index in range(len(unit))], name="sample")
        if self.design.unit:
            ids = unit % size if self.paired else unit
            sheet[self.design.unit] = pd.Categorical([f"u{index + 1}" for index in ids])
        values = filler.to_numpy()[:, np.arange(len(unit)) % filler.shape[1]]
        values[values.min(axis=1) == values.max(axis=1), 0] += 1  # so that every feature is drawn
        data = pd.DataFrame(values, filler.index, list(sheet.index))
        study = Study(data, *settle(sheet, self.design), kind)
        units = units_of(study)
        if units.residual_df < 1 or np.linalg.matrix_rank(np.c_[units.covariates, units.x]) <= len(
            units.covariates.T
        ):
            raise InputError(
                f"With {size} per group, the effect of '{self.design.test}' and its error cannot "
                "be told from the adjustments. Give larger sizes, or adjust for less."
            )
        return study, self.layout(rows, unit)


def contrast_of(study: Study, features: NDArray[np.intp]) -> Study:
    """Some features in the two compared groups alone, dense, with the design's columns."""
    design = study.design
    for question in design.asked:
        raise InputError(f"The simulation cannot answer --{question}. Use `calibrant bench`.")
    if not design.levels or design.interaction or study.kind == "genotypes":
        raise InputError(
            "Power is simulated for counts, intensities or logs in two groups. Give --test a "
            "factor, with --levels REF,ALT if it has more than two levels."
        )
    if study.has_gaps or study.kind == "proportions":
        what = "gaps" if study.has_gaps else "bounds of proportions"
        raise InputError(
            f"The simulation has no model for the {what} in this matrix, so its power would be "
            "wrong. Give the complete features as logs (logits, for proportions), or measure power "
            "on the study itself with `calibrant bench`."
        )
    design = Design(design.test, design.levels, design.adjust, design.unit)
    sheet = study.sheet.loc[study.compared, list(dict.fromkeys(design.columns))]
    numbers = tuple(sheet.select_dtypes("number").columns)
    sheet, design = settle(sheet, replace(design, numeric=numbers))
    if study.sparse:
        values = study.sparse.counts[:, features][study.compared].toarray().T
    else:
        values = study.data.to_numpy()[np.ix_(features, study.compared)]
    data = pd.DataFrame(values, study.data.index[features], sheet.index)
    return Study(data[values.max(axis=1) > values.min(axis=1)], sheet, design, study.kind)


def plan_of(study: Study, cells: int) -> Plan:
    units = units_of(study)
    by_unit = study.sheet.groupby(units.of_sample)
    if varying := [name for name in study.design.adjust if by_unit[name].nunique().max() > 1]:
        raise InputError(
            f"{some(varying)} varies within a unit, which the simulation cannot follow. Keep one "
            "level of it with --where, or leave it out of --adjust."
        )
    sheet = study.sheet.iloc[np.unique(units.of_sample, return_index=True)[1]]
    covariates = (units.covariates - units.covariates.mean(axis=0))[:, 1:]
    return Plan(sheet, study.design, units.x, units.block, covariates, cells)


def balanced(batches: int, cells: int, paired: bool) -> Plan:
    """The columns are `condition`, and where they are needed `batch` and `donor`."""
    x, block = np.repeat([0, 1], batches), np.tile(np.arange(batches), 2)
    design = Design(
        "condition",
        ("control", "treated"),
        adjust=("batch",) if batches > 1 else (),
        unit="donor" if cells > 1 or paired else None,
    )
    columns = {
        "condition": np.array(design.levels)[x],
        "batch": [f"b{index + 1}" for index in block],
        "donor": block if paired else np.arange(2 * batches),
    }
    sheet = pd.DataFrame(columns)[list(design.columns)]
    covariates = np.eye(batches)[block] - 1 / batches
    return Plan(sheet, design, x.astype(np.float32), block, covariates, cells)
