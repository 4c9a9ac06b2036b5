"""Times `estimate` on the t-test study, beside a bare `vmap` and R's SimDesign on the same cores.

    python -m benchmarks.simulation_study [--replicates 5000000] [--rscript PATH] [--memory]

Each JAX figure is the best of three whole calls. Those of `estimate` include tracing the study
again, and loading its program; the bare `vmap` is compiled beforehand. conda-forge has SimDesign as
r-simdesign. With --memory it reports the peak after a million and a hundred million replicates.
"""

import argparse
import resource
import runpy
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import jax
import numpy as np

import calibrant
from calibrant import device

HERE = Path(__file__).parent
PARAMS = {"n": 20, "ratio": 2.0}
_BARE_BATCH = 50_000


def ours(study: dict[str, Any]) -> Callable[[int], Any]:
    def run(replicates: int) -> Any:
        terms = study["simulate"], study["methods"], [study["rejects"]]
        found = calibrant.estimate(*terms, params=PARAMS, replicates=replicates, quiet=True)
        return found.table["mean"].to_numpy()

    return run


def bare(study: dict[str, Any]) -> Callable[[int], Any]:
    def one(key: jax.Array) -> jax.Array:
        data, _ = study["simulate"](key, **PARAMS)
        return jax.numpy.stack([method(data) <= 0.05 for method in study["methods"].values()])

    @jax.jit
    def batch(seed: int) -> jax.Array:
        keys = jax.random.split(jax.random.key(seed), _BARE_BATCH)
        return jax.vmap(one, out_axes=1)(keys).mean(axis=1)

    return lambda replicates: np.mean([batch(at) for at in range(replicates // _BARE_BATCH)], 0)


def timed(run: Callable[[int], Any], replicates: int) -> list[float]:
    """Replicates a second, and the two sizes."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        sizes = run(replicates)
        seconds.append(time.perf_counter() - start)
    return [replicates / min(seconds), *sizes]


def simdesign(rscript: str, replicates: int) -> list[float] | None:
    asked = [rscript, "-e", "library(SimDesign)"]
    if not shutil.which(rscript) or subprocess.run(asked, capture_output=True).returncode:
        return None
    command = [rscript, str(HERE / "simulation_study.R"), str(replicates), str(device.cores())]
    return list(map(float, subprocess.check_output(command, text=True).split()[-3:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=5_000_000)
    parser.add_argument("--r-replicates", type=int, default=50_000)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--memory", action="store_true")
    given = parser.parse_args()
    with redirect_stdout(None):
        study = runpy.run_path(str(HERE.parent / "examples" / "study_t_tests.py"))
    print(f"On {device.describe(device.choose())}, with groups of 20 and 40.\n")
    if given.memory:
        for replicates in (10**6, 10**8):
            ours(study)(replicates)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"Peak memory after {replicates:,} replicates: {peak:.0f} MiB", flush=True)
        return
    replicates = max(given.replicates // _BARE_BATCH, 1) * _BARE_BATCH
    own = timed(ours(study), replicates)
    rows = {
        "`estimate`": own,
        "A bare `vmap`": timed(bare(study), replicates),
        "SimDesign": simdesign(given.rscript, given.r_replicates),
    }
    print("| | Replicates a second | Speed of `estimate` over this | Size: Welch | Pooled |")
    print("| --- | --: | --: | --: | --: |")
    for name, row in rows.items():
        if row is None:
            print(f"| {name} | not installed | | | |")
        else:
            print(
                f"| {name} | {row[0]:,.0f} | {own[0] / row[0]:.3g} | {row[1]:.4f} | {row[2]:.4f} |"
            )


if __name__ == "__main__":
    main()
