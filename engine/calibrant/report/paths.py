"""How a record names the user's files: from its own folder, so that a project can be moved."""

import os
from os import PathLike
from pathlib import Path

_DEEPEST = 4
"""How far a verdict can lie below its project, as in calibrant-out/check-1/earlier/1."""


def relative(path: str | PathLike[str], folder: str | PathLike[str]) -> str:
    return Path(os.path.relpath(path, Path(folder).resolve())).as_posix()


def located(stored: str, folder: Path) -> Path:
    """Where a file that the record in `folder` names lies now, or should.

    If it is not at the stored path, which may be absolute, the end of that path is looked for
    around the folder and in the working folder. The record's hashes tell if it is the same file.
    """
    folder = folder.resolve()
    bases = folder, *folder.parents[: _DEEPEST + 1], Path.cwd()
    parts = [part for part in Path(stored).parts if part not in ("..", Path(stored).anchor)]
    names = Path(stored), *(Path(*parts[start:]) for start in range(len(parts)))
    places = [Path(os.path.normpath(base / name)) for name in names for base in bases]
    return next(filter(os.path.exists, places), places[0])
