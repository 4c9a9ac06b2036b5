"""The shares of cell types: each donor has its own, and its cells are a multinomial sample."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from benchmarks.pairs.pair import Pair

TYPES = [f"type{index}" for index in range(10)]
USUAL = np.array([25, 20, 15, 12, 9, 7, 5, 4, 2, 1]) / 100
LEVELS = "control", "treated", "washout"
SHARES = {"test": "condition", "unit": "donor", "abundance": "celltype"}


def tissue(rng, donors=8, levels=2, paired=False, spread=0.3):
    """Treatment turns 60% of the cells of one common type into a rarer one.

    The table of counts comes with a sheet of cells.
    """
    group = np.repeat(np.arange(levels), donors)
    donor = np.tile(np.arange(donors), levels) if paired else np.arange(len(group))
    logs = spread * rng.lognormal(0, 0.2, len(TYPES)) * rng.normal(size=(len(group), len(TYPES)))
    logs += paired * rng.normal(0, 0.5, logs.shape)[donor]
    shares = special.softmax(np.log(USUAL) + logs, axis=1)
    giver, taker = rng.integers(3), rng.integers(3, len(TYPES))
    moved = 0.6 * shares[:, giver] * (group == 1)
    shares[:, giver] -= moved
    shares[:, taker] += moved
    counts = rng.multinomial(rng.lognormal(7.2, 0.4, len(group)).astype(int), shares)
    sheet = pd.DataFrame({"donor": [f"d{each}" for each in donor]})
    sheet["condition"] = np.take(LEVELS, group)
    cells = sheet.loc[sheet.index.repeat(counts.sum(axis=1))].reset_index(drop=True)
    cells["celltype"] = np.repeat(TYPES * len(group), counts.ravel())
    changed = pd.Series(np.isin(np.arange(len(TYPES)), [giver, taker]), TYPES)
    return pd.DataFrame(counts.T, TYPES), cells, changed


def two_contrasts(rng):
    data, cells, changed = tissue(rng, donors=6, levels=3)
    return data, cells, pd.concat({"treated-control": changed, "washout-control": changed & False})


def _sheet(samples):
    return samples[["donor", "condition"]].drop_duplicates().astype(str)


def _moderated(values, samples, levels=None):
    """Smyth's F-test that these levels, or all, are like the control. Pairs are blocks."""
    sheet = _sheet(samples)
    groups = pd.get_dummies(sheet["condition"]).drop(columns="control")
    blocks = pd.get_dummies(
        sheet["donor"] if sheet["donor"].duplicated().any() else [0] * len(sheet)
    )
    models = [
        np.c_[blocks, each] * 1.0
        for each in (groups, groups.drop(columns=levels or groups.columns))
    ]
    full, reduced = (np.linalg.lstsq(model, values.T)[1] for model in models)
    df, tested = len(sheet) - models[0].shape[1], models[0].shape[1] - models[1].shape[1]
    logs = np.log(full / df) - special.digamma(df / 2) + np.log(df / 2)
    excess = max(logs.var(ddof=1) - special.polygamma(1, df / 2), 1e-4)
    half = optimize.brentq(lambda half: special.polygamma(1, half) - excess, 1e-3, 1e5)
    prior = np.exp(logs.mean() + special.digamma(half) - np.log(half))
    variance = (2 * half * prior + full) / (2 * half + df)
    return stats.f.sf(
        (reduced - full) / tested / variance, tested, min(df + 2 * half, df * len(full))
    )


def logit_shares(data, samples, levels=None):
    counts = data.to_numpy() + 0.5
    return pd.Series(
        _moderated(special.logit(counts / counts.sum(axis=0)), samples, levels), data.index
    )


def each_contrast(data, samples):
    tables = {f"{level}-control": logit_shares(data, samples, [level]) for level in LEVELS[1:]}
    return pd.concat(tables, names=["contrast", "celltype"]).to_frame("pvalue")


def centred_log_ratios(data, samples):
    logs = np.log(data.to_numpy() + 0.5)
    return pd.Series(_moderated(logs - logs.mean(axis=0), samples), data.index)


def pooled_chi_squared(data, samples):
    pooled = data.T.groupby(_sheet(samples)["condition"].to_numpy()).sum()
    tables = (np.c_[pooled[name], pooled.sum(axis=1) - pooled[name]] for name in pooled)
    return pd.Series([stats.chi2_contingency(each).pvalue for each in tables], data.index)


pairs, four, three_groups = (
    partial(tissue, paired=True),
    partial(tissue, donors=4),
    partial(tissue, donors=6, levels=3),
)
JOINT = {**SHARES, "joint": True}
CONTRASTS = {**SHARES, "contrast": ["treated-control", "washout-control"]}

PAIRS = [
    Pair("8 v 8 donors: moderated logits", tissue, logit_shares, SHARES, "propeller"),
    Pair("8 v 8 donors: pooled chi-squared", tissue, pooled_chi_squared, SHARES, "pooled-chi2"),
    Pair(
        "12 v 12 donors: centred log-ratios", partial(tissue, donors=12), centred_log_ratios, SHARES
    ),
    Pair("4 v 4 donors: moderated logits", four, logit_shares, SHARES, "propeller"),
    Pair("8 pairs: moderated logits", pairs, logit_shares, SHARES, "propeller"),
    Pair("8 pairs: pooled chi-squared", pairs, pooled_chi_squared, SHARES, "pooled-chi2"),
    Pair(
        "Three groups, any difference: moderated logits",
        three_groups,
        logit_shares,
        JOINT,
        "propeller",
    ),
    Pair(
        "Three groups, two contrasts: moderated logits",
        two_contrasts,
        each_contrast,
        CONTRASTS,
        "propeller",
    ),
]
