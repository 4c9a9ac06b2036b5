"""The classic faults with several levels or a threshold are named, and other faults are not."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

from benchmarks.pairs.questions import contrast, joint, threshold
from calibrant.findings import inflated_error, pooled_lists, smallest_pairwise, tested_against_zero
from calibrant.methods.protocol import Draws, Result
from calibrant.study import Design, load
from tests.findings.test_fixes import failing
from tests.support import run_once


def convicted(study, result, **more):
    """A method that gave this result on the real data, and on a draw that equals it."""
    if not isinstance(result, Result):
        table = result.to_frame("pvalue") if isinstance(result, pd.Series) else result
        padj = table["padj"].to_numpy() if "padj" in table else None
        result = Result(np.log(table["pvalue"].to_numpy()), np.zeros(len(table)), padj=padj)
    real = pd.DataFrame(
        {"pvalue": np.exp(result.log_p), "padj": result.padj, "called": result.called}
    )
    batch = jax.tree.map(lambda field: field[None], result)
    draws = Draws(study.x[None], study.y[None], jax.random.key(0)[None])
    known = {"real": real.dropna(axis=1, how="all"), "rerun": lambda change: (draws, batch, batch)}
    return replace(failing(study, None), **known, **more)


def test_the_smallest_pairwise_p_is_told_from_an_overconfident_f_test():
    data, samples, _ = joint.four_arms(np.random.default_rng(0))
    study = load(data, samples, Design("arm", joint=True))
    for result in (joint.smallest_p(data, samples), run_once("smallest-p", study)):
        assert "6 pairs" in smallest_pairwise.explain(convicted(study, result)).message
    assert not smallest_pairwise.explain(convicted(study, joint.f_test(data, samples) ** 2))


@pytest.mark.parametrize(
    ("asked", "method"),
    [({"joint": True}, "reference"), ({"contrast": ("a-control", "c-a")}, "welch")],
)
def test_a_fix_for_a_noisy_level_answers_the_question(asked, method):
    data, samples, _ = joint.four_arms(np.random.default_rng(0))
    study = load(data.iloc[:, :-1], samples[:-1], Design("arm", **asked))
    noise = tuple(4 if level == "c" else 1 for level in study.design.levels[1:])
    finding = inflated_error.explain(
        replace(failing(study, None, null="labels-kept"), noise_ratio=noise)
    )
    assert "'c' has 4.0 times" in finding.message and finding.remedy.method == method


def test_separate_lists_are_told_from_no_correction():
    data, samples, _ = contrast.many_effects(np.random.default_rng(0))
    study = load(data, samples, Design("arm", contrast=tuple(contrast.CONTRASTS)))

    def explain(result):
        return pooled_lists.explain(convicted(study, result, per_test={"relabelled": 1}))

    own, table = run_once("separate-lists", study), contrast.separate(data, samples)
    np.testing.assert_allclose(own.padj, table["padj"], atol=0.02)
    for result in (table, own, own._replace(padj=None, called=own.padj <= 0.05)):
        assert explain(result).remedy.correction == "bh"
    assert not explain(table.assign(padj=table["pvalue"]))
    assert not explain(contrast.contrasts(data, samples))


def test_a_cut_on_the_estimate_is_told_from_an_overconfident_threshold_test():
    data, samples, _ = threshold.graded_effects(np.random.default_rng(0))
    study = load(data, samples, Design("arm", threshold=1))
    own, table = run_once("test-then-cut", study), threshold.cut_on_estimate(data, samples)
    assert np.mean(own.called != (table["padj"] <= 0.05)) < 0.01
    for result in (table, own):
        assert tested_against_zero.explain(convicted(study, result)).remedy.method == "limma"
    assert not tested_against_zero.explain(convicted(study, threshold.treat(data, samples) ** 2))
