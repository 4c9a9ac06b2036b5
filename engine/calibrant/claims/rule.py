"""The promise that a decision rule is rarely met when the truth is on the boundary of its null.

An estimate on another scale than the planted one would keep that promise by accident, so further
gates tie the estimate to the truth. Each is about a median, which no outlier can move.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calibrant.claims.claim import Claim
from calibrant.core.gate import ErrorRate
from calibrant.evidence.rule import Rule
from calibrant.methods.protocol import Batch, Draws, Result, Runner
from calibrant.numerics.types import Floats

MET = ErrorRate("rule", "chance of meeting the rule", lambda seen: seen["discoveries"])
CLAIM = Claim(MET, "none", with_signal=(MET,), without_signal=(), reports="rule")

SCALE = 1.25
"""How far an estimate may be from the planted effect, as a factor. Natural logs are 1.44 off."""

_NO_ROW = (
    "It must return a table of one row, indexed 'rule', with the columns estimate, ci_low and "
    "ci_high."
)


def _share(
    name: str, words: str, most: float, off: Callable[[Floats], NDArray[np.bool_]]
) -> ErrorRate:
    limits = most - 0.25, most
    return ErrorRate(
        name, words, lambda seen: off(seen["auc"]).astype(np.float64), lambda _: limits
    )


def scale_losses(planted: float) -> tuple[ErrorRate, ErrorRate]:
    """The median estimate must be near the planted effect. A missing one counts as too small."""
    words = "share of estimates far {} the planted effect"
    return (
        _share("scale-low", words.format("short of"), 0.5, lambda e: ~(e / planted >= 1 / SCALE)),
        _share("scale-high", words.format("past"), 0.5, lambda e: e / planted > SCALE),
    )


def short_of_boundary(rule: Rule) -> ErrorRate:
    """Unrelated data is on an association's boundary only if its estimates often reach it."""
    words = "share of estimates short of the boundary"
    return _share("boundary", words, 0.75, lambda e: rule.sign * e < rule.sign * rule.boundary)


@dataclass(frozen=True)
class Applied:
    """A method followed by the rule, whose result holds one estimate and one call per replicate."""

    runner: Runner
    rule: Rule

    @property
    def workers(self) -> int | None:
        return self.runner.workers

    def _error(self, row: Floats) -> str | None:
        if self.rule.estimand == "auc" and not 0 <= row[0] <= 1:
            return f"It returned {row[0]:g}, and an AUC is from 0 to 1."
        return None

    def __call__(self, draws: Draws, /) -> Batch:
        result, errors = self.runner(draws)
        errors, rows = errors or (None,) * len(draws.x), np.full((len(draws.x), 3), np.nan)
        if result.rule is not None:
            rows[:] = result.rule
        elif result.auc is not None and self.rule.estimand == "auc":
            rows[:, 0] = result.auc
        else:
            errors = tuple(error or _NO_ROW for error in errors)
        errors = tuple(error or self._error(row) for error, row in zip(errors, rows, strict=True))
        met = np.array([self.rule.met(*row) for row in rows])
        return Batch(Result(np.full(len(rows), np.nan), rows[:, 0], called=met, rule=rows), errors)
