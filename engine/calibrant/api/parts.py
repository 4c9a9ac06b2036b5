"""Splitting a question by the levels of a column, and by the contrasts of a factor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from rich.console import Console

from calibrant.api.options import CheckOptions, Sheet, load_study
from calibrant.errors import InputError, some
from calibrant.referee.summary import summarise
from calibrant.referee.verdict import Summary
from calibrant.report import terminal
from calibrant.study import Study
from calibrant.study.read import gather
from calibrant.study.sheet import ManyLevelsError
from calibrant.study.strata import levels_of, require_groups


@dataclass
class PartCounter:
    """Says how many checks are about to run, and which one is starting."""

    console: Console
    names: list[str] = field(default_factory=list)
    whole: Summary | None = None
    """What was understood of the whole study, if it is divided."""

    def announce(self, names: list[str], whole: Summary) -> None:
        self.names, self.whole = names, whole
        self.console.print(
            terminal.text(
                f"{len(names):,} checks will run, one for each of: {some(names)}. "
                "To run fewer, give --levels or --where."
            )
        )

    def begin(self, name: str) -> None:
        if self.names:
            place = f"Part {self.names.index(name) + 1:,} of {len(self.names):,}"
            self.console.print(terminal.text(f"{place}: {name}"))


def _part(data: Any, samples: Sheet, options: CheckOptions) -> Study | str:
    try:
        return load_study(data, samples, options, CheckOptions)
    except InputError as error:
        return str(error)


def studies_of(
    data: Any,
    samples: Sheet,
    options: CheckOptions,
    by: str | None,
    announce: Callable[[list[str], Summary], None] = lambda names, whole: None,
    one_table: Callable[[Study], Study | None] = lambda study: None,
) -> Iterator[tuple[str, Study | str]]:
    """Each part's name, and its study or why it has none. An undivided study has no name.

    `announce` is first given the parts' names and a summary of the whole, if the study is divided.
    `one_table` gives the study as it is judged if the method answers for all of `by` at once.
    """
    data = gather(data, samples, options.get("layer"), bool(options.get("abundance")))
    try:
        whole, parts = load_study(data, samples, options, CheckOptions), {"": options}
        design = whole.design
    except ManyLevelsError as error:
        first, *others = error.levels
        parts = {f"{level} vs {first}": {**options, "levels": (first, level)} for level in others}
        whole = load_study(data, samples, next(iter(parts.values())), CheckOptions)
        require_groups(whole.sheet[whole.design.test], "test")
        design = replace(whole.design, levels=None)  # the contrast differs from part to part
    strata = [] if by is None else levels_of(whole, by)
    undivided = one_table(whole) if strata else None
    if by is not None and not undivided:
        usual = None if whole.design.interaction or whole.design.contrast else whole.design.levels
        parts = {
            ": ".join(filter(None, [level, contrast])): {
                **own,
                "where": {**(options.get("where") or {}), by: level},
                "levels": own["levels"] if contrast else usual,
            }
            for contrast, own in parts.items()
            for level in strata
        }
    if "" in parts:
        yield "", undivided or whole
        return
    announce(list(parts), replace(summarise(whole), design=design))
    del whole
    for name, own in parts.items():
        study = _part(data, samples, own)
        if undivided and isinstance(study, Study):
            study = one_table(study) or f"The method gave no table for the levels of '{by}'."
        yield name, study
