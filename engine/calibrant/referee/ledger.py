"""One check: a sequential test on the mean of one loss, in constant memory."""

from collections.abc import Callable
from functools import cache
from math import log

import numpy as np

from calibrant.claims.claim import Loss
from calibrant.claims.outcome import Outcomes
from calibrant.claims.soundness import FAILURES
from calibrant.evidence import histogram
from calibrant.evidence.betting import FRACTIONS, Side, log_e_value, log_growth
from calibrant.referee.stream import Scenario
from calibrant.referee.verdict import Check, Point, Status

_SIDES: dict[Side, Status] = {"below": "pass", "above": "fail"}
_DEFERRED = 512
"""Up to this many replicates a traced point keeps its summaries, and is worked out only if read."""


class Ledger:
    def __init__(
        self, loss: Loss, scenario: Scenario, gate: bool, level: float, risks: tuple[float, float]
    ) -> None:
        """`risks` are those of passing wrongly and of failing wrongly."""
        self.loss, self.scenario, self.gate = loss, scenario, gate
        self.nominal, self.bound = loss.limits(level)
        self.replicates = self._scored = 0
        self._shown_at: dict[Side, int] = {}
        """After how many replicates the mean was first shown to be on each side of the bound."""
        self._total = 0.0
        self._risk = dict(zip(_SIDES, risks, strict=True))
        self._wealth = {side: np.zeros(len(FRACTIONS)) for side in _SIDES}
        self._summary = {side: np.zeros(len(histogram.GRID)) for side in _SIDES}
        self._trace: list[tuple[int, Callable[[], Point]]] = []

    def add(self, outcomes: Outcomes) -> None:
        # The first replicates are traced at powers of two, since they can decide a check.
        early = 2 ** np.arange(1, 5) - self.replicates
        for part in np.split(outcomes, early[(early > 0) & (early < len(outcomes))]):
            self._weigh(part)

    def _weigh(self, outcomes: Outcomes) -> None:
        """A run that failed counts as 1 towards a pass and 0 towards a fail."""
        losses = self.loss.of(outcomes)
        failed = (outcomes["failed"] > 0) & (self.loss is not FAILURES)
        scored = ~failed & ~np.isnan(losses)
        self._scored += int(scored.sum())
        self._total += float(losses[scored].sum())
        spoken = np.flatnonzero(failed | scored)
        for side in _SIDES:
            values = np.where(failed, float(side == "below"), losses)[spoken]
            path = self._wealth[side] + np.cumsum(log_growth(values, self.bound, side), axis=0)
            self._summary[side] += histogram.summarise(values)
            self._wealth[side] = path[-1].copy() if len(path) else self._wealth[side]
            crossed = spoken[log_e_value(path) >= -log(self._risk[side])]
            if len(crossed):
                self._shown_at.setdefault(side, self.replicates + int(crossed[0]) + 1)
        self.replicates += len(outcomes)
        if not self._trace or self.replicates >= 1.1 * self._trace[-1][0]:
            point = self._point()
            found = point() if self.replicates > _DEFERRED else None
            self._trace.append((self.replicates, (lambda: found) if found else point))

    @property
    def status(self) -> Status:
        """Later replicates can take back a pass. That only lowers the risk of passing wrongly."""
        if "above" in self._shown_at:
            return "fail"
        return "pass" if "below" in self._shown_at and self.estimate <= self.bound else "undecided"

    @property
    def decided_at(self) -> int:
        return self._shown_at.get("above") or self._shown_at.get("below", 0)

    @property
    def estimate(self) -> float:
        return self._total / self._scored if self._scored else np.nan

    def _limit(self, side: Side) -> Callable[[], float]:
        """The limit as of now, to be found on demand."""
        summary, risk, shown = self._summary[side].copy(), self._risk[side], self.status
        tighter = min if side == "below" else max

        def find() -> float:
            limit = histogram.limit(summary, side, risk)
            return tighter(limit, self.bound) if shown == _SIDES[side] else limit

        return find

    @property
    def low(self) -> float:
        return self._limit("above")()

    @property
    def high(self) -> float:
        return self._limit("below")()

    @property
    def expected(self) -> float:
        """How many replicates a decision takes if the evidence keeps growing as it has."""
        if self.status != "undecided":
            return self.replicates
        if self.replicates < 8:
            return -log(self._risk["below"] / 3) / (self.bound - self.nominal)
        growth = max(wealth.max() for wealth in self._wealth.values()) / self.replicates
        return -log(self._risk["below"] / 3) / growth if growth > 0 else np.inf

    def _point(self) -> Callable[[], Point]:
        seen = self.replicates, self.estimate
        low, high = self._limit("above"), self._limit("below")
        return cache(lambda: Point(*seen, low(), high()))

    def check(self, final: bool = True) -> Check:
        """The check as it stands or, for a progress bar, as it was last traced."""
        now = (self._point() if final or not self._trace else self._trace[-1][1])()
        earlier = (point() for count, point in self._trace if count < now.replicates)
        return Check(
            self.loss.name,
            *self.scenario,
            self.gate,
            self.status,
            self.nominal,
            self.bound,
            now.estimate,
            now.low,
            now.high,
            self.replicates,
            (*earlier, now) if final else (),
        )
