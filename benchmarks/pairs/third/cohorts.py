"""Random splits of public cohorts, in which the only true effects are the planted ones."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from .studies import FEATURES, Effects, Study, assemble, names, sheet

DATA = Path(__file__).parents[4] / "shared" / "data"


@cache
def read(cohort: str, file: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    data = pd.read_csv(DATA / cohort / file, sep="\t" if ".tsv" in file else ",", index_col=0)
    samples = pd.read_csv(DATA / cohort / "samples.csv", dtype={"sample": str})
    return data, samples.set_index("sample").loc[data.columns]


def expressed(data: pd.DataFrame, floor: float) -> np.ndarray:
    return data[data.median(axis=1) >= floor].to_numpy()


@cache
def yeast(strain: str = "WT", keep_bad: bool = False) -> np.ndarray:
    """Counts of one strain, by default without the replicates that the authors exclude."""
    data, samples = read("yeast48", "counts.tsv.gz")
    wanted = samples["condition"].str.lower() == strain.lower()
    return expressed(data.loc[:, wanted & (keep_bad | ~samples["bad_replicate"])], 10)


@cache
def pickrell() -> np.ndarray:
    return expressed(read("pickrell", "counts.csv.gz")[0], 5)


@cache
def golub() -> np.ndarray:
    """The ALL patients, on a scale that is log2 for all but the lowest intensities."""
    data, samples = read("golub", "expression.csv.gz")
    return np.arcsinh(expressed(data.loc[:, samples["ALL.AML"] == "ALL"], 150) / 100) / np.log(2)


@cache
def bladder() -> np.ndarray:
    """Log2 intensities of the tumours."""
    data, samples = read("bladderbatch", "expression.csv.gz")
    return expressed(data.loc[:, samples["cancer"] == "Cancer"], 6)


def plant(rng, values: np.ndarray, samples: pd.DataFrame, x: np.ndarray, effects: Effects) -> Study:
    """Effects go into a random set of features: by thinning for counts, and else by addition."""
    values = values[rng.choice(len(values), FEATURES, replace=False)]
    effect = effects.draw(rng, FEATURES)
    shift = np.outer(effect, x)
    if np.issubdtype(values.dtype, np.integer):
        values = rng.binomial(values, np.exp(shift - shift.max(axis=1, keepdims=True)))
    else:
        values = values + shift
    return assemble(values, samples, effect)


def split(rng, cohort, controls: int, cases: int, effects: Effects) -> Study:
    values, x = cohort(), np.repeat([0, 1], [controls, cases])
    chosen = rng.choice(values.shape[1], len(x), replace=False)
    return plant(rng, values[:, chosen], sheet(x), x, effects)


def random_dose(rng, cohort, size: int, effects: Effects) -> Study:
    values, dose = cohort(), rng.uniform(0, 10, size).round(2)
    chosen = rng.choice(values.shape[1], size, replace=False)
    return plant(rng, values[:, chosen], pd.DataFrame({"dose": dose}), dose / 7, effects)


def bladder_batches(rng, effects: Effects) -> Study:
    """Tumours of three real batches. One has mostly controls, and one mostly cases."""
    samples = read("bladderbatch", "expression.csv.gz")[1]
    batch = samples.loc[samples["cancer"] == "Cancer", "batch"].to_numpy()
    sizes = {1: (6, 2), 2: (4, 4), 5: (2, 6)}
    chosen = np.concatenate([rng.permutation(np.flatnonzero(batch == b))[:8] for b in sizes])
    x = np.concatenate([np.repeat([0, 1], size) for size in sizes.values()])
    return plant(rng, bladder()[:, chosen], sheet(x, batch=names("b", batch[chosen])), x, effects)
