"""Times `permute` beside its peers, on the same data and cores, and prints a Markdown table.

    python benchmarks/permute.py [--device cpu|gpu|tpu] [--samples 24 128 1024]

Calibrant and nilearn are timed as whole calls, from a matrix in memory to p-values; Calibrant's
includes a p-value per feature as well as max-T. NumPy and PyTorch are timed on the product and the
maximum alone, with the standardised data and the labels already in place: they are limits.
nilearn and NumPy run on the CPU whatever the device, so they get at most 9,999 permutations.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np
import pandas as pd

from calibrant import device
from calibrant.permutation import permute
from calibrant.study import Design, Study, load

ON_CPU = 9999

Row = tuple[str, int, float]
"""A name, a number of permutations, and the seconds that they took."""


def seconds(run: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def simulate(features: int, samples: int) -> Study:
    values = np.random.default_rng(0).standard_normal((features, samples))
    data = pd.DataFrame(values, columns=[f"s{index}" for index in range(samples)])
    sheet = pd.DataFrame({"group": np.resize(["a", "b"], samples)}, index=data.columns)
    return load(data, sheet, Design("group"))


def operands(study: Study, permutations: int) -> tuple[Any, Any]:
    y = study.y - study.y.mean(axis=0)
    labels = np.random.default_rng(1).permuted(np.tile(study.x, (permutations, 1)), axis=1)
    return labels, y / np.linalg.norm(y, axis=0)


def ours(study: Study, permutations: int, repeats: int) -> Iterator[Row]:
    jax.clear_caches()
    done: list[int] = []
    cold = seconds(lambda: done.append(permute(study, permutations).permutations), 1)
    yield "Calibrant", done[0], seconds(lambda: permute(study, permutations), repeats)
    yield "Calibrant, compiling included", done[0], cold


def nilearn(study: Study, permutations: int, repeats: int) -> Iterator[Row]:
    from nilearn.mass_univariate import permuted_ols

    def run(y: Any, count: int) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            permuted_ols(study.x[:, None], y, n_perm=count, n_jobs=device.cores(), random_state=0)

    run(study.y[:, :100], 4 * device.cores())  # starts its workers
    yield (
        "nilearn `permuted_ols`",
        permutations,
        seconds(lambda: run(study.y, permutations), repeats),
    )


def numpy(study: Study, permutations: int, repeats: int) -> Iterator[Row]:
    labels, y = operands(study, permutations)

    def run(rows: int, columns: int) -> None:
        maxima = np.zeros(permutations, np.float32)
        for column in range(0, y.shape[1], columns):
            tile = np.ascontiguousarray(y[:, column : column + columns])
            for row in range(0, permutations, rows):
                product, part = labels[row : row + rows] @ tile, maxima[row : row + rows]
                np.maximum(part, np.abs(product, out=product).max(axis=1), out=part)

    tiles = [(512, 512), (512, 2048), (2048, 1024)]
    best = min(seconds(partial(run, *tile), repeats) for tile in tiles)
    yield "NumPy product, best of 3 tilings", permutations, best


def pytorch(study: Study, permutations: int, repeats: int) -> Iterator[Row]:
    import torch

    torch.set_float32_matmul_precision("highest")
    batch = min(permutations, 8192)
    labels, y = (torch.as_tensor(each, device="cuda") for each in operands(study, batch))

    def run() -> None:
        for _ in range(permutations // batch):
            torch.mm(labels, y).square().max(dim=1)
        torch.cuda.synchronize()

    run()
    yield "PyTorch float32 mm, square, max", permutations // batch * batch, seconds(run, repeats)


def torch_has_cuda() -> bool:
    return find_spec("torch") is not None and bool(__import__("torch").cuda.is_available())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu", "tpu"])
    parser.add_argument("--features", type=int, default=20_000)
    parser.add_argument("--samples", type=int, nargs="+", default=[24, 128, 1024])
    parser.add_argument("--permutations", type=int, help="9,999 on a CPU, and else 999,999")
    parser.add_argument("--repeats", type=int, default=2)
    given = parser.parse_args()
    chosen = device.choose(given.device)
    jax.config.update("jax_enable_compilation_cache", False)
    permutations = given.permutations or (ON_CPU if chosen.platform == "cpu" else 999_999)
    print(f"{given.features:,} features. JAX {jax.__version__} on {device.describe(chosen)};")
    print(f"nilearn and NumPy on {device.cores()} cores. Best of {given.repeats} runs.")
    entries = [(ours, permutations), (numpy, min(permutations, ON_CPU))]
    if find_spec("nilearn"):
        entries.append((nilearn, min(permutations, ON_CPU)))
    else:
        print("nilearn is skipped, as it is not installed: pip install '.[peers]'.")
    if torch_has_cuda():
        entries.append((pytorch, permutations))
    elif chosen.platform == "gpu":
        print("PyTorch is skipped, as no build with CUDA is installed.")
    print(
        "\n| Samples | Program | Permutations | Seconds | Tests per second | Calibrant's speed-up |"
    )
    print("| --: | --- | --: | --: | --: | --: |")
    for samples in given.samples:
        study, first = simulate(given.features, samples), None
        for entry, count in entries:
            with jax.default_device(chosen):
                rows = list(entry(study, count, given.repeats))
            for name, done, taken in rows:
                rate = done * given.features / taken
                first = first or rate
                ratio = "" if entry is ours else f"{first / rate:.2f}"
                cells = f"{samples} | {name} | {done:,} | {taken:.3g} | {rate:.2g} | {ratio}"
                print(f"| {cells} |", flush=True)


if __name__ == "__main__":
    main()
