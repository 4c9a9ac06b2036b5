"""The order of business for one method: controls, gates, the cause, other columns."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from calibrant.claims import CLAIMS
from calibrant.findings import (
    aliased_design,
    chance_list,
    double_dipping,
    method_fails,
    too_few_units,
    undeclared_structure,
)
from calibrant.findings.finding import Finding
from calibrant.findings.inflation import percent
from calibrant.methods import built_in
from calibrant.methods.protocol import Method, Runner
from calibrant.referee import summary
from calibrant.referee.control import rule
from calibrant.referee.diagnose import diagnose
from calibrant.referee.observed import Observed
from calibrant.referee.stream import Stream
from calibrant.referee.trial import Trial
from calibrant.referee.verdict import Curves, Progress
from calibrant.study import Study

Watcher = Callable[[Progress], None]

_CONTROL_BUDGET = 256


def critique(study: Study) -> Finding | None:
    """What is wrong with the design, whatever the method."""
    if not study.design.test:
        return None
    faults = aliased_design, too_few_units, double_dipping
    return next(filter(None, (fault.critique(study) for fault in faults)), None)


def reference_of(stream: Stream) -> Method:
    named = CLAIMS[stream.settings.claim].reference
    return built_in()[named] if named else stream.nulls.reference


@dataclass
class Hearing:
    """One method before the referee, from its real result to its findings."""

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

    def _watch(self, trial: Trial) -> None:
        self.runs[trial] = trial.replicates
        if self.watcher:
            done, gates = sum(self.runs.values()), [trial.control, *trial.gates]
            shown = tuple(gate.check(final=False) for gate in gates if gate.replicates)
            name = self.method.identity.name
            self.watcher(Progress(name, self.stage, done, done + trial.remaining, shown))

    def _reference(self, trial: Trial) -> Trial:
        """The negative control, on the same draws but always with the claim's own correction."""
        old = trial.stream
        stream = Stream(old.nulls, replace(old.settings, correction=None), old.device, old.batch)
        method = reference_of(stream)
        runner = self.stack.enter_context(method.prepare(stream.study, stream.settings.level))
        return Trial(stream, runner, trial.planting)

    def _objection(self, study: Study) -> str | None:
        """Why the method could not be certified if the design were that of `study`."""
        assert self.trial
        if flaw := critique(study):
            return flaw.message
        other = self.trial.under(study)
        ruling = rule(other.gates, other, self._reference(other), self.stream.settings.budget)
        if ruling is None:
            return None
        gate = ruling.gate
        return f"its {gate.loss.words} is about {percent(gate.estimate)}, and does not pass."

    def findings(self, runner: Runner, observed: Observed | str) -> list[Finding]:
        stream, identity = self.stream, self.method.identity
        study, settings = stream.study, stream.settings
        if isinstance(observed, str):
            return [method_fails.on_real_data(identity.name, observed)]
        # The real result vouches for what the code's hash cannot see, such as the files it loads.
        result = hashlib.sha256(observed.table.to_numpy(float).tobytes()).hexdigest()
        saving = (self.evidence, (identity, result, summary.versions())) if self.evidence else None
        planting = stream.planting(bool(observed.discoveries))
        trial = Trial(stream, runner, planting, saving, self._watch)
        self.observed, self.trial = observed, trial
        reference = self._reference(trial)

        ruling = rule([trial.control], trial, reference, settings.max_replicates or _CONTROL_BUDGET)
        if ruling is None:
            self.stage = "Measuring error rates"
            ruling = rule(trial.gates, trial, reference, settings.budget)
        for scenario in filter(trial.first.__contains__, trial.operating):
            seen = trial.first[scenario]
            reference.extend(scenario, len(seen))
            self.curves += (summary.curves(scenario, seen, settings),)
            same = reference.first[scenario][: len(seen)]
            self.reference_curves += (summary.curves(scenario, same, settings),)
        if ruling:
            self.stage = "Finding the cause"
            return [diagnose(ruling, trial, self.method, observed)]

        self.stage = "Trying the sheet's other columns"
        if stream.nulls.follows_sheet and (
            finding := undeclared_structure.critique(study, self._objection)
        ):
            return [finding]
        self.stage = "Complete null"
        for scenario in trial.complete if settings.reports == "list" else ():
            trial.extend(scenario, min(max(10, trial.least), settings.budget))
        # No more is drawn after this, so whatever passes here passes in the verdict.
        if ruling := rule(trial.required, trial, reference, settings.budget):
            return [diagnose(ruling, trial, self.method, observed)]
        if settings.reports != "list":
            return []
        by_chance = np.concatenate([trial.first[each]["discoveries"] for each in trial.complete])
        return list(
            filter(None, [chance_list.note(observed.discoveries or 0, by_chance, settings.level)])
        )
