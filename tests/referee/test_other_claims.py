"""Clusters, classifiers, intervals and factorial questions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import calibrant
from calibrant.nulls.correlation import correlation_of
from calibrant.runners.resolve import resolve
from calibrant.study import Design, load
from tests.support import check, log10_gap, outcome, run_once, small

CELLS = small(sizes=(100, 100), features=200, changed=0, depth=(0.05, 0.05), noise=(3, 3))
COHORT = small(sizes=(20, 20), kind="continuous", effect=0.2)


def test_clustering_then_testing_is_double_dipping_and_a_count_split_is_not():
    assert outcome(check("cluster-test", CELLS, test=None)) == ("REVISE", "double-dipping")
    assert outcome(check("count-split", CELLS, test=None))[0] == "CERTIFY"


def test_clustering_is_convicted_on_logged_counts_too():
    logs = np.log1p(CELLS[0] / CELLS[0].sum() * 1e4)
    verdict = check("cluster-test", (logs, CELLS[1]), test=None)
    assert outcome(verdict) == ("REVISE", "double-dipping")


def cells(gradient=0.0, apart=0.0):
    rng = np.random.default_rng(0)
    position = gradient * rng.normal(size=200), apart * (np.arange(200) < 70)
    logs = rng.normal(1.5, 0.7, (200, 1)) + rng.normal(size=(200, 2)) @ position
    counts = rng.poisson(np.exp(logs) * rng.gamma(5, 1 / 5, logs.shape))
    return pd.DataFrame(counts, CELLS[0].index, CELLS[0].columns), CELLS[1]


def test_a_split_of_correlated_features_is_no_evidence_of_clusters():
    options = {"study": cells(gradient=0.2), "test": None, "claim": "pvalue"}
    verdict = check("count-split", **options, null="one-population")
    assert outcome(verdict) == ("ESCALATE", "correlated-features")
    assert check("count-split", **options, dismiss="correlated-features").verdict == "CERTIFY"


@pytest.mark.parametrize("counts", [True, False])
@pytest.mark.parametrize("gradient", [0, 0.2])
def test_real_clusters_are_not_taken_for_correlation_and_hide_none(gradient, counts):
    y = cells(gradient, apart=1)[0].to_numpy("float32").T
    if not counts:
        rng = np.random.default_rng(0)
        position = np.column_stack([2 * gradient * rng.normal(size=200), np.arange(200) < 70])
        y = (position @ rng.normal(size=(2, 200)) + rng.normal(size=y.shape)).astype("float32")
    found = correlation_of(y, counts)
    assert (len(found.loadings) if found else 0) == (gradient > 0)


def test_a_script_that_clusters_is_caught():
    def analyze(data, samples):
        logs = np.log1p(data / data.sum() * 1e3)
        side = np.linalg.svd(logs.sub(logs.mean(axis=1), axis=0))[2][0] > 0
        p = stats.mannwhitneyu(logs.loc[:, side], logs.loc[:, ~side], axis=1).pvalue
        return pd.DataFrame({"pvalue": p}, data.index)

    assert outcome(check(analyze, CELLS, test=None)) == ("REVISE", "double-dipping")


@pytest.mark.parametrize(
    ("method", "expected"),
    [("classify", ("CERTIFY",)), ("classify-leaky(features=1)", ("REVISE", "selection-leak"))],
)
def test_selection_must_be_inside_the_folds(method, expected):
    verdict = check(method, COHORT, claim="auc")
    assert outcome(verdict) == expected
    assert 0.5 < verdict.results.at["auc", "estimate"] <= 1


def test_a_script_that_selects_first_is_caught():
    def analyze(data, samples):
        second = (samples["condition"] == "treated").to_numpy()
        t = stats.ttest_ind(data.loc[:, second], data.loc[:, ~second], axis=1).statistic
        y, held = data.to_numpy()[np.argsort(-np.abs(t))[:10]].T, np.arange(len(second)) % 2 == 0
        score = y[held] @ (y[~held & second].mean(0) - y[~held & ~second].mean(0))
        return np.mean(score[second[held], None] > score[~second[held]])

    assert outcome(check(analyze, COHORT, claim="auc")) == ("REVISE", "selection-leak")


@calibrant.jax_method
def interval(y, design, key, shrink=1.0, quantile=2.228):
    first, second = (1 - design.x) / 6, design.x / 6
    estimate = y @ (second - first)
    error = ((y**2 @ (first + second) - (y @ first) ** 2 - (y @ second) ** 2) / 5) ** 0.5
    ends = {"ci_low": -quantile * error, "ci_high": quantile * error}
    p = 1 / (1 + (estimate / error) ** 2) ** 2
    return {"pvalue": p, "estimate": shrink * estimate} | {
        name: shrink * estimate + end for name, end in ends.items()
    }


@pytest.mark.parametrize(
    ("method", "verdict", "bias"),
    [
        ("limma", "CERTIFY", 0),
        (interval, "CERTIFY", 0),
        (interval.bind(quantile=1.6), "REVISE", 0),
        (interval.bind(shrink=0.7), "REVISE", -0.45),
    ],
)
def test_intervals_must_cover_the_planted_effects(method, verdict, bias):
    found = check(method, claim="coverage")
    assert found.verdict == verdict
    assert found.curves[0].bias == pytest.approx(bias, abs=0.08)
    assert (found.results["ci_low"] < found.results["ci_high"]).all()


def test_intervals_on_counts_are_for_log2_fold_changes():
    assert check("voom", small(), claim="coverage").verdict == "CERTIFY"


def test_a_claim_needs_what_it_is_about():
    assert "ci_low" in check("wilcoxon", claim="coverage").reason
    assert "one number" in check("t", claim="auc").reason
    with pytest.raises(calibrant.InputError, match="needs `test`"):
        check("t", test=None)


@pytest.fixture(scope="module")
def two_by_two():
    data, samples = small(sizes=(20, 20), kind="continuous")
    samples["genotype"] = ["wt", "ko"] * 20
    data.iloc[:200] += 0.8 * (samples["genotype"] == "ko")
    data.iloc[180:220] += 1.5 * (
        (samples["genotype"] == "ko") & (samples["condition"] == "treated")
    )
    return data, samples


@pytest.mark.parametrize(
    ("design", "term"),
    [
        (Design("condition", within=("genotype", "ko")), "condition[T.treated]"),
        (Design("condition:genotype"), "condition[T.treated]:genotype[T.wt]"),
    ],
)
@pytest.mark.parametrize("formula", [None, "~ condition * genotype"])
def test_factorial_questions_match_statsmodels(two_by_two, design, term, formula):
    data, samples = two_by_two
    ours = run_once(resolve("ols", formula), load(data, samples, design)).log_p[170:190]
    fits = [
        smf.ols("y ~ condition * genotype", samples.assign(y=y)).fit()
        for y in data.to_numpy()[170:190]
    ]
    assert log10_gap(ours, [fit.pvalues[term] for fit in fits], share=1) < 1e-3


def test_factorial_questions_are_refereed(two_by_two):
    assert outcome(check("ols", two_by_two, within={"genotype": "ko"})) == ("CERTIFY",)
    assert outcome(check("ols", two_by_two, test="condition:genotype")) == ("CERTIFY",)
    # One cell against the other three is no test of an interaction.
    assert check("t", two_by_two, test="condition:genotype").verdict == "REVISE"
