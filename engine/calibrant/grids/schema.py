"""A grid as its file gives it, and the message for each slip in that file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from calibrant.errors import InputError, unknown
from calibrant.evidence.multiplicity import Correction
from calibrant.study.options import with_design

T = TypeVar("T")
Several = Annotated[
    list[T],
    BeforeValidator(lambda value: list(value) if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
]
Sizes = Several[Annotated[int, Field(ge=2)] | Literal["all"]]
Effects = Several[Annotated[float, Field(ge=0)] | Literal["matched"]]
Share = Annotated[float, Field(gt=0, lt=1)]
Parameters = dict[str, Several[bool | int | float | str]]

_TAKES = {
    "size": 'whole numbers from 2 up, or "all"',
    "effect": 'numbers from 0 up, or "matched"',
    "parameters": "a table of numbers, texts and booleans, or lists of those to sweep",
    "methods": "one or more [[methods]] tables, with double brackets",
    "scenarios": "one or more [[scenarios]] tables, with double brackets",
    "sweep": "a [sweep] table",
    "format": "1, in this release",
}


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)


class Sweep(_Table):
    size: Sizes | None = None
    effect: Effects | None = None
    level: Several[Annotated[float, Field(gt=0, le=0.5)]] = [0.05]


class MethodEntry(_Table):
    name: str | None = None
    method: Any = None
    parameters: Parameters = {}
    formula: str | None = None
    command: str | None = None
    writes: str | None = None
    sandbox: str | None = None
    timeout: float | None = None
    workers: int | None = None


@with_design
class ScenarioEntry(_Table):
    name: str | None = None
    data: Any = None
    samples: Any = None
    null: Several[Any] | None = None
    model: Any = None
    parameters: Parameters = {}
    features: Annotated[int, Field(ge=20)] | None = None
    cells: Annotated[int, Field(ge=1)] | None = None
    changed: Share = 0.1
    size: Sizes | None = None
    effect: Effects | None = None


class Grid(_Table):
    format: Literal[1] = 1
    replicates: Annotated[int, Field(ge=2)] = 200
    seed: int = 0
    claim: Literal["fdr", "fwer", "pvalue"] = "fdr"
    correction: Correction | None = None
    loss: Several[Any] | None = None
    sweep: Sweep = Sweep()
    methods: Annotated[list[MethodEntry], Field(min_length=1)]
    scenarios: Annotated[list[ScenarioEntry], Field(min_length=1)]


_TABLES: dict[str, type[_Table]] = {
    "the top of the file": Grid,
    "[sweep]": Sweep,
    "[[methods]]": MethodEntry,
    "[[scenarios]]": ScenarioEntry,
}


def _slip(error: ErrorDetails) -> str:
    """Where the slip is, and its cure."""
    table, place, path = "the top of the file", "", error["loc"]
    if len(path) > 1 and path[0] == "sweep":
        table, place, path = "[sweep]", ", [sweep]", path[1:]
    elif len(path) > 2 and path[0] in ("methods", "scenarios"):
        table, place, path = f"[[{path[0]}]]", f", [[{path[0]}]] {int(path[1]) + 1}", path[2:]
    key, given, fields = str(path[0]), error["input"], _TABLES[table].model_fields
    if error["type"] == "extra_forbidden":
        if homes := [name for name, each in _TABLES.items() if key in each.model_fields]:
            return f"{place}: '{key}' belongs in {' or '.join(homes)}."
        return f"{place}: {unknown('key', key, fields)}"
    if error["type"] == "missing":
        return f": it needs {_TAKES[key]}."
    if key in _TAKES:
        return f"{place}: '{key}' takes {_TAKES[key]}, not {given!r}."
    if error["type"] == "literal_error":
        kind = fields[key].annotation
        choices = get_args(kind) if key == "claim" else get_args(get_args(kind)[0])
        return f"{place}: {unknown(key, str(given), choices)}"
    return f"{place}: '{key}' cannot be {given!r}. {error['msg']}."


def read(grid: Path | Mapping[str, Any], origin: str) -> Grid:
    try:
        given = tomllib.loads(grid.read_text("utf-8-sig")) if isinstance(grid, Path) else grid
        return Grid.model_validate(dict(given))
    except OSError as error:
        raise InputError(f"Cannot read {origin}: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{origin} is not valid TOML: {error}.") from error
    except ValidationError as error:
        # A misspelt key also goes missing, and its spelling is the slip.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise InputError(origin + _slip(first)) from error
