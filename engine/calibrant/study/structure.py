"""Finding the columns of the sheet that structure the data, but are not in its design."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.special import betaincc

from calibrant.study.covariates import Matrix, covariates, determines, encode, independent
from calibrant.study.kinship import FEW_LEVELS, whitener
from calibrant.study.residuals import UnitModel, unit_model
from calibrant.study.sheet import UNIT_WORDS, is_factor, named_like
from calibrant.study.study import Study

_QUALITY = (
    r"(log1p_)?(n_?(genes|counts?|features?|umis?)|total_(counts|features)|subsets_"
    r"|(pct|percent)[._](counts|mt|mito|ribo|rp|hb)|lib(rary)?[._]?size|size_?factor"
    r"|norm[._]factors|(predicted_)?doublet|scrublet|(sum|detected|total)$|(s|g2m)[._]score"
    r"|(umap|tsne)_?\d|(read|base|exon)[._ ]counts?$)"
)
_ID_WORDS = "id|sample|index|number|no|replicate|barcode"
_OTHER_TRAITS = r"(has_)?phenotype\d*"
"""A .fam's own columns, which follow from the genotypes and so do not confound them."""
_FALSE_ALARMS = 0.05


class Suspect(NamedTuple):
    name: str
    study: Study
    """With the column declared."""
    columns: Matrix | None
    """What it would add to the model. None if its name alone makes it worth a trial."""
    given: Matrix | None = None
    """What must be allowed for first."""

    @property
    def is_unit(self) -> bool:
        return self.study.design.unit == self.name


def filled(column: pd.Series) -> pd.Series:
    """Gaps become the mean of a number, and a level of their own in a factor."""
    if not is_factor(column):
        return column.fillna(column.mean())
    if column.notna().all():
        return column
    return column.astype(object).fillna("(missing)").astype("category")


def fixes(first: pd.Series, second: pd.Series) -> bool:
    """Whether the value of `first` tells that of `second`."""
    return bool(second.groupby(first, observed=True).nunique().max() <= 1)


def _readings(study: Study, name: str) -> Iterator[Suspect]:
    """The parts that a column could play: the unit, an adjustment, both or neither."""
    sheet, design = study.sheet, study.design
    tested, column = sheet[design.test][study.compared], filled(sheet[name])
    levels = column[study.compared].nunique()
    nested = fixes(column[study.compared], tested)
    if nested and 2 * levels <= len(tested):
        column = column.astype("category")  # donors with numbers for names
    sheet = sheet.assign(**{name: column})
    columns = encode(sheet, [name])
    others = tuple(each for each in design.adjust if each != name)
    as_unit = replace(study, sheet=sheet, design=replace(design, adjust=others, unit=name))
    adjusted = replace(study, sheet=sheet, design=replace(design, adjust=(*others, name)))
    named_unit = named_like(name, UNIT_WORDS)

    if design.levels and fixes(tested, column[study.compared]):  # `aliases` deals with these
        return
    if not is_factor(column):
        yield Suspect(name, adjusted, columns)
    elif nested:
        if design.unit is None or fixes(sheet[design.unit], column):
            yield Suspect(name, as_unit, None if named_unit and design.unit is None else columns)
    else:
        yield Suspect(name, adjusted, columns)
        # Donors in both groups: their samples are not independent if each responds in its own way.
        cells = sheet.groupby([name, design.test], observed=True).ngroups
        if design.unit is None and 2 * cells <= len(sheet) and (named_unit or levels > 2):
            yield Suspect(
                name, as_unit, None if named_unit else columns * study.x[:, None], columns
            )


def open_columns(study: Study) -> Iterator[str]:
    """The columns that could be a cause: neither settled, nor ids, nor measures of the matrix."""
    sheet, design = study.sheet, study.design
    spoken_for = {*design.labels, design.unit, *design.crossed, *design.ignore}
    for name in sheet.columns[~sheet.columns.str.match(_QUALITY, case=False)]:
        column, known = sheet[name], sheet[name].notna() & study.compared
        if name in spoken_for or min(sheet[design.test][known].nunique(), column.nunique()) < 2:
            continue
        if not (column.is_unique and (is_factor(column) or named_like(name, _ID_WORDS))):
            yield name


def _candidates(study: Study, model: UnitModel) -> Iterator[Suspect]:
    for name in open_columns(study):
        for suspect in _readings(study, name):
            added = suspect.columns
            if added is None or not determines(model.matrix, model.units.mean(added)):
                yield suspect


