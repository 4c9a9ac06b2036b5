"""Calibrating a pre-registered decision rule: how often an analysis meets it by chance."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from math import nan
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np

from calibrant.claims.auc import AUC
from calibrant.claims.rule import MET, Applied, scale_losses, short_of_boundary
from calibrant.claims.soundness import MISSED
from calibrant.core.gate import TOLERANCE, ErrorRate
from calibrant.evidence.rule import Rule
from calibrant.findings import audit, method_fails, undeclared_structure
from calibrant.methods.protocol import Identity, Method
from calibrant.nulls.boundary import OPPOSITE, OTHER_PATTERNS, PROBE, Boundary
from calibrant.nulls.replace import LABELS_KEPT
from calibrant.nulls.score import places_of
from calibrant.nulls.sound import sound_analysis
from calibrant.referee import control, rule_words, summary
from calibrant.referee.assessment import Watcher, critique
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario, Stream, batch_size, real_draws
from calibrant.referee.trial import Trial
from calibrant.referee.verdict import Check, Progress
from calibrant.study import Study

RuleStatus = Literal["pass", "fail", "undecided", "uncalibrated"]

_CONTROL_BUDGET = 256


@dataclass(frozen=True)
class RuleVerdict:
    """Whether a study meets a decision rule, and whether its analysis rarely does so in error."""

    status: RuleStatus
    """fail: the analysis or its rule is at fault. undecided: the design, the null or the budget
    is. uncalibrated: the rule's null cannot be planted."""
    reason: str
    rule: Rule
    method: Identity
    settings: Settings
    study: Study = field(repr=False, compare=False, metadata={"recorded": False})
    estimate: float = nan
    """What the referee itself got on the real data. NaN if the method failed or did not run."""
    ci_low: float = nan
    ci_high: float = nan
    met: bool = False
    """Whether those numbers meet the rule. That supports a hypothesis only with a pass."""
    checks: tuple[Check, ...] = ()
    replicates: int = 0

    @property
    def supported(self) -> bool:
        """Whether the rule was met, and passed."""
        return self.met and self.status == "pass"

    @property
    def chance(self) -> float:
        """The most that the chance of `supported` is under the null: the bound plus the risk."""
        return TOLERANCE * self.settings.level + self.settings.risk


