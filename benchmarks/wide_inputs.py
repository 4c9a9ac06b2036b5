"""Writes the inputs of `benchmarks.wide`: python -m benchmarks.wide_inputs NAME FOLDER."""

import sys
from pathlib import Path

import numpy as np

from benchmarks import cells
from calibrant.simulate.bulk import bulk

BULK = {
    "3v3": (6, 20_000),
    "5000-samples": (5000, 2000),
    "500000-features": (12, 500_000),
    "20-covariates": (200, 5000),
    "100-pairs": (200, 5000),
    "tenfold": (1000, 20_000),
}
"""Samples by features."""
GRID = """
replicates = 20
methods = [{ method = "voom" }, { method = "welch" }]
scenarios = [{ data = "data.csv", samples = "samples.csv", test = "condition" }]
"""


def _bulk(name: str, folder: Path) -> None:
    (samples, features), rng = BULK[name], np.random.default_rng(0)
    data, sheet, _ = bulk((samples // 2, samples // 2), features)
    sheet["batch"] = np.resize(["early", "late"], samples)
    sheet["donor"] = [f"d{number}" for number in np.arange(samples) // (1 + (samples > 12))]
    if name == "100-pairs":
        sheet["donor"] = [f"d{number % 100}" for number in range(samples)]
    if name == "20-covariates":
        sheet[[f"c{number}" for number in range(20)]] = rng.standard_normal((samples, 20))
    sheet["months"], sheet["died"] = rng.exponential(24, samples), np.arange(samples) % 3 > 0
    data.to_csv(folder / "data.csv")
    sheet.to_csv(folder / "samples.csv")


def _genotypes(folder: Path, families: int = 300, sibs: int = 4, variants: int = 20_000) -> None:
    from bed_reader import to_bed

    rng = np.random.default_rng(0)
    parents = rng.random((families, 1, 2, 2, variants)) < rng.uniform(0.05, 0.5, variants)
    first = np.repeat(rng.random((families, sibs, 2, variants // 200)) < 0.5, 200, axis=-1)
    calls = np.where(first, parents[..., 0, :], parents[..., 1, :]).sum(axis=2, dtype=np.int8)
    calls = calls.reshape(-1, variants)
    genetic = calls[:, ::20] @ rng.standard_normal(variants // 20)
    trait = genetic / genetic.std() + rng.standard_normal(len(calls))
    places = np.arange(variants)
    properties = {"pheno": trait, "chromosome": 1 + places * 20 // variants, "bp_position": places}
    to_bed(folder / "data.bed", calls, properties=properties)


def write(name: str, folder: Path) -> None:
    if name == "cells":
        cells.write(folder / "data.h5ad", 30_000, 10_000, 16)
    elif name == "genotypes":
        _genotypes(folder)
    else:
        _bulk(name, folder)
        (folder / "grid.toml").write_text(GRID)


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
