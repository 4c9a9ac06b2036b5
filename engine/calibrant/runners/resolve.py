"""From what a user names to a method. Every verb resolves its methods here."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from calibrant.errors import InputError, unknown
from calibrant.methods import built_in
from calibrant.methods.batched import DeviceMethod
from calibrant.methods.custom import JaxMethod
from calibrant.methods.defined import defined, file_of
from calibrant.methods.protocol import Method

MethodLike: TypeAlias = str | PathLike[str] | Method | Callable[..., Any]

HOSTING = ("writes", "sandbox", "timeout", "workers", "scheduler")
"""The options of a method that runs in processes of its own."""


def names_built_in(text: str) -> bool:
    return text.endswith(")") or not Path(text).suffix


def built_in_named(text: str) -> DeviceMethod:
    """A name, with any parameters as in a call: classify(features=1)."""
    name, bracket, rest = text.partition("(")
    if name not in built_in():
        raise unknown("method", name, sorted(built_in()))
    try:
        call = ast.parse(f"f({rest if bracket else ')'}", mode="eval").body
        if not isinstance(call, ast.Call) or call.args:
            raise ValueError
        params = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    except (SyntaxError, ValueError) as error:
        raise InputError(f"Cannot read '{text}'. Write it as {name}(parameter=value).") from error
    return built_in()[name].bind(**params)


def _loaded(method: MethodLike, sandboxed: bool) -> MethodLike:
    if isinstance(method, str) and file_of(method):
        if sandboxed:
            raise InputError(
                f"{method} is loaded by Calibrant itself, outside any sandbox. To isolate it, "
                "give a script that defines analyze(data, samples)."
            )
        return defined(method)
    return built_in_named(method) if isinstance(method, str) and names_built_in(method) else method


def _hosted(method: Any, **options: Any) -> Method:
    # Late, so that a check of a built-in does not wait for the workers' imports.
    from calibrant.runners.external import external

    return external(method, **options)


def _with_formula(method: Method, formula: str | None) -> Method:
    if formula is None:
        return method
    if not isinstance(method, DeviceMethod | JaxMethod):
        raise InputError("A formula applies to built-in and JAX methods. A script has its own.")
    return replace(method, formula=formula)


def resolve_all(methods: Sequence[MethodLike], options: Mapping[str, Any]) -> list[Method]:
    """The methods, and then each `command` of the options. `HOSTING` goes to those outside."""
    hosting = {name: options[name] for name in HOSTING if options.get(name) is not None}
    commands = options.get("command") or ()
    loaded = [_loaded(method, "sandbox" in hosting) for method in methods]
    if hosting and not commands and all(isinstance(method, Method) for method in loaded):
        raise InputError(f"--{next(iter(hosting))} applies to a script or a command only.")
    resolved = [each if isinstance(each, Method) else _hosted(each, **hosting) for each in loaded]
    for command in [commands] if isinstance(commands, str) else commands:
        resolved.append(_hosted(None, command=command, **hosting))
    return [_with_formula(method, options.get("formula")) for method in resolved]


def resolve(method: MethodLike, formula: str | None = None) -> Method:
    """A built-in's name, a script, FILE.py:FUNCTION, a plain function, or a method already."""
    return resolve_all([method], {"formula": formula})[0]


def on_cluster(method: MethodLike, address: str) -> Method:
    """A script or a plain function, with its replicates run by the workers of a Dask cluster.

    Args:
        method: A script, a plain function, or what `external` returned.
        address: The address that `dask scheduler` prints, such as tcp://HOST:8786.

    The cluster is first reached when there is work for it.

    >>> import calibrant
    >>> def analyze(data, samples):
    ...     ...
    >>> address = "tcp://127.0.0.1:0"  # yours is what `dask scheduler` prints
    >>> calibrant.on_cluster(analyze, address).identity.name
    'analyze'
    """
    from calibrant.runners.cluster import spread

    return spread(resolve(method), address)


def study_function(given: Any, simulates: bool = False) -> Any:
    """A simulator or a method for `estimate`: a function, FILE.py:NAME or FILE.R:NAME."""
    if not isinstance(given, str):
        return given
    path, _, name = given.rpartition(":")
    if file_of(given):
        return defined(given)
    if not path.lower().endswith(".r"):
        raise InputError(f"Give a function, FILE.py:NAME or FILE.R:NAME, and not '{given}'.")
    from calibrant.runners.workers.r_function import RFunction

    return RFunction(Path(path), name, simulates)
