"""The steps of judging one method: controls, gates, the cause, what draws cannot show."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from calibrant.claims import CLAIMS
from calibrant.core.gate import Gate
from calibrant.findings import (
    audit,
    chance_list,
    conservative,
    correlated_features,
    hidden_factor,
    method_fails,
    undeclared_structure,
)
from calibrant.findings.finding import Finding
from calibrant.findings.inflation import percent
from calibrant.methods import built_in
from calibrant.methods.protocol import Method, Runner
from calibrant.referee import summary
from calibrant.referee.control import Obstacle, first_obstacle
from calibrant.referee.copies import Copies
from calibrant.referee.diagnose import diagnose
from calibrant.referee.inspection import Inspection
from calibrant.referee.observed import Observed
from calibrant.referee.set_inspection import SetInspection
from calibrant.referee.sets import as_promised
from calibrant.referee.stream import Scenario, Stream
from calibrant.referee.trial import Trial
from calibrant.referee.verdict import Curves, Progress
from calibrant.study import Study

Watcher = Callable[[Progress], None]

_CONTROL_BUDGET = 256


def critique(study: Study) -> Finding | None:
    """What is wrong with the design, whatever the method."""
    return next(iter(audit.flaws(study)), None)


def reference_of(stream: Stream) -> Method:
    named = CLAIMS[stream.settings.claim].reference
    return built_in()[named] if named else stream.nulls.reference


def _unpassed(trial: Trial) -> Gate[Scenario] | None:
    """The gate that is furthest from a pass. Nobody is convicted, so no reference is run."""
    failed = trial.pursue(trial.gates, trial.stream.settings.budget)
    unpassed = failed or [gate for gate in trial.gates if gate.status != "pass"]
    return max(unpassed, key=lambda gate: gate.estimate / gate.bound, default=None)


@dataclass
class Assessment:
    """The judging of one method, from its real result to its findings."""

    stream: Stream
    method: Method
    watcher: Watcher | None
    evidence: Path | None
    stack: ExitStack
    stage: str = "Positive control"
    observed: Observed | None = None
    trial: Trial | None = None
    runs: dict[Trial, int] = field(default_factory=dict)
    curves: tuple[Curves, ...] = ()
    reference_curves: tuple[Curves, ...] = ()
    factor: hidden_factor.Scores | None = None
    _reference_runs: dict[Trial, int] = field(default_factory=dict)

    def _show(self, stage: str, trial: Trial, remaining: int) -> None:
        if self.watcher:
            done = sum(self.runs.values()) + sum(self._reference_runs.values())
            name = self.method.identity.name
            self.watcher(Progress(name, stage, done, done + remaining, trial.progress()))

    def _watch(self, trial: Trial) -> None:
        self.runs[trial] = trial.replicates
        self._show(self.stage, trial, trial.remaining)

    def _watch_reference(self, reference: Trial) -> None:
        assert self.trial
        self._reference_runs[reference] = reference.replicates
        self._show("Negative control", self.trial, reference.remaining)

    def _begin(self, stage: str) -> None:
        assert self.trial
        self.stage = stage
        self._watch(self.trial)

    def _reference(self, trial: Trial) -> Trial:
        """The negative control, on the same draws but always with the claim's own correction."""
        old = trial.stream
        stream = old.like(old.nulls, replace(old.settings, correction=None))
        method = reference_of(stream)
        runner = self.stack.enter_context(method.prepare(stream.study, stream.settings.level))
        return Trial(stream, runner, trial.planting, watch=self._watch_reference)

    def _objection(self, study: Study) -> str | None:
        """Why the method could not be certified if the design were that of `study`."""
        assert self.trial
        if flaw := critique(study):
            return flaw.message
        if not (gate := _unpassed(self.trial.under(study))):
            return None
        return f"its {gate.loss.words} is about {percent(gate.estimate)}, and does not pass."

    def _measure(self, trial: Trial, reference: Trial) -> Obstacle | None:
        """The positive control and the gates, and the curves for the report."""
        settings = self.stream.settings
        obstacle = first_obstacle(
            [trial.control], trial, reference, settings.max_replicates or _CONTROL_BUDGET
        )
        if obstacle is None:
            self.stage = "Measuring error rates"
            obstacle = first_obstacle(trial.gates, trial, reference, settings.budget)
        if obstacle is None and trial.own_gates:
            most = max(settings.budget_for(gate.nominal, gate.bound) for gate in trial.own_gates)
            obstacle = first_obstacle(trial.own_gates, trial, reference, most)
        for scenario in filter(trial.first.__contains__, trial.operating):
            seen = trial.first[scenario]
            reference.extend(scenario, len(seen))
            self.curves += (summary.curves(scenario, seen, settings),)
            same = reference.first[scenario][: len(seen)]
            self.reference_curves += (summary.curves(scenario, same, settings),)
        return obstacle

    def _hidden_factor(self, inspection: Inspection) -> Finding | None:
        finding, self.factor = inspection.hidden_factor() or (None, None)
        return finding

    def _correlated_features(self) -> Finding | None:
        assert self.trial
        dismissed = correlated_features.FAULT.code in self.stream.study.design.dismiss
        if dismissed or (nulls := self.stream.nulls.correlated()) is None:
            return None
        self._begin("Trying correlated features")
        if not (gate := _unpassed(self.trial.on(nulls))):
            return None
        name = self.method.identity.name
        return correlated_features.explain(name, gate.loss.words, gate.estimate)

    def _beyond_draws(self, inspection: Inspection) -> Finding | None:
        """What stands against a method that has passed every gate."""
        self._begin("Running it on copies of the study")
        if finding := inspection.special_casing() or inspection.picked_features():
            return finding
        self._begin("Trying the sheet's other columns")
        if self.stream.nulls.follows_sheet and (
            finding := undeclared_structure.critique(self.stream.study, self._objection)
        ):
            return finding
        return self._correlated_features() or self._hidden_factor(inspection)

    def _explain(self, obstacle: Obstacle, inspection: Inspection) -> list[Finding]:
        """More replicates would be wasted on a list that a hidden factor carries."""
        assert self.trial and self.observed
        self._begin("Finding the cause")
        finding = diagnose(obstacle, self.trial, self.method, self.observed)
        inconclusive = finding.code in ("undecided", "untrusted-null")
        return [(inconclusive and self._hidden_factor(inspection)) or finding]

    def _notes(self, trial: Trial, observed: Observed) -> list[Finding | None]:
        """On a method that is certified."""
        settings, notes = self.stream.settings, list[Finding | None]()
        if settings.reports == "list":
            chance = np.concatenate([trial.first[each]["discoveries"] for each in trial.complete])
            notes.append(chance_list.note(observed.discoveries or 0, chance, settings.level))
        if settings.reports in ("list", "pvalues"):
            rate = max(each.error for each in self.curves)
            power, sound = (
                float(np.mean([each.power for each in curves]))
                for curves in (self.curves, self.reference_curves)
            )
            name, words = self.method.identity.name, CLAIMS[settings.claim].loss.words
            notes.append(conservative.note(name, words, rate, settings.level, power, sound))
        return notes

    def _judge(self, trial: Trial, observed: Observed, inspection: Inspection) -> list[Finding]:
        settings, reference = self.stream.settings, self._reference(trial)
        if obstacle := self._measure(trial, reference):
            return self._explain(obstacle, inspection)
        if finding := self._beyond_draws(inspection):
            return [finding]
        self.stage = "Complete null"
        for scenario in trial.complete if settings.reports == "list" else ():
            trial.extend(scenario, min(max(10, trial.least), settings.budget))
        # No more is drawn after this, so whatever passes here passes in the verdict.
        if obstacle := first_obstacle(trial.required, trial, reference, settings.budget):
            return self._explain(obstacle, inspection)
        return list(filter(None, self._notes(trial, observed)))

    def findings(self, runner: Runner, observed: Observed | str) -> list[Finding]:
        """At most one that blocks, and then any notes."""
        identity = self.method.identity
        if isinstance(observed, str):
            return [method_fails.on_real_data(identity.name, observed)]
        self.stream = stream = as_promised(self.stream, runner)
        copies = Copies(stream.study, stream.settings, runner, stream.driver.batch)
        inspection = (SetInspection if stream.study.sets else Inspection)(
            copies, self.method, observed.table
        )
        if finding := inspection.other_hypothesis():
            return [finding]
        # The real result vouches for what the code's hash cannot see, such as the files it loads.
        result = hashlib.sha256(observed.table.to_numpy(float).tobytes()).hexdigest()
        saving = (self.evidence, (identity, result, summary.versions())) if self.evidence else None
        planting = stream.planting(bool(observed.discoveries))
        self.observed, self.trial = observed, Trial(stream, runner, planting, saving, self._watch)
        findings = self._judge(self.trial, observed, inspection)
        return list(filter(None, [*findings, *inspection.notes()]))
