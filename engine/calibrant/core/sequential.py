"""The one sequential test: whether the mean of losses in [0, 1] is below a bound, or above it.

It bets on both sides (see `evidence.betting`), so its risks hold whenever it is stopped. Its state
has a fixed size, and `init` and `update` are pure functions.
"""

from dataclasses import dataclass
from math import inf, log, nan
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calibrant.evidence import histogram
from calibrant.evidence.betting import FRACTIONS, Side, log_e_value, log_growth
from calibrant.numerics.types import Floats

Status = Literal["pass", "fail", "undecided"]


class Bets(NamedTuple):
    """The evidence that the mean is on one side of the bound."""

    log_wealth: Floats
    histogram: Floats
    """Of the losses that were bet on. The confidence limit is found from it."""
    shown_at: int
    """After how many replicates the evidence first sufficed. Zero until then."""


class Evidence(NamedTuple):
    """The state of a sequential test."""

    replicates: int
    scored: int
    """How many replicates gave a loss."""
    total: float
    below: Bets
    above: Bets

    @property
    def mean(self) -> float:
        return self.total / self.scored if self.scored else nan


@dataclass(frozen=True)
class SequentialTest:
    bound: float
    wrong_pass: float
    """The most that the chance of ever passing may be, if the mean is not below the bound."""
    wrong_fail: float
    """The same for failing, if the mean is not above it."""

    def _risk(self, side: Side) -> float:
        return self.wrong_pass if side == "below" else self.wrong_fail

    def init(self) -> Evidence:
        bets = Bets(np.zeros(len(FRACTIONS)), np.zeros(len(histogram.GRID)), 0)
        return Evidence(0, 0, 0.0, bets, bets)

    def _bet(self, bets: Bets, side: Side, losses: Floats, counts: NDArray[np.intp]) -> Bets:
        path = bets.log_wealth + np.cumsum(log_growth(losses, self.bound, side), axis=0)
        shown = counts[log_e_value(path) >= -log(self._risk(side))]
        return Bets(
            path[-1].copy() if len(path) else bets.log_wealth,
            bets.histogram + histogram.summarise(losses),
            bets.shown_at or (int(shown[0]) if len(shown) else 0),
        )

    def update(self, evidence: Evidence, losses: Floats, failed: NDArray[np.bool_]) -> Evidence:
        """The evidence after more replicates.

        A run that failed counts as 1 towards a pass and as 0 towards a fail, so it helps neither.
        Otherwise NaN marks a replicate that has nothing to say, such as a rate among no cases.
        """
        scored = ~failed & ~np.isnan(losses)
        spoken = np.flatnonzero(failed | scored)
        counts = evidence.replicates + spoken + 1
        return Evidence(
            evidence.replicates + len(losses),
            evidence.scored + int(scored.sum()),
            evidence.total + float(losses[scored].sum()),
            self._bet(evidence.below, "below", np.where(failed, 1.0, losses)[spoken], counts),
            self._bet(evidence.above, "above", np.where(failed, 0.0, losses)[spoken], counts),
        )

    def status(self, evidence: Evidence) -> Status:
        """Later replicates can take back a pass. That only lowers the risk of passing wrongly."""
        if evidence.above.shown_at:
            return "fail"
        return "pass" if evidence.below.shown_at and evidence.mean <= self.bound else "undecided"

    def low(self, evidence: Evidence) -> float:
        """The lower confidence limit of the mean."""
        limit = histogram.limit(evidence.above.histogram, "above", self.wrong_fail)
        return max(limit, self.bound) if self.status(evidence) == "fail" else limit

    def high(self, evidence: Evidence) -> float:
        """The upper confidence limit of the mean."""
        limit = histogram.limit(evidence.below.histogram, "below", self.wrong_pass)
        return min(limit, self.bound) if self.status(evidence) == "pass" else limit

    def expected(self, evidence: Evidence, nominal: float) -> float:
        """How many replicates a decision takes if the evidence keeps growing as it has."""
        if self.status(evidence) != "undecided":
            return evidence.replicates
        needed = -log(self.wrong_pass / 3)
        if evidence.replicates < 8:
            return needed / (self.bound - nominal)
        richest = max(bets.log_wealth.max() for bets in (evidence.below, evidence.above))
        return needed / (richest / evidence.replicates) if richest > 0 else inf


def budget(nominal: float, bound: float, risk: float) -> int:
    """Four times what a 0/1 loss at the nominal rate needs to pass: the slowest sound case."""
    gain = (1 - nominal) * log((1 - nominal) / (1 - bound))
    gain += nominal * log(nominal / bound) if nominal else 0
    return 100 * int(np.ceil(4 * log(10 / risk) / gain / 100))
