"""From what a user names to a method."""

from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import entry_points
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from calibrant.errors import InputError, unknown
from calibrant.methods import built_in
from calibrant.methods.batched import DeviceMethod
from calibrant.methods.custom import JaxMethod
from calibrant.methods.protocol import Method

MethodLike: TypeAlias = str | PathLike[str] | Method | Callable[..., Any]


def resolve(method: MethodLike, formula: str | None = None) -> Method:
    """A built-in's name, a script, a plain function, or a method already."""
    if isinstance(method, str) and not Path(method).suffix:
        if method not in built_in():
            raise unknown("method", method, sorted(built_in()))
        method = built_in()[method]
    if formula is not None:
        if not isinstance(method, DeviceMethod | JaxMethod):
            raise InputError("A formula applies to built-in and JAX methods. A script has its own.")
        return replace(method, formula=formula)
    if isinstance(method, Method):
        return method
    # Scripts and plain functions need processes, which the engine leaves to whoever provides this.
    host: Callable[[Any], Method] = entry_points(group="calibrant.hosts")["workers"].load()
    return host(method)
