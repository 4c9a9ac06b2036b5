"""The samples of a simulated study of any size, patterned on a few template units."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.errors import InputError, some
from calibrant.study import Design, Kind, Study
from calibrant.study.covariates import estimable
from calibrant.study.events import happened
from calibrant.study.sheet import settle
from calibrant.study.units import units_of

_NOT_MODELLED = {
    "sets": "the correlation within each set",
    "abundance": "shares of a whole",
    "by": "what a unit's strata have in common",
}


def _centred(x: Any, levels: int) -> Any:
    """A column for each level but the reference; with no levels, `x` itself."""
    return (x[:, None] == np.arange(1, levels)) - 1 / levels if levels else x[:, None]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Layout:
    """What a generative model is told of the samples. A paired donor is two units."""

    x: jax.Array
    """Per sample, the number of its group, the reference being 0; or its log-rank score."""
    unit: jax.Array
    """Per sample, the index of its unit."""
    covariates: jax.Array
    """Samples by centred columns: the batches, the pairs and the other adjustments."""
    donor: jax.Array
    """Per sample, an index below `units` that the two units of a pair share."""
    units: int = field(metadata={"static": True})
    levels: int = field(default=2, metadata={"static": True})
    """How many groups there are. 0 for survival."""

    @property
    def tested(self) -> jax.Array:
        """Samples by the centred columns that effects multiply."""
        return jax.numpy.asarray(_centred(self.x, self.levels))


def counted(design: Design | None) -> str:
    """What a size is the number of, as in "6 per group"."""
    return "units" if design and design.event else "per group"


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

    @property
    def levels(self) -> int:
        return len(self.design.levels or ())

    @property
    def tested(self) -> NDArray[np.floating]:
        return np.asarray(_centred(self.x, self.levels))

    def layout(self, rows: NDArray[np.intp], unit: NDArray[np.intp]) -> Layout:
        """`rows` gives each unit's template, and `unit` each sample's unit."""
        of_sample = rows[unit]
        arrays = self.x[of_sample], unit, self.covariates[of_sample], self._donors(rows)[unit]
        x, index, covariates, donor = jax.device_put(arrays)
        return Layout(x, index, covariates, donor, len(rows), self.levels)

    def _donors(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Each repeat of a template's pair is a new donor."""
        if not self.paired:
            return np.arange(len(rows))
        repeat = pd.Series(rows).groupby(rows).cumcount()
        template = self.sheet[self.design.unit].to_numpy()[rows]
        return np.asarray(pd.MultiIndex.from_arrays([template, repeat]).factorize()[0])

    def _rows(self, size: int) -> NDArray[np.intp]:
        if event := self.design.event:  # evenly through the outcomes, to keep their distribution
            order = np.lexsort((self.x, self.block, happened(self.sheet[event])))
            return order[(2 * np.arange(size) + 1) * len(order) // (2 * size)]
        table = pd.DataFrame({"x": self.x, "block": self.block})
        if self.paired:
            donors = table.groupby(self.sheet[self.design.unit].to_numpy())["x"]
            table = table[donors.transform("size") == self.levels]
        if table.empty:
            raise InputError(
                f"No '{self.design.unit}' has all the levels of '{self.design.test}', so the "
                "simulation has none to repeat. Compare fewer levels."
            )
        return np.concatenate([np.resize(group, size) for group in in_turn(table)])

    def of_size(self, size: int, filler: pd.DataFrame, kind: Kind) -> tuple[Study, Layout]:
        """A study of `size` units per group. Its matrix only repeats `filler`: draws replace it."""
        rows = self._rows(size)
        unit = np.repeat(np.arange(len(rows)), self.cells)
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
        if units.residual_df < 1 or not estimable(units.covariates, units.tested):
            raise InputError(
                f"With {size} {counted(self.design)}, the effect of '{self.design.test}' and its "
                "error cannot be told from the adjustments. Give larger sizes, or adjust for less."
            )
        return study, replace(self.layout(rows, unit), x=jax.device_put(study.x))


def contrast_of(study: Study, features: NDArray[np.intp]) -> Study:
    """Some features in the compared groups alone, dense, with the design's columns."""
    design = study.design
    for question in filter(_NOT_MODELLED.get, design.asked):
        raise InputError(
            f"The simulation has no model for {_NOT_MODELLED[question]}, so its power would be "
            f"wrong for --{question}. `calibrant bench` measures power on the study itself, at any "
            "size up to its own." + " Or keep one level with --where." * (question == "by")
        )
    if not (design.levels or design.event) or design.interaction or study.kind == "genotypes":
        raise InputError(
            "Power is simulated for counts, intensities or logs, in groups or with a time to an "
            "event. Give --test one factor, or a time with --event."
        )
    if study.has_gaps or study.kind == "proportions":
        what = "gaps" if study.has_gaps else "bounds of proportions"
        raise InputError(
            f"The simulation has no model for the {what} in this matrix, so its power would be "
            "wrong. Give the complete features as logs (logits, for proportions), or measure power "
            "on the study itself with `calibrant bench`."
        )
    asked = {name: getattr(design, name) for name in design.questions}
    design = Design(design.test, design.levels, design.adjust, design.unit, **asked)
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
