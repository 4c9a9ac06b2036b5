"""A column of the sheet structures the data, and the certificate would not survive declaring it.

A user who forgets --unit donor must not get a certificate for a per-cell test. So before it
certifies, the referee looks at every other column, and tries the method again under the design
that declares each one that matters. It skips ids, quality metrics of the matrix, synonyms and
coarsenings of the tested variable, and columns that the design determines or only one group has.

Fix: declare the column with --unit or --adjust. If it is no confounder (a consequence of the
treatment, say), dismiss it with --ignore; the certificate records that.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import betaincc

from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.study import Study
from calibrant.study.covariates import Matrix, determines, encode, independent
from calibrant.study.sheet import BATCH_WORDS, UNIT_WORDS, is_factor, named_like
from calibrant.study.units import Units, units_of

FAULT = Fault("undeclared-structure", "ESCALATE")

_QUALITY = (
    r"(log1p_)?(n_?(genes|counts?|features?|umis?)|total_(counts|features)|pct_counts|percent[._]"
    r"|subsets_|lib(rary)?[._]?size|size_?factor|norm[._]factors|doublet|scrublet|predicted_doublet"
    r"|(sum|detected|total)$|(s|g2m)[._]score|(umap|tsne|pc)_?\d)"
)
_ID_WORDS = "id|sample|index|number|no|replicate|barcode"
_FALSE_ALARMS = 0.05
_FEATURES = 2000


def _filled(column: pd.Series) -> pd.Series:
    if not is_factor(column):
        return column.fillna(column.mean())
    return column.astype(object).fillna("(missing)").astype("category")


def _fixes(first: pd.Series, second: pd.Series) -> bool:
    """Whether the value of `first` tells that of `second`."""
    return bool(second.groupby(first, observed=True).nunique().max() <= 1)


def _candidates(study: Study, units: Units) -> Iterator[tuple[str, Study, bool]]:
    """Each column worth a look, the study that declares it, and whether the data can clear it."""
    sheet, design = study.sheet, study.design
    tested = sheet[design.test]
    quality = sheet.columns.str.match(_QUALITY, case=False)
    for name in sheet.columns[~quality].difference([*design.columns, *design.ignore], sort=False):
        known = sheet[name].notna() & study.compared
        if tested[known].nunique() < 2 or sheet[name][known].nunique() < 2:
            continue
        column = _filled(sheet[name])
        if column.is_unique and (is_factor(column) or named_like(name, _ID_WORDS)):
            continue
        declared = replace(design, adjust=(*design.adjust, name))
        if is_factor(column):
            finer = design.unit is not None and not _fixes(sheet[design.unit], column)
            nested = _fixes(column[study.compared], tested[study.compared])
            if (nested or named_like(name, UNIT_WORDS)) and not finer:
                declared = replace(design, unit=name)
            elif nested:
                continue
        other = replace(study, sheet=sheet.assign(**{name: column}), design=declared)
        if design.levels and _fixes(tested[study.compared], column[study.compared]):
            if named_like(name, f"{BATCH_WORDS}|{UNIT_WORDS}"):
                yield name, other, False
        elif not determines(_model(units), units.mean(encode(other.sheet, [name]))):
            yield name, other, True


def _model(units: Units) -> Matrix:
    return np.column_stack([units.covariates, units.x])


def _residuals(study: Study, units: Units) -> Matrix:
    """Standardised residuals of the declared model, in a sample of well-measured features."""
    y = units.mean(study.y.astype(np.float64)) if units.pooled else study.y
    best = np.argsort(-y.sum(axis=0))[: 2 * _FEATURES] if study.kind == "counts" else slice(None)
    y, depth = y[:, best].astype(np.float64), y.sum(axis=1, keepdims=True)
    y = y[:, :: max(y.shape[1] // _FEATURES, 1)]
    if study.kind == "counts":
        y = np.log(y / depth * depth.mean() + 1)
    basis = np.linalg.qr(_model(units))[0]
    residuals = y - basis @ (basis.T @ y)
    return np.asarray(residuals / (np.linalg.norm(residuals, axis=0) + 1e-12))


def _p_value(residuals: Matrix, square: float, units: Units, columns: Matrix) -> float:
    """Whether the columns explain more than random directions would, whatever the correlation.

    The share explained is matched by its exact mean and variance to a beta distribution. `square`
    is the sum of the squared eigenvalues of the residuals, as shares of their total.
    """
    model = _model(units)
    added = np.linalg.qr(independent(np.column_stack([model, columns])))[0][:, model.shape[1] :]
    df, rank = units.residual_df, added.shape[1]
    if rank >= df:
        return 1.0
    explained = np.sum((added.T @ residuals) ** 2) / np.sum(residuals**2)
    mean = rank / df
    variance = 2 * rank * (df - rank) * (square - 1 / df) / (df * (df - 1) * (df + 2))
    size = mean * (1 - mean) / max(variance, 1e-30) - 1
    return float(betaincc(mean * size, (1 - mean) * size, min(explained, 1)))


def suspects(study: Study) -> list[tuple[str, Study]]:
    """The columns that structure the data, correcting across columns; the clearest first."""
    units = units_of(study)
    candidates = list(_candidates(study, units))
    if not candidates:
        return []
    residuals = _residuals(study, units)
    short = residuals if len(residuals) < residuals.shape[1] else residuals.T
    square = np.sum((short @ short.T) ** 2) / np.sum(residuals**2) ** 2
    p = [
        _p_value(residuals, square, units, units.mean(encode(other.sheet, [name])))
        if clearable
        else 0
        for name, other, clearable in candidates
    ]
    ranked = sorted(range(len(p)), key=lambda i: (p[i], candidates[i][1].design.unit is None))
    return [candidates[i][:2] for i in ranked if p[i] <= _FALSE_ALARMS / len(p)]


def critique(study: Study, objection: Callable[[Study], str | None]) -> Finding | None:
    """`objection` says why the method could not be certified under another design, if it could not."""
    for name, other in suspects(study):
        if why := objection(other):
            is_unit = other.design.unit == name
            return FAULT(
                f"The column '{name}' is not in the design, but may structure the data. With it "
                f"declared as {'the unit' if is_unit else 'an adjustment'}: {why}",
                f"Check again with {other.design.options()}. If '{name}' is neither a unit nor a "
                f"confounder, add --ignore {name} instead.",
                Remedy(unit=name) if is_unit else Remedy(adjust=name),
            )
    return None
