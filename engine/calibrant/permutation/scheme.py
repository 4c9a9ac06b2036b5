"""What is permuted, and within what.

Where every covariate is constant within blocks, the labels themselves move and the test is exact.
Otherwise each permutation is applied twice, and a feature gets the larger of two p-values:

- To the labels, with the model refitted. That is exact if the labels were randomised, but it cuts
  their tie to a confounder.
- To the residuals from the covariates (Freedman and Lane). That keeps the tie, but on a few units
  with discrete values it makes up data that could never occur.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.errors import InputError, some
from calibrant.permutation.subjects import Subjects, Visits, subjects_of
from calibrant.permutation.variances import understates
from calibrant.study import Study
from calibrant.study.covariates import Matrix, determines, estimable
from calibrant.study.units import Units, units_of

Use = Literal["averaged", "ranked", "passed"]
"""What a statistic does with the samples of a unit."""
_NOISIER = "The samples that weigh most, such as those of a smaller group, also vary most"


@dataclass(frozen=True, eq=False)
class Scheme:
    samples: NDArray[np.intp]
    """The samples by name. All else is in this order, so the input's order changes nothing."""
    units: Units
    """The rows of the model."""
    movers: Units
    """The units, or whole subjects. Its `x` is what is drawn: the labels or, if there are
    `columns`, the numbers of movers that have them."""
    basis: NDArray[np.float32]
    """Orthonormal columns that span the units' covariates."""
    directions: NDArray[np.float32]
    """Orthonormal columns that span what the covariates leave of the tested ones."""
    triangle: Matrix
    """What is left of the tested columns is `directions` times this."""
    binary: bool
    """Whether 0/1 labels move, all of whose rearrangements have the same adjusted length."""
    size: float
    """The length of the labels, which rounding errors grow with. Unless `binary`, each column is
    first divided by its adjusted length."""
    columns: NDArray[np.float32] | None
    """One row each: the tested columns and, if not exact, `directions` and the covariates that
    move. None if what is drawn is the one tested column."""
    visits: Visits | None
    """If whole subjects move."""
    notes: tuple[str, ...]
    weights: NDArray[np.float32] | None = None
    """If units count by their size: what multiplies the labels."""
    studentised: bool = False
    """Whether t has an error that allows unequal variances."""

    @property
    def exact(self) -> bool:
        return self.columns is None or len(self.columns) == len(self.triangle)

    @property
    def scale(self) -> float:
        """A product of labels and residuals is a correlation times this."""
        return float(self.triangle[0, 0]) if self.binary and self.weights is None else 1.0

    @property
    def of_sample(self) -> NDArray[np.intp]:
        """The unit of each sample, in the study's order."""
        return self.units.of_sample[np.argsort(self.samples)]


def _reordered(units: Units, samples: NDArray[np.intp]) -> Units:
    of_sample, order = pd.factorize(units.of_sample[samples])
    return replace(
        units,
        of_sample=of_sample,
        x=units.x[order],
        tested=units.tested[order],
        compared=units.compared[order],
        block=pd.factorize(units.block[order])[0],
        covariates=units.covariates[order],
    )


def _require_testable(
    study: Study, units: Units, subjects: Subjects | None, movable: NDArray[np.bool_]
) -> None:
    test, others = study.design.test, some(study.design.columns[1:])
    if subjects and not movable.any():
        raise InputError(
            f"No level of '{subjects.name}' can change its '{subjects.group}'. That needs two "
            f"in different groups that were seen at the same two or more levels of "
            f"'{subjects.time}', and share any factors that are adjusted for."
        )
    if not movable.any():
        raise InputError(
            f"'{test}' is constant within each block of {others}, so no label can move. If the "
            "blocks are donors or other independent units, declare that column with --unit and "
            "not --adjust. If they are batches, the design is aliased and cannot be tested."
        )
    if determines(units.covariates, units.tested):
        raise InputError(
            f"'{test}' is aliased with {others}: they determine it, so their effects cannot be "
            "told apart. Remove an adjustment that only restates it."
        )
    if not estimable(units.covariates, units.tested):
        raise InputError(
            f"Some levels of '{test}' have no samples, or cannot be told apart from {others}. "
            "Leave them out with --where."
        )
    if units.residual_df < 1:
        raise InputError(
            f"{len(units)} independent units leave nothing to estimate the error from, once "
            f"'{test}' and its adjustments are fitted. Add units, or adjust for less."
        )


def adjusted(tested: Matrix, basis: Matrix) -> tuple[Matrix, Matrix]:
    """A scheme's `directions` and `triangle`, whose diagonal is positive."""
    directions, triangle = np.linalg.qr(tested - basis @ (basis.T @ tested))
    signs = np.sign(np.diag(triangle))
    return directions * signs, triangle * signs[:, None]


