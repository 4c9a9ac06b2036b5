"""How a verdict records a script or a command, and how that is found again."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from calibrant.errors import InputError
from calibrant.paths import around, located
from calibrant.runners.workers.project import Project, absolute


def recipe_of(script: str | Path | None, command: str | None, writes: str | None) -> dict[str, Any]:
    """The working folder is kept only if the method can depend on it."""
    cwd = Path.cwd()
    if script is not None:
        script = absolute(script)
        if not (script.is_relative_to(cwd) or Project.of([script], False).uses(cwd)):
            cwd = script.parent
    return {"script": script and str(script), "command": command, "writes": writes, "cwd": str(cwd)}


def followed(recipe: Mapping[str, Any], folder: Path) -> tuple[Path, dict[str, Any]]:
    """The working folder, and the arguments of `external`, for the record in `folder`."""
    home, script = located(recipe["cwd"], folder), recipe.get("script")
    if recipe.get("method"):  # Release 0.2.0 named it from the working folder.
        script = os.path.normpath(Path(recipe["cwd"], recipe["method"]))
    found = located(script, folder) if script else None
    if found and not found.is_file():
        raise InputError(
            f"The script {script} is gone. If it has moved, run this command in its folder."
        )
    if not home.is_dir():
        typed = [recipe.get("method") or ""] if found else shlex.split(recipe["command"])
        names = [name for name in typed if not Path(name).is_absolute()]
        bases = list(found.parents) if found else around(folder)
        home = max(bases, key=lambda base: sum(os.path.isfile(base / name) for name in names))  # noqa: PTH113
    return home, {"method": found, "command": recipe["command"], "writes": recipe["writes"]}
