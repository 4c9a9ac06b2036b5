"""The built-ins on matrices with missing values, and on intensities."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibrant.errors import InputError
from calibrant.methods.batched import model_of
from calibrant.numerics.gaps import least_squares_on_seen
from calibrant.study import Design, load
from tests.support import log10_gap, needs_r, run_once, small


def holed(share=0.3):
    """Logs with gaps. The first feature has no controls, and the second one value a group."""
    data, samples = small(kind="continuous")
    gaps = np.random.default_rng(0).random(data.shape) < share
    gaps[0], gaps[1] = np.arange(12) < 6, np.arange(12) % 6 > 0
    return data.mask(gaps), samples.assign(pair=list("abcdef") * 2)


@needs_r
def test_limma_with_pairs_matches_r(tmp_path):
    study = load(*holed(), Design("condition", adjust=("pair",)))
    study.data[study.varying].to_csv(tmp_path / "y.txt", sep=" ", na_rep="NA", index_label=False)
    np.savetxt(tmp_path / "design.txt", model_of(study, 0.05).matrix)
    script = Path(__file__).with_name("limma.R")
    subprocess.run(["Rscript", script, tmp_path, study.kind], check=True, capture_output=True)
    whole_pairs = (study.seen[:6] & study.seen[6:]).sum(axis=0)
    for method, theirs in pd.read_csv(tmp_path / "p.csv").items():
        ours = run_once(method, study).log_p
        np.testing.assert_array_equal(np.isnan(ours), whole_pairs < 2)
        assert log10_gap(ours[whole_pairs > 1], theirs[whole_pairs > 1], share=1) < 0.002


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("method", "test"),
    [
        ("t", stats.ttest_ind),
        ("welch", lambda a, b: stats.ttest_ind(a, b, equal_var=False)),
        ("wilcoxon", stats.mannwhitneyu),
    ],
)
def test_two_group_tests_match_scipy_on_the_logs_of_what_was_seen(method, test):
    logs, samples = holed()
    study = load((2 ** (logs + 12)).fillna(0), samples, Design("condition"))
    assert study.kind == "intensities" and study.zeros_missing
    groups = [(row[6:].dropna(), row[:6].dropna()) for _, row in logs[study.varying].iterrows()]
    theirs = np.array([test(*each).pvalue for each in groups])
    if method == "welch":
        theirs[[min(map(len, each)) < 2 for each in groups]] = np.nan
    ours = run_once(method, study)
    np.testing.assert_allclose(np.exp(ours.log_p), theirs, rtol=3e-3)
    np.testing.assert_allclose(ours.estimate, [a.mean() - b.mean() for a, b in groups], atol=1e-4)


def test_the_fit_is_that_of_each_feature_alone_with_many_pairs():
    random = np.random.default_rng(0)
    x, pairs = np.repeat([0.0, 1], 20), np.tile(np.eye(20), (2, 1))
    y = np.where(random.random((40, 50)) < 0.4, np.nan, random.normal(20, 1, (40, 50)))
    found = least_squares_on_seen(np.float32(y), np.linalg.qr(pairs)[0].astype("f4"), x)
    for at, seen in enumerate(~np.isnan(y.T)):
        matrix = np.c_[pairs, x][seen]
        inverse = np.linalg.pinv(matrix)
        assert found.df[at] == seen.sum() - np.linalg.matrix_rank(matrix)
        np.testing.assert_allclose(found.fit.estimate[at], inverse[-1] @ y[seen, at], atol=1e-3)
        np.testing.assert_allclose(found.pull[seen, at], inverse[-1], atol=1e-3)
        np.testing.assert_allclose(found.leverage[seen, at], np.diag(matrix @ inverse), atol=1e-3)


def test_the_reference_treats_a_gap_as_an_absent_sample():
    data, samples = small(kind="continuous")
    samples = samples.assign(donor=list("aabcdefgghij"))
    design, absent = Design("condition", unit="donor"), ["s2", "s4"]
    fewer = load(data.drop(columns=absent), samples.drop(absent), design)
    study = load(data.assign(s2=1.0, s4=1.0), samples, design)
    study.y[[1, 3]] = np.nan
    ours, expected = run_once("reference", study), run_once("reference", fewer)
    np.testing.assert_allclose(ours.log_p, expected.log_p, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("method", ["classify", "best-path", "combat"])
def test_a_method_that_needs_every_value_says_so(method):
    with pytest.raises(InputError, match="needs a complete matrix"):
        run_once(method, load(*holed(), Design("condition", adjust=("pair",))))
