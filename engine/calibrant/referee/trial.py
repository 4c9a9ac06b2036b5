"""One method on one stream: its checks, and when to stop drawing."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from calibrant.claims import CLAIMS
from calibrant.claims.claim import Loss
from calibrant.claims.fwer import FWER
from calibrant.claims.outcome import OUTCOME, Outcomes
from calibrant.claims.pvalue import FAR_TAIL, PER_TEST
from calibrant.claims.soundness import FAILURES, MISSED
from calibrant.methods.protocol import Runner
from calibrant.nulls import family_of, signal
from calibrant.referee.journal import Journal
from calibrant.referee.ledger import Ledger
from calibrant.referee.stream import Feed, Scenario, Stream
from calibrant.study import Study

KEPT = 64
"""How many of a scenario's first outcomes are kept, for the report's curves."""


def _least(study: Study, runner: Runner) -> int:
    """The fewest replicates between two chances to stop: few where each one is dear."""
    size = len(study.sheet) * int(study.varying.sum())
    return 2 if runner.workers or size > 2**25 else 8 if size > 2**22 else 32


class Trial:
    """Evidence is weighed after every replicate, but drawing stops only at fixed counts.

    So a verdict does not depend on the batch size, the device's memory or the number of workers.
    """

    def __init__(
        self,
        stream: Stream,
        runner: Runner,
        planting: signal.Name,
        saving: tuple[Path, object] | None = None,
        watch: Callable[["Trial"], None] = lambda _: None,
        further: Mapping[Scenario, Iterable[Loss]] | None = None,
    ) -> None:
        """`saving` is a folder for the evidence, and what identifies the method.

        `further` holds gates beyond the claim's own.
        """
        self.stream, self.runner, self._saving, self._watch = stream, runner, saving, watch
        settings, nulls = stream.settings, stream.names
        claim = CLAIMS[settings.claim]
        self.planting, self.least = planting, _least(stream.study, runner)
        self.operating = [Scenario(null, planting) for null in nulls]
        self.complete = [Scenario(null, "none") for null in nulls]

        # Each scenario's losses, and whether each is a gate. The two kinds coincide if nothing is
        # planted.
        plan: dict[Scenario, dict[Loss, bool]] = {Scenario(nulls[0], "strong"): {MISSED: True}}
        rates = (PER_TEST, FAR_TAIL) if claim.reports not in ("auc", "rule") else ()
        for scenarios, gated, shown in (
            (self.operating, claim.with_signal, rates),
            (self.complete, claim.without_signal, (FWER,) if claim.reports == "list" else ()),
        ):
            for scenario in scenarios:
                losses = plan.setdefault(scenario, {})
                losses |= dict.fromkeys(gated, True)
                losses |= {loss: False for loss in shown if loss not in losses}
        for scenario, more in (further or {}).items():
            plan.setdefault(scenario, {}).update(dict.fromkeys(more, True))

        # Passing needs every gate, so needs no correction. Failing needs only one.
        gates = 1 + sum(sum(losses.values()) for losses in plan.values())
        level, risk = settings.level, settings.own_risk
        # A method may fail everywhere, which all runs together show soonest. Or it may fail in one
        # scenario alone, as one does that cannot report an empty list.
        half = risk / gates / 2
        self._all_failures = Ledger(FAILURES, Scenario("all", planting), True, level, (risk, half))
        self._failures = {
            scenario: Ledger(FAILURES, scenario, True, level, (risk, half / len(plan)))
            for scenario in plan
        }
        self.ledgers = [
            Ledger(loss, scenario, gate, level, (risk, risk / gates))
            for scenario, losses in plan.items()
            for loss, gate in losses.items()
        ]
        self.control, *self.gates = (ledger for ledger in self.ledgers if ledger.gate)
        self.feeds: dict[Scenario, Feed] = {}
        self.first: dict[Scenario, Outcomes] = {}

    @property
    def replicates(self) -> int:
        return sum(feed.taken for feed in self.feeds.values())

    @property
    def failures(self) -> Ledger:
        """The gate on failed runs, in the scenario where it is furthest from a pass."""
        if self._all_failures.status == "fail":
            return self._all_failures
        statuses = "pass", "undecided", "fail"
        return max(
            self._failures.values(),
            key=lambda gate: (gate.estimate > 0, statuses.index(gate.status), gate.estimate),
        )

    @property
    def required(self) -> list[Ledger]:
        """All that a certificate needs to pass. Failures are a gate wherever a run has failed."""
        failing = (gate for gate in self._failures.values() if gate.estimate > 0)
        return [self.control, *self.gates, *failing]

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
        stream = Stream(
            family_of(study), self.stream.settings, self.stream.device, self.stream.batch
        )
        return Trial(stream, self.runner, self.planting, self._saving, self._watch)

    @property
    def error(self) -> str | None:
        return next(filter(None, (feed.error for feed in self.feeds.values())), None)

    def ledger(self, loss: Loss, scenario: Scenario) -> Ledger:
        return next(each for each in self.ledgers if (each.loss, each.scenario) == (loss, scenario))

    def _feed(self, scenario: Scenario) -> Feed:
        if scenario not in self.feeds:
            journal = None
            if self._saving:
                folder, method = self._saving
                study, settings = self.stream.study, self.stream.settings
                terms = method, study.hashes, study.design, study.kind, settings.terms, scenario
                journal = Journal(folder, terms)
            self.feeds[scenario] = Feed(
                self.stream, scenario, self.runner, journal, read_ahead=True
            )
            self.first[scenario] = np.zeros(0, OUTCOME)
        return self.feeds[scenario]

    def step(self, scenario: Scenario, most: int) -> bool:
        """Draw up to the next fixed count, or to `most`. False if it is there already."""
        feed = self._feed(scenario)
        stride = min(max(self.least, self.least * (feed.taken // (16 * self.least))), 4096)
        count = min(stride, most - feed.taken)
        if count <= 0:
            return False
        outcomes = feed.take(count)
        self.first[scenario] = np.concatenate([self.first[scenario], outcomes[:KEPT]])[:KEPT]
        for ledger in self.ledgers:
            if ledger.scenario == scenario:
                ledger.add(outcomes)
        self._failures[scenario].add(outcomes)
        self._all_failures.add(outcomes)
        self._watch(self)
        return True

    def extend(self, scenario: Scenario, count: int) -> None:
        while self.step(scenario, count):
            pass

    def pursue(self, gates: Iterable[Ledger], most: int) -> list[Ledger]:
        """Draw until an open gate fails, all have passed, or each has had `most` replicates.

        Returns those that failed, the earliest first. Frequent failure of the method ends it too.
        """
        watched = [gate for gate in gates if gate.status != "fail"]
        while True:
            waiting = dict.fromkeys(gate.scenario for gate in watched if gate.status == "undecided")
            moved = [self.step(scenario, most) for scenario in waiting]
            if self.failures.status == "fail":
                return [self.failures]
            failed = [gate for gate in watched if gate.status == "fail"]
            if failed or not any(moved):
                return sorted(failed, key=lambda gate: gate.decided_at)
