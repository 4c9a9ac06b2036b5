"""Max-T permutation tests a second, beside the peers on the same data and cores.

Calibrant and nilearn are timed as whole calls, from a matrix in memory to p-values; Calibrant's
includes a p-value per feature as well as max-T. NumPy and PyTorch are timed on the product and the
maximum alone, with the standardised data and the labels already in place: they are limits.
"""

import warnings
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.measure import Figures, ours, seconds
from calibrant import device
from calibrant.permutation import permute
from calibrant.study import Design, Study, load


def simulate(features: int, samples: int, groups: str = "ab") -> Study:
    values = np.random.default_rng(0).standard_normal((features, samples))
    data = pd.DataFrame(values, columns=[f"s{index}" for index in range(samples)])
    sheet = pd.DataFrame({"group": np.resize(list(groups), samples)}, index=data.columns)
    return load(data, sheet, Design("group", joint=len(groups) > 2))


def operands(study: Study, permutations: int) -> tuple[Any, Any]:
    y = study.y - study.y.mean(axis=0)
    labels = np.random.default_rng(1).permuted(np.tile(study.x, (permutations, 1)), axis=1)
    return labels, y / np.linalg.norm(y, axis=0)


def nilearn(study: Study, permutations: int) -> float:
    """Permutations a second, as for each peer. On many samples it gets fewer, to end in time."""
    from nilearn.mass_univariate import permuted_ols

    def run(y: Any, count: int) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            permuted_ols(study.x[:, None], y, n_perm=count, n_jobs=device.cores(), random_state=0)

    run(study.y[:, :100], 4 * device.cores())  # starts its workers
    count = min(permutations, device.cores() * 2**20 // len(study.x))
    return count / seconds(lambda: run(study.y, count))


def numpy(study: Study, permutations: int) -> float:
    """The best of three tilings."""
    labels, y = operands(study, permutations)

    def run(rows: int, columns: int) -> None:
        maxima = np.zeros(permutations, np.float32)
        for column in range(0, y.shape[1], columns):
            tile = np.ascontiguousarray(y[:, column : column + columns])
            for row in range(0, permutations, rows):
                product, part = labels[row : row + rows] @ tile, maxima[row : row + rows]
                np.maximum(part, np.abs(product, out=product).max(axis=1), out=part)

    tiles = [(512, 512), (512, 2048), (2048, 1024)]
    return permutations / min(seconds(partial(run, *tile), 2) for tile in tiles)


def pytorch(study: Study, permutations: int) -> float:
    """In float32 and in tensorQTL's form, on Calibrant's device."""
    import torch

    torch.set_float32_matmul_precision("highest")
    batch, place = min(permutations, 8192), "cpu" if device.on_cpu() else "cuda"
    labels, y = (torch.as_tensor(each, device=place) for each in operands(study, batch))
    batches = min(permutations // batch, 128)

    def run() -> None:
        for _ in range(batches):
            maxima = torch.mm(labels, y).square().max(dim=1).values
        maxima.cpu()  # waits for the device

    return batches * batch / seconds(run, 3)


def scipy(study: Study, permutations: int) -> float:
    """Its permutation test of F, which gives no max-T. It gets few, to end in time."""
    groups, count = [study.y[study.x == x] for x in np.unique(study.x)], min(permutations, 40)

    def f(*groups: Any, axis: int) -> Any:
        return stats.f_oneway(*groups, axis=axis).statistic

    options = {"n_resamples": count, "batch": 4, "alternative": "greater", "rng": 0}
    return count / seconds(lambda: stats.permutation_test(groups, f, **options))


PEERS = {
    "nilearn": ("nilearn", nilearn),
    "NumPy": ("numpy", numpy),
    "PyTorch": ("torch", pytorch),
    "SciPy": ("scipy", scipy),
}


def trial(
    features: int, samples: int, permutations: int, peers: list[str], groups: str = "ab"
) -> Figures:
    study = simulate(features, samples, groups)
    run = partial(permute, study, permutations)
    first = run()
    figures = ours(first.permutations * features / seconds(run, 2))
    for name in peers:
        module, peer = PEERS[name]
        if find_spec(module):
            figures[name] = features * peer(study, permutations)
    return figures
