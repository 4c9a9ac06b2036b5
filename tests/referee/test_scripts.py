"""Plain functions, which run in worker processes, before the referee."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calibrant
from tests.support import small

DATA, SAMPLES = small(kind="continuous")
SAMPLES["other"] = ["control", "treated"] * 6


def check(method, **options):
    return calibrant.check(DATA, SAMPLES, test="condition", method=method, quiet=True, **options)


def sound(data, samples, column="condition"):
    treated = (samples[column] == "treated").to_numpy()
    p = stats.ttest_ind(data.loc[:, treated], data.loc[:, ~treated], axis=1).pvalue
    return pd.DataFrame({"pvalue": p}, data.index)


STORED = sound(DATA, SAMPLES)


def crashes(data, samples):
    if np.random.random() < 1 / 3:
        raise ValueError("singular fit")
    return sound(data, samples)


@pytest.mark.parametrize(
    ("method", "code"),
    [
        (lambda data, samples: STORED, "blind-to-signal"),
        (lambda data, samples: STORED.assign(pvalue=np.random.rand(400)), "blind-to-signal"),
        (lambda data, samples: sound(data, samples, "other"), "blind-to-signal"),
        (crashes, "method-fails"),
        (lambda data, samples: sound(data, samples) ** 3, "inflated-error"),
    ],
    ids=["stored", "random", "wrong column", "crashes", "inflated"],
)
def test_an_invalid_script_is_refused_within_30_runs(method, code):
    verdict = check(method)
    assert (verdict.verdict, verdict.findings[0].code) == ("REVISE", code)
    assert verdict.replicates < 30
    assert code != "method-fails" or "singular fit" in verdict.reason


def test_a_script_that_tests_cells_is_convicted_of_pseudoreplication():
    data, samples = small(sizes=(20, 20), kind="continuous")
    data += np.repeat(np.random.default_rng(0).normal(0, 0.25, (400, 8)), 5, axis=1)
    samples["donor"] = np.repeat(list("abcdefgh"), 5)
    verdict = calibrant.check(
        data, samples, test="condition", unit="donor", method=sound, quiet=True
    )
    assert (verdict.verdict, verdict.codes) == ("REVISE", "pseudoreplication")


def test_an_undecided_check_continues_from_its_evidence(tmp_path):
    log = tmp_path / "runs"

    def counted(data, samples):
        with log.open("a") as file:
            file.write(".")
        return sound(data, samples)

    out = tmp_path / "out"
    assert check(counted, out=out, max_replicates=100).verdict == "ESCALATE"
    resumed = check(counted, out=out, resume=True)
    assert resumed.verdict == "CERTIFY"
    assert resumed.replicates <= 600
    assert len(log.read_text()) <= resumed.replicates + 2 + 5 * calibrant.device.cores()
    assert resumed.checks == check(sound).checks
    assert (out / "earlier" / "1" / "verdict.json").exists()

    changed = check(lambda data, samples: sound(data, samples) ** 3, out=out, resume=True)
    assert changed.verdict == "REVISE"
