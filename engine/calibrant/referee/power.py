"""Power, the realised error rate and the smallest detectable effect, by sample size."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from math import inf, nan, sqrt
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from calibrant import device as devices
from calibrant.core.cache import Outcomes
from calibrant.core.intervals import Estimate, Moments
from calibrant.errors import InputError
from calibrant.methods.protocol import Identity, Method
from calibrant.nulls.simulated import Simulated, null_named
from calibrant.referee.rates import error_and_power
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario, Stream
from calibrant.referee.summary import versions
from calibrant.referee.verdict import Progress, Summary
from calibrant.simulate.plan import counted
from calibrant.simulate.resemblance import Resemblance
from calibrant.simulate.simulation import Simulation
from calibrant.study import Design
from calibrant.study.study import RATIO_KINDS

_REACH, _HALVINGS, LARGEST_LOG2 = 64, 2, 8


def require_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def ratio_of(kind: str, design: Design | None) -> str | None:
    """The name of an effect's size, if that is the log2 of a ratio."""
    if design and design.event:
        return "log2 hazard ratio per standard deviation"
    return "log2 fold change" if kind in RATIO_KINDS else None


@dataclass(frozen=True)
class Question:
    sizes: tuple[int, ...] = (3, 6, 12)
    """Independent units per group."""
    effect: float = 1.0
    """In log2 for counts, and else on the data's scale."""
    changed: float = 0.1
    target: float = 0.8
    """The power at which an effect counts as detectable."""
    replicates: int = 100

    @classmethod
    def usual(cls, design: Design | None) -> "Question":
        """Survival has one group, which needs more units. An effect must pass a threshold."""
        sizes = (50, 100, 200) if design and design.event else cls.sizes
        return cls(sizes, cls.effect + ((design and design.threshold) or 0))

    def __post_init__(self) -> None:
        for size in self.sizes or [None]:
            require_whole("Each of --sizes", size, 2)
        require_whole("--replicates", self.replicates, 2)
        for name, top in (("effect", inf), ("changed", 1), ("target", 1)):
            if not isinstance(value := getattr(self, name), Real) or not 0 < float(value) < top:
                limit = f" and below {top}" if top < inf else ""
                raise InputError(f"--{name} must be above 0{limit}, not {value!r}.")


@dataclass(frozen=True)
class Measured:
    effect: float
    power: Estimate
    error: Estimate
    replicates: int
    failed: int


@dataclass(frozen=True)
class AtSize:
    size: int
    asked: Measured
    """At the question's effect."""
    detectable: Estimate
    """The effect at which power reaches the target. NaN where the search did not bracket it."""
    curve: tuple[Measured, ...]
    """Every effect that was tried, smallest first."""


