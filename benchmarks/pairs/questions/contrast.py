"""Eight treatments against one control: one adjustment over all, and one for each contrast."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from benchmarks.pairs.pair import Pair
from benchmarks.pairs.questions.levels import FEATURES, GENES, fit, stepped, study

LEVELS = ["control", *"abcdefgh"]
CONTRASTS = [f"{level}-control" for level in LEVELS[1:]]
ROWS = pd.MultiIndex.from_product([CONTRASTS, GENES], names=["contrast", "feature"])
DESIGN = {"test": "arm", "contrast": CONTRASTS}


def _screen(rng, effects):
    changed = (effects[:, 1:] != effects[:, :1]).T.ravel()
    return *study(rng, effects, LEVELS, 3), pd.Series(changed, ROWS)


def many_effects(rng):
    return _screen(rng, stepped(rng, len(LEVELS), 0.15))


def one_effect(rng):
    effects = np.zeros((FEATURES, len(LEVELS)))
    effects[0, 1] = 4
    return _screen(rng, effects)


def contrasts(data, samples, separately=False):
    groups = fit(data, samples, LEVELS)
    p = np.array([groups.p(0, level) for level in range(1, len(LEVELS))])
    padj = false_discovery_control(p, axis=1 if separately else None)
    return pd.DataFrame({"pvalue": p.ravel(), "padj": padj.ravel()}, ROWS)


separate = partial(contrasts, separately=True)
PAIRS = [
    Pair("Many effects; one adjustment", many_effects, contrasts, DESIGN, "limma"),
    Pair("Many effects; each contrast alone", many_effects, separate, DESIGN, "separate-lists"),
    Pair("One effect; one adjustment", one_effect, contrasts, DESIGN, "limma"),
    Pair("One effect; each contrast alone", one_effect, separate, DESIGN, "separate-lists"),
]
