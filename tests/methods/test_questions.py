"""The built-ins on several levels, on several contrasts, and against a threshold."""

from dataclasses import replace

import anndata
import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from statsmodels.formula.api import ols

import calibrant
from calibrant import InputError, steps
from calibrant.numerics.tails import NORMAL, log_p_of_f
from calibrant.referee.delivered import delivered
from calibrant.referee.settings import Settings
from calibrant.study import Design, load
from tests.methods.questions import SAMPLES, stored_result, study_of
from tests.support import log10_gap, run_once, small

ARMS = np.repeat(list("abcd"), 3)


def test_f_tails_match_scipy_far_out():
    tested = np.array([1, 2, 3, 4, 7, 30])[:, None, None]
    df, p = np.array([1, 2.5, 11, 900, NORMAL])[:, None], np.geomspace(1e-12, 1, 100)
    f = np.where(df < NORMAL, stats.f.isf(p, tested, df), stats.chi2.isf(p, tested) / tested)
    assert np.abs(jax.jit(log_p_of_f)(f, tested, df) - np.log(p)).max() < 2e-3


@pytest.mark.parametrize(
    ("name", "method"),
    [
        *(("group-by-time", method) for method in ("voom", "edger")),
        *(("joint", method) for method in ("limma", "deseq2")),
        *(("threshold", method) for method in ("limma", "edger", "deseq2")),
    ],
)
def test_agrees_with_stored_r(name, method):
    ours, theirs = run_once(method, study_of(name)), stored_result(name)
    assert log10_gap(ours.log_p, theirs[method]) < 0.05
    if method == "deseq2":
        listed = delivered(ours, Settings())["called"]
        assert np.sum(listed != (theirs["deseq2 padj"] <= 0.05)) <= 0.05 * listed.sum()


def test_with_gaps_each_feature_tests_the_levels_that_it_has():
    data, samples = small(kind="continuous")
    samples = samples.assign(arm=ARMS, age=np.arange(12) * 5 % 7 + 0.5)
    gaps = np.random.default_rng(0).random(data.shape) < 0.1
    gaps[:4] = [ARMS == "a", ARMS == "c", ARMS > "b", ARMS > "a"]
    ours = run_once(
        "ols", load(data.mask(gaps), samples, Design("arm", adjust=("age",), joint=True))
    )
    assert np.isnan(ours.log_p[3])
    for at in (0, 1, 2, *range(4, 12)):
        seen = samples.assign(y=data.iloc[at])[~gaps[at]]
        full, null = (ols(formula, seen).fit() for formula in ("y ~ age + arm", "y ~ age"))
        assert np.exp(ours.log_p[at]) == pytest.approx(full.compare_f_test(null)[1], rel=5e-3)
        means = np.r_[0, full.params.filter(like="arm")]
        widest = np.ptp(means) * np.sign(means.argmax() - means.argmin())
        assert ours.estimate[at] == pytest.approx(widest, abs=1e-3)


def assert_each_contrast_alone(method, study):
    together, alone = run_once(method, study), [run_once(method, one) for one in study.pairwise]
    for name in ("log_p", "estimate"):
        each = np.concatenate([getattr(result, name) for result in alone])
        np.testing.assert_allclose(getattr(together, name), each, rtol=5e-3, atol=5e-3)


def test_deseq2_filters_each_contrast_and_adjusts_once():
    design = Design("time", contrast=("1-0", "0-2"))
    study = load(study_of("joint").data.iloc[:300, :18], SAMPLES[:18], design)
    result = run_once("deseq2", study)
    assert 0 < result.kept.sum() <= np.sum(~np.isnan(result.log_p))
    table = delivered(result, Settings(), study.hypotheses.lists)
    once = stats.false_discovery_control(table["pvalue"][result.kept])
    np.testing.assert_allclose(table["padj"][result.kept], once)
    assert np.isnan(table["padj"][~result.kept]).all()


def test_contrasts_within_donors_that_the_other_contrast_does_not_share():
    data, samples = small(kind="continuous")
    samples = samples.assign(arm=ARMS, donor=list("pqrpqrstustu"))
    design = Design("arm", unit="donor", contrast=("b-a", "c-d"))
    assert_each_contrast_alone("pseudobulk", load(data, samples, design))


def test_sparse_cells_are_ranked_within_each_contrast(monkeypatch):
    monkeypatch.setattr("calibrant.study.sparse.LARGEST_DENSE", 100)
    counts = np.random.default_rng(0).poisson(0.3, (240, 60))
    sheet = pd.DataFrame({"arm": list("abc") * 80}, [f"c{at}" for at in range(240)])
    cells = anndata.AnnData(sparse.csr_matrix(counts), sheet)
    study = load(cells, None, Design("arm", contrast=("b-a", "b-c")))
    assert study.sparse
    assert_each_contrast_alone("wilcoxon", study)


@calibrant.jax_method
def own_limma(y, design, key):
    logs = steps.log_scale(y, design)

    def test(design):
        return steps.moderated_t(steps.linear_fit(logs, design), tested=steps.varies(y, design))

    return steps.beyond(steps.by_contrast(test, design), design.threshold)


@pytest.mark.parametrize(
    "asked", [{"joint": True}, {"contrast": ("b-a", "d-b")}, {"levels": ("a", "d"), "threshold": 1}]
)
def test_the_steps_answer_each_question(asked):
    data, samples = small(kind="continuous")
    study = load(data, samples.assign(arm=ARMS), Design("arm", **asked))
    ours, theirs = run_once(own_limma, study), run_once("limma", study)
    np.testing.assert_allclose(ours.log_p, theirs.log_p, rtol=1e-4, atol=1e-5)


def test_a_built_in_that_does_not_answer_says_which_do():
    study = study_of("joint")
    wrapped = calibrant.jax_method(lambda y, design, key: steps.built_in("t", y, design, key))
    for method in ("wilcoxon", wrapped):
        with pytest.raises(InputError, match=r"does not answer --joint\. Use one of: .*limma"):
            run_once(method, study)
    several = replace(study, design=replace(study.design, joint=False, contrast=("b-a", "c-a")))
    with pytest.raises(InputError, match="one contrast at a time"):
        run_once("classify", several)