@dataclass(frozen=True)
class Power:
    """What `power` found: the power and the error rate at each sample size."""

    sizes: tuple[AtSize, ...]
    question: Question
    settings: Settings
    method: Identity
    kind: str
    features: int
    cells: int
    simulation: tuple[str, ...]
    """Sentences on how the draws were made."""
    parameters: dict[str, float]
    resemblance: tuple[Resemblance, ...]
    study: Summary | None
    failure: str | None
    """The text of the method's first failure, if it had any."""
    device: str
    versions: dict[str, str]
    seconds: float

    @property
    def table(self) -> pd.DataFrame:
        """One row per size: power, error and detectable, each with its `_low` and `_high`."""
        rows = {
            at.size: at.asked.power.columns("power")
            | at.asked.error.columns("error")
            | at.detectable.columns("detectable")
            for at in self.sizes
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("size")


def _measured(effect: float, seen: Outcomes, claim: str) -> Measured:
    error, power = (Moments.of(each).wilson() for each in error_and_power(seen, claim))
    return Measured(effect, power, error, len(seen), int(seen["failed"].sum()))


def _search(
    first: Measured,
    measure: Callable[[float], Measured],
    target: float,
    null: float,
    largest: float,
) -> tuple[Measured, ...]:
    """Double or halve the effect's excess over `null` until power meets the target. Bisect."""
    tried, enough = [first], first.power.estimate >= target
    while (tried[-1].power.estimate >= target) == enough:
        effect = null + (tried[-1].effect - null) * (0.5 if enough else 2)
        if not null + (first.effect - null) / _REACH <= effect <= largest:
            break
        tried.append(measure(effect))
    else:
        low, high = sorted(each.effect for each in tried[-2:])
        for _ in range(_HALVINGS):
            tried.append(measure(middle := sqrt(low * high)))
            low, high = (low, middle) if tried[-1].power.estimate >= target else (middle, high)
    return tuple(sorted(tried, key=lambda each: each.effect))


def _crossing(curve: tuple[Measured, ...], which: str, target: float) -> float:
    """Where the estimate of power, or one of its limits, first reaches the target."""
    power = np.array([getattr(each.power, which) for each in curve])
    if not (at := int(np.argmax(power >= target))):
        return nan
    effects = np.log([each.effect for each in curve[at - 1 : at + 1]])
    return float(np.exp(np.interp(target, power[at - 1 : at + 1], effects)))


class _Run:
    def __init__(
        self, method: Method, question: Question, watcher: Callable[[Progress], None]
    ) -> None:
        self._method, self._question, self._watcher = method, question, watcher
        self._brief = min(question.replicates, max(question.replicates // 4, 8))
        self._done = 0
        self._expected = len(question.sizes) * (question.replicates + 4 * self._brief)
        self.failure: str | None = None

    def at_size(self, size: int, stream: Stream) -> AtSize:
        question, name = self._question, self._method.identity.name
        design = stream.study.design
        sized = f"{size} {counted(design)}"
        with self._method.prepare(stream.study, stream.settings.level) as runner:

            def measure(effect: float, replicates: int = self._brief) -> Measured:
                reader, parts = stream.reader(Scenario(null_named(effect), "standard"), runner), []
                for outcomes in reader.pieces(replicates):
                    parts.append(outcomes)
                    self._done += len(outcomes)
                    self._watcher(Progress(name, sized, self._done, self._expected, ()))
                seen, self.failure = np.concatenate(parts), self.failure or reader.error
                if not (seen["nulls"] + seen["discoveries"] + seen["failed"]).any():
                    raise InputError(
                        f"{name} gave no p-value for any feature with {sized}. Is it "
                        f"meant for {stream.study.kind} data?"
                    )
                return _measured(effect, seen, stream.settings.claim)

            asked = measure(question.effect, question.replicates)
            if asked.failed == asked.replicates:
                raise InputError(f"{name} fails on every study of {sized}.\n{self.failure}")
            largest = (
                LARGEST_LOG2 if ratio_of(stream.study.kind, design) else _REACH * question.effect
            )
            curve = _search(asked, measure, question.target, design.threshold or 0, largest)
        ends = (_crossing(curve, which, question.target) for which in ("estimate", "high", "low"))
        return AtSize(size, asked, Estimate(*ends), curve)


def measure_power(
    simulation: Simulation,
    method: Method,
    question: Question,
    settings: Settings,
    device: Any,
    watcher: Callable[[Progress], None],
    batch: int | None = None,
    study: Summary | None = None,
) -> Power:
    start, run = time.perf_counter(), _Run(method, question, watcher)
    design = simulation.plan.design
    if (ratio := ratio_of(simulation.kind, design)) and question.effect > LARGEST_LOG2:
        raise InputError(f"For this study, --effect is a {ratio} of at most {LARGEST_LOG2}.")
    families = [Simulated(simulation, n, question.changed, question.effect) for n in question.sizes]
    sizes = tuple(
        run.at_size(size, Stream(family, settings, device, batch))
        for size, family in zip(question.sizes, families, strict=True)
    )
    return Power(
        sizes=sizes,
        question=question,
        settings=settings,
        method=method.identity,
        kind=simulation.kind,
        features=len(simulation.names),
        cells=simulation.plan.cells,
        simulation=tuple(families[0].describe(families[0].names, "standard")),
        parameters=simulation.parameters,
        resemblance=simulation.resemblance,
        study=study,
        failure=run.failure,
        device=devices.describe(device),
        versions=versions(),
        seconds=time.perf_counter() - start,
    )
