"""A function in one of the user's files, named as FILE.py:NAME."""

import runpy
from collections.abc import Callable
from typing import Any

from calibrant.errors import InputError


def file_of(text: str) -> str | None:
    """The file, if `text` has that form."""
    path = text.rpartition(":")[0]
    return path if path.endswith(".py") else None


def defined(text: str) -> Callable[..., Any]:
    path, _, name = text.rpartition(":")
    try:
        found: Callable[..., Any] | None = runpy.run_path(path).get(name)
    except Exception as error:
        raise InputError(f"Cannot load {path}: {error!r}") from error
    if not callable(found):
        raise InputError(f"{path} defines no function called '{name}'.")
    return found
