"""The only road to a verdict."""

import hashlib
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from calibrant import device as devices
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
from calibrant.methods.protocol import Method
from calibrant.nulls import family_of
from calibrant.nulls.family import Family
from calibrant.referee import summary
from calibrant.referee.control import rule
from calibrant.referee.diagnose import diagnose
from calibrant.referee.observed import Observed, observe
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Stream
from calibrant.referee.trial import Trial
from calibrant.referee.verdict import Curves, Decision, Progress, Verdict
from calibrant.study import Study

Watcher = Callable[[Progress], None]

_CONTROL_BUDGET = 256


def critique(study: Study) -> Finding | None:
    """What is wrong with the design, whatever the method."""
    if not study.design.test:
        return None
    faults = aliased_design, too_few_units, double_dipping
    return next(filter(None, (fault.critique(study) for fault in faults)), None)


@dataclass
class _Hearing:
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
        named = CLAIMS[stream.settings.claim].reference
        method = built_in()[named] if named else stream.nulls.reference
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

    def findings(self) -> list[Finding]:
        stream, identity = self.stream, self.method.identity
        study, settings = stream.study, stream.settings
        runner = self.stack.enter_context(self.method.prepare(study, settings.level))
        observed = observe(stream, runner)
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
        if settings.reports != "list":
            return []
        self.stage = "Complete null"
        for scenario in trial.complete:
            trial.extend(scenario, min(max(10, trial.least), settings.budget))
        by_chance = np.concatenate([trial.first[each]["discoveries"] for each in trial.complete])
        return list(
            filter(None, [chance_list.note(observed.discoveries or 0, by_chance, settings.level)])
        )


def _decide(findings: list[Finding], trial: Trial | None, name: str) -> tuple[Decision, str]:
    for finding in findings:
        if finding.verdict:
            return finding.verdict, finding.message
    assert trial and all(gate.status == "pass" for gate in (trial.control, *trial.gates))
    claimed = CLAIMS[trial.stream.settings.claim].loss
    worst = max((gate for gate in trial.gates if gate.loss is claimed), key=lambda g: g.estimate)
    reason = (
        f"On this study the {claimed.words} of {name} is below {percent(worst.bound)}: it claims "
        f"{percent(worst.nominal)}, and measured {percent(worst.estimate)} in the hardest null."
    )
    return "CERTIFY", " ".join([reason, *(finding.message for finding in findings)])


class Referee:
    """Judges any number of methods on the same draws of one study."""

    def __init__(
        self,
        study: Study,
        settings: Settings,
        device: Any,
        batch: int | None = None,
        family: Callable[[Study], Family] = family_of,
    ):
        self._family = family
        self.study, self.settings, self.device, self._batch = study, settings, device, batch
        self._stream: Stream | None = None

    @property
    def stream(self) -> Stream:
        if self._stream is None:
            with jax.default_device(self.device):
                nulls = self._family(self.study)
                self._stream = Stream(nulls, self.settings, self.device, self._batch)
        return self._stream

    def judge(
        self, method: Method, watcher: Watcher | None = None, evidence: Path | None = None
    ) -> Verdict:
        """`evidence` is a folder in which outcomes are saved, and from which they are resumed."""
        start, hearing = time.perf_counter(), None
        if flaw := critique(self.study):
            findings = [flaw]
        else:
            with jax.default_device(self.device), ExitStack() as stack:
                hearing = _Hearing(self.stream, method, watcher, evidence, stack)
                findings = hearing.findings()
        trial, observed = (hearing.trial, hearing.observed) if hearing else (None, None)
        ledgers = [*trial.ledgers, *([trial.failures] if trial.error else [])] if trial else []
        decision, reason = _decide(findings, trial, method.identity.name)
        return Verdict(
            verdict=decision,
            reason=reason,
            discoveries=observed.discoveries if observed else None,
            replicates=sum(hearing.runs.values()) if hearing else 0,
            checks=tuple(ledger.check() for ledger in ledgers if ledger.replicates),
            findings=tuple(findings),
            curves=hearing.curves if hearing else (),
            reference=hearing.reference_curves if hearing else (),
            nulls=tuple(self.stream.nulls.describe(self.stream.names, trial.planting))
            if trial
            else (),
            assumptions=summary.assumptions(self.study),
            study=summary.summarise(self.study),
            method=method.identity,
            settings=self.settings,
            device=devices.describe(self.device),
            versions=summary.versions(),
            seconds=time.perf_counter() - start,
            results=observed.table if observed else None,
        )
