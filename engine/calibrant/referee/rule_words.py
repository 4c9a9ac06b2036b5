"""Why a rule's calibration ended as it did, in plain sentences."""

from collections.abc import Mapping
from math import isnan

import numpy as np

from calibrant.claims.auc import AUC
from calibrant.claims.rule import MET
from calibrant.core.gate import Gate
from calibrant.errors import InputError, some
from calibrant.evidence.rule import CHANCE, Rule
from calibrant.findings import method_fails, too_few_units
from calibrant.findings.inflation import percent
from calibrant.nulls.boundary import OPPOSITE, Boundary
from calibrant.nulls.replace import LABELS_KEPT
from calibrant.nulls.score import places_of
from calibrant.referee.control import Obstacle
from calibrant.referee.stream import Scenario
from calibrant.referee.trial import Trial
from calibrant.study import Study
from calibrant.study.study import RATIO_KINDS

_NO_BOUNDARY = "No draw has a known {}. Use `calibrant check` or `calibrant analyze`"
_INSTEAD = {
    "joint": "Name the two levels to compare with --levels",
    "contrast": "State a rule for each contrast, and name its two levels with --levels",
    "threshold": "Make that size the rule's boundary",
    "sets": "Name a set's members as the rule's features",
    "abundance": _NO_BOUNDARY.format("change in a share"),
    "event": _NO_BOUNDARY.format("hazard ratio"),
    "by": "State a rule for each level, and keep that level with --where",
}
_LARGEST_LOG2 = 20
_CURES = {
    "effect": "Take the error from the independent units, and adjust as the design says.",
    "auc": "Select features and tune inside each fold, keep each unit in one fold, adjust as the "
    "design says, and let the interval allow for the folds' shared samples.",
    "association": "Test the independent units, adjust as the design says, and correct for every "
    "test or choice that went into the number.",
}


def units_of_effect(study: Study) -> str:
    """The scale on which a rule about an effect must be stated, and its analysis must report."""
    what = "log2 fold change" if study.kind in RATIO_KINDS else "change in the matrix's units"
    if levels := study.design.levels:
        return f"{what}, of '{levels[1]}' against '{levels[0]}'"
    return f"{what}, per unit of '{study.design.test}'"


def require_one_effect(options: Mapping[str, object]) -> None:
    """Given the options of a design. A rule would otherwise be judged as another question."""
    for name in filter(options.get, _INSTEAD):
        raise InputError(
            f"A decision rule is about one number in one contrast, so --{name} does not apply. "
            f"{_INSTEAD[name]}."
        )


def unplantable(study: Study, rule: Rule) -> str | None:
    """Why the boundary of the rule's null cannot be planted in this study, if so."""
    design = study.design
    constant = np.array(rule.features)[places_of(study, rule.features) < 0]
    if rule.estimand == "other":
        why = "The rule's number is no effect, AUC or association"
    elif not design.test or study.kind == "genotypes":
        why = "The study has genotypes" if design.test else "The study has no tested variable"
    elif design.event or design.abundance:
        why = f"Draws have no known boundary for --{'event' if design.event else 'abundance'}"
    elif too_few_units.critique(study, features=1):
        why = "A rule is about one number, so it needs three units in each group"
    elif study.has_gaps and rule.estimand != "association":
        why = "The matrix has missing values, which leave an effect or an AUC no known boundary"
    elif len(constant):
        why = f"The rule names {some(constant)}, with one value in every sample"
    elif rule.estimand == "auc" and (rule.boundary != CHANCE["auc"] or rule.sign < 0):
        why = "The only AUC that draws can be known to have is 0.5, as a floor to exceed"
    elif rule.estimand == "auc" and (not design.levels or design.interaction):
        why = f"An AUC is about two groups, and '{design.test}' is a number or an interaction"
    elif (
        rule.estimand == "effect"
        and study.kind in RATIO_KINDS
        and max(abs(rule.threshold), abs(rule.boundary)) > _LARGEST_LOG2
    ):
        why = (
            f"An effect here is the {units_of_effect(study)}, and the rule's is over a millionfold"
        )
    else:
        return None
    return f"{why}, so the boundary of the rule's null cannot be planted."


def incomplete(rule: Rule, estimate: float, low: float, high: float) -> str | None:
    """What the result on the real data lacks."""
    if isnan(estimate):
        return "Its estimate is missing."
    if rule.null_value is not None and isnan(low if rule.sign > 0 else high):
        return f"The rule needs an interval that excludes {rule.null_value:g}, and it gave none."
    return None


