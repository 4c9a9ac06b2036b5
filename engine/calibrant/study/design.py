"""The design: the user's facts about how the data arose."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from calibrant.errors import InputError, some, unknown

DISMISSABLE = (
    "no-unit",
    "technical-replicates",
    "hidden-factor",
    "picked-features",
    "correlated-features",
)
"""The findings that name no column, and that only the user's knowledge can settle."""
QUESTIONS = ("joint", "contrast", "threshold", "sets", "abundance", "event")
"""The options that ask something other than whether each feature has an effect in one contrast."""
_TOGETHER = ({"abundance", "joint"}, {"abundance", "contrast"})


def contrast_between(text: str, levels: Sequence[str]) -> tuple[str, str]:
    """The reference and the alternative of "B-A". A level's name may itself hold a minus."""
    cuts = ((text[at + 1 :].strip(), text[:at].strip()) for at, c in enumerate(text) if c == "-")
    found = [pair for pair in cuts if set(pair) <= set(levels) and pair[0] != pair[1]]
    if len(found) != 1:
        raise InputError(
            f"The contrast '{text}' can be read in {'several ways' if found else 'no way'} as one "
            f"level minus another. The levels are: {some(levels, 20)}."
        )
    return found[0]


@dataclass(frozen=True)
class Design:
    test: str
    """Empty if the method finds its own groups."""
    levels: tuple[str, ...] | None = None
    """The reference, and then the alternative or, for `joint` or `contrast`, several. In a loaded
    study, None means that `test` is continuous."""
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
    joint: bool = False
    """Whether the hypothesis is that all of `levels` are alike."""
    contrast: tuple[str, ...] = ()
    """Several contrasts, each as "B-A", whose hypotheses are one family."""
    threshold: float | None = None
    """The largest effect that is null, as methods report effects: log2 for counts."""
    sets: str | None = None
    """The file of sets of features, if those are the hypotheses. In a loaded study, its name."""
    competitive: bool = False
    """For sets, whether the method compares them with the other features. The referee finds that
    out by experiment, and records it here."""
    abundance: str | None = None
    """The column whose levels' shares are the hypotheses."""
    event: str | None = None
    """If `test` is a time, the column that is 0 where it is censored."""
    by: str | None = None
    """The column of the strata, if one table answers for all of them."""

    def __post_init__(self) -> None:
        for code in set(self.dismiss).difference(DISMISSABLE):
            raise unknown("finding to dismiss called", code, DISMISSABLE)
        asked = [f"--{name}" for name in self.questions]
        if len(asked) > 1 and set(self.questions) not in _TOGETHER:
            raise InputError(f"{' and '.join(asked)} cannot be judged together. Ask one of them.")
        if asked and not self.test:
            raise InputError(f"{asked[0]} needs the tested column: give --test.")
        threshold = 1 if self.threshold is None else self.threshold
        if not isinstance(threshold, int | float) or not 0 < threshold < math.inf:
            raise InputError(f"--threshold must be a number above 0, not {threshold!r}.")

    @property
    def questions(self) -> tuple[str, ...]:
        """Which of `QUESTIONS` it asks."""
        return tuple(name for name in QUESTIONS if getattr(self, name))

    @property
    def asked(self) -> tuple[str, ...]:
        """Its questions, and "by" if one table answers for several strata."""
        return (*self.questions, "by") if self.by else self.questions

    @property
    def pairs(self) -> tuple[tuple[str, ...], ...]:
        """In a loaded study, each contrast's two levels, or else each level with the reference."""
        levels = self.levels or ()
        if self.contrast:
            return tuple(contrast_between(text, levels) for text in self.contrast)
        return tuple((levels[0], level) for level in levels[1:])

    @property
    def numbered_contrasts(self) -> tuple[tuple[int, int], ...]:
        """For a family of contrasts, the places of each one's two levels among `levels`."""
        levels, pairs = self.levels or (), self.pairs if self.contrast else ()
        return tuple((levels.index(first), levels.index(second)) for first, second in pairs)

    @property
    def labels(self) -> tuple[str, ...]:
        """The columns that a relabelling moves together."""
        return tuple(filter(None, (self.test, self.event)))

    @property
    def crossed(self) -> tuple[str, ...]:
        """The factors that split a unit's samples into groups, beside the tested one."""
        return (*self.interaction, *(self.within or ())[:1])

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that carry the design."""
        return tuple(filter(None, (*self.labels, *self.adjust, self.unit, *self.crossed, self.by)))

    @property
    def formula(self) -> str:
        """The model to fit to each feature, as R would have it."""
        terms = self.adjust
        if self.event:
            return f"Surv({self.test}, {self.event}) ~ {' + '.join([*terms, 'feature'])}"
        return f"~ {' + '.join([*terms, self.test])}"

    def options(self) -> str:
        """The command-line options that declare this design."""
        words = ["--test", self.test] if self.test else []
        if self.within:
            words += ["--within", "=".join(self.within)]
        if self.levels and not (self.interaction or self.contrast):
            words += ["--levels", ",".join(self.levels)]
        words += ["--joint"] * self.joint
        for option in ("threshold", "sets", "abundance", "event", "by", "unit"):
            if value := getattr(self, option):
                words += [f"--{option}", str(value)]
        for option in ("contrast", "adjust", "ignore", "factor", "numeric", "dismiss"):
            for column in getattr(self, option):
                words += [f"--{option}", column]
        return shlex.join(words)
