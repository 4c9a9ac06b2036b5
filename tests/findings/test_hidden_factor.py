from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.audit import examine, latent, uneven_response
from calibrant.findings import hidden_factor
from calibrant.report import record
from calibrant.study import Design, load
from calibrant.study.residuals import least_squares
from tests.support import check, outcome, small


def fired(make, **options):
    return sum("hidden-factor" in examine(make(seed, **options))[0] for seed in range(10))


@pytest.mark.parametrize("options", [{}, {"kind": "counts"}, {"kind": "intensities", "gaps": 0.15}])
def test_a_list_that_a_confounder_carries_is_doubted(options):
    assert fired(latent, correlation=0.7, **options) >= 8


def test_a_method_that_allows_for_the_factor_is_not():
    assert fired(latent, correlation=0.7, adjusts=True) == 0


def test_nor_is_a_lean_by_chance_or_an_uneven_response():
    assert fired(latent, factors=3) + fired(uneven_response, changed=0.3) <= 2


@pytest.mark.parametrize("adjusts", [False, True])
def test_a_factor_too_weak_to_carry_any_feature_still_widens_the_null(adjusts):
    rng, x = np.random.default_rng(0), np.repeat([0, 1], 20)
    factor = rng.normal(size=40) + 1.5 * x
    effects = (np.arange(1500) < 150) * rng.choice([-3, 3], 1500)
    y = np.outer(effects, x) + np.outer(rng.normal(0, 0.17, 1500), factor)
    data = pd.DataFrame(y + rng.normal(size=y.shape))
    study = load(data, pd.DataFrame({"group": np.where(x, "case", "control")}), Design("group"))
    p = least_squares(study.y, np.column_stack([np.ones(40), *[factor] * adjusts, x])).p
    assert (np.mean(p[effects == 0] < 0.05) > 0.075) != adjusts
    terms = study, "t", effects != 0, 0.05, True
    assert not hidden_factor.critique(*terms)
    assert bool(hidden_factor.critique(*terms, p=p)) != adjusts


def test_the_scores_are_the_factor_and_dismissing_its_column_settles_it():
    study, _, truth = latent(0, correlation=0.7, adjusts=True)
    listed = np.ones(len(study.data), bool)
    _, found = hidden_factor.critique(study, "t", listed, 0.05, True)
    assert np.corrcoef(found.scores, truth[:, 0])[0, 1] > 0.98
    design = replace(study.design, ignore=("growth",))
    explained = replace(study, sheet=study.sheet.assign(growth=truth[:, 0]), design=design)
    assert not hidden_factor.critique(explained, "t", listed, 0.05, True)


def test_the_verdict_escalates_and_its_saved_scores_mend_the_design(tmp_path):
    factor = np.r_[np.linspace(-1, 1, 6), np.linspace(1.5, 3.5, 6)]
    data, samples = small(kind="continuous", confounder=factor)
    samples = samples[["condition"]]
    verdict = check("ols", (data, samples), out=tmp_path)
    assert outcome(verdict) == ("ESCALATE", "hidden-factor")
    assert "The hidden factor" in (tmp_path / "report.html").read_text()
    assert record.read(tmp_path).factor == verdict.factor
    scores = pd.read_csv(tmp_path / hidden_factor.FILE, sep="\t", index_col=0)
    assert check("ols", (data, samples.join(scores)), adjust="hidden_factor").verdict == "CERTIFY"
    dismissed = check("ols", (data, samples), dismiss="hidden-factor")
    assert dismissed.verdict == "CERTIFY" and "hidden-factor" in dismissed.assumptions[-1]
