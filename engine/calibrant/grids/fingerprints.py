"""Hashes of what a cell depends on. A cell is reused only if none of them has changed."""

import hashlib
from functools import cache
from pathlib import Path

import pandas as pd

from calibrant.methods.defined import file_of

_COMPUTING = "claims", "core", "grids", "methods", "nulls", "numerics", "referee", "simulate"


@cache
def engine() -> str:
    """Of the code that draws, tests and scores, which can change under one version number."""
    root = Path(__file__).parents[1]
    files = sorted(file for folder in _COMPUTING for file in (root / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def table(values: pd.DataFrame | None) -> str | None:
    return None if values is None else hashlib.sha256(values.to_csv().encode()).hexdigest()


def source(named: object) -> str | None:
    """Of the file in FILE.py:NAME."""
    path = file_of(named) if isinstance(named, str) else None
    return path and hashlib.sha256(Path(path).read_bytes()).hexdigest()
