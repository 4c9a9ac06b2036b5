"""Simulation-based calibration: the referee's gates, on the ranks of a Bayesian model's truth."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from calibrant import device as devices
from calibrant.core.cache import Outcomes
from calibrant.core.gate import FAILURES, TOLERANCE, ErrorRate, Gate
from calibrant.core.monitor import Monitor
from calibrant.core.replicates import Driver, Reader, Replicates, Scored
from calibrant.findings import blind_to_signal, inflated_error, method_fails, undecided
from calibrant.findings.finding import Finding
from calibrant.findings.inflation import percent
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario
from calibrant.referee.summary import versions
from calibrant.referee.verdict import Check, Decision, Progress
from calibrant.simulate.model import key_of
from calibrant.simulate.ranks import LIKELIHOOD, Experiment

STRIDE = 128
"""Fits between two chances to stop."""
_MIDDLE, _BINS = 0.2, 20
_PRIOR = Scenario("all", "none")
"""The one scenario: every gate reads the same fits."""

Quantities = dict[Gate[Scenario], str]
"""Gates, each with the quantity whose ranks it reads."""


class _Region(NamedTuple):
    """Ranks in which the truth must not fall too often."""

    where: str
    holds: Callable[[Any, float], Any]
    """From the ranks and the level."""
    fault: str
    share: float | None = None
    """Its probability, if that is not the level."""

    def limits(self, level: float) -> tuple[float, float]:
        return (nominal := self.share or level), TOLERANCE * nominal


_REGIONS = {
    "interval": _Region(
        "outside the central interval",
        lambda rank, level: np.abs(rank - 0.5) > (1 - level) / 2,
        "too narrow",
    ),
    "below": _Region("below the lower bound", lambda rank, level: rank < level, "too high"),
    "above": _Region("above the upper bound", lambda rank, level: rank > 1 - level, "too low"),
    "middle": _Region(
        "in the posterior's middle fifth",
        lambda rank, _: np.abs(rank - 0.5) < _MIDDLE / 2,
        "too wide",
        _MIDDLE,
    ),
}
_BLIND = ErrorRate(
    "blind",
    "share of prior draws that explain the data better than posterior draws",
    itemgetter("blind"),
    lambda _: (0, 0.4),  # inference that ignores the data scores a half
)


@dataclass(frozen=True)
class Calibration:
    """What `sbc` found: whether an inference's posteriors are calibrated, and the evidence."""

    verdict: Decision
    reason: str
    replicates: int
    checks: tuple[Check, ...]
    """`name` is interval, below, above, middle, blind or failures, and `null` the quantity."""
    findings: tuple[Finding, ...]
    ranks: dict[str, tuple[int, ...]]
    """Each quantity's histogram of ranks. Flat is healthy."""
    settings: Settings
    device: str
    versions: dict[str, str]
    seconds: float

    def __repr__(self) -> str:
        return f"{self.verdict}: {self.reason}"


