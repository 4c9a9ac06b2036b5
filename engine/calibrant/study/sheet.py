"""Typing the sample sheet, and settling the design against it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from calibrant.errors import InputError, option, some, unknown
from calibrant.study.design import Design, contrast_between
from calibrant.study.events import typed_events
from calibrant.study.levels import reference_first

UNIT_WORDS = "donor|patient|subject|individual|ind|participant|mouse|animal|pair|family|litter"
BATCH_WORDS = (
    "batch|lane|run|plate|flowcell|chip|slide|site|cent(er|re)|pool|block|cage|date|kit|prep"
    "|operator"
)
QUANTITY_WORDS = (
    "age|dose|dosage|conc(entration)?|time|hour|day|week|month|year|duration|weight|height|bmi|rin"
    "|pmi|score|temp(erature)?|size|count|percent|pct"
)
_MOST_CODES = 12


class ManyLevelsError(InputError):
    """A contrast is needed, and the tested factor has several. `levels` has the reference first."""

    def __init__(self, column: str, levels: list[str]) -> None:
        super().__init__(
            f"'{column}' has {len(levels)} levels: {some(levels)}. Name two with --levels REF,ALT, "
            "test them all with --joint or --contrast, or declare it --numeric."
        )
        self.levels = levels


def named_like(column: str, words: str) -> bool:
    """Whether one of the words of a column's name (`seq_batch2`, `DonorID`) is among `words`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower()
    return re.search(rf"(?<![a-z])({words})(s|es|id)?(?![a-z])", spaced) is not None


