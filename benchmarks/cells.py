"""Time and peak memory on sparse cells.   python -m benchmarks.cells [--cells N] [--genes N]"""

import argparse
import json
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata
import numpy as np
import pandas as pd
from scipy import optimize, sparse

from benchmarks import process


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
        {"condition": np.where(donor % 2, "treated", "control"), "donor": [f"d{n}" for n in donor]}
        | {"celltype": np.random.default_rng(seed).choice(list("abcdefgh"), cells)},
        [f"cell{n}" for n in range(cells)],
        dtype="category",
    )
    features = pd.DataFrame(index=[f"gene{n}" for n in range(genes)])
    return anndata.AnnData(sparse.vstack(parts, format="csr"), sheet, features)


def _write(path: Path, *terms: Any) -> None:
    anndata.settings.allow_write_nullable_strings = True
    simulate(*terms).write_h5ad(path)


def write(path: Path, *terms: Any) -> Path:
    """`simulate`, in another process: its memory would count towards the peak of this one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_write, path, *terms).result()
    return path


def illico(data: anndata.AnnData, cores: int) -> float:
    """Relabellings a second. It is warm, and gets the matrix normalised and by columns."""
    from illico import asymptotic_wilcoxon

    depth = np.maximum(np.asarray(data.X.sum(axis=1)).ravel(), 1)
    data.X = data.X.tocsc()
    data.X.data = np.log1p(data.X.data * (1e4 / depth)[data.X.indices])
    donor, times = data.obs["donor"].cat.codes.to_numpy(), []
    for seed, part in enumerate([data[:, :100].copy(), data]):
        labels = np.random.default_rng(seed).permutation(np.resize(["a", "b"], donor.max() + 1))
        part.obs["label"], start = labels[donor], time.perf_counter()
        asymptotic_wilcoxon(part, True, "label", n_threads=cores)
        times.append(time.perf_counter() - start)
    return 1 / times[-1]


def trial(cells: int, genes: int, peers: list[str], donors: int = 24) -> dict[str, float]:
    """Relabellings a second in one cold call of `permute`; and the referee's whole replicates."""
    from benchmarks.measure import ours, seconds
    from benchmarks.replicates import rate, stream_of
    from calibrant import device
    from calibrant.permutation import permute
    from calibrant.study import Design, load

    with TemporaryDirectory() as folder:
        path = write(Path(folder) / "cells.h5ad", cells, genes, donors)
        study = load(path, None, Design("condition", unit="donor"))
        figures = ours(9999 / seconds(partial(permute, study, 9999, statistic="wilcoxon")))
        figures |= ours(rate(stream_of(study), "wilcoxon", 1), "whole ")
        if peers and find_spec("illico"):
            figures["illico"] = illico(anndata.read_h5ad(path), device.cores())
    return figures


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
        terms = given.cells, given.genes, given.donors, given.density
        path = write(Path(folder) / "cells.h5ad", *terms)
        print(f"{given.cells:,} cells of {given.donors} donors by {given.genes:,} genes\n")
        print("| Method | Verdict | Replicates | Seconds | Peak GiB |")
        print("| --- | --- | --: | --: | --: |", flush=True)
        for number, method in enumerate(given.methods):
            out = Path(folder) / str(number)
            command = [*process.CALIBRANT, "check", path, "--out", out, "--device", given.device]
            command += ["--test", "condition", "--unit", "donor", "--method", method]
            ran = process.run(command, None)
            if not (out / "verdict.json").exists():
                sys.exit(f"{method} gave no verdict.\n{ran.output}")
            record = json.loads((out / "verdict.json").read_text())
            verdict = " ".join([record["verdict"], *(each["code"] for each in record["findings"])])
            costs = f"{record['replicates']} | {ran.seconds:.0f} | {ran.peak:.2f}"
            print(f"| {method} | {verdict} | {costs} |", flush=True)


if __name__ == "__main__":
    main()