def _p_value(residuals: Matrix, model: Matrix, columns: Matrix) -> float:
    """Whether the columns explain more than random directions would, whatever the correlation.

    The share explained is matched by its exact mean and variance to a beta distribution.
    """
    model = independent(model)
    basis = np.linalg.qr(independent(np.column_stack([model, columns])))[0]
    known, added = np.split(basis, [model.shape[1]], axis=1)
    df, rank = len(model) - model.shape[1], added.shape[1]
    if not 0 < rank < df or not residuals.size:
        return 1.0
    residuals = residuals - known @ (known.T @ residuals)
    whole, short = np.sum(residuals**2), min(residuals, residuals.T, key=len)
    square = np.sum((short @ short.T) ** 2) / whole**2
    mean = rank / df
    variance = 2 * rank * (df - rank) * (square - 1 / df) / (df * (df - 1) * (df + 2))
    size = mean * (1 - mean) / max(variance, 1e-30) - 1
    explained = min(np.sum((added.T @ residuals) ** 2) / whole, 1)
    return float(betaincc(mean * size, (1 - mean) * size, explained))


def _suspects(study: Study) -> list[Suspect]:
    model = unit_model(study)
    candidates, units, found = list(_candidates(study, model)), model.units, []
    for suspect in candidates:
        p = 0.0
        if suspect.columns is not None:
            given = [] if suspect.given is None else [units.mean(suspect.given)]
            known = np.column_stack([model.matrix, *given])
            p = _p_value(model.residuals, known, units.mean(suspect.columns))
        if p <= _FALSE_ALARMS / len(candidates):
            found.append((not suspect.is_unit, p, suspect))
    return [suspect for *_, suspect in sorted(found, key=lambda each: each[:2])]


def _adjustments(study: Study, model: Matrix) -> Iterator[Suspect]:
    """What a genotype study could be adjusted for: no near id, and no copy of the trait."""
    design, trait, partitions = study.design, study.sheet[study.design.test], set()
    for name in open_columns(study):
        column = filled(study.sheet[name])
        if name in design.adjust or re.fullmatch(_OTHER_TRAITS, name):
            continue
        if is_factor(column):
            partition = column.factorize()[0].tobytes()  # fathers and mothers often give one
            if 3 * column.nunique() > 2 * len(column) or partition in partitions:
                continue
            partitions.add(partition)
        elif abs(study.sheet[name].corr(trait, "spearman")) > 0.999:
            continue
        sheet = study.sheet.assign(**{name: column})
        if not determines(model, columns := encode(sheet, [name])):
            adjusted = replace(design, adjust=(*design.adjust, name))
            yield Suspect(name, replace(study, sheet=sheet, design=adjusted), columns)


def _is_tied(scores: Matrix, model: Matrix, columns: Matrix) -> bool:
    """Whether columns follow the genotypes: many of them a little, or a few closely."""
    basis = np.linalg.qr(independent(np.column_stack([model, columns])))[0].astype(scores.dtype)
    known, added = np.split((basis.T @ scores) ** 2, [model.shape[1]])
    left = np.maximum(np.sum(scores**2, axis=0) - known.sum(axis=0), 1e-3)
    best = min(float(np.max(added.sum(axis=0) / left)), 1)
    single = betaincc(len(added) / 2, (len(basis) - basis.shape[1]) / 2, best) * scores.shape[1]
    return bool(single <= _FALSE_ALARMS) or _p_value(scores, model, columns) <= _FALSE_ALARMS


def _confounders(study: Study) -> list[Suspect]:
    """In a genotype study, the columns that both move the trait and follow the genotypes.

    Genes alone make families differ, so a factor of many levels must move the trait beyond kinship.
    """
    model, trait = covariates(study), study.x[:, None].astype(np.float64)
    if not (candidates := list(_adjustments(study, model))):
        return []
    scores, found = (study.y - study.y.mean(axis=0)) / study.y.std(axis=0), []
    white = whitener(scores, trait[:, 0], model)
    for suspect in candidates:
        columns = suspect.columns
        assert columns is not None
        p = _p_value(white @ trait, np.empty((len(white), 0)), white @ columns)
        if columns.shape[1] < FEW_LEVELS:
            p = min(p, _p_value(trait, model, columns))
        if p <= _FALSE_ALARMS / len(candidates) and _is_tied(scores, model, columns):
            found.append((p, suspect))
    return [suspect for _, suspect in sorted(found, key=lambda each: each[0])]


_found: WeakKeyDictionary[Study, list[Suspect]] = WeakKeyDictionary()


def suspects(study: Study) -> list[Suspect]:
    """The columns that structure the data, correcting across columns. Units come first.

    They are found once, however many methods are judged on the study.
    """
    if study not in _found:
        _found[study] = (_confounders if study.kind == "genotypes" else _suspects)(study)
    return _found[study]