def is_factor(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def as_text(column: pd.Series) -> pd.Series:
    column = column.astype(object).infer_objects()
    if column.dtype.kind == "f":
        column = column.convert_dtypes()
    text = column.astype(object).map(lambda value: str(value).strip(), na_action="ignore")
    return text.astype(object).mask(text == "")


def select(sheet: pd.DataFrame, where: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """The rows in which each column of `where` has one of its values."""
    keep = np.ones(len(sheet), dtype=bool)
    for column, values in where.items():
        if column not in sheet:
            raise unknown("column", column, sheet.columns)
        text = as_text(sheet[column])
        for value in values:
            if not (text == value).any():
                raise unknown(f"value of '{column}' called", value, text.dropna().unique())
        keep &= np.asarray(text.isin(values))
    if not keep.any():
        raise InputError("No sample meets every condition of --where.")
    return sheet[keep]


def _looks_coded(name: str, numbers: pd.Series, tested: bool) -> bool:
    """Batches coded 1, 2, 3 or 4, 6, 7 are a factor; ages of 31, 47, 52 are a number.

    In doubt, a factor is the safe adjustment, since it takes out a slope too.
    """
    values = np.unique(numbers.dropna())
    if len(values) <= 2:
        return True
    if not np.array_equal(values, np.rint(values)):
        return False
    counted = values[0] in (0, 1) and (np.diff(values) == 1).all()
    repeated = 2 * len(values) <= len(numbers)
    few = len(values) <= min(_MOST_CODES, len(numbers) / 2)
    if few and not tested and not named_like(name, QUANTITY_WORDS):
        return True
    return bool(counted and repeated) or named_like(name, f"{UNIT_WORDS}|{BATCH_WORDS}")


def _typed(column: pd.Series, factor: bool, numeric: bool, tested: bool) -> pd.Series:
    name, text = str(column.name), as_text(column)
    numbers = pd.to_numeric(text, errors="coerce").replace([np.inf, -np.inf], np.nan)
    words = text[numbers.isna() & text.notna()]
    if numeric:
        if len(words):
            raise InputError(
                f"'{name}' cannot be numeric: sample '{words.index[0]}' has '{words.iloc[0]}'."
            )
        return numbers
    if is_factor(column):
        order = as_text(column.cat.remove_unused_categories().cat.categories.to_series()).dropna()
        return text.astype(pd.CategoricalDtype(order.unique()))
    if len(words):
        return text.astype("category")
    if factor or _looks_coded(name, numbers, tested):
        return text.astype(pd.CategoricalDtype(text[numbers.sort_values().index].dropna().unique()))
    return numbers


def _levels(column: pd.Series, design: Design) -> tuple[str, ...]:
    present, given = list(column.cat.categories), design.levels
    if design.contrast:
        pairs = [contrast_between(text, present) for text in design.contrast]
        if len(set(map(frozenset, pairs))) < len(pairs):
            raise InputError("--contrast names one pair of levels twice.")
        return tuple(dict.fromkeys(level for pair in pairs for level in pair))
    if given is not None:
        for level in given:
            if level not in present:
                raise unknown(f"level of '{column.name}' called", level, present)
        if given[0] == given[1]:
            raise InputError("--levels needs two different levels: REF,ALT.")
        return given
    if len(present) > 2 and not design.joint:
        raise ManyLevelsError(str(column.name), reference_first(present))
    if len(present) < 2:
        raise InputError(f"'{column.name}' is {some(present)} throughout. A comparison needs two.")
    if design.joint and column.is_unique:
        raise InputError(f"'{column.name}' is different for each sample, so it has no groups.")
    return tuple(reference_first(present))


def _refuse_slips(column: pd.Series) -> None:
    """A stray word would silently make a number a factor."""
    levels = column.cat.categories.to_series()
    words = levels[~np.isfinite(pd.to_numeric(levels, errors="coerce"))]
    numbers = len(levels) - len(words) + words.str.fullmatch(r"-?\d+,\d+").sum()
    gaps = words.str.fullmatch(r"unk(nown)?|missing|not .*|n[./]?[ad]\.?|[-?.]+", case=False)
    if len(words) and (numbers > 2 * len(levels) / 3 or (numbers > 1 and gaps.all())):
        word, name = words.iloc[0], str(column.name)
        holders = some(column.index[column == word])
        raise InputError(
            f"'{name}' looks like numbers, but has '{word}' for {holders}. Write plain numbers "
            f"with a decimal point or, if it is a factor, add {option('factor', name)}."
        )


def require_complete(sheet: pd.DataFrame, columns: Sequence[str]) -> None:
    for name in columns:
        if (missing := sheet[name].isna()).any():
            marked = f"has_{name}" in sheet
            how = f"with {option('where', f'has_{name}=yes')}" if marked else "of the sheet"
            raise InputError(
                f"The column '{name}' has no value for {some(sheet.index[missing])}. "
                f"Fill it in, or leave those samples out {how}."
            )


def _interaction(sheet: pd.DataFrame, design: Design) -> tuple[pd.DataFrame, Design]:
    """Testing A:B is testing the cells beyond its first row and column, given the main effects."""
    parts = tuple(design.test.split(":"))
    if design.levels or design.within or design.contrast:
        raise InputError("An interaction takes no --levels, --within or --contrast.")
    typing = {name: getattr(design, name) for name in ("adjust", "unit", "ignore", "numeric")}
    sheet, _ = settle(sheet, Design("", factor=(*design.factor, *parts), **typing))
    for name in parts:
        if (count := sheet[name].nunique()) < 2 or (count > 2 and not design.joint):
            raise InputError(
                f"An interaction needs two levels of '{name}', not {count}. Keep two with --where, "
                "or test several with --joint."
            )
        order = reference_first(list(sheet[name].cat.categories))
        sheet[name] = sheet[name].cat.reorder_categories(order)
    row, column = (sheet[name].cat.codes.to_numpy(int) for name in parts)
    rows, columns = (sheet[name].cat.categories[1:] for name in parts)
    cell = np.where((row > 0) & (column > 0), (row - 1) * len(columns) + column, 0)
    levels = "additive", *(f"{first}:{second}" for first in rows for second in columns)
    sheet[design.test] = pd.Categorical.from_codes(cell, levels)
    adjust = tuple(dict.fromkeys((*design.adjust, *parts)))
    return sheet, replace(design, levels=levels, adjust=adjust, interaction=parts)


def _survival(sheet: pd.DataFrame, design: Design) -> pd.DataFrame:
    """The times and the events, typed."""
    time, event = design.labels
    if event in design.columns[2:]:
        raise InputError(f"'{event}' marks the events, so it can have no other part in the design.")
    if design.levels or design.within or time in design.factor:
        raise InputError(f"With --event, '{time}' is a time, so it has no levels to compare.")
    times = _typed(sheet[time], factor=False, numeric=True, tested=True)
    if len(negative := times[times < 0]):
        raise InputError(f"'{time}' is a time, and is negative for {some(negative.index)}.")
    return pd.DataFrame({time: times, event: typed_events(as_text(sheet[event]))})


def settle(sheet: pd.DataFrame, design: Design) -> tuple[pd.DataFrame, Design]:
    """Return the sheet with typed columns, and the design with its contrast named."""
    if design.test not in sheet and design.test.count(":") == 1 and not design.event:
        return _interaction(sheet, design)
    for name in (*design.columns, *design.ignore, *design.factor, *design.numeric):
        if name not in sheet:
            raise unknown("column", name, sheet.columns)
    if design.test in design.columns[1:]:
        raise InputError(f"'{design.test}' is tested, so it can have no other part in the design.")
    grouped = design.levels or design.joint or design.contrast
    factors = {*design.factor, *design.crossed, design.unit, grouped and design.test}
    if both := factors.intersection(design.numeric):
        raise InputError(f"{some(both)} is used as a factor, so it cannot be --numeric.")
    typed = {
        name: _typed(sheet[name], name in factors, name in design.numeric, name == design.test)
        for name in sheet
    }
    if design.event:
        typed |= dict(_survival(sheet, design))
    sheet = pd.DataFrame(typed, index=sheet.index)
    require_complete(sheet, design.columns)
    for name in {design.test, *design.adjust} - {"", *design.factor}:
        if is_factor(sheet[name]):
            _refuse_slips(sheet[name])
    if not design.test:
        return sheet, design
    inside = select(sheet, {design.within[0]: design.within[1:]}) if design.within else sheet
    tested = sheet[design.test]
    if not is_factor(tested):
        if design.within:
            raise InputError("--within needs a tested factor. For a number, use --where.")
        if tested.nunique() < 2:
            raise InputError(f"'{design.test}' is the same for every sample.")
        return sheet, design
    levels = _levels(inside[design.test].cat.remove_unused_categories(), design)
    others = [level for level in tested.cat.categories if level not in levels]
    sheet[design.test] = tested.cat.reorder_categories([*levels, *others])
    return sheet, replace(design, levels=levels)
