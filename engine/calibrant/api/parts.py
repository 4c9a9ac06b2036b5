"""Splitting a question by the levels of a column, and by the contrasts of a factor."""

from collections.abc import Iterator
from typing import Any

from calibrant.api.options import CheckOptions, Sheet, load_study
from calibrant.errors import InputError, unknown
from calibrant.study import Study
from calibrant.study.read import gather
from calibrant.study.sheet import ManyLevelsError, is_factor


def _contrasts(data: Any, samples: Sheet, options: CheckOptions) -> Iterator[tuple[str, Study]]:
    try:
        yield "", load_study(data, samples, options, CheckOptions)
    except ManyLevelsError as error:
        reference, *others = error.levels
        for level in others:
            named: CheckOptions = {**options, "levels": (reference, level)}
            yield f"{level} vs {reference}", load_study(data, samples, named, CheckOptions)


def studies_of(
    data: Any, samples: Sheet, options: CheckOptions, by: str | None
) -> Iterator[tuple[str, Study | str]]:
    """Each part's name, and its study or why it has none. An undivided study has no name."""
    data = gather(data, samples, options.get("layer"))
    for contrast, whole in _contrasts(data, samples, options):
        if by is None:
            yield contrast, whole
            continue
        if by not in whole.sheet:
            raise unknown("column", by, whole.sheet.columns)
        column, levels = whole.sheet[by], None if whole.design.interaction else whole.design.levels
        if by == whole.design.test or not is_factor(column) or column.isna().any():
            raise InputError(f"--by needs an untested factor with no gaps, and '{by}' is none.")
        for level in column.cat.categories:
            where = {**(options.get("where") or {}), by: level}
            part: Study | str
            try:
                narrowed: CheckOptions = {**options, "where": where, "levels": levels}
                part = load_study(data, samples, narrowed, CheckOptions)
            except InputError as error:
                part = str(error)
            yield f"{level}: {contrast}" if contrast else level, part
