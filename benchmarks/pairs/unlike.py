"""Studies and methods that do not look like a plain linear model, written alongside the nulls."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

from benchmarks.pairs.pair import Pair

FEATURES = 1500
GROUPS = {"test": "condition"}


def _effects(rng, size=1.0, share=0.1, rising=0.5):
    signs = np.where(rng.random(FEATURES) < rising, 1, -1)
    return size * rng.gamma(8, 1 / 8, FEATURES) * signs * (rng.random(FEATURES) < share)


def _errors(rng, samples):
    deviation = 0.4 * np.sqrt(8 / rng.chisquare(8, (FEATURES, 1)))
    return deviation * rng.normal(size=(FEATURES, samples))


def _groups(size=12):
    return np.repeat([0, 1], size)


def _logs(rng, x, effects, noise=1.0, centre=8.0):
    return (
        rng.normal(centre, 1.5, (FEATURES, 1)) + np.outer(effects, x) + noise * _errors(rng, len(x))
    )


def _study(values, x, effects, **columns):
    names = [f"s{index}" for index in range(values.shape[1])]
    if x is not None:
        columns["condition"] = np.array(["control", "treated"])[x]
    data = pd.DataFrame(values, [f"g{index}" for index in range(FEATURES)], names)
    return data, pd.DataFrame(columns, names), effects != 0


def latent(rng, factors=3, lean=0.0):
    x, effects = _groups(), _effects(rng, 0.8)
    scores = lean * (2 * x - 1) + np.sqrt(1 - lean**2) * rng.normal(size=(factors, len(x)))
    return _study(
        _logs(rng, x, effects) + rng.normal(0, 0.4, (FEATURES, factors)) @ scores, x, effects
    )


def noisy_sample(rng):
    x, effects = _groups(6), _effects(rng, 1.2)
    return _study(_logs(rng, x, effects, np.r_[np.ones(11), 4]), x, effects)


def broken_pairs(rng):
    x, effects, pair = _groups(), _effects(rng, 0.8), np.tile(np.arange(12), 2)
    values = _logs(rng, x, effects) + rng.normal(0, 1, (FEATURES, 12))[:, pair]
    kept = np.delete(np.arange(24), [0, 1, 2, 21, 22, 23])
    return _study(values[:, kept], x[kept], effects, pair=[f"p{each}" for each in pair[kept]])


def curved_age(rng):
    x, effects = _groups(), _effects(rng, 0.9)
    age = np.r_[rng.uniform(35, 65, 12), np.linspace(20, 80, 12) + rng.normal(size=12)]
    bent = np.outer(rng.normal(0, 0.4, FEATURES), ((age - 50) / 15) ** 2)
    line = np.outer(rng.normal(0, 0.2, FEATURES), (age - 50) / 15)
    return _study(_logs(rng, x, effects) + bent + line, x, effects, age=age)


def methylation(rng):
    x, effects = _groups(), _effects(rng, 1.0)
    centre = rng.choice([-2.5, 0, 2.5], (FEATURES, 1), p=[0.45, 0.1, 0.45])
    logits = (
        centre + rng.normal(0, 0.7, (FEATURES, 1)) + np.outer(effects, x) + 1.5 * _errors(rng, 24)
    )
    return _study(special.expit(logits), x, effects)


def _counts(rng, means, dispersion=0.06):
    depth = rng.lognormal(0, 0.15, means.shape[1])
    return rng.poisson(depth * means * rng.gamma(1 / dispersion, dispersion, means.shape))


def dropouts(rng):
    x, effects = _groups(), _effects(rng, 0.6)
    counts = _counts(rng, np.exp(rng.normal(5.5, 1.1, (FEATURES, 1)) + np.outer(effects, x)))
    return _study(counts * (rng.random(counts.shape) > 0.2), x, effects)


def intensities(rng, missing=np.nan):
    x, effects = _groups(), _effects(rng, 1.0)
    logs = _logs(rng, x, effects, centre=24)
    seen = rng.random(logs.shape) < 0.97 * special.expit(1.5 * (logs - 22))
    return _study(np.where(seen, 2**logs, missing), x, effects)


def noisy_doses(rng):
    dose, effects = np.repeat([0, 0.5, 1, 2, 4, 8], 4), _effects(rng, 0.4)
    return _study(_logs(rng, dose, effects, 1 + dose / 3), None, effects, dose=dose)


def bloom(rng):
    x, effects, level = _groups(), _effects(rng, 1.0), rng.normal(4, 1.5, FEATURES)
    effects[np.argsort(-level)[:3]] = 1.2
    means = np.exp(level[:, None] + np.outer(effects, x))
    return _study(_counts(rng, means / means.sum(axis=0) * means[:, 0].sum(), 0.1), x, effects)


def mostly_up(rng):
    x, effects = _groups(), _effects(rng, 0.8, 0.35, 1)
    return _study(
        _counts(rng, np.exp(rng.normal(5, 1.3, (FEATURES, 1)) + np.outer(effects, x))), x, effects
    )


def two_by_two(rng, counts=False):
    x, effects = _groups(2), _effects(rng, 2.0)
    if not counts:
        return _study(_logs(rng, x, effects), x, effects)
    means = np.exp(rng.normal(5, 1.3, (FEATURES, 1)) + np.outer(effects / 1.5, x))
    return _study(_counts(rng, means), x, effects)


def _x(samples):
    return (
        samples["dose"].to_numpy()
        if "dose" in samples
        else 1.0 * (samples["condition"] == "treated").to_numpy()
    )


def _regress(y, x, *others, weights=None, moderated=False):
    """The estimates, their p-values and the residuals."""
    root = np.ones(len(x)) if weights is None else np.sqrt(weights)
    matrix = np.column_stack([np.ones(len(x)), *others, x]) * root[:, None]
    inverse, y = np.linalg.inv(matrix.T @ matrix), np.asarray(y) * root
    coefficients = y @ matrix @ inverse
    residuals, df = y - coefficients @ matrix.T, len(x) - matrix.shape[1]
    variance = (residuals**2).sum(axis=1) / df + 1e-12
    if moderated:  # Smyth 2004, by the moments of the log variances
        logs = np.log(variance) - special.digamma(df / 2) + np.log(df / 2)
        half = 0.5 + 1 / max(logs.var() - special.polygamma(1, df / 2), 0.01)
        prior = np.exp(logs.mean() + special.digamma(half) - np.log(half))
        variance, df = (2 * half * prior + df * variance) / (2 * half + df), df + 2 * half
    t = coefficients[:, -1] / np.sqrt(variance * inverse[-1, -1])
    return coefficients[:, -1], 2 * special.stdtr(df, -np.abs(t)), residuals / root


def linear(data, samples, scale=np.asarray, degree=0, moderated=False):
    powers = [((samples["age"] - 50) / 15) ** (power + 1) for power in range(degree)]
    return pd.Series(
        _regress(scale(data), _x(samples), *powers, moderated=moderated)[1], data.index
    )


def with_factors(data, samples, factors):
    """Factors from the residuals, and their lean from a robust regression on the loadings."""
    x = _x(samples)
    estimate, _, residuals = _regress(data, x)
    spread = residuals.std(axis=1)
    for _ in range(2):
        standard = residuals / spread[:, None]
        scores = np.linalg.eigh(standard.T @ standard)[1][:, -factors:].T
        loadings = residuals @ scores.T
        spread = (residuals - loadings @ scores).std(axis=1)
    weights = 1 / spread
    for _ in range(10):
        lean = np.linalg.lstsq(loadings * weights[:, None], estimate * weights)[0]
        miss = np.abs(estimate - loadings @ lean) / spread
        weights = np.maximum(1 - (miss / (6 * np.median(miss))) ** 2, 0) / spread
    return pd.Series(_regress(data, x, *(scores + np.outer(lean, x)))[1], data.index)


def weighted(data, samples):
    x, weights = _x(samples), np.ones(len(samples))
    for _ in range(6):
        squares = _regress(data, x, weights=weights)[2] ** 2 * weights
        free = 1 - weights / np.bincount(x.astype(int), weights)[x.astype(int)]
        weights = weights * free / (squares / squares.mean(axis=1, keepdims=True)).mean(axis=0)
        weights /= weights.mean()
    return pd.Series(_regress(data, x, weights=weights)[1], data.index)


def complete_pairs(data, samples):
    table = pd.Series(range(len(samples)), [samples["pair"].astype(str), _x(samples)]).unstack()
    first, second = table.dropna().astype(int).to_numpy().T
    values = data.to_numpy()
    return pd.Series(
        stats.ttest_rel(values[:, second], values[:, first], axis=1).pvalue, data.index
    )


def of_seen(data, samples, normalise=False):
    """Student's test of the logs of the values that are neither zero nor missing."""
    logs, x = np.log(np.where(data > 0, data, np.nan)), _x(samples) == 1
    enough = (np.isfinite(logs[:, x]).sum(axis=1) > 2) & (np.isfinite(logs[:, ~x]).sum(axis=1) > 2)
    logs = logs[enough]
    if normalise:
        logs -= np.nanmedian(logs - np.nanmean(logs, axis=1, keepdims=True), axis=0)
    sides = [
        (np.nanmean(side, axis=1), np.nanstd(side, axis=1, ddof=1), np.isfinite(side).sum(axis=1))
        for side in (logs[:, x], logs[:, ~x])
    ]
    return pd.Series(stats.ttest_ind_from_stats(*sides[0], *sides[1]).pvalue, data.index[enough])


