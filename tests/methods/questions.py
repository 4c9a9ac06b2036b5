"""Joint and threshold tests, beside R's.

python -m tests.methods.questions store      rewrites their part of reference/
python -m tests.methods.questions compare    prints the agreement on those counts and on public data
"""

import gzip
import io
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from calibrant.study import Design, load
from calibrant.study.covariates import covariates
from tests.methods.counts import REFERENCE, SHEET, stored_counts
from tests.support import STUDIES, log10_gap, public, run_once

METHODS = ("limma", "limma-trend", "voom", "edger", "deseq2")
SAMPLES = SHEET.assign(arm=np.repeat(list("abac"), [7, 7, 3, 3]), time=np.arange(20) % 3)
DESIGNS = {
    "joint": Design("arm", joint=True),
    "joint-age": Design("arm", adjust=("age",), joint=True),
    "group-by-time": Design("group:time", joint=True),
    "threshold": Design("group", adjust=("batch",), threshold=0.5),
}


@cache
def study_of(name):
    return load(pd.DataFrame(stored_counts().T, columns=SHEET.index), SAMPLES, DESIGNS[name])


def r_output(study):
    with tempfile.TemporaryDirectory() as folder:
        counts, columns, out = (Path(folder, name) for name in ("counts", "model", "out"))
        pd.DataFrame(study.y.T.astype(int)).to_csv(counts, index=False)
        matrix = np.column_stack([covariates(study)[:, 1:], study.tested])
        pd.DataFrame(matrix).to_csv(columns, index=False)
        terms = counts, columns, study.tested.shape[1], study.design.threshold or 0, out
        command = ["Rscript", REFERENCE / "questions.R", *map(str, terms)]
        subprocess.run(command, check=True, timeout=600)
        return out.read_text()


def stored_result(name):
    return pd.read_csv(REFERENCE / f"{name}.csv.gz", comment="#")


def store():
    for name in DESIGNS:
        text = r_output(study_of(name)).encode()
        (REFERENCE / f"{name}.csv.gz").write_bytes(gzip.compress(text, mtime=0))


def _cases():
    for name in DESIGNS:
        yield name, study_of(name), stored_result(name)
    real = {
        "airway, joint": public("airway", Design("celltype", adjust=("dex",), joint=True)),
        "pasilla, threshold": public("pasilla", replace(STUDIES["pasilla"][2], threshold=0.5)),
    }
    for name, study in real.items():
        yield name, study, pd.read_csv(io.StringIO(r_output(study)), comment="#")


def compare():
    for name, study, theirs in _cases():
        gaps = (log10_gap(run_once(method, study).log_p, theirs[method]) for method in METHODS)
        print(
            name,
            *(f"{m} {gap:.1g}" for m, gap in zip(METHODS, gaps, strict=True)),
            sep=" | ",
            flush=True,
        )


if __name__ == "__main__":
    {"store": store, "compare": compare}[sys.argv[1]]()
