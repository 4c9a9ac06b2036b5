"""Dividing a study by the levels of a column."""

from dataclasses import replace

import pandas as pd

from calibrant.errors import InputError, unknown
from calibrant.study.sheet import is_factor
from calibrant.study.study import Study

_WITHIN_STRATA = {"joint", "threshold"}
"""The questions that leave a stratum one row for each feature."""


def require_groups(column: pd.Series, option: str) -> None:
    if column.is_unique:
        raise InputError(
            f"'{column.name}' is different for each of the {len(column):,} samples, as an id is. "
            f"Give --{option} a column that puts them in groups."
        )


def levels_of(whole: Study, by: str) -> list[str]:
    if by not in whole.sheet:
        raise unknown("column", by, whole.sheet.columns)
    column = whole.sheet[by]
    if by == whole.design.test or not is_factor(column) or column.isna().any():
        raise InputError(f"--by needs an untested factor with no gaps, and '{by}' is none.")
    require_groups(column, "by")
    return list(column.cat.categories)


def bars_one_table(study: Study) -> str | None:
    """What keeps one table from answering for several strata of this study, if anything."""
    for question in set(study.design.questions) - _WITHIN_STRATA:
        return f"with --{question}"
    if not study.design.test:
        return "without --test"
    return "on genotypes" if study.kind == "genotypes" else None


def stratified(study: Study, by: str) -> Study:
    """The study, for methods that answer for all the levels of `by` in one table."""
    levels_of(study, by)
    if why := bars_one_table(study):
        raise InputError(
            f"One table cannot answer for all the levels of '{by}' {why}. Take one level at a "
            "time with --where. `calibrant check` can also give a verdict for each."
        )
    study = replace(study, design=replace(study.design, by=by))
    test, levels = study.design.test, study.design.levels
    for part, stratum in zip(study.hypotheses.parts, study.strata, strict=True):
        held = stratum.study.sheet.loc[stratum.study.compared, test].nunique()
        if held < (len(levels) if levels else 2):
            raise InputError(
                f"The level '{part}' of '{by}' has too few values of '{test}' to compare. Keep "
                "the other levels with --where."
            )
    return study
