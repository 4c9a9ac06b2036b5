"""The one list of the options that say how to read a study, and what to ask of it."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, NotRequired, TypeAlias, TypedDict, TypeVar, cast, get_type_hints

from calibrant.study.study import Kind

T = TypeVar("T")

Columns: TypeAlias = str | Sequence[str]


class DesignOptions(TypedDict):
    """How to read a study. They mean what the command's options of the same name do."""

    test: NotRequired[str | None]
    within: NotRequired[Mapping[str, object] | None]
    levels: NotRequired[Sequence[object] | None]
    adjust: NotRequired[Columns | None]
    unit: NotRequired[str | None]
    ignore: NotRequired[Columns | None]
    dismiss: NotRequired[Columns | None]
    factor: NotRequired[Columns | None]
    numeric: NotRequired[Columns | None]
    where: NotRequired[Mapping[str, object] | None]
    layer: NotRequired[str | None]
    kind: NotRequired[Kind | None]
    joint: NotRequired[bool]
    contrast: NotRequired[str | Sequence[str] | None]
    threshold: NotRequired[float | None]
    sets: NotRequired[str | PathLike[str] | None]
    abundance: NotRequired[str | None]
    event: NotRequired[str | None]


class WholeOptions(DesignOptions):
    """For a verb that takes a study whole, and so needs one table for all the levels of `by`."""

    by: NotRequired[str | None]


def with_design(table: type[T]) -> type[T]:
    """A pydantic model of a file's table, with a key for each option that it lacks."""
    from pydantic import create_model  # late, as only files need it

    base, hints = cast(Any, table), get_type_hints(WholeOptions)
    keys: Any = {name: (hints[name], None) for name in hints if name not in base.model_fields}
    keys |= {"__doc__": table.__doc__, "__module__": table.__module__}
    return cast(type[T], create_model(table.__name__, __base__=base, **keys))


def design_in(table: object) -> dict[str, Any]:
    """The options that a table of `with_design` was given."""
    given = {name: getattr(table, name) for name in WholeOptions.__annotations__}
    return {name: value for name, value in given.items() if value is not None}
