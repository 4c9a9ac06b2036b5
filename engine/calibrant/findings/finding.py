"""What a finding is."""

from dataclasses import dataclass
from typing import Literal

Outcome = Literal["REVISE", "ESCALATE"]


@dataclass(frozen=True)
class Remedy:
    """A fix that a program can apply."""

    method: str | None = None
    """A built-in method to use instead, with the declared adjustments."""
    correction: str | None = None
    adjust: str | None = None
    """A column to declare. Only the user may change the design."""
    unit: str | None = None
    max_replicates: int | None = None


@dataclass(frozen=True)
class Finding:
    code: str
    blocking: bool
    message: str
    fix: str
    remedy: Remedy | None = None
    verdict: Outcome | None = None
    """The verdict that it leads to, if it blocks."""


@dataclass(frozen=True)
class Fault:
    """A kind of finding. Each has one file, whose docstring is its page in the manual."""

    code: str
    verdict: Outcome | None
    """None if it does not block a certificate."""
    turn: int | None = None
    """If the file has `explain(inflation)`: when that is tried, lowest first."""

    def __call__(self, message: str, fix: str, remedy: Remedy | None = None) -> Finding:
        return Finding(self.code, self.verdict is not None, message, fix, remedy, self.verdict)
