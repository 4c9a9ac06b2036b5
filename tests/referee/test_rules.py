"""Each sound analysis of a decision rule passes, beside a broken one that does not."""

import json
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

import calibrant
from benchmarks import rule_analyses as use
from benchmarks.rule_analyses import here
from benchmarks.rules import beyond
from calibrant import device, external
from calibrant.errors import InputError
from calibrant.evidence.rule import Rule
from calibrant.methods.table import TableError, Tables
from calibrant.nulls.boundary import BOUNDARY, Boundary
from calibrant.referee import rules
from calibrant.referee.rule_power import planned_power
from calibrant.referee.settings import Settings
from calibrant.report.record import plain
from calibrant.study import Design, load
from tests.support import small

GENES = ("g1", "g2", "g3")
ABOVE_ONE, AUC = beyond(1, GENES), Rule("auc", ">=", 0.7, 0.5, 0.5)


def study_of(data, samples, **design):
    return load(data, samples, Design("condition", **design))


STUDY = study_of(*small(kind="continuous"))


def calibrate(method, rule, study=STUDY, evidence=None, **settings):
    return rules.calibrate(
        study, method, rule, Settings(**settings), device.choose(), None, evidence
    )


def failed(verdict):
    assert verdict.status == "fail", verdict.reason
    return {(check.name, check.signal) for check in verdict.checks if check.status == "fail"}


@pytest.mark.parametrize("rule", [beyond(0, GENES, "<"), ABOVE_ONE])
def test_a_sound_analysis_passes_at_any_boundary(rule):
    verdict = calibrate(here(use.linear, genes=GENES), rule)
    assert verdict.status == "pass", verdict.reason
    assert {check.null for check in verdict.checks} == {"relabelled", "labels-kept"}
    score = STUDY.data.loc[list(GENES)].mean()
    assert verdict.estimate == pytest.approx(score[6:].mean() - score[:6].mean(), abs=1e-5)
    assert verdict.ci_low < verdict.estimate < verdict.ci_high
    assert json.loads(json.dumps(plain(verdict), allow_nan=False))["status"] == "pass"


@pytest.mark.parametrize(
    ("fault", "rule", "gate"),
    [
        ({}, replace(ABOVE_ONE, null_value=0), ("rule", "boundary")),
        ({"width": 0.25}, ABOVE_ONE, ("rule", "boundary")),
        ({"times": np.log(2)}, beyond(0, GENES), ("scale-low", "probe")),
        ({"times": 2}, beyond(0, GENES), ("scale-high", "probe")),
        ({"unsigned": True}, ABOVE_ONE, ("rule", "opposite")),
        ({"genes": ("g4",)}, ABOVE_ONE, ("missed", "strong")),
    ],
)
def test_a_broken_analysis_fails(fault, rule, gate):
    assert gate in failed(calibrate(here(use.linear, **{"genes": GENES, **fault}), rule))


def test_numbers_that_ignore_the_data_fail_whether_or_not_they_meet_the_rule():
    def constant(data, samples, value):
        return use.row(value, 0.1)

    assert failed(calibrate(here(constant, value=0), ABOVE_ONE)) == {("missed", "strong")}
    assert ("rule", "boundary") in failed(calibrate(here(constant, value=2), ABOVE_ONE))


def test_failing_where_it_would_be_wrong_buys_no_pass():
    def shy(data, samples):
        table = use.linear(data, samples, GENES, width=0.25)
        if 1 < table.ci_low.iloc[0] < 1.4:
            raise ValueError("not today")
        return table

    verdict = calibrate(here(shy), ABOVE_ONE)
    assert ("failures", "boundary") in failed(verdict) and "not today" in verdict.reason


