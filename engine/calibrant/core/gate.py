"""A gate: the sequential test of one error rate in one scenario, with the history of its limits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Generic, TypeVar

import numpy as np

from calibrant.core.cache import Outcomes
from calibrant.core.sequential import Evidence, SequentialTest, Status
from calibrant.numerics.types import Floats

S = TypeVar("S")

TOLERANCE = 1.5
"""The bound on an error rate, as a multiple of the nominal one (Bradley's liberal criterion)."""
_DEFERRED = 512
"""Up to this many replicates a traced point keeps its evidence, and is worked out only if read."""


@dataclass(frozen=True)
class ErrorRate:
    """The mean of a loss that is read from each replicate's outcome."""

    name: str
    words: str
    of: Callable[[Outcomes], Floats]
    """A value in [0, 1] per replicate, or NaN where the replicate has nothing to say."""
    limits: Callable[[float], tuple[float, float]] = lambda level: (level, TOLERANCE * level)
    """From the claim's level, the nominal rate and the bound."""
    part: str = ""
    """The part of a result that it is about. Empty for the whole."""


# Each failure counts as a full loss, so more of them than the tolerance can never pass.
FAILURES = ErrorRate(
    "failures",
    "share of runs that failed",
    lambda seen: seen["failed"],
    lambda level: (0, (TOLERANCE - 1) * level),
)


@dataclass(frozen=True)
class Point:
    """A gate's estimate and confidence limits after some replicates."""

    replicates: int
    estimate: float
    low: float
    high: float


def _point(test: SequentialTest, evidence: Evidence) -> Point:
    return Point(evidence.replicates, evidence.mean, test.low(evidence), test.high(evidence))


class Gate(Generic[S]):
    def __init__(
        self, loss: ErrorRate, scenario: S, binding: bool, level: float, risks: tuple[float, float]
    ) -> None:
        """`risks` are those of passing wrongly and of failing wrongly.

        A gate that is not `binding` is only reported.
        """
        self.loss, self.scenario, self.binding = loss, scenario, binding
        self.nominal, self.bound = loss.limits(level)
        self._test = SequentialTest(self.bound, *risks)
        self.evidence = self._test.init()
        self._trace: list[tuple[int, Callable[[], Point]]] = []

    def add(self, outcomes: Outcomes) -> None:
        # The first replicates are traced at powers of two, since they can decide a gate.
        early = 2 ** np.arange(1, 5) - self.replicates
        for part in np.split(outcomes, early[(early > 0) & (early < len(outcomes))]):
            failed = (part["failed"] > 0) & (self.loss is not FAILURES)
            self.evidence = self._test.update(self.evidence, self.loss.of(part), failed)
            if not self._trace or self.replicates >= 1.1 * self._trace[-1][0]:
                self._trace.append((self.replicates, self._traced()))

    def _traced(self) -> Callable[[], Point]:
        if self.replicates <= _DEFERRED:
            return cache(partial(_point, self._test, self.evidence))
        found = self.now
        return lambda: found

    @property
    def replicates(self) -> int:
        return self.evidence.replicates

    @property
    def status(self) -> Status:
        return self._test.status(self.evidence)

    @property
    def decided_at(self) -> int:
        return self.evidence.above.shown_at or self.evidence.below.shown_at

    @property
    def estimate(self) -> float:
        return self.evidence.mean

    @property
    def low(self) -> float:
        return self._test.low(self.evidence)

    @property
    def high(self) -> float:
        return self._test.high(self.evidence)

    @property
    def expected(self) -> float:
        """A guess at how many replicates a decision takes."""
        return self._test.expected(self.evidence, self.nominal)

    @property
    def now(self) -> Point:
        return _point(self._test, self.evidence)

    @property
    def last_traced(self) -> Point:
        """Nearly `now`, at less cost: for a progress bar."""
        return self._trace[-1][1]() if self._trace else self.now

    @property
    def trace(self) -> tuple[Point, ...]:
        """Points at counts that grow by a tenth, and last the present one."""
        earlier = (point() for count, point in self._trace if count < self.replicates)
        return *earlier, self.now
