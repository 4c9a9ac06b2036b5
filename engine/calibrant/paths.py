"""How a record names the user's files: from its own folder, so that a project can be moved."""

import os
from os import PathLike
from pathlib import Path

_ABOVE = 3
"""How far up from its results a project is looked for."""


def relative(path: str | PathLike[str], folder: str | PathLike[str]) -> str:
    return Path(os.path.relpath(path, Path(folder).resolve())).as_posix()


def around(folder: Path) -> list[Path]:
    """The folders in which the files of the run in `folder` may lie, likeliest first."""
    folder = folder.resolve()
    return [folder, *folder.parents[:_ABOVE], Path.cwd()]


def located(stored: str, folder: Path) -> Path:
    """Where a file that the record in `folder` names lies now, or should.

    If it is not at the stored path, which may be absolute, the end of that path is looked for
    around the folder and in the working folder. The record's hashes tell if it is the same file.
    """
    parts = [part for part in Path(stored).parts if part not in ("..", Path(stored).anchor)]
    recorded = Path(os.path.normpath(folder.resolve() / stored))
    others = (base.joinpath(*parts[at:]) for at in range(len(parts)) for base in around(folder))
    return next(filter(os.path.exists, (recorded, *others)), recorded)
