"""Tests of sets: their truth, the built-ins, and verdicts."""

import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import stats

import calibrant
from benchmarks.pairs.questions import sets as simulated
from calibrant.nulls import family_of
from calibrant.study import Design, load
from tests.agents.fixtures import command
from tests.support import needs_r, run_once

DATA, SAMPLES, _ = simulated.study(np.random.default_rng(0), scattered=0.1)


@pytest.fixture(scope="module")
def study():
    return load(DATA, SAMPLES, Design(**simulated.OPTIONS))


@pytest.mark.parametrize("competitive", [False, True])
def test_a_null_set_changes_only_as_its_hypothesis_allows(study, competitive):
    nulls = family_of(replace(study, design=replace(study.design, competitive=competitive)))
    terms = jax.random.key(0), np.arange(4, dtype=np.int32)
    draws, truth = nulls.draw("labels-kept", "matched", *terms)
    y, truth = np.asarray(draws.y), np.asarray(truth)
    t = stats.ttest_ind(y[:, study.x == 1], y[:, study.x == 0], axis=1).statistic
    extreme = study.sets.means(1.0 * (np.abs(t) > 4))
    assert (extreme[truth == 0].mean() > 0.01) == competitive
    assert np.corrcoef(study.sets.means(t)[truth != 0], truth[truth != 0])[0, 1] > 0.7
    later = nulls.draw("labels-kept", "matched", terms[0], terms[1] + 1)[1]
    np.testing.assert_array_equal(later[:3], truth[1:])


def test_fishers_test_is_exact(study):
    listed = run_once(
        "limma", replace(study, design=Design("condition", study.design.levels), sets=None)
    ).log_p <= np.log(0.05)
    inside, sizes = study.sets.members @ listed, study.sets.sizes
    exact = stats.hypergeom.logsf(inside - 1, len(listed), listed.sum(), sizes)
    np.testing.assert_allclose(run_once("fisher", study).log_p, exact, atol=1e-3)


@needs_r
def test_camera_agrees_with_r(study):
    script = calibrant.external(Path(__file__).parents[2] / "examples" / "camera.R", workers=1)
    ours, theirs = (run_once(each, study).log_p for each in ("camera", script))
    np.testing.assert_allclose(ours, theirs, atol=0.02)


def test_taking_features_to_be_independent_is_convicted_and_named():
    verdict = calibrant.check(DATA, SAMPLES, method="preranked", quiet=True, **simulated.OPTIONS)
    assert (verdict.verdict, verdict.codes) == ("REVISE", "correlation-in-sets")
    assert "as a competitive test" in verdict.reason and "camera" in verdict.findings[0].fix


def test_a_sound_test_is_certified_and_its_folder_can_be_moved(tmp_path):
    (home := tmp_path / "first").mkdir()
    files = home / "d.csv", home / "s.csv"
    for table, path in zip((DATA, SAMPLES), files, strict=True):
        table.to_csv(path)
    sets = shutil.copy(simulated.OPTIONS["sets"], home / "sets.gmt")
    options = {"test": "condition", "sets": sets, "out": home / "out", "quiet": True}
    verdict = calibrant.check(*files, method="rotation", **options)
    assert verdict.verdict == "CERTIFY" and "(self-contained)" in verdict.reason
    for name in ("verdict.json", "report.html"):
        assert str(tmp_path) not in (home / "out" / name).read_text()
    moved = home.rename(tmp_path / "second")
    assert command("verify", moved / "out").exit_code == 0
    with (moved / "sets.gmt").open("a") as file:
        file.write("more\t\tg1\tg2\tg3\n")
    assert "not those that were registered" in command("verify", moved / "out").output