def test_correlated_features_are_not_replicates_under_either_null():
    data, samples = small(kind="continuous")
    genes = tuple(data.index[:20])
    data.loc[list(genes)] += np.random.default_rng(0).normal(0, 1, 12)
    study, rule = study_of(data, samples), beyond(0, genes)
    assert calibrate(here(use.linear, genes=genes), rule, study).status == "pass"
    verdict = calibrate(here(use.genes_as_replicates, genes=genes), rule, study)
    rates = [c.estimate for c in verdict.checks if (c.name, c.signal) == ("rule", "boundary")]
    assert failed(verdict) and min(rates) > 0.075


@pytest.mark.parametrize(("width", "error", "status"), [(1, -2, "pass"), (0.4, 2, "fail")])
def test_an_analysis_that_weights_a_noisy_sample_is_judged_on_its_own_error(width, error, status):
    """The sample's error moves the plain estimate, in the way that would mislead the referee."""
    data, samples = small(kind="continuous")
    noise = np.random.default_rng(0).normal(0, 2, len(data))
    data.iloc[:, -1] += np.where(data.index.isin(GENES), error, noise)
    method = here(use.weighted, genes=GENES, width=width)
    verdict = calibrate(method, ABOVE_ONE, study_of(data, samples))
    assert verdict.status == status, verdict.reason
    assert status == "pass" or ("rule", "boundary") in failed(verdict)


def test_a_feature_that_one_group_lacks_holds_its_planted_effect():
    data, samples = small()
    gene = (data.mean(axis=1).idxmax(),)
    data.loc[list(gene), data.columns[:6]] = 0
    verdict = calibrate(here(use.linear, genes=gene), beyond(1, gene), study_of(data, samples))
    assert verdict.supported, verdict.reason


def test_cells_are_not_replicates():
    study, rule = study_of(*use.cells(), unit="donor"), beyond(0, GENES)
    assert calibrate(here(use.welch, genes=GENES, unit="donor"), rule, study).status == "pass"
    assert ("rule", "boundary") in failed(calibrate(here(use.welch, genes=GENES), rule, study))


def test_selecting_features_before_the_folds_fails():
    assert calibrate(here(use.classifier), AUC).status == "pass"
    assert failed(calibrate(here(use.classifier, leak=True), AUC))


def test_an_association_is_calibrated_only_against_none():
    count = Rule("association", ">=", 5, 0)
    assert calibrate(here(use.discoveries), count).status == "pass"
    assert failed(calibrate(here(use.discoveries, corrected=False), count))
    method = here(use.correlation, genes=GENES)
    for direction in "<>":
        assert calibrate(method, Rule("association", direction, 0, 0, 0, GENES)).status == "pass"
    assert (
        calibrate(method, Rule("association", ">", 0.6, 0.6, 0.6, GENES)).status == "uncalibrated"
    )


def test_a_wrong_null_convicts_nobody(monkeypatch):
    right = Boundary.mean_effect
    monkeypatch.setattr(
        Boundary, "mean_effect", lambda self, name: right(self, name) + 0.3 * (name == BOUNDARY)
    )
    verdict = calibrate(here(use.linear, genes=GENES), ABOVE_ONE)
    assert verdict.status == "undecided" and "cannot be trusted" in verdict.reason


def test_what_cannot_be_planted_or_answered_is_labelled():
    for rule in (Rule("other", ">", 0, 0), Rule("auc", ">", 0.7, 0.7)):
        verdict = calibrate(here(use.classifier), rule)
        assert (verdict.status, verdict.replicates) == ("uncalibrated", 0)
        assert "cannot be planted" in verdict.reason and 0 <= verdict.estimate <= 1
    data, samples = small(kind="continuous")
    few = study_of(data.iloc[:, 4:], samples.iloc[4:])
    assert "three units" in calibrate(here(use.linear, genes=GENES), ABOVE_ONE, few).reason
    with pytest.raises(InputError, match="names TP53"):
        calibrate(here(use.linear, genes=GENES), beyond(1, ("TP53",)))


