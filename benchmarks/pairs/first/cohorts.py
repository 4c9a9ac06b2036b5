"""Random splits of one condition of a real cohort, with planted effects and artefacts."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from .studies import FEATURES, condition, effects, noise, numbered, pack

DATA = Path(__file__).parents[4] / "shared" / "data"
COUNTS = {"yeast", "snf2", "pickrell"}


def read(folder, name, **options):
    return pd.read_csv(DATA / folder / name, index_col=0, **options)


@cache
def cohort(name):
    """A fixed thousand of the expressed features, as counts or on a log2 scale."""
    if name in ("yeast", "snf2"):
        sheet = read("yeast48", "samples.csv")
        wild = sheet.condition == "WT"
        keep = wild & ~sheet.bad_replicate if name == "yeast" else ~wild
        y = read("yeast48", "counts.tsv.gz", sep="\t")[sheet.index[keep]].to_numpy()
    elif name == "pickrell":
        y = read("pickrell", "counts.csv.gz").to_numpy()
    elif name == "bladder":
        sheet = read("bladderbatch", "samples.csv")
        y = read("bladderbatch", "expression.csv.gz")[sheet.index[sheet.cancer == "Cancer"]]
        y = y.to_numpy()
    else:
        sheet = read("golub", "samples.csv")
        y = read("golub", "expression.csv.gz")[sheet.index[sheet["ALL.AML"] == "ALL"].astype(str)]
        y = y.to_numpy()
        y = np.log2(np.maximum(y[np.quantile(y, 0.1, axis=1) > 100], 20))
    if name in COUNTS:
        y = y[np.median(y, axis=1) >= 10]
    return y[np.sort(np.random.default_rng(0).choice(len(y), FEATURES, replace=False))]


def draw(rng, name, n):
    y = cohort(name)
    return y[:, rng.choice(y.shape[1], n, replace=False)]


def plant(rng, name, y, shift):
    """Add log2 shifts. Counts are thinned, so that they stay counts."""
    if name not in COUNTS:
        return y + shift
    return rng.binomial(y, np.exp2(shift - shift.max(1, keepdims=True)))


def split(rng, name, n, size=1.3, share=0.1, up=0.5):
    x, effect = np.repeat([0, 1], n), effects(rng, size, share, up)
    y = plant(rng, name, draw(rng, name, len(x)), np.outer(effect, x))
    return pack(y, effect, group=condition(x))


def batched(rng, name, strength=0.5):
    """An added batch effect, with three quarters of each group in one batch."""
    x = np.repeat([0, 1, 0, 1], [9, 3, 3, 9])
    batch, effect = np.repeat([0, 1], 12), effects(rng, 1.5)
    shift = np.outer(effect, x) + strength * noise(rng, 1) * batch
    y = plant(rng, name, draw(rng, name, 24), shift)
    return pack(y, effect, group=condition(x), batch=numbered(batch, "b"))


def dosed(rng, name):
    dose, effect = rng.uniform(0, 10, 40).round(2), effects(rng, 0.17)
    return pack(plant(rng, name, draw(rng, name, 40), np.outer(effect, dose)), effect, dose=dose)


def shallow(rng, name, kept=0.12):
    """The treated group is sequenced less deeply."""
    data, samples, changed = split(rng, name, (20, 20))
    data.iloc[:, 20:] = rng.binomial(data.iloc[:, 20:], kept)
    return data, samples, changed


def lanes(rng, name):
    """Twelve libraries, each with its reads dealt to two lanes."""
    x, effect = np.repeat([0, 1], 6), effects(rng, 1.8)
    y = plant(rng, name, draw(rng, name, 12), np.outer(effect, x))
    first = rng.binomial(y, 0.5)
    library = numbered(np.tile(np.arange(12), 2), "l")
    return pack(np.c_[first, y - first], effect, group=condition(np.tile(x, 2)), library=library)


def patchy(rng, name):
    """A fifth of the spots are flagged as missing, at random."""
    data, samples, changed = split(rng, name, (12, 12), 1.5)
    return data.mask(rng.random(data.shape) < 0.2), samples, changed
