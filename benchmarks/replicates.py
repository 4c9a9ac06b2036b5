"""Whole replicates a second and whole checks, beside the peers on the same cores.

Calibrant's replicate is everything: draw, normalise, test, adjust and score. A peer gets a matrix
that is already drawn, is warm, and runs one single-threaded process per core.
"""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import psutil

import calibrant
from benchmarks import studies
from benchmarks.measure import Figures, ours, seconds
from calibrant import device
from calibrant.methods import built_in
from calibrant.nulls import family_of
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Stream
from calibrant.referee.trial import Trial
from calibrant.simulate.bulk import bulk
from calibrant.study import Design, Study, load

IN_R = {"voom": "limma", "edger": "edgeR", "deseq2": "DESeq2"}
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
QUESTIONS = {
    "": Design("condition"),
    "joint": Design("arm", joint=True),
    "contrast": Design("arm", contrast=("sham-control", "treated-control")),
    "threshold": Design("condition", threshold=1),
}
_LONG_CHECK = 2048
"""Replicates per null."""


def stream_of(study: Study) -> Stream:
    return Stream(family_of(study), Settings(), device.current())


def tables(features: int, samples: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    return bulk((samples // 2, samples // 2), features)[:2]


def asking(question: str, data: pd.DataFrame, sheet: pd.DataFrame) -> Study:
    """For three groups, every second control is a sham."""
    sham = (sheet["condition"] == "control") & (np.arange(len(sheet)) % 2 == 1)
    return load(data, sheet.assign(arm=sheet["condition"].mask(sham, "sham")), QUESTIONS[question])


def rate(stream: Stream, method: str, limit: float = 3) -> float:
    """Replicates a second in the loop of `check`, once compiled.

    The nulls take turns, each gives a few replicates at a time, and the evidence is weighed.
    """
    with built_in()[method].prepare(stream.study, 0.05) as run:
        trial = Trial(stream, run, "matched")
        for scenario in trial.operating:
            stream.reader(scenario, run).take(1)
        scenarios, start = cycle(trial.operating), time.perf_counter()
        while trial.step(next(scenarios), _LONG_CHECK) and time.perf_counter() - start < limit:
            pass
        return trial.replicates / (time.perf_counter() - start)


def _bench(study: tuple[Any, Any], methods: Sequence[str], replicates: int) -> None:
    scenario = {"data": study[0], "samples": study[1], "test": "condition", "null": "relabelled"}
    entries = [{"method": name} for name in methods]
    grid = {"replicates": replicates, "methods": entries, "scenarios": [scenario]}
    done = calibrant.bench(grid, device=device.current().platform, quiet=True)
    assert len(done.losses) == replicates * len(methods) and not done.failures


def _check(study: tuple[Any, Any], method: str) -> int:
    terms = {"test": "condition", "device": device.current().platform, "quiet": True}
    return calibrant.check(*study, method=method, **terms).replicates


def in_r(study: Study, method: str) -> float:
    """Fits a second of a model with the groups alone."""
    with TemporaryDirectory() as folder:
        counts = Path(folder) / "counts.csv"
        study.data.iloc[:, np.argsort(study.x, kind="stable")].to_csv(counts)
        script, fits = Path(__file__).with_suffix(".R"), 3 if method == "voom" else 1
        asked = (*study.design.questions, "contrast")[0], study.design.threshold or 0
        terms = (
            script,
            method,
            counts,
            device.cores(),
            fits,
            *asked,
            *np.bincount(study.x.astype(int)),
        )
        command = ["Rscript", *map(str, terms)]
        return float(subprocess.check_output(command, env=os.environ | ONE_THREAD))


def _edgepython_seconds(counts: Any, design: Any) -> float:
    import edgepython as ep

    times = []
    for _ in range(3):
        start = time.perf_counter()
        table = ep.calc_norm_factors(ep.make_dgelist(counts=counts))
        ep.glm_ql_ftest(ep.glm_ql_fit(table, design), coef=1)
        times.append(time.perf_counter() - start)
    return min(times[1:])


def edgepython(study: Study) -> float:
    design, cores = np.column_stack([np.ones(len(study.x)), study.x]), device.cores()
    os.environ.update(ONE_THREAD)
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        runs = [
            pool.submit(_edgepython_seconds, study.data.to_numpy(), design) for _ in range(cores)
        ]
        return sum(1 / run.result() for run in runs)


def trial(
    method: str, features: int, samples: int, peers: list[str], whole: int = 0, question: str = ""
) -> Figures:
    """With `whole`, also a warm call of `bench` with that many replicates, and one of `check`."""
    given = tables(features, samples)
    study = asking(question, *given)
    figures = ours(rate(stream_of(study), method))
    if whole:
        _bench(given, [method], 2)
        figures |= ours(whole / seconds(lambda: _bench(given, [method], whole)), "bench ")
        needed = _check(given, method)
        figures |= ours(needed / seconds(lambda: _check(given, method)), "check ")
    if IN_R[method] in peers and shutil.which("Rscript"):
        figures[IN_R[method]] = in_r(study, method)
    if "edgepython" in peers and find_spec("edgepython"):
        figures["edgepython"] = edgepython(study)
    return figures


def _age() -> float:
    return time.time() - psutil.Process().create_time()


def cold_check(peers: list[str]) -> Figures:
    """Seconds from the start of this process to the written report."""
    from calibrant_loop.cli import main

    data, sheet = studies.files("pasilla")
    with TemporaryDirectory() as out:
        words = f"--test condition --adjust type --method voom --device {device.current().platform}"
        arguments = ["check", str(data), "--samples", str(sheet), "--out", out, *words.split()]
        with suppress(SystemExit):
            main(arguments)
        figures = ours(_age())
        replicates = json.loads((Path(out) / "verdict.json").read_text())["replicates"]
    if peers and shutil.which("Rscript"):
        figures["limma"] = replicates / in_r(studies.public("pasilla"), "voom")
    return figures


def li_2022(features: int, samples: int, replicates: int) -> Figures:
    """Seconds from the start of this process until `bench` has measured four methods."""
    _bench(tables(features, samples), ["deseq2", "edger", "voom", "wilcoxon"], replicates)
    return ours(_age())