def test_saved_evidence_is_resumed(tmp_path):
    runs = []

    def counted(data, samples):
        runs.append(1)
        return use.linear(data, samples, GENES)

    short = calibrate(here(counted), ABOVE_ONE, evidence=tmp_path, max_replicates=40)
    assert short.status == "undecided"
    runs.clear()
    assert calibrate(here(counted), ABOVE_ONE, evidence=tmp_path, max_replicates=40) == short
    assert len(runs) == 1


def test_a_worker_returns_a_rules_row_and_no_other_claim_takes_it(tmp_path):
    method = external(partial(use.linear, genes=GENES), workers=1)
    terms = {"test": "condition", "method": method, "out": tmp_path, "quiet": True}
    rule = replace(ABOVE_ONE, null_value=0)
    verdict = calibrant.check_rule(*small(kind="continuous"), rule=rule, **terms)
    assert ("rule", "boundary") in failed(verdict) and not verdict.supported
    assert json.loads((tmp_path / "rule.json").read_text())["reason"] == verdict.reason
    with pytest.raises(InputError, match=r"must be a calibrant\.Rule"):
        calibrant.check_rule(*small(kind="continuous"), rule="g1 > 1", **terms)
    verdict = calibrant.check(
        *small(kind="continuous"), test="condition", method=method, quiet=True
    )
    assert verdict.verdict == "REVISE" and "not about a decision rule" in verdict.reason
    with pytest.raises(TableError, match="backwards"):
        Tables(STUDY).result(use.row(1, -1))


@pytest.mark.parametrize("kind", ["continuous", "counts"])
def test_the_planted_value_is_the_truth_of_the_draws(kind):
    """The genes' real effects are large, unequal and of the other sign."""
    data, samples = small(kind=kind)
    genes = tuple(data.mean(axis=1).nlargest(8).index)
    if kind == "counts":
        data.loc[list(genes), data.columns[6:]] //= np.arange(2, 10)[:, None]
    else:
        data.loc[list(genes), data.columns[6:]] -= np.arange(1, 9)[:, None] / 2
    study = study_of(data, samples)
    nulls, estimates = Boundary(study, beyond(1, genes), 0.05), []
    for null in nulls.names:
        draws, effects = nulls.draw(null, BOUNDARY, jax.random.key(0), np.arange(4, dtype=np.int32))
        planted = np.asarray(effects)[:, nulls.places]
        assert planted.mean(axis=1) == pytest.approx(1, abs=1e-4) and planted.std() > 0.3
        assert np.count_nonzero(effects) > 4 * 20
        for start in range(0, 60, 4):
            draws, _ = nulls.draw(null, BOUNDARY, jax.random.key(0), np.int32(start + np.arange(4)))
            for x, y in zip(np.asarray(draws.x), np.asarray(draws.y), strict=True):
                sheet = study.sheet_with(x)
                sheet.attrs = {"test": "condition"}
                estimates.append(use.welch(study.data_with(y), sheet, genes).estimate.iloc[0])
    assert np.mean(estimates) == pytest.approx(1, abs=0.06)


def test_power_is_that_of_a_sound_analysis_and_blind_to_the_real_effect():
    power = partial(planned_power, seed=0, device=device.choose())
    plan = power(STUDY, ABOVE_ONE, 1.3)
    assert 0.1 < plan.low < plan.power < plan.high
    assert power(STUDY, ABOVE_ONE, 1).power < 0.05
    assert power(STUDY, ABOVE_ONE, plan.minimum_detectable).power == pytest.approx(0.8, abs=0.005)
    data, samples = small(kind="continuous")
    data.loc[list(GENES), data.columns[6:]] += 5
    moved = power(study_of(data, samples), ABOVE_ONE, 1.3)
    assert moved.reason == plan.reason

    assert power(STUDY, AUC, 0.5).power < 0.05 < 0.9 < power(STUDY, AUC, 1).power
    none = power(STUDY, Rule("association", ">", 5, 0), 10)
    assert none.power is None and "no scale" in none.reason
