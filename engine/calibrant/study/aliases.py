"""Finding the columns of the sheet that split the samples as the tested variable does.

The data cannot clear such a column, since its effects and the tested ones are the same numbers.
Only its name or its values can show it to be the tested variable in other words.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betainc

from calibrant.study.covariates import determines, encode
from calibrant.study.levels import names_control
from calibrant.study.residuals import unit_model
from calibrant.study.sheet import BATCH_WORDS, UNIT_WORDS, is_factor, named_like
from calibrant.study.structure import filled, fixes, open_columns, suspects
from calibrant.study.study import Study

_ORIGIN_WORDS = (
    f"{BATCH_WORDS}|lab|laboratory|hospital|study|cohort|platform|instrument|machine|sequencer"
    "|protocol|technician|experiment"
)
_TECHNICAL_WORDS = f"{_ORIGIN_WORDS}|{UNIT_WORDS}|library"
_GROUP_WORDS = (
    "group|condition|cond|treatment|treated|trt|tx|arm|drug|compound|dose|stimulation|stim"
    "|genotype|phenotype|label|class|case|diagnosis|disease|outcome|response|contrast|colou?r"
    "|stage|grade|severity|subtype|cluster|leiden|louvain|snn"
)
_FILLER_WORDS = (
    "code|id|name|num|number|status|state|type|sample|is|has|of|short|level|log|binary|ch|tumou?r"
    "|seurat|res"
)
_PLAIN_ANSWERS = {"yes", "no", "true", "false", "high", "low", "old", "new", "early", "late"}
"""Levels that two unrelated columns can share."""
_SHARED_BY_FACTOR = 2 / 3
"""The squared correlation from which a split is nearly the same: one stray sample in 5 v 5."""
_SHARED_BY_NUMBER = 0.8
"""Row numbers, in a sheet that is sorted by group, reach three quarters."""
_FEW_LEVELS = 4


class Alias(NamedTuple):
    name: str
    shared: float
    """Its squared correlation with the tested variable."""


def mixed_levels(study: Study, name: str) -> tuple[int, int]:
    """In how many levels of a factor the tested variable varies, and how many levels there are."""
    sheet = study.sheet[study.compared]
    values = sheet[study.design.test].groupby(filled(sheet[name]), observed=True).nunique()
    return int((values > 1).sum()), len(values)


def mostly_one_sided(study: Study, name: str) -> bool:
    """Whether a column is a factor in few of whose levels the tested variable varies."""
    if not is_factor(study.sheet[name]) or name in study.design.interaction:
        return False
    mixed, levels = mixed_levels(study, name)
    return 0 < mixed <= levels / 2


def _words(text: object) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(text)).lower()
    return set(re.findall(r"[^\W\d_]+", spaced))


def _names_the_groups(study: Study, column: pd.Series, tested: pd.Series) -> bool:
    name, design = str(column.name), study.design
    if named_like(name, _TECHNICAL_WORDS):
        return False
    # A single letter, as in groups A and B, is as likely to name two labs.
    levels = [{word for word in _words(each) if len(word) > 1} for each in design.levels or ()]
    own = (set.symmetric_difference(*levels) if levels else set()) - _PLAIN_ANSWERS
    # Every word must fit: `disease_state` is the groups, and `age_group` is not.
    telling = {word for word in _words(name) if not named_like(word, _FILLER_WORDS)}
    known = own | _words(design.test)
    if telling and all(word in known or named_like(word, _GROUP_WORDS) for word in telling):
        return True
    if not is_factor(column):
        return bool(tested.nunique() > 5 and abs(column.corr(tested, "spearman")) > 0.999)
    values = list(map(str, column.unique()))
    return any(_words(each) & own for each in values) or names_control(values)


def _shared(study: Study, column: pd.Series, x: pd.Series) -> float:
    """How much of the tested variable the column tells, if that is enough to matter."""
    if not is_factor(column):
        shared = column.corr(x) ** 2 if column.nunique() > 1 else 0
        df = max(min(len(x), len(unit_model(study).units)) - 2, 1)
        beyond_chance = betainc(df / 2, 0.5, max(1 - shared, 0)) < 0.01
        return shared if shared >= _SHARED_BY_NUMBER and beyond_chance else 0
    levels = (x - x.mean()).groupby(column, observed=True).agg(["sum", "size"])
    levels, spread = levels[levels["size"] < len(x)], x.var(ddof=0) * len(x)
    # One level against the rest. Many levels within each group can be judged by the data.
    each = levels["sum"] ** 2 / (levels["size"] * (1 - levels["size"] / len(x))) / spread
    shared = each.max() if len(each) else 0
    if not study.design.levels and len(levels) <= min(_FEW_LEVELS, len(x) // 2):
        shared = (levels["sum"] ** 2 / levels["size"]).sum() / spread
    least = _SHARED_BY_FACTOR if study.design.levels else _SHARED_BY_NUMBER
    return shared if shared >= least - 1e-6 else 0


def _uneven_batch(study: Study, name: str) -> float:
    """The same for a factor that structures the data, if few of its levels allow a comparison."""
    units, column = unit_model(study).units, filled(study.sheet[name])
    if not mostly_one_sided(study, name) or not fixes(
        pd.Series(units.of_sample, column.index), column
    ):
        return 0
    x = pd.Series(study.x, column.index, float)[study.compared]
    shared = x.groupby(column, observed=True).transform("mean").var() / x.var()
    levels = column[study.compared].nunique()
    df = int(units.compared.sum()) - levels
    if df < 1 or betainc(df / 2, (levels - 1) / 2, max(1 - shared, 0)) > 0.001:
        return 0
    return float(shared) if any(each.name == name for each in suspects(study)) else 0


def _nested_batches(study: Study) -> list[str]:
    """The columns that are named like batches, none of which holds both groups.

    However alike the batches of one group are, nothing shows that they are like the other group's.
    A blank counts as a batch.
    """
    sheet, design = study.sheet, study.design
    settled = {*design.columns, *design.ignore}
    return [
        name
        for name in sheet
        if design.levels and name not in settled and named_like(name, _ORIGIN_WORDS)
        if is_factor(sheet[name]) and sheet[name][study.compared].notna().any()
        if not (design.unit and fixes(filled(sheet[name]), sheet[design.unit]))
        for mixed, levels in [mixed_levels(study, name)]
        if not mixed and 2 * levels <= study.compared.sum()
    ]


def aliases(study: Study) -> Iterator[Alias]:
    """The open columns that are all but the tested variable, and that nothing clears."""
    sheet, design, units = study.sheet, study.design, unit_model(study).units
    nested = _nested_batches(study)
    yield from (Alias(name, 1.0) for name in nested)
    for name in (each for each in open_columns(study) if each not in nested):
        known = sheet[name].notna() & study.compared
        column, tested = sheet[name][known], sheet[design.test][known]
        shared = _shared(study, column, pd.Series(study.x, sheet.index, float)[known])
        shared = shared or _uneven_batch(study, name)
        # Any column agrees with the groups in the few samples for which it may be known.
        if not shared or known.sum() < 0.75 * study.compared.sum():
            continue
        if _names_the_groups(study, column, tested):
            continue
        # An adjustment, or a copy of one, has been dealt with.
        columns = units.mean(encode(filled(sheet[name]).to_frame(), [name]))
        if not determines(units.covariates, columns):
            exact = is_factor(column) and fixes(column, tested)
            yield Alias(name, 1.0 if exact else float(np.minimum(shared, 1)))
