"""Effects beyond twofold: McCarthy and Smyth's test, and a cut on the estimate."""

import numpy as np
import pandas as pd
from scipy import special
from scipy.stats import false_discovery_control

from benchmarks.pairs.pair import Pair
from benchmarks.pairs.questions.levels import FEATURES, fit, study

LEVELS = ["control", "treated"]
THRESHOLD = 1.0
DESIGN = {"test": "arm", "threshold": THRESHOLD}


def graded_effects(rng):
    effects = rng.normal(0, 1, FEATURES) * (rng.random(FEATURES) < 0.5)
    return *study(rng, np.outer(effects, [0, 1]), LEVELS, 6), np.abs(effects) > THRESHOLD


def treat(data, samples):
    groups = fit(data, samples, LEVELS)
    estimate, error = groups.contrast(0, 1)
    tails = [(way * THRESHOLD - np.abs(estimate)) / error for way in (-1, 1)]
    return pd.Series(special.stdtr(groups.df, tails).sum(axis=0).clip(max=1), data.index)


def cut_on_estimate(data, samples):
    """A feature that is cut gets a p-value of one, so that only the list is at fault."""
    groups = fit(data, samples, LEVELS)
    p, large = groups.p(0, 1), np.abs(groups.contrast(0, 1)[0]) > THRESHOLD
    table = pd.DataFrame({"pvalue": p, "padj": false_discovery_control(p)}, data.index)
    table[~large] = 1.0
    return table


PAIRS = [
    Pair("Graded effects; a test against the threshold", graded_effects, treat, DESIGN, "limma"),
    Pair(
        "Graded effects; a cut on the estimate",
        graded_effects,
        cut_on_estimate,
        DESIGN,
        "test-then-cut",
    ),
]
