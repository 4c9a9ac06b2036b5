"""Whole replicates per second, beside the peers on the same cores, in one run.

    python -m benchmarks.replicates [--device gpu] [--methods voom edger] [--samples 6 12 100]

Calibrant's replicate is everything: draw, normalise, test, adjust and score. A peer gets a matrix
that is already drawn, is warm, and runs one single-threaded process per core.
"""

import argparse
import os
import shutil
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np

from calibrant import device
from calibrant.methods import built_in
from calibrant.nulls import family_of
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Feed, Scenario, Stream
from calibrant.simulate.bulk import bulk
from calibrant.study import Design, Study, load

PEERS = {"voom": "limma", "edger": "edgeR", "deseq2": "DESeq2"}
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")


def ours(stream: Stream, method: str, seconds: float) -> tuple[float, float]:
    """Replicates per second, and the seconds that the first batch took."""
    with built_in()[method].prepare(stream.study, 0.05) as run:
        feed, start = Feed(stream, Scenario("relabelled", "matched"), run), time.perf_counter()
        feed.take(stream.batch)
        cold, count, start = time.perf_counter() - start, 0, time.perf_counter()
        while (spent := time.perf_counter() - start) < seconds:
            count += len(feed.take(8 * stream.batch))
    return count / spent, cold


def in_r(study: Study, method: str) -> float:
    with TemporaryDirectory() as folder:
        study.data.to_csv(counts := Path(folder) / "counts.csv")
        script, fits = Path(__file__).with_suffix(".R"), 4 if method == "voom" else 1
        command = ["Rscript", *map(str, (script, method, counts, device.cores(), fits))]
        return float(subprocess.check_output(command, env=os.environ | ONE_THREAD, timeout=900))


def _edgepython_seconds(counts: Any, design: Any) -> float:
    import edgepython as ep

    times = []
    for _ in range(4):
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
        return sum(1 / run.result(timeout=900) for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--methods", nargs="+", default=list(PEERS))
    parser.add_argument("--samples", nargs="+", type=int, default=[12, 100])
    parser.add_argument("--features", type=int, default=20_000)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--no-peers", action="store_true")
    given = parser.parse_args()
    chosen = jax.devices(given.device)[0]
    print(f"{given.features:,} features on {device.describe(chosen)}, JAX {jax.__version__}\n")
    print("| Method | Samples | Replicates/s | Compiling, s | Peer | Its fits/s | Ratio |")
    print("| --- | --: | --: | --: | --- | --: | --: |")
    for samples in given.samples:
        data, sheet, _ = bulk((samples // 2, samples // 2), given.features)
        study = load(data, sheet, Design("condition"))
        with jax.default_device(chosen):
            stream = Stream(family_of(study), Settings(), chosen)
            for method in given.methods:
                rate, cold = ours(stream, method, given.seconds)
                peers = {}
                if method in PEERS and shutil.which("Rscript") and not given.no_peers:
                    peers[PEERS[method]] = in_r(study, method)
                if method == "edger" and find_spec("edgepython") and not given.no_peers:
                    peers["edgepython"] = edgepython(study)
                cells = [f"{name} | {x:.3g} | {rate / x:.1f}" for name, x in peers.items()]
                for cell in cells or ["| |"]:
                    print(
                        f"| `{method}` | {samples} | {rate:,.1f} | {cold:.0f} | {cell} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
