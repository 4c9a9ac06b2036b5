"""What the verbs share: their options, and the start of a run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any, NotRequired, TypeAlias, TypedDict, TypeVar, cast

import jax
import pandas as pd
from rich.console import Console

from calibrant import device as devices
from calibrant.core.measures import Loss
from calibrant.errors import InputError, unknown
from calibrant.evidence.multiplicity import Correction
from calibrant.methods.protocol import Method
from calibrant.referee.assessment import Watcher
from calibrant.referee.own import Own, is_own
from calibrant.referee.settings import Settings
from calibrant.referee.summary import summarise
from calibrant.report import terminal, writer
from calibrant.report.progress import progress_bar
from calibrant.runners.resolve import MethodLike, resolve_all
from calibrant.study import Design, Study, load
from calibrant.study.options import DesignOptions
from calibrant.study.strata import stratified

T = TypeVar("T")

Sheet: TypeAlias = pd.DataFrame | str | PathLike[str] | None
Nulls: TypeAlias = str | Callable[..., Any] | Sequence[str | Callable[..., Any]]
Losses: TypeAlias = str | Loss | Sequence[str | Loss]


class StudyOptions(DesignOptions):
    """The options of every verb that reports on a study."""

    seed: NotRequired[int]
    device: NotRequired[str | None]
    out: NotRequired[str | PathLike[str] | None]
    quiet: NotRequired[bool]


class TrialOptions(StudyOptions, total=False):
    formula: str | None
    claim: str
    level: float
    correction: Correction | None
    risk: float
    null: Nulls
    nulls: Nulls
    loss: Losses
    max_replicates: int | None
    batch_size: int | None
    resume: bool


class ScriptOptions(TypedDict, total=False):
    """For a script, a plain function or a command."""

    command: str | Sequence[str] | None
    writes: str | None
    sandbox: str | None
    timeout: float | None
    workers: int | None
    scheduler: str | None


class CheckOptions(TrialOptions, ScriptOptions):
    """The options of `check` and `compare`."""


def gathered(kind: type[T], arguments: Mapping[str, Any]) -> T:
    """Those of a verb's arguments that are options of this kind."""
    return cast(T, {name: arguments[name] for name in kind.__annotations__ if name in arguments})


def one_method(method: MethodLike | None, options: Mapping[str, Any]) -> Method:
    resolved = resolve_all([] if method is None else [method], options)
    if len(resolved) != 1:
        raise InputError("Give one --method or --command. For several, use `compare`.")
    return resolved[0]


def several(given: Any) -> list[Any]:
    """An option that takes one value or a list of them, as a list."""
    if given is None:
        return []
    return list(given) if pd.api.types.is_list_like(given) else [given]


def _texts(values: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str, several(values))))


def load_study(data: Any, samples: Sheet, options: DesignOptions, known: type) -> Study:
    for name in options.keys() - known.__annotations__.keys():
        raise unknown("option", name, known.__annotations__)
    for name in ("within", "where"):
        if not isinstance(given := options.get(name) or {}, Mapping):
            raise InputError(f"--{name} takes a dict, as in {{'batch': 'A'}}, not {given!r}.")
    within = [(name, str(value)) for name, value in (options.get("within") or {}).items()]
    if len(within) > 1:
        raise InputError("--within takes one column.")
    named = options.get("levels")
    levels = _texts(named.split(",") if isinstance(named, str) else named)
    joint, sets = bool(options.get("joint")), options.get("sets")
    if not isinstance(sets, str | PathLike | None):
        raise InputError(f"--sets takes the path of a GMT file, not a {type(sets).__name__}.")
    if named is not None and (len(levels) < 2 or (len(levels) > 2 and not joint)):
        raise InputError(
            f"--levels takes two different levels, REF,ALT, not: {','.join(levels)}. With --joint "
            "it takes two or more."
        )
    if levels and options.get("contrast"):
        raise InputError("--contrast names its own levels. Leave out --levels.")
    lists = "adjust", "ignore", "factor", "numeric", "dismiss", "contrast"
    design = Design(
        options.get("test") or "",
        levels or None,
        unit=options.get("unit"),
        within=within[0] if within else None,
        joint=joint,
        threshold=options.get("threshold"),
        sets=None if sets is None else str(sets),
        abundance=options.get("abundance"),
        event=options.get("event"),
        **cast(dict[str, Any], {name: _texts(options.get(name)) for name in lists}),
    )
    where = {name: _texts(values) for name, values in (options.get("where") or {}).items()}
    study = load(
        data, samples, design, where=where, layer=options.get("layer"), kind=options.get("kind")
    )
    by = cast(str | None, options.get("by"))
    return stratified(study, by) if by else study


def introduce(study: Study, options: StudyOptions, device: Any) -> None:
    """Say what was understood."""
    console = Console(stderr=True, quiet=options.get("quiet", False))
    console.print(terminal.understood(summarise(study), devices.describe(device)))
    if options.get("device") is None and devices.unused_gpu():
        console.print(devices.CUDA_HINT, markup=False)


@contextmanager
def running(study: Study, options: StudyOptions) -> Iterator[tuple[Any, Path | None, Watcher]]:
    """Choose the device, reserve the output folder, say what was understood, and show progress."""
    device = devices.choose(options.get("device"))
    folder = options.get("out")
    out = None if folder is None else Path(folder)
    if options.get("resume") and not out:
        raise InputError("To resume, give the earlier run's folder with --out.")
    with writer.claimed(out, bool(options.get("resume"))):
        introduce(study, options, device)
        console = Console(stderr=True, quiet=options.get("quiet", False))
        with jax.default_device(device), progress_bar(console) as watcher:
            yield device, out, watcher


def _nulls(options: TrialOptions) -> list[Any]:
    return several(options.get("null")) + several(options.get("nulls"))


def own_of(options: TrialOptions) -> Own:
    return Own.of(_nulls(options), several(options.get("loss")))


def settings_of(options: TrialOptions) -> Settings:
    nulls = _texts([each for each in _nulls(options) if not is_own(each)])
    given: dict[str, Any] = {**options, "nulls": nulls}
    return Settings(
        **{each.name: given[each.name] for each in fields(Settings) if each.name in given}
    )
