"""How a verdict records a script or a command, and how that is found again."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from calibrant.errors import InputError
from calibrant.report.paths import located
from calibrant_loop.workers.project import Project, absolute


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
        home = _start_of(recipe.get("method") or "", found) if found else Path.cwd()
    return home, {"method": found, "command": recipe["command"], "writes": recipe["writes"]}


def _start_of(typed: str, script: Path) -> Path:
    """The folder from which `typed` leads to the script, or else the script's own."""
    return next((base for base in script.parents if base / typed == script), script.parent)
