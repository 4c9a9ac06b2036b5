"""Any difference among four levels: the F-test, and the smallest pairwise p-value."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.pairs.pair import Pair
from benchmarks.pairs.questions.levels import fit, stepped, study

LEVELS = ["control", "a", "b", "c"]
DESIGN = {"test": "arm", "joint": True}


def four_arms(rng):
    effects = stepped(rng, len(LEVELS), 0.15)
    return *study(rng, effects, LEVELS, 4), effects.any(axis=1)


def f_test(data, samples):
    means, sizes, variance, df = fit(data, samples, LEVELS)
    between = sizes @ (means - sizes @ means / sizes.sum()) ** 2 / (len(sizes) - 1)
    return pd.Series(special.fdtrc(len(sizes) - 1, df, between / variance), data.index)


def smallest_p(data, samples):
    groups, pairs = fit(data, samples, LEVELS), combinations(range(len(LEVELS)), 2)
    return pd.Series(np.min([groups.p(*pair) for pair in pairs], axis=0), data.index)


PAIRS = [
    Pair("Four levels; moderated F", four_arms, f_test, DESIGN, "limma"),
    Pair("Four levels; the smallest pairwise p", four_arms, smallest_p, DESIGN, "smallest-p"),
]
