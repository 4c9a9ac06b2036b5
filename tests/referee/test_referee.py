"""What the referee makes of methods that users bring, through `calibrant.check`."""

from dataclasses import replace

import anndata
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import calibrant
from calibrant import device
from calibrant.evidence.multiplicity import adjust
from calibrant.methods import built_in
from calibrant.methods.classical import student
from calibrant.referee.referee import Referee
from calibrant.referee.settings import Settings
from calibrant.runners.resolve import resolve
from calibrant.study import Design, load
from tests.support import SHARED, check, needs_shared, outcome, small


def t_test(y, design):
    return jnp.exp(student(y.T, design, None).log_p)


@calibrant.jax_method
def scaled(y, design, key, by=1.0):
    return t_test(y, design) / by


@calibrant.jax_method
def noise(y, design, key):
    return jax.random.uniform(key, y.shape[:1])


@calibrant.jax_method
def blind_filter(y, design, key, by):
    return jnp.where(jnp.arange(len(y)) % 4 == 0, t_test(y, design) / by, jnp.nan)


@calibrant.jax_method
def label_filter(y, design, key, whole):
    p = t_test(y, design)
    survivors = jnp.where(p < 0.2, p, jnp.nan)
    return {"pvalue": survivors, "padj": adjust(p if whole else survivors) + 0 * survivors}


@calibrant.jax_method
def one_sided(y, design, key):
    result = student(y.T, design, None)
    return jnp.where(result.estimate > 0, jnp.exp(result.log_p) / 2, 1 - jnp.exp(result.log_p) / 2)


@calibrant.jax_method
def lists_nothing(y, design, key):
    return {"pvalue": t_test(y, design), "called": jnp.zeros(len(y))}


@pytest.mark.parametrize(
    ("method", "options", "expected"),
    [
        (scaled, {}, ("CERTIFY",)),
        (scaled.bind(by=2), {}, ("REVISE", "inflated-error")),
        (scaled, {"claim": "fwer"}, ("CERTIFY",)),
        (scaled.bind(by=3), {"claim": "fwer"}, ("REVISE", "inflated-error")),
        (scaled, {"claim": "pvalue", "level": 0.01}, ("CERTIFY",)),
        (scaled.bind(by=2), {"claim": "pvalue", "level": 0.01}, ("REVISE", "inflated-error")),
        (scaled, {"correction": "none"}, ("REVISE", "uncorrected-multiplicity")),
        (scaled, {"max_replicates": 40}, ("ESCALATE", "undecided")),
        (one_sided, {}, ("CERTIFY",)),
        (noise, {}, ("REVISE", "blind-to-signal")),
        (lists_nothing, {}, ("REVISE", "blind-to-signal")),
        (blind_filter.bind(by=1), {}, ("CERTIFY",)),
        (blind_filter.bind(by=2), {}, ("REVISE", "inflated-error")),
        (label_filter.bind(whole=True), {}, ("CERTIFY",)),
        (label_filter.bind(whole=False), {}, ("REVISE", "uncorrected-multiplicity")),
    ],
    ids=lambda value: value.identity.name if callable(value) else str(value),
)
def test_verdicts(method, options, expected):
    assert outcome(check(method, **options)) == expected


def test_nobody_is_convicted_if_the_reference_does_as_badly(monkeypatch):
    flawed = scaled.bind(by=2)
    monkeypatch.setitem(built_in(), "reference", flawed)
    assert outcome(check(flawed)) == ("ESCALATE", "untrusted-null")
    assert outcome(check(scaled.bind(by=10))) == ("REVISE", "inflated-error")


def test_a_method_that_finds_nothing_meets_a_standard_signal():
    verdict = check(scaled, small(kind="continuous", changed=0))
    assert (verdict.verdict, verdict.discoveries) == ("CERTIFY", 0)
    assert {each.signal for each in verdict.checks if each.name == "fdr"} == {"standard"}


def test_the_result_covers_every_feature_and_ignores_constant_ones():
    data, samples = small(kind="continuous")
    padded = pd.concat([data[:1].set_axis(["flat"]) * 0, data])
    plain, verdict = check(scaled), check(scaled, (padded, samples))
    assert verdict.results.loc["flat"].isna().all()
    pd.testing.assert_frame_equal(verdict.results[1:], plain.results)
    assert verdict.checks == plain.checks
    assert verdict.discoveries == (verdict.results["padj"] <= 0.05).sum() > 0


def test_the_verdict_does_not_depend_on_the_batch_size():
    assert check(scaled, batch_size=5).checks == check(scaled).checks


def test_a_continuous_variable_can_be_tested():
    data, samples = small(kind="continuous")
    study = data, pd.DataFrame({"dose": np.repeat([0, 5], 6) + np.arange(12) / 7}, samples.index)
    assert outcome(check("ols", study, test="dose")) == ("CERTIFY",)


@pytest.mark.parametrize(
    ("columns", "design", "code"),
    [
        ({"batch": list("aaabbbcccddd")}, {"adjust": "batch"}, "aliased-design"),
        ({"age": [30.5] * 6 + [60] * 6}, {"adjust": "age", "numeric": "age"}, "aliased-design"),
        ({"donor": list("aaaaaacccddd")}, {"unit": "donor"}, "too-few-units"),
        ({"leiden": [0] * 6 + [1] * 6}, {"test": "leiden"}, "double-dipping"),
    ],
)
def test_a_design_that_cannot_answer_escalates_before_any_run(columns, design, code):
    data, samples = small(kind="continuous")
    verdict = check(scaled, (data, samples.assign(**columns)), **design)
    assert outcome(verdict) == ("ESCALATE", code)
    assert (verdict.replicates, verdict.results) == (0, None)


