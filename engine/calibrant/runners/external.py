"""Outside methods: scripts, commands and plain functions, run by long-lived worker processes."""

import math
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from calibrant.errors import InputError
from calibrant.methods.protocol import Method
from calibrant.runners.cluster import spread
from calibrant.runners.sandbox import Host, require
from calibrant.runners.workers.command import command_form
from calibrant.runners.workers.function import function_form
from calibrant.runners.workers.method import ExternalMethod
from calibrant.runners.workers.recipe import recipe_of
from calibrant.runners.workers.script import script_form


def external(
    method: str | Path | Callable[..., Any] | None,
    *,
    command: str | None = None,
    writes: str | None = None,
    sandbox: str | None = None,
    timeout: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Method:
    """A method from a script, a function or a command. Its code is read now, once.

    Args:
        method: A script that defines `analyze(data, samples)` or writes a table, or a function
            that takes those two. None if `command` is given.
        command: Any program, with the places `{data}`, `{samples}` and `{out}`.
        writes: The table that a script or a command writes.
        sandbox: "auto", "bubblewrap" or "docker". By default it runs in the user's environment.
        timeout: The limit on one run, in seconds.
        workers: How many runs go on at once. By default, one per core.
        scheduler: The address of a Dask scheduler, whose workers then run it.

    Raises InputError for bad use.

    >>> import calibrant
    >>> def analyze(data, samples):
    ...     ...
    >>> calibrant.external(analyze, timeout=60, workers=2).identity.name
    'analyze'
    """
    if (method is None) == (command is None):
        raise InputError("Give either --method or --command.")
    if writes is not None and not Path(writes).name:
        raise InputError(f"--writes must name a file, not '{writes}'.")
    if timeout is not None and not (timeout > 0 and math.isfinite(timeout)):
        raise InputError(f"--timeout must be a positive number of seconds, not {timeout}.")
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be at least 1, not {workers}.")
    place = Host() if sandbox is None else require(sandbox)
    if command is not None:
        form = command_form(command, writes, fenced=sandbox is not None)
    elif callable(method):
        if writes is not None:
            raise InputError("--writes applies to a script or a command, not to a function.")
        if place.python != sys.executable:
            raise InputError(
                "A function needs this very Python. Use bubblewrap, or save it as a script."
            )
        form = function_form(method)
    elif isinstance(method, str | Path):
        form = script_form(Path(method), writes, fenced=sandbox is not None)
    else:
        raise InputError(f"A method is a name, a script or a function, not {type(method)}.")
    if form.in_r and sandbox is None and shutil.which("Rscript") is None:
        raise InputError(f"{method} needs R, and Rscript is not on the PATH. Install R.")
    recipe = None if callable(method) else recipe_of(method, command, writes)
    local = ExternalMethod(form, place, timeout, workers, recipe=recipe)
    return local if scheduler is None else spread(local, scheduler)
