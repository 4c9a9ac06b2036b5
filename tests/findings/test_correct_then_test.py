import subprocess

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibrant.errors import InputError
from calibrant.methods.combat import correct
from tests.support import check, needs_r, outcome, small

BATCH = np.repeat([0.0, 1, 0, 1], [1, 5, 5, 1])
STUDY = small(kind="continuous", confounder=BATCH)
DESIGN = {"adjust": "confounder", "factor": "confounder"}

COMBAT = """
setwd(commandArgs(TRUE)); sheet <- read.table("sheet.txt"); y <- as.matrix(read.table("y.txt"))
write(t(sva::ComBat(y, sheet$V1, model.matrix(~ sheet$V2))), "out.txt", ncol(y))
"""


@needs_r
def test_the_correction_matches_sva(tmp_path):
    y, x = STUDY[0].to_numpy(copy=True), np.repeat([0.0, 1], 6)
    y[0, BATCH == 1] = 3
    np.savetxt(tmp_path / "y.txt", y)
    np.savetxt(tmp_path / "sheet.txt", np.c_[BATCH, x])
    (tmp_path / "combat.R").write_text(COMBAT)
    subprocess.run(["Rscript", tmp_path / "combat.R", tmp_path], check=True)
    ours = jax.jit(correct)(y.T, np.stack([1 - BATCH, BATCH]), x[:, None])
    np.testing.assert_allclose(ours.T, np.loadtxt(tmp_path / "out.txt"), atol=2e-4)


def test_combat_is_convicted_and_the_remedy_is_certified():
    verdict = check("combat", STUDY, **DESIGN)
    assert outcome(verdict) == ("REVISE", "correct-then-test")
    assert "~ confounder + condition" in verdict.findings[0].fix
    assert outcome(check(verdict.findings[0].remedy.method, STUDY, **DESIGN)) == ("CERTIFY",)


def test_combat_needs_batches():
    with pytest.raises(InputError, match="give `adjust`"):
        check("combat")


def fit(data, samples):
    treated = (samples["condition"] == "treated").to_numpy()
    matrix = np.c_[np.ones(12), samples["confounder"].cat.codes, treated]
    return matrix, *np.linalg.lstsq(matrix, data.T)[:2]


def ignores_batch(data, samples):
    treated = (samples["condition"] == "treated").to_numpy()
    p = stats.ttest_ind(data.loc[:, treated], data.loc[:, ~treated], axis=1).pvalue
    return pd.DataFrame({"pvalue": p}, data.index)


def removes_batch(data, samples):
    matrix, slopes, _ = fit(data, samples)
    return ignores_batch(data - np.outer(slopes[1], matrix[:, 1]), samples)


def understates_variance(data, samples):
    """Batch is in the model, and the excess is as large as `removes_batch` has."""
    matrix, slopes, squares = fit(data, samples)
    t = slopes[2] / np.sqrt(squares / 9 * np.linalg.inv(matrix.T @ matrix)[2, 2] / 2)
    return pd.DataFrame({"pvalue": 2 * stats.t.sf(abs(t), 9)}, data.index)


@pytest.mark.parametrize(
    ("method", "code"),
    [
        (removes_batch, "correct-then-test"),
        (ignores_batch, "ignored-confounder"),
        (understates_variance, "inflated-error"),
    ],
)
def test_a_plain_function_is_known_by_what_it_does(method, code):
    assert outcome(check(method, STUDY, **DESIGN)) == ("REVISE", code)
