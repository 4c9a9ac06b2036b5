"""Gene sets. Each study has 60 pathways of co-expressed genes, and 20 sets that straddle two."""

import atexit
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.pairs.pair import Pair

GENES, PATHWAYS = 1800, 60
PATHWAY = np.repeat(np.arange(PATHWAYS), np.tile([10, 15, 20, 25, 30, 50], PATHWAYS // 6))
NAMES = pd.Index([f"g{index}" for index in range(GENES)])
_PLACES = [np.flatnonzero(number == PATHWAY) for number in range(PATHWAYS)]
_PLACES += [np.r_[_PLACES[at][:8], _PLACES[at + 1][:8]] for at in range(0, PATHWAYS, 3)]
SETS = {f"set{number}": list(NAMES[places]) for number, places in enumerate(_PLACES)}


def gmt(sets):
    """The path of a file of these sets, which lasts as long as the process."""
    with NamedTemporaryFile("w", suffix=".gmt", delete=False) as file:
        file.writelines("\t".join([name, "", *genes]) + "\n" for name, genes in sets.items())
    atexit.register(Path(file.name).unlink)
    return file.name


def study(rng, scattered=0.0, correlation=0.2, counts=False, size=8):
    """Three pathways rise and three fall. A share of all genes may change whatever their sets."""
    x, inside = np.repeat([0, 1], size), slice(len(PATHWAY))
    ways, effects = rng.permutation(np.repeat([1, -1, 0], [3, 3, PATHWAYS - 6])), np.zeros(GENES)
    effects[inside] = ways[PATHWAY] * (rng.random(len(PATHWAY)) < 0.7)
    changed = pd.Series([effects[places].any() for places in _PLACES], list(SETS))
    others = rng.choice([-1, 1], GENES) * (rng.random(GENES) < scattered)
    effects = np.where(effects, effects, others) * rng.gamma(8, 2 / 8, GENES)
    errors = rng.normal(size=(GENES, len(x)))
    activity = rng.normal(size=(PATHWAYS, len(x)))[PATHWAY]
    errors[inside] = np.sqrt(1 - correlation) * errors[inside] + np.sqrt(correlation) * activity
    deviation = 0.3 * np.sqrt(10 / rng.chisquare(10, (GENES, 1)))
    values = rng.normal(5, 1, (GENES, 1)) + deviation * (errors + np.outer(effects, x))
    if counts:
        values = rng.poisson(np.exp(values) * rng.uniform(0.7, 1.4, len(x)))
    names = [f"s{index}" for index in range(len(x))]
    samples = pd.DataFrame({"condition": np.array(["control", "treated"])[x]}, names)
    return pd.DataFrame(values, NAMES, names), samples, changed


def _read(data, samples):
    """Genes by samples on the log scale, which samples are treated, and each set's membership."""
    values, sets = data.to_numpy(float), samples.attrs.get("sets", SETS)
    if (values == values.round()).all():
        values = np.log(values + 0.5)
        values -= np.median(values - values.mean(axis=1, keepdims=True), axis=0)
    member = np.zeros((len(sets), len(data)), bool)
    for row, genes in zip(member, sets.values(), strict=True):
        row[data.index.get_indexer(genes)] = True
    return values, (samples["condition"] == "treated").to_numpy(), member, list(sets)


def _t(values, x):
    return stats.ttest_ind(values[:, x], values[:, ~x], axis=1)


def permuting(data, samples):
    """Self-contained: a set's sum of standardised genes, with the samples permuted."""
    values, x, member, names = _read(data, samples)
    scores = member @ stats.zscore(values, axis=1)
    labels = np.vstack([x, np.random.default_rng(0).permuted(np.tile(x, (1999, 1)), axis=1)])
    sizes = np.abs(scores @ labels.T)
    return pd.Series(np.mean(sizes >= sizes[:, :1] - 1e-9, axis=1), names)


def allowing(data, samples):
    """Competitive: a set's mean z against the others', its variance inflated by correlation."""
    values, x, member, names = _read(data, samples)
    test, size, df = _t(values, x), member.sum(axis=1), len(x) - 2
    z = np.sign(test.statistic) * stats.norm.isf(test.pvalue / 2)
    means = values[:, x].mean(axis=1, keepdims=True), values[:, ~x].mean(axis=1, keepdims=True)
    residuals = stats.zscore(values - np.where(x, *means), axis=1)
    inflation = np.maximum((member @ residuals).var(axis=1) / size, 1)
    excess = member @ z / size - ~member @ z / (len(z) - size)
    t = excess / (z.std() * np.sqrt(inflation / size + 1 / (len(z) - size)))
    return pd.Series(2 * stats.t.sf(np.abs(t), df), names)


def fisher(data, samples):
    """Fisher's exact test of the genes with p under 0.05."""
    values, x, member, names = _read(data, samples)
    listed = _t(values, x).pvalue <= 0.05
    inside, size = member[:, listed].sum(axis=1), member.sum(axis=1)
    return pd.Series(stats.hypergeom.sf(inside - 1, len(listed), listed.sum(), size), names)


def preranked(data, samples):
    """A rank-sum test of the genes' t."""
    values, x, member, names = _read(data, samples)
    ranks, size, count = stats.rankdata(_t(values, x).statistic), member.sum(axis=1), len(values)
    z = (member @ ranks - size * (count + 1) / 2) / np.sqrt(
        size * (count - size) * (count + 1) / 12
    )
    return pd.Series(2 * stats.norm.sf(np.abs(z)), names)


def summing(data, samples):
    """Self-contained: Stouffer's sum of the genes' z, as if they were independent."""
    values, x, member, names = _read(data, samples)
    test = _t(values, x)
    z = member @ (np.sign(test.statistic) * stats.norm.isf(test.pvalue / 2))
    return pd.Series(2 * stats.norm.sf(np.abs(z) / np.sqrt(member.sum(axis=1))), names)


OPTIONS = {"test": "condition", "sets": gmt(SETS)}
SCATTERED, COUNTS = partial(study, scattered=0.1), partial(study, counts=True)
PAIRS = [
    Pair("Sets: samples permuted", study, permuting, OPTIONS, "rotation"),
    Pair("Sets on counts: samples permuted", COUNTS, permuting, OPTIONS, "rotation"),
    Pair("Sets: a sum of z", study, summing, OPTIONS),
    Pair(
        "Sets amid other effects: correlation allowed for", SCATTERED, allowing, OPTIONS, "camera"
    ),
    Pair("Sets amid other effects: pre-ranked", SCATTERED, preranked, OPTIONS, "preranked"),
    Pair(
        "Sets of independent genes: pre-ranked",
        partial(SCATTERED, correlation=0),
        preranked,
        OPTIONS,
        "preranked",
    ),
    Pair("Sets: Fisher's test", partial(study, correlation=0.5), fisher, OPTIONS, "fisher"),
]
