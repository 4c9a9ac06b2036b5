"""From a gate that did not pass to the finding that names why."""

from collections.abc import Callable

import numpy as np

from calibrant.claims.pvalue import PER_TEST
from calibrant.core.gate import Gate
from calibrant.findings import (
    aliased_design,
    blind_to_signal,
    cause_of,
    inflated_error,
    method_fails,
    undecided,
    untrusted_null,
)
from calibrant.findings.finding import Finding
from calibrant.findings.inflation import Inflation, percent
from calibrant.findings.undeclared_structure import forgotten_unit, uneven_batches
from calibrant.methods.batched import DeviceMethod
from calibrant.methods.protocol import Draws, Method, Result
from calibrant.referee.control import Obstacle
from calibrant.referee.observed import Observed
from calibrant.referee.stream import Scenario
from calibrant.referee.summary import curves
from calibrant.referee.trial import Trial
from calibrant.study import Study

_WITHOUT_EFFECTS = 256


def _inflation(gate: Gate[Scenario], trial: Trial, method: Method, observed: Observed) -> Inflation:
    stream, scenario = trial.stream, gate.scenario
    study, settings = stream.study, stream.settings

    def rate_under(study: Study, least: int = 0) -> float:
        other = trial.under(study)
        count = max(min(gate.decided_at, 256), 2 * trial.least, least)
        other.extend(scenario, min(count, settings.budget))
        return other.gate(gate.loss, scenario).estimate

    def rate_without_effects() -> float:
        complete = Scenario(scenario.null, "none")
        other = trial.measuring(gate.loss, complete)
        other.extend(complete, min(_WITHOUT_EFFECTS, settings.budget))
        return other.gate(gate.loss, complete).estimate

    def rerun(change: Callable[[Draws], Draws]) -> tuple[Draws, Result, Result]:
        draws, _ = stream.draw(scenario, 0, 1 if trial.runner.workers else stream.driver.batch)
        return draws, trial.runner(draws).result, trial.runner(change(draws)).result

    per_test = [
        each
        for each in trial.measured
        if each.loss is PER_TEST and each.scenario in trial.operating
    ]
    return Inflation(
        study=study,
        method=method.identity.name,
        claim=settings.claim,
        level=settings.level,
        real=observed.table,
        listed=observed.discoveries or 0,
        words=gate.loss.words,
        null=scenario.null,
        nominal=gate.nominal,
        rate=gate.estimate,
        low=gate.low,
        per_test={each.scenario.null: each.estimate / each.nominal for each in per_test},
        distribution=np.array(curves(scenario, trial.first[scenario], settings).null_rate),
        noise_ratio=stream.nulls.noise_ratio,
        by_unit=isinstance(method, DeviceMethod) and method.by_unit,
        follows_design=isinstance(method, DeviceMethod) and method.follows_design,
        rate_under=rate_under,
        rerun=rerun,
        curved=stream.nulls.curved,
        part=gate.loss.part,
        rate_without_effects=None if scenario.signal == "none" else rate_without_effects,
    )


def _inconclusive(obstacle: Obstacle, trial: Trial, method: str) -> Finding:
    """Nobody is convicted. A fault in the design is a likelier cause than one in the null."""
    gate, reference, study = obstacle.gate, obstacle.reference, trial.stream.study
    words, follows_sheet = gate.loss.words, trial.stream.nulls.follows_sheet
    if follows_sheet and (finding := forgotten_unit(study)):
        return finding
    if reference is None:
        needed = max(each.expected for each in trial.required)
        limits = gate.low, gate.high
        return undecided.explain(words, gate.estimate, limits, gate.bound, gate.replicates, needed)
    if reference.status == "undecided" and reference.estimate < gate.bound:
        terms = gate.estimate, reference.replicates, reference.expected
        return undecided.unconfirmed(method, words, *terms)
    finding = untrusted_null.unconfirmed(method, words, gate.estimate, reference.estimate)
    return (follows_sheet and (aliased_design.partly(study) or uneven_batches(study))) or finding


def _by_own_terms(gate: Gate[Scenario], method: str) -> Finding:
    """The causes that the referee can name are those of its own losses, under its own nulls."""
    whose = "your own" if gate.scenario.signal == "own" else "the"
    return inflated_error.FAULT(
        f"Under {whose} null '{gate.scenario.null}', the {gate.loss.words} for {method} is about "
        f"{percent(gate.estimate)} (at least {percent(gate.low)}), not {percent(gate.nominal)}.",
        "This rests on your own null or loss. If that is as you meant it, try a lower level or "
        "another method.",
    )


def diagnose(obstacle: Obstacle, trial: Trial, method: Method, observed: Observed) -> Finding:
    gate, name = obstacle.gate, method.identity.name
    if gate is trial.failures and obstacle.convicted:
        failed = round(gate.estimate * gate.replicates)
        return method_fails.on_draws(name, failed, gate.replicates, trial.error)
    if not obstacle.convicted:
        return _inconclusive(obstacle, trial, name)
    if gate is trial.control:
        return blind_to_signal.explain(name, trial.stream.study.design.test, gate.estimate)
    if gate in trial.own_gates or gate.scenario.signal == "own":
        return _by_own_terms(gate, name)
    return cause_of(_inflation(gate, trial, method, observed))
