"""Normalisations and linear models that the analyses share."""

import numpy as np
import pandas as pd
from scipy import special, stats


def treated(samples):
    return (samples["group"] == "treated").to_numpy()


def codes(samples, column):
    return pd.factorize(samples[column].to_numpy())[0]


def dummies(samples, column):
    code = codes(samples, column)
    return np.eye(code.max() + 1)[code]


def design(samples, adjust=(), test="group"):
    """The model matrix, with the tested column last."""
    columns = [np.ones(len(samples))]
    for name in adjust:
        numeric = pd.api.types.is_numeric_dtype(samples[name])
        columns.append(samples[name].to_numpy(float) if numeric else dummies(samples, name)[:, 1:])
    columns.append(treated(samples) if test == "group" else samples[test].to_numpy(float))
    return np.column_stack(columns)


def with_covariates(matrix, extra):
    return np.column_stack([matrix[:, :-1], extra, matrix[:, -1]])


def size_factors(y):
    logs = np.log(y + 0.5)
    logs = logs[y.mean(1) >= np.median(y.mean(1))]
    size = np.median(logs - logs.mean(1, keepdims=True), axis=0)
    return np.exp(size - size.mean())


def log_counts(y):
    return np.log2(y / size_factors(y) + 0.5)


def log_total(y):
    return np.log2(y / y.sum(0) * y.sum(0).mean() + 0.5)


def log_cpm(y):
    return np.log2(y / y.sum(0) * 1e6 + 1)


def centred(y):
    """Removes each sample's median ratio to the average sample, over complete features."""
    full = y[np.isfinite(y).all(1)]
    return y - np.median(full - full.mean(1, keepdims=True), axis=0)


def log_quotients(y):
    return centred(np.log2(np.maximum(y, 1e-3)))


def logit(y):
    return special.logit(np.clip(y, 1e-4, 1 - 1e-4))


def smooth(x, y, degree=3):
    """A polynomial trend of y in the ranks of x."""
    basis = np.vander(stats.rankdata(x) / len(x) - 0.5, degree + 1)
    return basis @ np.linalg.lstsq(basis, y)[0]


def two_sided(t, df=np.inf):
    return 2 * special.stdtr(df, -np.abs(t))


def least_squares(y, matrix):
    """The last coefficient, its unscaled variance, the residual variance and its freedom."""
    inverse = np.linalg.pinv(matrix)
    beta = y @ inverse.T
    df = len(matrix) - np.linalg.matrix_rank(matrix)
    variance = ((y - beta @ matrix.T) ** 2).sum(1) / df
    return beta[:, -1], inverse[-1] @ inverse[-1], np.where(variance > 1e-16, variance, np.nan), df


def weighted_squares(y, matrix, weights):
    """As `least_squares`, with a weight per value. Missing values get none."""
    weights, y, k = np.where(np.isnan(y), 0, weights), np.nan_to_num(y), matrix.shape[1]
    products = (matrix[:, :, None] * matrix[:, None, :]).reshape(len(matrix), -1)
    inverse = np.linalg.inv((weights @ products).reshape(-1, k, k) + 1e-9 * np.eye(k))
    beta = np.einsum("fij,fj->fi", inverse, (weights * y) @ matrix)
    df = (weights > 0).sum(1) - k + np.rint(1e-9 * np.einsum("fii->f", inverse))
    variance = (weights * (y - beta @ matrix.T) ** 2).sum(1) / np.maximum(df, 1)
    usable = (df > 0) & (inverse[:, -1, -1] < 1e6) & (variance > 1e-12)
    return beta[:, -1], inverse[:, -1, -1], np.where(usable, variance, np.nan), np.maximum(df, 1)


def shrink(variance, df, trend=None):
    """Smyth's empirical Bayes variances and their degrees of freedom."""
    ok = np.isfinite(variance)
    if ok.sum() < 10:
        return variance, df
    logs = np.log(variance) - special.digamma(df / 2) + np.log(df / 2)
    centre = np.full(len(logs), logs[ok].mean())
    if trend is not None:
        centre[ok] = smooth(trend[ok], logs[ok])
    excess = np.var((logs - centre)[ok], ddof=1) - np.mean(special.polygamma(1, df / 2))
    grid = np.geomspace(100, 0.2, 60)
    half = np.interp(excess, special.polygamma(1, grid), grid)
    prior = np.exp(centre + special.digamma(half) - np.log(half))
    return (2 * half * prior + df * variance) / (2 * half + df), df + 2 * half


def moderate(fit, trend=None):
    beta, unscaled, variance, df = fit
    variance, df = shrink(variance, df, trend)
    return two_sided(beta / np.sqrt(unscaled * variance), df)


def moderated(y, matrix):
    return moderate(least_squares(y, matrix))


def trended(y, matrix):
    return moderate(least_squares(y, matrix), y.mean(1))


def student(y, matrix):
    beta, unscaled, variance, df = least_squares(y, matrix)
    return two_sided(beta / np.sqrt(unscaled * variance), df)


def observed(y, matrix):
    return moderate(weighted_squares(y, matrix, 1.0))


def residuals(y, matrix):
    return y - y @ np.linalg.pinv(matrix).T @ matrix.T


def components(y, count):
    return np.linalg.eigh(y.T @ y)[1][:, -count:]


def mode(values):
    """The peak of the density, by mean shift from the median."""
    centre = np.nanmedian(values)
    width = 0.8 * np.nanmedian(np.abs(values - centre)) + 1e-9
    for _ in range(20):
        weights = np.exp(-0.5 * ((values - centre) / width) ** 2)
        centre = np.nansum(weights * values) / np.nansum(weights)
    return centre


def bh(p):
    adjusted, ok = np.full(len(p), np.nan), np.isfinite(p)
    adjusted[ok] = stats.false_discovery_control(np.minimum(p[ok], 1))
    return adjusted
