"""One method on one stream: which gates it must pass, and at what risk each."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibrant.claims import CLAIMS
from calibrant.claims.fwer import FWER
from calibrant.claims.parts import in_part
from calibrant.claims.pvalue import FAR_TAIL, PER_TEST
from calibrant.claims.soundness import MISSED
from calibrant.core.cache import Outcomes, ReplicateCache
from calibrant.core.gate import FAILURES, ErrorRate, Gate
from calibrant.core.monitor import Monitor
from calibrant.core.replicates import Reader
from calibrant.methods.protocol import Runner
from calibrant.nulls import family_of, signal
from calibrant.nulls.family import Family
from calibrant.referee.stream import Scenario, Stream
from calibrant.referee.verdict import Check
from calibrant.study import Study
from calibrant.study.hypotheses import Hypotheses

KEPT = 64
"""How many of a scenario's first outcomes are kept, for the report's curves."""


def _least(study: Study, runner: Runner) -> int:
    """The fewest replicates between two chances to stop: fewer if each is slow to run."""
    size = len(study.sheet) * int(study.varying.sum())
    return 2 if runner.workers or size > 2**25 else 8 if size > 2**22 else 32


def _by_part(
    losses: dict[ErrorRate, bool], claimed: ErrorRate, hypotheses: Hypotheses
) -> dict[ErrorRate, bool]:
    """The claimed rate is reported for each part and for all, and gated where it is promised."""
    gated, apart = losses.get(claimed, False), hypotheses.apart
    each = {in_part(claimed, hypotheses, part): gated and apart for part in hypotheses.parts}
    return losses | {claimed: gated and not apart} | each


class Trial(Monitor[Scenario]):
    def __init__(
        self,
        stream: Stream,
        runner: Runner,
        planting: signal.Name,
        saving: tuple[Path, object] | None = None,
        watch: Callable[["Trial"], None] = lambda _: None,
        further: Mapping[Scenario, Iterable[ErrorRate]] | None = None,
    ) -> None:
        """`saving` is a folder for the evidence, and what identifies the method.

        `further` holds gates beyond the claim's own.
        """
        self.stream, self.runner, self._saving, self._show = stream, runner, saving, watch
        settings, nulls = stream.settings, stream.names
        claim = CLAIMS[settings.claim]
        self.planting, self.least = planting, _least(stream.study, runner)
        self.operating = stream.operating(planting)
        self.complete = [Scenario(null, "none") for null in nulls]

        # Each scenario's losses, and whether each is a gate. The two kinds coincide if nothing is
        # planted.
        plan: dict[Scenario, dict[ErrorRate, bool]] = {Scenario(nulls[0], "strong"): {MISSED: True}}
        rates = (PER_TEST, FAR_TAIL) if claim.reports not in ("auc", "rule") else ()
        for scenarios, gated, shown in (
            (self.operating, claim.with_signal, rates),
            (self.operating, stream.own.rates, ()),
            (self.complete, claim.without_signal, (FWER,) if claim.reports == "list" else ()),
        ):
            for scenario in scenarios:
                losses = plan.setdefault(scenario, {})
                losses |= dict.fromkeys(gated, True)
                losses |= {loss: False for loss in shown if loss not in losses}
        if stream.study.sets and PER_TEST in claim.with_signal:
            # Large sets, in which correlation does most harm, are seldom null beside planted ones.
            for scenario in self.complete:
                plan[scenario][PER_TEST] = True
        if stream.study.hypotheses.parts:
            for scenario in self.operating:
                plan[scenario] = _by_part(plan[scenario], claim.loss, stream.study.hypotheses)
        for scenario, more in (further or {}).items():
            plan.setdefault(scenario, {}).update(dict.fromkeys(more, True))

        # Passing needs every gate, so needs no correction. Failing needs only one.
        gates = 1 + sum(sum(losses.values()) for losses in plan.values())
        level, risk = settings.level, settings.own_risk
        # A method may fail everywhere, which all runs together show soonest. Or it may fail in one
        # scenario alone, as one does that cannot report an empty list.
        half = risk / gates / 2
        all_failures = Gate(FAILURES, Scenario("all", planting), True, level, (risk, half))
        self._failures_in = {
            scenario: Gate(FAILURES, scenario, True, level, (risk, half / len(plan)))
            for scenario in plan
        }
        self.measured = [
            Gate(loss, scenario, binding, level, (risk, risk / gates))
            for scenario, losses in plan.items()
            for loss, binding in losses.items()
        ]
        self.control, *binding = (gate for gate in self.measured if gate.binding)
        self.gates = [gate for gate in binding if gate.loss not in stream.own.rates]
        self.own_gates = [gate for gate in binding if gate.loss in stream.own.rates]
        """Those of the user's own losses, which no reference method is known to hold."""
        self.first: dict[Scenario, Outcomes] = {}
        weighed = [*self.measured, *self._failures_in.values()]
        super().__init__(weighed, all_failures, self._reader, (self.least, 4096), self._keep)

    @property
    def failures(self) -> Gate[Scenario]:
        """The gate on failed runs, in the scenario where it is furthest from a pass."""
        if self._failures.status == "fail":
            return self._failures
        statuses = "pass", "undecided", "fail"
        return max(
            self._failures_in.values(),
            key=lambda gate: (gate.estimate > 0, statuses.index(gate.status), gate.estimate),
        )

    @property
    def required(self) -> list[Gate[Scenario]]:
        """All that a certificate needs to pass. Failures are a gate wherever a run has failed."""
        failing = (gate for gate in self._failures_in.values() if gate.estimate > 0)
        return [self.control, *self.gates, *self.own_gates, *failing]

    @property
    def first_operating(self) -> dict[str, Outcomes]:
        return {each.null: self.first[each] for each in self.operating if each in self.first}

    @property
    def remaining(self) -> int:
        """A guess at how many replicates the open gates still need."""
        needed: dict[Scenario, float] = {}
        for gate in self.required:
            left = min(gate.expected, self.stream.settings.budget) - gate.replicates
            needed[gate.scenario] = max(needed.get(gate.scenario, 0), left)
        return round(sum(needed.values()))

    def under(self, study: Study) -> "Trial":
        """The same prepared method, on draws that follow another design."""
        return self.on(family_of(study))

    def on(self, nulls: Family) -> "Trial":
        """The same prepared method, on other draws."""
        asked = tuple(name for name in self.stream.settings.nulls if name in nulls.names)
        stream = self.stream.like(nulls, replace(self.stream.settings, nulls=asked))
        return Trial(stream, self.runner, self.planting, self._saving, self._show)

    def measuring(self, loss: ErrorRate, scenario: Scenario) -> "Trial":
        """The same method on the same draws, with one more gate."""
        terms = self.stream, self.runner, self.planting, self._saving, self._show
        return Trial(*terms, further={scenario: [loss]})

    def gate(self, loss: ErrorRate, scenario: Scenario) -> Gate[Scenario]:
        wanted = loss.name, loss.part, scenario
        return next(g for g in self.measured if (g.loss.name, g.loss.part, g.scenario) == wanted)

    def _reader(self, scenario: Scenario) -> Reader:
        cache = None
        if self._saving:
            folder, method = self._saving
            study, settings = self.stream.study, self.stream.settings
            terms = method, study.hashes, study.design, study.kind, settings.terms, scenario
            own = self.stream.own
            cache = ReplicateCache(folder, (terms, own.terms(scenario.null)), self.stream.dtype)
        self.first[scenario] = np.zeros(0, self.stream.dtype)
        return self.stream.reader(scenario, self.runner, cache, read_ahead=True)

    def _keep(self, scenario: Scenario, outcomes: Outcomes) -> None:
        self.first[scenario] = np.concatenate([self.first[scenario], outcomes[:KEPT]])[:KEPT]
        self._show(self)

    def checks(self) -> tuple[Check, ...]:
        """For the verdict: all that was measured, and the failed runs if there were any."""
        gates = [*self.measured, *([self.failures] if self.error else [])]
        return tuple(Check.of(gate) for gate in gates if gate.replicates)

    def progress(self) -> tuple[Check, ...]:
        """For a progress bar: the gates so far."""
        gates = self.control, *self.gates, *self.own_gates
        return tuple(Check.of(gate, final=False) for gate in gates if gate.replicates)