@dataclass
class _Calibration:
    method: Applied
    identity: Identity
    settings: Settings
    device: Any
    stack: ExitStack
    watcher: Watcher | None
    saving: tuple[Path, object] | None
    stage: str = ""
    trials: list[Trial] = field(default_factory=list)

    @property
    def replicates(self) -> int:
        return sum(trial.replicates for trial in self.trials)

    def _watch(self, trial: Trial) -> None:
        if self.watcher:
            name, done = self.identity.name, self.replicates
            self.watcher(Progress(name, self.stage, done, done + trial.remaining, trial.progress()))

    def _open(self, study: Study) -> tuple[Boundary, Trial, Trial]:
        """The draws, the method's trial, and that of a sound analysis on the same draws."""
        rule, level = self.method.rule, self.settings.level
        nulls = Boundary(study, rule, level)
        stream, planting = Stream(nulls, self.settings, self.device), nulls.operating(True)
        further: dict[Scenario, tuple[ErrorRate, ...]]
        if rule.estimand == "effect":
            further = {
                Scenario(nulls.names[0], PROBE): scale_losses(nulls.mean_effect(PROBE)),
                # An analysis that drops the effect's sign is sound on the boundary, and only there.
                Scenario(nulls.names[0], OPPOSITE): (MET,),
            }
        else:
            loss = AUC if rule.estimand == "auc" else short_of_boundary(rule)
            further = {Scenario(nulls.names[0], planting): (loss,)}
        if rule.estimand == "association":
            further |= {Scenario(nulls.names[0], name): (MISSED,) for name in OTHER_PATTERNS}
        trial = Trial(stream, self.method, planting, self.saving, self._watch, further)
        self.trials.append(trial)
        analysis, sound = sound_analysis(nulls)
        runner = Applied(self.stack.enter_context(analysis.prepare(study, level)), sound)
        return nulls, trial, Trial(stream, runner, planting, further=further)

    def _blindness(self, trial: Trial, reference: Trial) -> control.Obstacle | None:
        """The positive control: one of its patterns must meet the rule."""
        self.stage, first = "Positive control", None
        most = self.settings.max_replicates or _CONTROL_BUDGET
        for gate in (gate for gate in trial.measured if gate.loss is MISSED):
            obstacle = control.first_obstacle([gate], trial, reference, most)
            if obstacle is None or obstacle.gate is trial.failures:
                return obstacle
            first = first or obstacle
        return first

    def judge(self, study: Study) -> tuple[RuleStatus, str]:
        nulls, trial, reference = self._open(study)
        rule, budget = nulls.rule, self.settings.budget
        placed = [gate for gate in trial.gates if gate.loss.name == "boundary"]
        # With the labels kept the groups still differ in variance, which only an effect ignores.
        loose = [
            gate
            for gate in trial.gates
            if rule.estimand != "effect" and gate.scenario.null == LABELS_KEPT and gate.loss is MET
        ]
        firm = [g for g in trial.gates if g.loss is not MISSED and g not in (*placed, *loose)]
        obstacle = self._blindness(trial, reference)
        self.stage = "Measuring how often the rule is met"
        for gates in (firm, loose):
            obstacle = obstacle or control.first_obstacle(gates, trial, reference, budget)
        if obstacle:
            guilty = obstacle.convicted and obstacle.gate not in loose
            reason = rule_words.objection(obstacle, trial, nulls, self.identity.name)
            return "fail" if guilty else "undecided", reason
        trial.pursue(placed, budget)
        for gate in placed:
            if gate.status != "pass":
                status: RuleStatus = "uncalibrated" if gate.status == "fail" else "undecided"
                return status, rule_words.misplaced(gate, nulls)
        return "pass", rule_words.passed(trial, nulls, self.identity.name)

    def objection(self, study: Study) -> str | None:
        """Why the rule would not pass if the design were that of `study`."""
        if flaw := critique(study):
            return flaw.message
        status, reason = self.judge(study)
        return None if status == "pass" else reason


def calibrate(
    study: Study,
    method: Method,
    rule: Rule,
    settings: Settings,
    device: Any,
    watcher: Watcher | None = None,
    evidence: Path | None = None,
) -> RuleVerdict:
    """Run `method` on the real data, and on draws in which the truth is the rule's boundary.

    The method returns one row, indexed "rule", with estimate, ci_low and ci_high. The claim in
    `settings` is ignored. `evidence` is a folder in which outcomes are saved, and resumed from.
    """
    settings = replace(settings, claim="rule", correction=None)
    verdict = RuleVerdict("undecided", "", rule, method.identity, settings, study)
    places_of(study, rule.features)
    if doubts := audit.doubts(study):
        return replace(verdict, reason=" ".join(f"{each.message} {each.fix}" for each in doubts))
    with jax.default_device(device), ExitStack() as stack:
        runner = Applied(stack.enter_context(method.prepare(study, settings.level)), rule)
        real = runner(
            real_draws(study, settings, 1 if runner.workers else batch_size(study, device))
        )
        estimate, low, high = row = tuple(map(float, np.asarray(real.result.rule)[0]))
        if error := real.errors[0] or rule_words.incomplete(rule, estimate, low, high):
            finding = method_fails.on_real_data(method.identity.name, error)
            return replace(verdict, status="fail", reason=finding.message)
        verdict = replace(verdict, estimate=estimate, ci_low=low, ci_high=high, met=rule.met(*row))
        if why := rule_words.unplantable(study, rule):
            return replace(verdict, status="uncalibrated", reason=why)

        # The real result vouches for what the code's hash cannot see, such as the files it loads.
        saving = (evidence, (method.identity, rule, row, summary.versions())) if evidence else None
        work = _Calibration(runner, method.identity, settings, device, stack, watcher, saving)
        status, reason = work.judge(study)
        if status == "pass" and (flaw := undeclared_structure.critique(study, work.objection)):
            status, reason = "undecided", f"{flaw.message} {flaw.fix}"
    checks = work.trials[0].checks()
    return replace(verdict, status=status, reason=reason, checks=checks, replicates=work.replicates)
