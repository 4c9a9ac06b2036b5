"""GMT: a line for each set, with its name, a description and its members, parted by tabs."""

import re
from pathlib import Path
from typing import NamedTuple

from calibrant.errors import InputError
from calibrant.study.formats.text import lines, opened, reading

_WEIGHT = re.compile(r",-?[\d.]+$")
"""Enrichr writes a member as TP53,1.0."""


class Line(NamedTuple):
    description: str
    members: tuple[str, ...]


def _cells(text: str) -> list[str]:
    """Without the quotes and the empty last cells that a spreadsheet adds."""
    cells = [cell.strip().strip('"').strip() for cell in text.split("\t")]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def read(path: Path) -> dict[str, Line]:
    """By name. A member or a whole set that is listed twice counts once."""
    sets: dict[str, Line] = {}
    first: dict[str, int] = {}
    with reading(path, "a GMT file"), opened(path) as file:
        for number, cells in enumerate(map(_cells, lines(file)), 1):
            if not cells or cells[0].startswith("#"):
                continue
            name, description, *rest = *cells, ""
            if not name:
                raise InputError(f"Line {number:,} of {path} does not begin with a set's name.")
            members = tuple(dict.fromkeys(_WEIGHT.sub("", cell) for cell in rest if cell))
            if set(sets.setdefault(name, Line(description, members)).members) != set(members):
                raise InputError(
                    f"Lines {first[name]:,} and {number:,} of {path} both name the set '{name}', "
                    "with different members. Give each set its own name."
                )
            first.setdefault(name, number)
    if not any(line.members for line in sets.values()):
        raise InputError(
            f"{path} holds no set. Each line of a GMT file has a set's name, a description and "
            "then its members, with tabs between them."
        )
    return sets
