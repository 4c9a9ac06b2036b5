"""From a gate that did not pass to the finding that names why."""

from dataclasses import replace

import numpy as np

from calibrant.claims import CLAIMS
from calibrant.claims.pvalue import PER_TEST
from calibrant.evidence.multiplicity import adjust
from calibrant.findings import (
    blind_to_signal,
    ignored_confounder,
    inflated_error,
    method_fails,
    pseudoreplication,
    uncorrected_multiplicity,
    undecided,
    untrusted_null,
)
from calibrant.findings.finding import Finding
from calibrant.findings.inflation import Inflation
from calibrant.methods.batched import DeviceMethod
from calibrant.methods.protocol import Method
from calibrant.referee.control import Ruling
from calibrant.referee.ledger import Ledger
from calibrant.referee.observed import Observed
from calibrant.referee.trial import Trial
from calibrant.study import Design


def _inflation(gate: Ledger, trial: Trial, method: Method) -> Inflation:
    study, scenario = trial.stream.study, gate.scenario

    def rate_under(design: Design) -> float:
        other = trial.under(replace(study, design=design))
        other.extend(scenario, max(min(gate.decided_at, 256), 2 * trial.least))
        return other.ledger(gate.loss, scenario).estimate

    per_test = [trial.ledger(PER_TEST, scenario) for scenario in trial.operating]
    return Inflation(
        study=study,
        method=method.identity.name,
        words=gate.loss.words,
        null=scenario.null,
        nominal=gate.nominal,
        rate=gate.estimate,
        low=gate.low,
        per_test={each.scenario.null: each.estimate / each.nominal for each in per_test},
        noise_ratio=float(np.exp(np.median(trial.stream.nulls.effects.spread.log_ratio))),
        follows_design=isinstance(method, DeviceMethod) and method.follows_design,
        rate_under=rate_under,
    )


def diagnose(ruling: Ruling, trial: Trial, method: Method, observed: Observed) -> Finding:
    gate, name = ruling.gate, method.identity.name
    study, settings = trial.stream.study, trial.stream.settings
    if gate is trial.failures:
        failed = round(gate.estimate * gate.replicates)
        return method_fails.on_draws(name, failed, gate.replicates, trial.error)
    if ruling.reference is None:
        limits = gate.low, gate.high
        return undecided.explain(
            gate.loss.words, gate.estimate, limits, gate.bound, gate.replicates
        )
    if not ruling.convicted:
        return untrusted_null.explain(
            name, gate.loss.words, gate.estimate, ruling.reference.estimate
        )
    if gate is trial.control:
        return blind_to_signal.explain(name, study.design.test, gate.estimate)
    inflation = _inflation(gate, trial, method)
    usual = CLAIMS[settings.claim].correction
    corrected = int(np.sum(adjust(observed.table["pvalue"].to_numpy(), usual) <= settings.level))
    return (
        untrusted_null.floored(study, inflation.statement)
        or uncorrected_multiplicity.explain(inflation, observed.discoveries, corrected, usual)
        or pseudoreplication.explain(inflation)
        or ignored_confounder.explain(inflation)
        or inflated_error.explain(inflation)
    )