def lowest_imputed(data):
    logs = np.log(np.where(data > 0, data, np.nan))
    return np.where(np.isnan(logs), np.nanmin(logs), logs)


def log_shares(data):
    counts = data.to_numpy()
    return np.log(counts / counts.sum(axis=0) * counts.sum(axis=0).mean() + 1)


def median_ratio(data):
    logs = np.log(data.to_numpy() + 1)
    return logs - np.median(logs - logs.mean(axis=1, keepdims=True), axis=0)


def as_if_known(data, samples):
    """Takes each feature's moderated variance for the truth."""
    estimate, _, residuals = _regress(data, _x(samples))
    variance = (residuals**2).sum(axis=1) / 2
    z = estimate / np.sqrt((variance + 2 * variance.mean()) / 3)
    return pd.Series(2 * stats.norm.sf(np.abs(z)), data.index)


moderated = partial(linear, moderated=True)
AGE = {**GROUPS, "adjust": "age"}
PAIRS = [
    Pair(
        "Three latent factors; adjusts for them", latent, partial(with_factors, factors=3), GROUPS
    ),
    Pair(
        "A latent confounder; adjusts for it",
        partial(latent, factors=1, lean=0.5),
        partial(with_factors, factors=1),
        GROUPS,
    ),
    Pair("One noisy sample; weights the samples", noisy_sample, weighted, GROUPS),
    Pair(
        "Pairs, some broken; complete pairs",
        broken_pairs,
        complete_pairs,
        {**GROUPS, "adjust": "pair"},
    ),
    Pair("Age acts on a curve; fits the curve", curved_age, partial(linear, degree=2), AGE),
    Pair(
        "Methylation fractions; tests logits",
        methylation,
        partial(linear, scale=special.logit),
        GROUPS,
    ),
    Pair(
        "Counts with dropouts; tests the non-zeros",
        dropouts,
        partial(of_seen, normalise=True),
        GROUPS,
    ),
    Pair("Intensities, NA for missing; tests what was seen", intensities, of_seen, GROUPS),
    Pair(
        "Intensities, 0 for missing; tests what was seen",
        partial(intensities, missing=0),
        of_seen,
        GROUPS,
    ),
    Pair(
        "Intensities; imputes the minimum",
        intensities,
        partial(linear, scale=lowest_imputed),
        GROUPS,
    ),
    Pair("Age acts on a curve; fits a line", curved_age, partial(linear, degree=1), AGE),
    Pair(
        "Noise grows with the dose; pools the variance",
        noisy_doses,
        linear,
        {"test": "dose", "numeric": "dose"},
    ),
    Pair("A few taxa bloom; tests shares", bloom, partial(linear, scale=log_shares), GROUPS),
    Pair(
        "35% of genes up; median-ratio limma",
        mostly_up,
        partial(moderated, scale=median_ratio),
        GROUPS,
    ),
    Pair("2 v 2; moderated t", two_by_two, moderated, GROUPS),
    Pair(
        "2 v 2, counts; moderated t",
        partial(two_by_two, counts=True),
        partial(moderated, scale=median_ratio),
        GROUPS,
    ),
    Pair("2 v 2; takes the variances for known", two_by_two, as_if_known, GROUPS),
]