def test_an_undeclared_confounder_stops_the_certificate_until_it_is_declared_or_dismissed():
    batch = np.array([0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1])
    study = small(kind="continuous", confounder=3.0 * batch)
    verdict = check("ols", study)
    assert outcome(verdict) == ("ESCALATE", "undeclared-structure")
    assert "adjust='confounder'" in verdict.findings[0].fix
    assert outcome(check("ols", study, adjust="confounder")) == ("CERTIFY",)
    dismissed = check("ols", study, ignore="confounder")
    assert dismissed.verdict == "CERTIFY"
    assert "confounder" in dismissed.assumptions[-1]


def test_a_method_that_adjusts_for_more_than_was_declared_is_certified():
    study = small(kind="continuous", confounder=np.tile([0.0, 4], 6))
    verdict = check("ols", study, formula="~ confounder + condition")
    assert outcome(verdict) == ("CERTIFY",)


@pytest.mark.parametrize(
    ("column", "values", "design"),
    [
        ("origin", np.repeat([101, 107, 1015, 1016, 1039, 1244, 1256, 1488], 5), {}),
        ("line", np.tile(np.repeat(list("abcd"), 5), 2), {}),
        ("line", np.tile(np.repeat(list("abcd"), 5), 2), {"adjust": "line"}),
    ],
    ids=["nested and numbered", "crossed", "crossed and only adjusted for"],
)
def test_a_forgotten_unit_is_found_whatever_its_name(column, values, design):
    data, samples = small(sizes=(20, 20), kind="continuous")
    data += np.repeat(np.random.default_rng(0).normal(0, 0.25, (400, 8)), 5, axis=1)
    study = data, samples.assign(**{column: values})
    verdict = check("ols", study, **design)
    assert outcome(verdict) == ("ESCALATE", "undeclared-structure")
    assert verdict.findings[0].remedy.unit == column
    if not design:
        assert outcome(check("pseudobulk", study, unit=column)) == ("CERTIFY",)


def test_a_single_feature_can_be_checked():
    data, samples = small(sizes=(20, 20), kind="continuous", changed=0)
    assert check("t", (data[:1], samples), claim="pvalue").verdict == "CERTIFY"


def test_a_column_that_mirrors_the_groups_is_harmless_only_as_their_synonym():
    data, samples = small(kind="continuous")
    twin = [1] * 6 + [2] * 6
    harmless = samples.assign(label=twin, file=list("abcdefghijkl"), total_counts=data.sum())
    assert outcome(check(scaled, (data, harmless))) == ("CERTIFY",)
    aliased = check(scaled, (data, samples.assign(seq_batch=twin)))
    assert outcome(aliased) == ("ESCALATE", "aliased-column")


@needs_shared
def test_a_test_of_cells_is_not_certified_with_or_without_the_unit():
    cells = anndata.read_h5ad(SHARED / "pig_airway_sc" / "counts.h5ad")
    pigs = cells[::6, cells.X.getnnz(axis=0) > 300].copy(), None
    declared = check("wilcoxon", pigs, test="Genotype", unit="orig.ident")
    assert outcome(declared) == ("REVISE", "pseudoreplication")
    assert check("wilcoxon", pigs, test="Genotype").verdict != "CERTIFY"


def test_compare_gives_each_method_the_verdict_of_check():
    study, methods = small(kind="continuous"), [scaled, scaled.bind(by=4)]
    both = calibrant.compare(*study, test="condition", methods=methods, quiet=True)
    assert [each.checks for each in both.verdicts] == [check(each).checks for each in methods]
    assert list(both.table["verdict"]) == ["CERTIFY", "REVISE"]
    assert (
        both.table["error"].is_monotonic_increasing and both.table["power"].is_monotonic_increasing
    )


def test_a_function_that_jax_cannot_run_is_bad_input():
    with pytest.raises(calibrant.InputError, match="400 p-values"):
        check(calibrant.jax_method(lambda y, design, key: y[0]))
    with pytest.raises(calibrant.InputError, match="Did you mean 'adjust'"):
        check(replace(resolve("t")), adjsut="batch")


def test_every_stage_shows_progress_and_the_suggested_budget_decides():
    study, seen = load(*small(kind="continuous"), Design("condition")), []

    def judge(budget):
        referee = Referee(study, Settings(max_replicates=budget), device.choose())
        return referee.judge(scaled.bind(by=2), seen.append)

    first = judge(80)
    control = [each.replicates for each in seen if each.stage == "Negative control"]
    assert outcome(first) == ("ESCALATE", "undecided")
    assert control and max(control) <= first.replicates + 2 * 80
    assert judge(first.findings[0].remedy.max_replicates).verdict == "REVISE"


def test_a_method_that_wastes_its_level_gets_a_note():
    verdict = check(scaled, small(kind="continuous", effect=0.7), correction="bonferroni")
    assert outcome(verdict) == ("CERTIFY", "conservative")


@calibrant.jax_method
def signed(y, design, key, sign):
    return {"pvalue": t_test(y, design), "estimate": sign * student(y.T, design, None).estimate}


@pytest.mark.parametrize("sign", [1, -1])
def test_reversed_signs_are_not_labelled_with_the_declared_contrast(sign, tmp_path):
    verdict = check(signed.bind(sign=sign), out=tmp_path, max_replicates=2)
    assert ("reversed-estimates" in verdict.codes) == (sign < 0)
    assert ("signs reversed" in (tmp_path / "results.tsv").read_text()) == (sign < 0)


@pytest.mark.parametrize("option", [{"kind": "count"}, {"where": "batch=A"}, {"level": "0.05"}])
def test_an_option_of_the_wrong_form_is_bad_input(option):
    with pytest.raises(calibrant.InputError, match=next(iter(option))):
        check("t", **option)