def _loss(name: str, quantity: str, level: float) -> ErrorRate:
    region = _REGIONS[name]

    def share(seen: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(region.holds(seen["ranks"][quantity], level).mean(axis=1))

    return ErrorRate(
        name, f"share of fits with the true {quantity} {region.where}", share, region.limits
    )


def _conviction(failed: Quantities, control: Gate[Scenario]) -> Finding:
    """The plainest account of the failed gates: a parameter's own, if there is one."""
    own = [gate for gate in failed if failed[gate] != LIKELIHOOD]
    if not own and control.estimate > control.bound:
        return blind_to_signal.FAULT(
            "The posterior draws explain the data far worse than the truth does, and little or no "
            "better than draws from the prior: the inference does not follow the data.",
            "Fit the model that the inference is handed, which is conditioned on the data.",
        )
    gate = max(own or failed, key=lambda gate: gate.estimate / gate.nominal)
    quantity, region = failed[gate], _REGIONS[gate.loss.name]
    tails = {each.loss.name for each in failed if failed[each] == quantity}
    fault = "too narrow" if {"below", "above"} <= tails else region.fault
    return inflated_error.FAULT(
        f"The posterior of {quantity} is {fault}: the {gate.loss.words} is "
        f"{percent(gate.estimate)}, where {percent(gate.nominal)} is claimed.",
        "Run longer chains, reparameterise the model, or use a richer approximation. Check that "
        "the inference uses the model's own prior and likelihood.",
    )


def _finding(
    failures: Gate[Scenario], control: Gate[Scenario], gates: Quantities
) -> Finding | None:
    if failures.status == "fail":
        return method_fails.FAULT(
            f"{percent(failures.estimate)} of the fits gave impossible or infinite draws.",
            "Find the simulated data that break the inference. Mend it, or narrow the prior.",
        )
    if failed := {gate: name for gate, name in gates.items() if gate.status == "fail"}:
        return _conviction(failed, control)
    if control.status == "fail":
        return undecided.FAULT(
            "The posterior cannot be told from the prior, so uniform ranks would show nothing.",
            "Simulate more data per fit.",
        )
    if waiting := [gate for gate in (*gates, control) if gate.status != "pass"]:
        gate = max(waiting, key=lambda gate: gate.high / gate.bound)
        return undecided.FAULT(
            f"After {gate.replicates:,} fits the {gate.loss.words} is about "
            f"{percent(gate.estimate)}. A certificate needs it shown below {percent(gate.bound)}.",
            f"Run again with max_replicates={4 * gate.replicates}, or use more exact inference.",
        )
    return None


def _fits(experiment: Experiment, seed: int, device: Any, batch: int) -> Replicates:
    key = key_of(seed)
    shapes = experiment.shapes(key, batch)
    ranks = [(name, "<f8", rank.shape[1:]) for name, rank in shapes.ranks.items()]
    dtype = np.dtype([("failed", "<f8"), ("blind", "<f8"), ("ranks", ranks)])

    def work(first: int, size: int) -> Scored:
        ranked, seen = experiment(devices.resident(key), first, size), np.zeros(size, dtype)
        seen["failed"], seen["blind"] = ranked.failed, ranked.blind
        for name, rank in ranked.ranks.items():
            seen["ranks"][name] = rank
        return Scored(seen, None)

    # One batch at a time on each device: a user's inference may call LAPACK, which deadlocks else.
    return Replicates(Driver(device, batch, room=0), work, dtype)


def calibrate(
    experiment: Experiment,
    settings: Settings,
    device: Any,
    watcher: Callable[[Progress], None],
    batch: int = STRIDE,
) -> Calibration:
    start, level = time.perf_counter(), settings.level
    fits = _fits(experiment, settings.seed, device, min(batch, STRIDE))
    histograms = {name: np.zeros(_BINS, int) for name in fits.dtype["ranks"].names or ()}

    # Passing needs every gate, so needs no correction. Failing needs only one.
    risks = settings.own_risk, settings.own_risk / (len(histograms) * len(_REGIONS) + 2)
    failures, control = (Gate(loss, _PRIOR, True, level, risks) for loss in (FAILURES, _BLIND))
    quantities = {
        Gate(_loss(name, quantity, level), _PRIOR, True, level, risks): quantity
        for quantity in histograms
        for name in _REGIONS
    }
    gates = list(quantities)

    def watch(_: Scenario, seen: Outcomes) -> None:
        for name, counts in histograms.items():
            counts += np.histogram(seen["ranks"][name][seen["failed"] == 0], _BINS, (0, 1))[0]
        expected = min(max(gate.expected for gate in gates), settings.budget)
        watcher(Progress("sbc", "Fitting", control.replicates, round(expected), ()))

    monitor = Monitor([control, *gates], failures, lambda _: Reader(fits), (STRIDE, STRIDE), watch)
    monitor.pursue([control, *gates], settings.budget)

    finding = _finding(failures, control, quantities)
    worst = max((gate for gate in gates if gate.nominal == level), key=lambda gate: gate.estimate)
    certified = (
        f"Over the prior, every {percent(1 - level)} interval and bound misses the truth less than "
        f"{percent(worst.bound)} of the time. The worst measured {percent(worst.estimate)} in "
        f"{monitor.replicates:,} fits."
    )
    shown = (control, *gates, *([failures] if failures.estimate else []))
    return Calibration(
        verdict=(finding and finding.verdict) or "CERTIFY",
        reason=finding.message if finding else certified,
        replicates=monitor.replicates,
        checks=tuple(
            replace(Check.of(gate), null=quantities.get(gate, _PRIOR.null)) for gate in shown
        ),
        findings=(finding,) if finding else (),
        ranks={name: tuple(counts.tolist()) for name, counts in histograms.items()},
        settings=settings,
        device=devices.describe(device),
        versions=versions(),
        seconds=time.perf_counter() - start,
    )
