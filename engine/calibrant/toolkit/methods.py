"""Making methods, and giving outside code what the referee gives it."""

from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

import pandas as pd

from calibrant.methods import built_in
from calibrant.methods.batched import DeviceMethod
from calibrant.methods.defined import defined, file_of
from calibrant.methods.protocol import Method, Result
from calibrant.methods.table import PVALUE, TableError, Tables
from calibrant.runners.external import external
from calibrant.runners.resolve import built_in_named, names_built_in, resolve
from calibrant.runners.sandbox import Place
from calibrant.runners.workers.arguments import arguments
from calibrant.runners.workers.crew import SETTINGS as ENVIRONMENT
from calibrant.runners.workers.inside import exchange
from calibrant.runners.workers.method import ExternalMethod
from calibrant.runners.workers.recipe import followed
from calibrant.runners.workers.script import script_form
from calibrant.runners.workers.task import Draw
from calibrant.study import Study

__all__ = [
    "ENVIRONMENT",
    "PVALUE",
    "Method",
    "Result",
    "TableError",
    "built_in",
    "is_built_in",
    "names_built_in",
    "object_named",
    "real_arguments",
    "recorded",
    "resolve",
    "result_of",
    "script_in",
]


def script_in(place: Place, script: Path, writes: str | None = None) -> Method:
    """A script that runs in the sandbox `place`. Its code is read now, once."""
    return ExternalMethod(script_form(script, writes, fenced=True), place, None, None)


def recorded(recipe: Mapping[str, Any], out: Path, sandbox: str | None = None) -> Method:
    """The method of a stored verdict, from its `origin["method"]` and the `out` of its run."""
    if "built_in" in recipe:
        return resolve(built_in_named(recipe["built_in"]), recipe["formula"])
    home, given = followed(recipe, out)
    with chdir(home):
        return external(**given, sandbox=sandbox)


def is_built_in(method: Method) -> bool:
    """Whether its code is the engine's, and so changes with a release."""
    return isinstance(method, DeviceMethod)


def object_named(text: str) -> Any:
    """What FILE.py:NAME defines. Any other text is returned as it is."""
    return defined(text) if file_of(text) else text


def real_arguments(study: Study) -> tuple[Any, pd.DataFrame]:
    """The `data` and `samples` with which `analyze` is called on the real study."""
    sent = exchange.encode(arguments(study, annotate=True)(Draw(study.x, None)))
    return exchange.to_arguments(exchange.decode(sent))


def result_of(table: pd.DataFrame, study: Study) -> Result:
    """A method's table as the referee reads it. Raises TableError if it cannot."""
    return Tables(study).result(table)
