"""What a function block is."""

import json
from typing import Annotated, Literal

from pydantic import Field

from calibrant_loop.blocks.inside import PROGRAMS
from calibrant_loop.reply import Reply
from calibrant_loop.runs.driver import Pass

Language = Literal["python", "r", "shell"]


class Parameter(Reply):
    name: str
    value: bool | int | float | str


class Requirement(Reply):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")]
    """The package's name in its registry, without a version."""
    language: Literal["python", "r"]


class Block(Reply):
    """A program that reads `input/` and `params.json`, and writes `output/`."""

    name: str
    description: str
    """What it does and by which method, in a few sentences."""
    language: Language
    code: str
    inputs: list[str]
    """The files that it reads, by their names within `input/`."""
    outputs: list[str]
    """The files that it writes, by their names within `output/`."""
    parameters: list[Parameter] = Field(default_factory=list)
    requirements: list[Requirement] = Field(default_factory=list)

    def save(self, now: Pass) -> dict[str, object]:
        """Write its code and manifest, and return the data that makes it the scope's block."""
        now.save(PROGRAMS[self.language], self.code)
        now.save("manifest.json", json.dumps(self.model_dump(exclude={"code"}), indent=1))
        return {"block": self.model_dump()}
