"""Normalisations, filters and imputations. Each maps a matrix and the sheet to a matrix."""

import numpy as np
from scipy.special import logit, ndtri
from scipy.stats import rankdata


def codes(samples, column="group"):
    return np.unique(samples[column].astype("category").cat.codes, return_inverse=True)[1]


def row_mean(y):
    return np.nansum(y, 1, keepdims=True) / np.isfinite(y).sum(1, keepdims=True)


def size_factors(y):
    """The median of ratios, over the better expressed half of the features."""
    logs = np.log(y[y.mean(1) >= np.median(y.mean(1))] + 0.5)
    return np.exp(np.median(logs - logs.mean(1, keepdims=True), axis=0))


def log(y, samples):
    return np.log2(np.where(y > 0, y, np.nan))


def m_values(y, samples):
    return logit(np.clip(y, 1e-6, 1 - 1e-6))


def log_counts(y, samples):
    return np.log2(y / size_factors(y) + 1)


def fractions(y, samples):
    return y / y.sum(0)


def log_totals(y, samples):
    return np.log2(fractions(y, samples) * y.sum(0).mean() + 1)


def log_cpm(y, samples):
    return np.log2(fractions(y, samples) * 1e6 + 1)


def clr(y, samples):
    logs = np.log2(y + 0.5)
    return logs - logs.mean(0)


def rarefied(y, samples):
    """Counts thinned to the smallest size factor."""
    size = size_factors(y)
    return np.random.default_rng(0).binomial(y.astype(int), size.min() / size).astype(float)


def presence(y, samples):
    return (y > 0).astype(float)


def normal_scores(y, samples):
    return ndtri((rankdata(y, axis=1) - 0.375) / (y.shape[1] + 0.25))


def variable_half(y, samples):
    variance = y.var(1, keepdims=True)
    return np.where(variance >= np.median(variance), y, np.nan)


def within_groups(y, samples, step):
    out, group = y.copy(), codes(samples)
    for each in np.unique(group):
        out[:, group == each] = step(y[:, group == each])
    return out


def group_mean_filled(y, samples):
    return within_groups(y, samples, lambda part: np.where(np.isnan(part), row_mean(part), part))


def floor_filled_centred(y, samples):
    """Missing values get the smallest one seen, and then each sample loses its median."""
    y = np.where(np.isnan(y), np.nanmin(y), y)
    return y - np.median(y, axis=0)


def outliers_dropped(y, samples):
    """Tukey's fences, within each group."""

    def fence(part):
        low, high = np.quantile(part, [0.25, 0.75], axis=1, keepdims=True)
        reach = 1.5 * (high - low)
        return np.where((part < low - reach) | (part > high + reach), np.nan, part)

    return within_groups(y, samples, fence)


def batch_removed(y, samples):
    """Subtracts the batch terms of a fit that protects the groups."""
    batch = codes(samples, "batch")
    dummies = np.eye(batch.max() + 1)[batch][:, 1:]
    design = np.c_[np.ones(len(batch)), codes(samples), dummies]
    return y - (y @ np.linalg.pinv(design).T)[:, 2:] @ dummies.T
