import subprocess
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats

import calibrant
from benchmarks.pairs.questions.survival import SURVIVAL, aged, cohort, enrolled
from calibrant.errors import InputError
from calibrant.runners.workers.layout import sheet_writer
from calibrant.runners.workers.task import Draw
from calibrant.study import Design, load
from tests.support import log10_gap, needs_r, outcome, run_once

DESIGN = Design(**SURVIVAL)
DATA, SHEET, _ = cohort(np.random.default_rng(0))
DIED = SHEET["status"] == 1


def coded(censored, event, name="status"):
    sheet = SHEET[["time"]].assign(**{name: np.where(DIED, event, censored)})
    return load(DATA, sheet, Design("time", event=name))


@pytest.mark.parametrize(
    "coding",
    [
        (1, 2),
        (0.0, 1.0),
        ("FALSE", "TRUE"),
        ("no", "Yes"),
        ("Alive", "Dead"),
        ("0:LIVING", "1:DECEASED"),
        ("censored", "metastasis", "censoring"),
    ],
)
def test_events_are_read_as_people_code_them(coding):
    study = coded(*coding)
    assert np.array_equal(study.events, DIED)
    assert study.sheet_with(study.x).equals(study.sheet)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"status": np.arange(100) % 3}, "has 3 values"),
        ({"status": 2 * SHEET["status"]}, "not clear which"),
        ({"status": np.where(DIED, "dead", "unknown")}, "not clear which"),
        ({"status": 0}, "has no event"),
        ({"status": SHEET["status"].where(SHEET.index != "p3")}, "no value for p3"),
        ({"time": SHEET["time"].where(SHEET.index != "p3")}, "no value for p3"),
        ({"time": SHEET["time"].where(SHEET.index != "p3", -1)}, "negative for p3"),
    ],
)
def test_a_doubtful_outcome_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        load(DATA, SHEET.assign(**change), DESIGN)


def test_numbers_in_a_column_named_for_censoring_are_ambiguous():
    with pytest.raises(InputError, match="may mark the censored times"):
        coded(0, 1, "CNSR")


def test_two_events_are_too_few():
    sheet = SHEET.assign(status=np.arange(100) < 2)
    verdict = calibrant.check(DATA, sheet, **SURVIVAL, method="cox", quiet=True)
    assert outcome(verdict) == ("ESCALATE", "too-few-units")


@needs_r
def test_cox_matches_r_with_ties_and_adjustments(tmp_path):
    data, sheet, _ = aged(np.random.default_rng(0))
    sheet["site"] = np.resize(list("abc"), len(sheet))
    sheet.loc[sheet.index[sheet["status"] == 0][:3], "site"] = "with no event"
    data[:150].to_csv(tmp_path / "data.csv")
    sheet.to_csv(tmp_path / "samples.csv")
    subprocess.run(["Rscript", Path(__file__).with_name("cox.R"), tmp_path], check=True)
    theirs = pd.read_csv(tmp_path / "fits.csv")
    ours = run_once("cox", load(data[:150], sheet, Design(**SURVIVAL, adjust=("age", "site"))))
    gap, ratios = log10_gap(ours.log_p, theirs["pvalue"]), ours.estimate / theirs["estimate"]
    print(f"cox: {gap:.1e}; estimates over R's: {np.quantile(ratios, [0.05, 0.95])}")
    assert gap < 0.001 and np.quantile(abs(ratios - 1), 0.9) < 0.1


def test_cox_is_certified_and_the_best_cutpoint_is_named():
    methods = ["cox", "best-cutpoint"]
    sound, flawed = calibrant.compare(DATA, SHEET, **SURVIVAL, methods=methods, quiet=True).verdicts
    assert outcome(sound) == ("CERTIFY",) and "the hazard does not depend" in sound.reason
    assert outcome(flawed) == ("REVISE", "optimal-cutpoint")
    with pytest.raises(InputError, match="can be: fdr, fwer, pvalue"):
        calibrant.check(DATA, SHEET, **SURVIVAL, method="cox", claim="coverage", quiet=True)


def test_relabelling_keeps_a_tie_to_follow_up_that_is_none_to_the_hazard():
    @calibrant.jax_method
    def dead_against_alive(y, design, key):
        z = jnp.corrcoef(y, design.event)[-1, :-1] * len(design.time) ** 0.5
        return 2 * stats.norm.sf(jnp.abs(z))

    study = enrolled(np.random.default_rng(0))[:2]
    found = calibrant.compare(*study, **SURVIVAL, methods=["cox", dead_against_alive], quiet=True)
    assert list(found.table["verdict"]) == ["CERTIFY", "REVISE"]


def test_a_written_sheet_moves_times_and_events_together(tmp_path):
    sheet = SHEET.assign(time=np.ceil(SHEET["time"]), status=np.where(DIED, "TRUE", "FALSE"))
    sheet.to_csv(tmp_path / "sheet.csv", index_label="patient", float_format="%.0f")
    study = load(DATA, tmp_path / "sheet.csv", DESIGN)
    sheet_writer(study)(Draw(study.x[::-1], None), tmp_path / "draw.csv")
    given, drawn = (pd.read_csv(tmp_path / f, dtype=str) for f in ("sheet.csv", "draw.csv"))
    assert drawn.equals(given[::-1].reset_index(drop=True).assign(patient=given["patient"]))
