"""Registering a study, so that it can be loaded again and any change to it be seen."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from calibrant.api.options import Sheet, TrialOptions, introduce, load_study
from calibrant.api.origin import origin_of
from calibrant.errors import InputError
from calibrant.referee.summary import summarise
from calibrant.referee.verdict import Summary
from calibrant.report import words
from calibrant.study import Study
from calibrant.study.options import WholeOptions, design_in, with_design

__all__ = [
    "Sheet",
    "as_judged",
    "describe",
    "design_in",
    "introduce",
    "register",
    "reload",
    "with_design",
]


class _Registered(TrialOptions, WholeOptions):
    """A run gives its settings along with its design."""


def register(data: Any, samples: Sheet, options: Mapping[str, Any]) -> tuple[Study, dict[str, Any]]:
    """The study, and its entry: the paths, options and hashes from which to load it again."""
    given: Any = options
    study = load_study(data, samples, given, _Registered)
    return study, origin_of(study, options)


def describe(study: Study) -> list[tuple[str, str]]:
    """What was understood of the study, as labelled lines."""
    return list(words.study(summarise(study)))


def reload(
    entry: Mapping[str, Any], data: Path | None = None, samples: Path | None = None
) -> Study:
    """Raises InputError unless it is as it was. `data` and `samples` replace the stored paths."""
    paths = {"data": data or entry["data"], "samples": samples or entry["samples"]}
    if paths["data"] is None:
        raise InputError("The data was not read from a file. Name one with --data and --samples.")
    for name, path in paths.items():
        if path and not Path(path).exists():
            raise InputError(f"{path} is gone. If it has moved, name it with --{name}.")
    if (sets := entry.get("sets")) and not Path(sets).exists():
        raise InputError(f"{sets} is gone. Put the sets back there.")
    study, now = register(paths["data"], paths["samples"], {**entry["options"], "sets": sets})
    if now["hashes"].get("sets") != entry["hashes"].get("sets"):
        raise InputError(f"The sets of {sets} in this matrix are not those that were registered.")
    if now["hashes"] != entry["hashes"] or (entry["data"] and now["files"] != entry["files"]):
        raise InputError(f"{paths['data']} or its sheet has changed since it was registered.")
    return study


def as_judged(entry: Mapping[str, Any], study: Summary) -> dict[str, Any]:
    """The entry with the choices that the defaults made, since a release may change those."""
    numbers = [name for name, how in study.adjusted.items() if how == "number"]
    options = {"kind": study.kind, **entry["options"]}
    options["numeric"] = list(dict.fromkeys([*study.design.numeric, *numbers]))
    if not (study.design.interaction or study.design.contrast):
        options["levels"] = study.design.levels
    return {**entry, "options": options}
