"""The design: the user's facts about how the data arose."""

import shlex
from dataclasses import dataclass, field

from calibrant.errors import unknown

DISMISSABLE = ("no-unit", "technical-replicates", "hidden-factor", "picked-features")
"""The findings that name no column, and that only the user's knowledge can settle."""


@dataclass(frozen=True)
class Design:
    test: str
    """Empty if the method finds its own groups."""
    levels: tuple[str, str] | None = None
    """Reference and alternative. In a loaded study, None means that `test` is continuous."""
    adjust: tuple[str, ...] = ()
    unit: str | None = None
    ignore: tuple[str, ...] = ()
    factor: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    within: tuple[str, str] | None = None
    """Another factor, and its level at which the contrast is taken."""
    interaction: tuple[str, ...] = ()
    """In a loaded study, the two factors whose product `test` is. Both are adjusted for."""
    dismiss: tuple[str, ...] = field(default=(), repr=False)
    """Findings that the user knows not to apply. They change no draw, so saved evidence, which is
    keyed by the design's `repr`, still serves."""

    def __post_init__(self) -> None:
        for code in set(self.dismiss).difference(DISMISSABLE):
            raise unknown("finding to dismiss called", code, DISMISSABLE)

    @property
    def crossed(self) -> tuple[str, ...]:
        """The factors that split a unit's samples into groups, beside the tested one."""
        return (*self.interaction, *(self.within or ())[:1])

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that carry the design."""
        return tuple(filter(None, (self.test, *self.adjust, self.unit, *self.crossed)))

    def options(self) -> str:
        """The command-line options that declare this design."""
        words = ["--test", self.test] if self.test else []
        if self.within:
            words += ["--within", "=".join(self.within)]
        if self.levels and not self.interaction:
            words += ["--levels", ",".join(self.levels)]
        if self.unit:
            words += ["--unit", self.unit]
        for option in ("adjust", "ignore", "factor", "numeric", "dismiss"):
            for column in getattr(self, option):
                words += [f"--{option}", column]
        return shlex.join(words)
