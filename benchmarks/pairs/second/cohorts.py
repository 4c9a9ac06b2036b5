"""Random splits of real cohorts of one condition, with planted effects."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from .studies import FEATURES, effects, groups, labels, loadings, pack, split

DATA = Path(__file__).parents[4] / "shared" / "data"


@cache
def cohort(name):
    """The expressed features of one condition's samples."""
    sheet = pd.read_csv(DATA / name / "samples.csv", dtype=str)
    if name == "yeast48":
        table = pd.read_csv(DATA / name / "counts.tsv.gz", sep="\t", index_col=0)
        keep = (sheet["condition"] == "WT") & (sheet["bad_replicate"] == "False")
    elif name == "pickrell":
        table = pd.read_csv(DATA / name / "counts.csv.gz", index_col=0)
        keep = sheet["population"] == "YRI"
    else:
        table = pd.read_csv(DATA / name / "expression.csv.gz", index_col=0)
        keep = sheet["ALL.AML"] == "ALL" if name == "golub" else sheet["cancer"] == "Cancer"
    values = table[sheet["sample"][keep]].to_numpy()
    floor = {"yeast48": 20, "pickrell": 10, "golub": 200, "bladderbatch": 6}[name]
    return values[np.median(values, axis=1) >= floor]


def draw(rng, name, n):
    values = cohort(name)
    rows = rng.choice(len(values), FEATURES, replace=False)
    return values[np.ix_(rows, rng.choice(values.shape[1], n, replace=False))]


def thin(rng, y, shift):
    """Plants log2 shifts in counts by binomial thinning."""
    return rng.binomial(y, 2 ** (shift - shift.max(1, keepdims=True)))


def real_counts(rng, name, controls, treated, size):
    x, effect = split(controls, treated), effects(rng, size)
    return pack(thin(rng, draw(rng, name, len(x)), np.outer(effect, x)), effect, group=groups(x))


def resequenced_lines(rng):
    """Twelve cell lines, each sequenced on two lanes."""
    x, effect, line = split(6, 6), effects(rng, 2.5), np.arange(24) // 2
    y = thin(rng, draw(rng, "pickrell", 12), np.outer(effect, x))
    first = rng.binomial(y, 0.5)
    lanes = np.stack([first, y - first], axis=2).reshape(FEATURES, 24)
    return pack(lanes, effect, group=groups(x[line]), line=labels("l", line))


def contaminated_yeast(rng):
    """A measured contaminant, commoner among the treated, adds reads to some genes."""
    x, effect = split(12, 12), effects(rng, 1.0)
    y = thin(rng, draw(rng, "yeast48", 24), np.outer(effect, x))
    share = np.concatenate([rng.permutation(np.linspace(0.01, top, 12)) for top in (0.06, 0.12)])
    source = 8 * y.mean(1) * (rng.random(FEATURES) < 0.15)
    y = y + rng.poisson(np.outer(source, share * y.sum(0) / y.sum(0).mean()))
    return pack(y, effect, group=groups(x), contamination=share)


def bladder(rng, controls=12, treated=12, size=1.3):
    x, effect = split(controls, treated), effects(rng, size)
    return pack(draw(rng, "bladderbatch", len(x)) + np.outer(effect, x), effect, group=groups(x))


def bladder_in_batches(rng):
    x, effect = split(12, 12), effects(rng, 1.6)
    batch = np.repeat([0, 1, 0, 1], [10, 2, 2, 10])
    y = draw(rng, "bladderbatch", 24) + np.outer(effect, x) + loadings(rng, 0.7) * batch
    return pack(y, effect, group=groups(x), batch=labels("b", batch))


def leukaemia(rng):
    """Unlogged intensities, floored as in the original paper."""
    x, effect = split(12, 12), effects(rng, 1.6)
    y = np.maximum(draw(rng, "golub", 24), 100) * 2 ** np.outer(effect, x)
    return pack(y, effect, group=groups(x))
