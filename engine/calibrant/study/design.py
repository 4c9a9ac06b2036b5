"""The design: the user's facts about how the data arose."""

import shlex
from dataclasses import dataclass


@dataclass(frozen=True)
class Design:
    test: str
    levels: tuple[str, str] | None = None
    """Reference and alternative. In a loaded study, None means that `test` is continuous."""
    adjust: tuple[str, ...] = ()
    unit: str | None = None
    ignore: tuple[str, ...] = ()
    factor: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that carry the design."""
        return (self.test, *self.adjust, *([self.unit] if self.unit else []))

    def options(self) -> str:
        """The command-line options that declare this design."""
        words = ["--test", self.test]
        if self.levels:
            words += ["--levels", ",".join(self.levels)]
        if self.unit:
            words += ["--unit", self.unit]
        for option in ("adjust", "ignore", "factor", "numeric"):
            for column in getattr(self, option):
                words += [f"--{option}", column]
        return shlex.join(words)
