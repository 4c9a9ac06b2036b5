"""Time and peak memory on sparse cells.   python -m benchmarks.cells [--cells N] [--genes N]"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import numpy as np
import pandas as pd
from scipy import optimize, sparse


def simulate(
    cells: int, genes: int, donors: int = 12, density: float = 0.05, seed: int = 0
) -> anndata.AnnData:
    """Poisson reads around means that vary by donor. A tenth of the genes change twofold."""
    rng = np.random.default_rng(seed)
    base = rng.lognormal(0, 1.5, genes)
    base *= optimize.brentq(lambda scale: np.mean(-np.expm1(-scale * base)) - density, 1e-9, 1e3)
    effect = rng.choice([0.5, 1, 2], genes, p=[0.05, 0.9, 0.05])
    donor = np.arange(cells) * donors // cells
    means = base * rng.lognormal(0, 0.25, (donors, genes))
    means[1::2] *= effect
    parts = []
    for number, mean in enumerate(means):
        count = int(np.sum(donor == number))
        depth = rng.lognormal(-0.045, 0.3, count)
        reads = rng.poisson(mean * depth.sum())
        rows = rng.choice(count, reads.sum(), p=depth / depth.sum()).astype(np.int32)
        places = rows, np.repeat(np.arange(genes, dtype=np.int32), reads)
        parts.append(sparse.csr_matrix((np.ones(len(rows), np.float32), places), (count, genes)))
    sheet = pd.DataFrame(
        {"condition": np.where(donor % 2, "treated", "control"), "donor": [f"d{n}" for n in donor]},
        [f"cell{n}" for n in range(cells)],
        dtype="category",
    )
    features = pd.DataFrame(index=[f"gene{n}" for n in range(genes)])
    return anndata.AnnData(sparse.vstack(parts, format="csr"), sheet, features)


def _write(path: Path, given: argparse.Namespace) -> None:
    data = simulate(given.cells, given.genes, given.donors, given.density)
    anndata.settings.allow_write_nullable_strings = True
    data.write_h5ad(path)
    print(f"{given.cells:,} cells of {given.donors} donors by {given.genes:,} genes, ", end="")
    print(f"{data.X.nnz:,} stored\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=100_000)
    parser.add_argument("--genes", type=int, default=20_000)
    parser.add_argument("--donors", type=int, default=12)
    parser.add_argument("--density", type=float, default=0.05)
    parser.add_argument("--methods", nargs="+", default=["pseudobulk", "t", "wilcoxon"])
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        path = Path(folder) / "cells.h5ad"
        # A child's peak starts at its parent's, so the parent never holds the matrix.
        writer = multiprocessing.get_context("spawn").Process(target=_write, args=(path, given))
        writer.start()
        writer.join()
        print("| Method | Verdict | Replicates | Seconds | Peak GiB |")
        print("| --- | --- | --: | --: | --: |", flush=True)
        for number, method in enumerate(given.methods):
            out = Path(folder) / str(number)
            command = [sys.executable, "-m", "calibrant_loop.cli", "check", path, "--out", out]
            command += ["--test", "condition", "--unit", "donor", "--method", method]
            log, start = Path(folder) / "log", time.perf_counter()
            with log.open("w") as file:
                command += ["--device", given.device]
                usage = os.wait4(subprocess.Popen(command, stdout=file, stderr=file).pid, 0)[2]
            seconds = time.perf_counter() - start
            if not (out / "verdict.json").exists():
                sys.exit(f"{method} gave no verdict.\n{log.read_text()}")
            record = json.loads((out / "verdict.json").read_text())
            verdict = " ".join([record["verdict"], *(each["code"] for each in record["findings"])])
            peak = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
            row = f"| {method} | {verdict} | {record['replicates']} | {seconds:.0f} | {peak:.2f} |"
            print(row, flush=True)


if __name__ == "__main__":
    main()