def _rate(gate: Gate[Scenario]) -> str:
    return (
        f"{percent(gate.estimate)} of {gate.replicates:,} draws "
        f"({percent(gate.low)} to {percent(gate.high)})"
    )


def _null(nulls: Boundary, gate: Gate[Scenario]) -> str:
    truth = "nothing to find"
    assert gate.scenario.signal != "own"
    if nulls.rule.estimand == "effect":
        truth = f"a true effect of {nulls.mean_effect(gate.scenario.signal):.3g}"
    labels = "kept" if gate.scenario.null == LABELS_KEPT else "shuffled"
    return f"With {truth} and the labels {labels}"


def passed(trial: Trial, nulls: Boundary, name: str) -> str:
    worst = max((gate for gate in trial.gates if gate.loss is MET), key=lambda gate: gate.estimate)
    return (
        f"The chance that {name} meets the rule in error is below {percent(worst.bound)}. "
        f"{_null(nulls, worst)}, the hardest null, it met the rule in {_rate(worst)}."
    )


def misplaced(gate: Gate[Scenario], nulls: Boundary) -> str:
    rule = nulls.rule
    return (
        f"{_null(nulls, gate)}, the estimate fell short of the boundary, {rule.boundary:g}, in "
        f"{_rate(gate)}. Only no association at all can be planted, so the boundary must be the "
        "value that the estimate then takes."
    )


def _measured(gate: Gate[Scenario], trial: Trial, nulls: Boundary, name: str) -> tuple[str, str]:
    """What was seen, and the cure if the method is at fault."""
    rule = nulls.rule
    if gate is trial.control:
        what = (
            f"the {units_of_effect(nulls.study)}," if rule.estimand == "effect" else "the estimate"
        )
        return (
            f"Under a strong true effect, {name} missed the rule in {_rate(gate)}.",
            f"Compute {what} from the data and labels that are handed in, name the features that "
            "it depends on, and keep the threshold within reach.",
        )
    if gate.loss is AUC:
        return (
            f"{_null(nulls, gate)}, the AUC of {name} averaged {gate.estimate:.2f} over "
            f"{gate.replicates:,} draws ({gate.low:.2f} to {gate.high:.2f}), where an honest one "
            f"is below {gate.bound:g}.",
            _CURES["auc"],
        )
    if gate.loss is not MET:
        estimates = trial.first[gate.scenario]["auc"]
        return (
            f"{_null(nulls, gate)}, the median estimate of {name} was "
            f"{np.median(np.nan_to_num(estimates)):.3g}: the {gate.loss.words} was {_rate(gate)}.",
            f"Report the features' mean {units_of_effect(nulls.study)}, without bias or shrinkage.",
        )
    seen = (
        f"{_null(nulls, gate)}, {name} met the rule in {_rate(gate)}, where the nominal rate is "
        f"{percent(gate.nominal)} and the bound is {percent(gate.bound)}."
    )
    if rule.estimand != "effect" and gate.scenario.null == LABELS_KEPT:
        return seen, (
            "Those draws keep the groups' depths, variances and continuous confounders, so the "
            "number responds to one of these, and a person must decide whether it should."
        )
    if gate.scenario.signal == OPPOSITE:
        return seen, f"Report the {units_of_effect(nulls.study)}, with its sign."
    if rule.null_value != rule.boundary and rule.estimand == "effect":
        return seen, f"Register the rule with an interval that must exclude {rule.boundary:g}."
    return seen, _CURES[rule.estimand]


def objection(obstacle: Obstacle, trial: Trial, nulls: Boundary, name: str) -> str:
    gate = obstacle.gate
    if gate is trial.failures:
        failed = round(gate.estimate * gate.replicates)
        return method_fails.on_draws(name, failed, gate.replicates, trial.error).message
    seen, cure = _measured(gate, trial, nulls, name)
    if obstacle.convicted:
        return f"{seen} {cure}"
    if obstacle.reference:
        return (
            f"{seen} A sound analysis did not pass on the same draws either, so they cannot be "
            "trusted to judge this one."
        )
    failures = f" Some runs failed. The first error:\n{trial.error}" if trial.error else ""
    return f"{seen} That settles nothing within the budget of replicates.{failures}"