def _moving(basis: Matrix, block: NDArray[np.intp], subjects: Subjects | None) -> Matrix:
    """The part of an orthonormal basis that is left once all that no relabelling alters is gone."""
    if subjects:
        unmoved = np.linalg.qr(subjects.unmoved)[0]
        rest = basis - unmoved @ (unmoved.T @ basis)
    else:
        rest = basis - basis[np.unique(block, return_index=True)[1][block]]
    _, singular, rotation = np.linalg.svd(rest, full_matrices=False)
    return np.asarray(basis @ rotation[singular > 1e-7].T)


def _first_alike(*keys: NDArray[Any]) -> NDArray[np.float32]:
    """For each row, the number of the first that has the same keys."""
    rows = np.column_stack(keys)
    _, first, alike = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    return first[alike].astype(np.float32)


def _notes(
    study: Study,
    scheme: Scheme,
    subjects: Subjects | None,
    movable: NDArray[np.bool_],
    use: Use,
) -> Iterator[str]:
    movers, unit = scheme.movers, study.design.unit
    if subjects:
        yield (
            f"Each '{subjects.name}' moves whole between the levels of '{subjects.group}', with "
            f"its differences over '{subjects.time}'."
        )
    elif movers.pooled:
        how = use if use == "averaged" else f"{use} one by one, and grouped"
        yield f"Samples are {how} by '{unit}', into {len(movers):,} that move whole."
    if (blocks := len(np.unique(movers.block[movable]))) > 1:
        yield f"Labels move only within each of {blocks:,} blocks."
    if (stuck := (movers.compared & ~movable)[movers.of_sample]).any():
        names = study.sheet.index.sort_values()[stuck]
        yield f"Their block has no other label to exchange with: {some(names)}."
    if outside := int((~study.compared).sum()):
        fate = "stay in the fit" if use == "averaged" else f"are not {use}"
        yield f"{outside:,} samples outside the contrast {fate}, and never move."
    if scheme.studentised:
        yield f"{_NOISIER}, so t has an error that allows for that, as Welch's does."
    if not scheme.exact:
        yield (
            f"Blocks cannot hold {some(scheme.units.continuous)} fixed, so each p-value is the "
            "larger of two, from permuting the labels and the residuals. Under confounding it is "
            "approximate."
        )


def scheme_of(study: Study, use: Use = "averaged") -> Scheme:
    samples = study.sheet.index.argsort()
    units = _reordered(units_of(study), samples)
    alone = np.where(units.compared, units.block, -1 - np.arange(len(units)))
    movers = units = replace(units, block=pd.factorize(alone)[0])
    if subjects := subjects_of(study.design, units, study.sheet.iloc[samples]):
        movers, units = subjects.movers, subjects.rows
    movable = np.asarray(pd.Series(movers.x).groupby(movers.block).transform("nunique") > 1)
    _require_testable(study, units, subjects, movable)
    basis = np.linalg.qr(units.covariates / np.linalg.norm(units.covariates, axis=0))[0]
    directions, triangle = adjusted(units.tested, basis)
    studentised = use == "averaged" and understates(study, directions)
    if studentised and (len(triangle) > 1 or study.has_gaps):
        raise InputError(
            f"{_NOISIER}, so permuting could reject equal means. It can allow for that in a single "
            "effect with no missing values, and in each --contrast. Otherwise give a --statistic "
            "of your own that does, or run `calibrant check` on a method."
        )
    moving = _moving(basis, units.block, subjects)
    labels: Matrix = units.tested / np.diag(triangle)
    columns, binary = None, False
    if moving.size:
        columns = np.hstack([labels, directions, moving])
        x = _first_alike(np.arange(len(movers)) if subjects else np.c_[units.x, units.covariates])
    elif subjects or len(triangle) > 1:
        columns, x = labels, _first_alike(movers.x, movers.block)
    else:
        binary = study.design.levels is not None and not studentised
        labels = units.tested if binary else labels
        x = labels[:, 0].astype(np.float32)
    scheme = Scheme(
        samples=samples,
        units=units,
        movers=replace(movers, x=x),
        basis=basis.astype(np.float32),
        directions=directions.astype(np.float32),
        triangle=triangle,
        binary=binary,
        size=float(np.linalg.norm(labels)),
        columns=None if columns is None else columns.T.astype(np.float32),
        visits=subjects.visits if subjects else None,
        notes=(),
        studentised=studentised,
    )
    return replace(scheme, notes=tuple(_notes(study, scheme, subjects, movable, use)))
