"""Simulated counts and R's results, for the tests of the count models.

python -m tests.methods.counts store      rewrites reference/
python -m tests.methods.counts compare    prints the agreement with R on public data
python -m tests.methods.counts whole      the same, with R given the constant features too
"""

import gzip
import io
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from calibrant.evidence.multiplicity import adjust
from calibrant.methods import built_in
from calibrant.methods.batched import model_of, run_batch
from calibrant.methods.protocol import Draws, Result
from calibrant.study import Design, load
from calibrant.study.covariates import covariates
from tests.support import log10_gap, public, run_once

REFERENCE = Path(__file__).parent / "reference"
FEATURES = 800

# Cells of 7 have their outliers replaced, and cells of 3 have them flagged.
SHEET = pd.DataFrame(
    {
        "group": np.repeat(["a", "b", "a", "b"], [7, 7, 3, 3]),
        "batch": np.repeat(["early", "late"], [14, 6]),
        "age": 20.0 + np.arange(20) * 7 % 41,
        "dose": np.repeat([0.0, 3.0, 0.0, 3.0], [7, 7, 3, 3]) + np.arange(20) % 5 / 4,
    },
    index=[f"s{index}" for index in range(20)],
)
DESIGNS = {
    "batch": Design("group", adjust=("batch",)),
    "age": Design("group", adjust=("age",)),
    "dose": Design("dose", adjust=("batch",)),
}


def simulate(dispersion=lambda mean: 0.03 + 1 / mean, decades=(-0.7, 6.3), changed=0.3):
    """Samples by features, from 0 to ten million. The first 120 hold outliers and zeros."""
    random = np.random.default_rng(0)
    base = 10 ** random.uniform(*decades, FEATURES)
    spread = dispersion(base) * random.lognormal(0, 0.6, FEATURES)
    effect = random.normal(0, 0.7, FEATURES) * (random.random(FEATURES) < changed)
    logs = np.outer(SHEET.group == "b", effect) + random.normal(0, 0.3, (len(SHEET), 1))
    logs += np.outer(SHEET.batch == "late", random.normal(0, 0.2, FEATURES))
    y = random.poisson(random.gamma(1 / spread, spread * base * np.exp(logs)))
    for feature in np.flatnonzero(base < 1e4)[:40]:
        y[random.integers(len(y)), feature] = 30 * base[feature] + 30
    y[np.ix_(SHEET.group == "a", range(100, 110))] = 0
    y[np.ix_(SHEET.batch == "late", range(110, 120))] = 0
    y[0] += y.sum(axis=0) == 0
    return y


def stored_counts():
    return pd.read_csv(REFERENCE / "counts.csv.gz").to_numpy(copy=True).T


def stored_result(method, design):
    return pd.read_csv(REFERENCE / f"{method}-{design}.csv.gz", comment="#")


def study_of(y, design):
    return load(pd.DataFrame(y.T, columns=SHEET.index), SHEET, DESIGNS[design])


@cache
def model(design):
    """Without its group sizes, so that one compiled program serves every design."""
    return replace(model_of(study_of(stored_counts(), design), 0.05), sizes=None)


def run(method, y, design="batch"):
    """The result on a draw, which unlike a study may hold constant features."""
    draws = Draws(model(design).x[None], np.float32(y)[None], jax.random.key(0)[None])
    result = run_batch(built_in()[method].test, model(design), draws)
    return Result(*(field if field is None else np.asarray(field[0]) for field in result))


def r_output(method, study, y):
    """The text that the R package gives for the counts `y` under the study's design."""
    with tempfile.TemporaryDirectory() as folder:
        counts, columns, out = (Path(folder, name) for name in ("counts", "model", "out"))
        pd.DataFrame(y.T.astype(int)).to_csv(counts, index=False)
        matrix = np.column_stack([covariates(study)[:, 1:], study.x])
        pd.DataFrame(matrix).to_csv(columns, index=False)
        command = ["Rscript", REFERENCE / "fit.R", method, counts, columns, out]
        subprocess.run(command, check=True, timeout=600)
        return out.read_text()


def r_result(method, study, whole=False):
    """Over the varying features. With `whole`, R also sees the constant ones."""
    text = r_output(method, study, study.data.to_numpy().T if whole else study.y)
    table = pd.read_csv(io.StringIO(text), comment="#")
    return table[study.varying] if whole else table


class Agreement(NamedTuple):
    gap: float
    """In log10 p, for 99% of the features with p above 1e-10."""
    jaccard: float
    discoveries: int
    """R's."""
    untested: int
    """Features that only one side tests."""


def agreement(ours, theirs):
    p = np.exp(ours.log_p.astype(float))
    called = adjust(p if ours.kept is None else np.where(ours.kept, p, np.nan)) <= 0.05
    expected = np.asarray(theirs.padj <= 0.05)
    return Agreement(
        float(log10_gap(ours.log_p, theirs.pvalue)),
        float((called & expected).sum() / (called | expected).sum()),
        int(expected.sum()),
        int((np.isnan(p) != theirs.pvalue.isna()).sum()),
    )


def assert_agrees(ours, theirs):
    found = agreement(ours, theirs)
    assert found.gap < 0.05 and found.jaccard >= 0.98 and found.untested == 0, found
    assert np.nanquantile(np.abs(ours.estimate - theirs.estimate), 0.98) < 0.01


def assert_ignores_empty_features(method):
    """The other features get what R gives them when the empty ones are left out."""
    y = stored_counts()
    y[:, 500:] = 0
    result = run(method, y)
    assert np.isnan(result.log_p[500:]).all() and np.isnan(result.estimate[500:]).all()
    rest = jax.tree.map(lambda field: field[:500], result)
    assert_agrees(rest, stored_result(method, "first-500"))


def assert_sane_on_few(method, features):
    y = simulate(decades=(2, 4), changed=0)
    y[:, :-features] = 0
    result = run(method, y)
    assert (result.log_p[-features:] > np.log(1e-4)).all()
    assert (np.abs(result.estimate[-features:]) < 1).all()


def store():
    y = simulate()
    texts = {"counts": pd.DataFrame(y.T, columns=SHEET.index).to_csv(index=False)}
    for method in ("deseq2", "edger"):
        texts[f"{method}-first-500"] = r_output(method, study_of(y, "batch"), y[:, :500])
        for design in DESIGNS:
            texts[f"{method}-{design}"] = r_output(method, study_of(y, design), y)
    for name, text in texts.items():
        (REFERENCE / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def compare(whole=False):
    for method, name in product(("deseq2", "edger"), ("pasilla", "airway", "pickrell")):
        study = public(name)
        found = agreement(run_once(method, study), r_result(method, study, whole))
        print(method, name, found, flush=True)


if __name__ == "__main__":
    {"store": store, "compare": compare, "whole": lambda: compare(True)}[sys.argv[1]]()
