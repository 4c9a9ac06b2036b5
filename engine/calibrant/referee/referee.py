"""The only road to a verdict."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import jax

from calibrant import device as devices
from calibrant.claims import CLAIMS
from calibrant.findings import audit
from calibrant.findings.finding import Finding
from calibrant.findings.inflation import percent
from calibrant.methods.batched import DeviceMethod
from calibrant.methods.protocol import Method, Runner
from calibrant.nulls import family_of
from calibrant.referee import summary
from calibrant.referee.assessment import Assessment, Watcher, reference_of
from calibrant.referee.hypothesis import null_hypothesis
from calibrant.referee.observed import Observed, observe
from calibrant.referee.own import NOTHING, Own
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario, Stream, batch_size, real_draws
from calibrant.referee.trial import Trial
from calibrant.referee.verdict import Decision, Verdict
from calibrant.study import Study


def _decide(findings: list[Finding], trial: Trial | None, method: Method) -> tuple[Decision, str]:
    if blocking := [finding for finding in findings if finding.verdict]:
        assert blocking[0].verdict
        return blocking[0].verdict, " ".join(finding.message for finding in blocking)
    assert trial
    assert all(gate.status == "pass" for gate in (trial.control, *trial.gates, *trial.own_gates))
    claimed = CLAIMS[trial.stream.settings.claim].loss
    gates = (gate for gate in trial.gates if gate.loss.name == claimed.name)
    worst = max(gates, key=lambda gate: gate.estimate)
    hypotheses = trial.stream.study.hypotheses
    scope = (
        ", in each list," if hypotheses.apart else ", over all its lists," * bool(hypotheses.parts)
    )
    reason = (
        f"On this study the {claimed.words} of {method.identity.name}{scope} is below "
        f"{percent(worst.bound)}: it claims {percent(worst.nominal)}, and measured "
        f"{percent(worst.estimate)} in the hardest null."
    )
    if isinstance(method, DeviceMethod) and method.also_in_r:
        reason += " That is for Calibrant's implementation, not the R package."
    judged = null_hypothesis(trial.stream.study.design)
    reason += judged and f" The null hypothesis is that {judged}."
    notes = trial.stream.own.words, *(finding.message for finding in findings)
    return "CERTIFY", " ".join(filter(None, [reason, *notes]))


class Referee:
    """Judges any number of methods on the same draws of one study."""

    def __init__(
        self,
        study: Study,
        settings: Settings,
        device: Any,
        batch: int | None = None,
        own: Own = NOTHING,
    ) -> None:
        self.study, self.settings, self.device = study, settings, device
        self._batch, self._own = batch_size(study, device, batch), own

    @cached_property
    def stream(self) -> Stream:
        with jax.default_device(self.device):
            return Stream(family_of(self.study), self.settings, self.device, self._batch, self._own)

    def _compile_draws(self, ahead: ThreadPoolExecutor) -> None:
        ahead.submit(self._compile_reference, reference_of(self.stream))
        with jax.default_device(self.device):
            self.stream.draw(Scenario(self.stream.names[0], "strong"), 0, self._batch)

    def _compile_reference(self, method: Method) -> None:
        with (
            jax.default_device(self.device),
            method.prepare(self.study, self.settings.level) as run,
        ):
            run(real_draws(self.study, self.settings, self._batch))

    def _observe(self, runner: Runner) -> Observed | str:
        while True:
            try:
                return observe(self.study, self.settings, runner, self._batch)
            except Exception as error:
                self._batch = devices.halved(self._batch, error)

    def _assess(
        self, method: Method, watcher: Watcher | None, evidence: Path | None
    ) -> tuple[Assessment, list[Finding]]:
        """Compiling is most of a first check, so the stages compile side by side."""
        with jax.default_device(self.device), ExitStack() as stack:
            runner = stack.enter_context(method.prepare(self.study, self.settings.level))
            ahead = stack.enter_context(ThreadPoolExecutor(2))
            drawn = ahead.submit(self._compile_draws, ahead)
            observed = self._observe(runner)
            wait([drawn])  # whatever stopped it is met again, and dealt with, by the stream
            self.stream.driver.batch = min(self.stream.driver.batch, self._batch)
            assessment = Assessment(self.stream, method, watcher, evidence, stack)
            return assessment, assessment.findings(runner, observed)

    def judge(
        self, method: Method, watcher: Watcher | None = None, evidence: Path | None = None
    ) -> Verdict:
        """`evidence` is a folder in which outcomes are saved, and from which they are resumed."""
        start, assessment = time.perf_counter(), None
        if not (findings := audit.doubts(self.study)):
            assessment, findings = self._assess(method, watcher, evidence)
        findings += audit.notes(self.study)
        trial, observed = (assessment.trial, assessment.observed) if assessment else (None, None)
        study = assessment.stream.study if assessment else self.study
        decision, reason = _decide(findings, trial, method)
        return Verdict(
            verdict=decision,
            reason=reason,
            discoveries=observed.discoveries if observed else None,
            replicates=sum(assessment.runs.values()) if assessment else 0,
            checks=trial.checks() if trial else (),
            findings=tuple(findings),
            curves=assessment.curves if assessment else (),
            reference=assessment.reference_curves if assessment else (),
            nulls=tuple(trial.stream.describe(trial.planting)) if trial else (),
            assumptions=summary.assumptions(study, trial is not None),
            study=summary.summarise(study),
            method=method.identity,
            settings=self.settings,
            device=devices.describe(self.device),
            versions=summary.versions(),
            seconds=time.perf_counter() - start,
            results=observed.table if observed else None,
            outcomes=trial.first_operating if trial else {},
            factor=assessment.factor if assessment else None,
        )
