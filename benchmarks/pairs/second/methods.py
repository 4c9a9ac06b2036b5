"""The analyses. `linear` joins a transform to a test; `custom` runs one that reads the sheet."""

import numpy as np
import pandas as pd
from scipy import stats

from . import models as m


def table(result, data):
    columns = result if isinstance(result, dict) else {"pvalue": result}
    return pd.DataFrame(columns, data.index)


def linear(data, samples, *, transform=np.asarray, test=m.moderated, adjust=(), tested="group"):
    with np.errstate(all="ignore"):
        y = transform(data.to_numpy(float))
        return table(test(y, m.design(samples, adjust, tested)), data)


def custom(data, samples, *, test, transform=np.asarray):
    with np.errstate(all="ignore"):
        return table(test(transform(data.to_numpy(float)), samples), data)


# Transforms


def rarefied(y):
    depth = m.size_factors(y)
    kept = np.random.default_rng(0).binomial(np.rint(y).astype(int), depth.min() / depth)
    return np.sqrt(kept + 0.375)


def clr(y):
    logs = np.log2(y + 0.5)
    return logs - logs.mean(0)


def detrended(y):
    """Removes each array's smooth deviation from the average array."""
    level = y.mean(1)
    deviation = y - level[:, None]
    first = m.smooth(level, deviation)
    limit = 2 * np.median(np.abs(deviation - first), axis=0)
    return y - m.smooth(level, first + np.clip(deviation - first, -limit, limit), 5)


def arcsine(y):
    return np.arcsin(np.sqrt(np.clip(y, 0, 1)))


def normal_scores(y):
    return stats.norm.ppf((stats.rankdata(m.log_counts(y), axis=1) - 0.5) / y.shape[1])


# Tests of a model matrix's last column


def voom(y, matrix):
    size, logs = np.log2(m.size_factors(y)), m.log_counts(y)
    error, level = m.residuals(logs, matrix), logs.mean(1)
    trend, order = m.smooth(level, np.sqrt(error.std(1))), np.argsort(level)
    weights = np.interp(logs - error + size, level[order], trend[order]) ** -4
    return m.moderate(m.weighted_squares(logs, matrix, weights))


def mode_centred(y, matrix):
    beta, *rest = m.least_squares(y, matrix)
    return m.moderate((beta - m.mode(beta), *rest), y.mean(1))


def abundance_weighted(y, matrix):
    p, weights = m.trended(y, matrix), 0.5 + stats.rankdata(y.mean(1)) / (len(y) + 1)
    return {"pvalue": p, "padj": m.bh(p / weights)}


def adaptive(y, matrix):
    p = m.trended(y, matrix)
    nulls = min(1, (1 + np.sum(p > 0.5)) / (0.5 * np.isfinite(p).sum()))
    return {"pvalue": p, "padj": m.bh(p) * nulls}


def local_pooled_error(y, matrix):
    beta, unscaled, variance, _ = m.least_squares(y, matrix)
    pooled = np.maximum(m.smooth(y.mean(1), np.nan_to_num(variance)), 1e-4)
    return m.two_sided(beta / np.sqrt(unscaled * pooled))


def negative_binomial_wald(y, matrix):
    """Treats each gene's moment estimate of the dispersion as known."""
    x, size = matrix[:, -1] == 1, m.size_factors(y)
    scaled = y / size
    means = np.stack([scaled[:, ~x].mean(1), scaled[:, x].mean(1)], axis=1) + 0.1
    fitted = means[:, x.astype(int)]
    excess = ((scaled / fitted - 1) ** 2).sum(1) / (len(x) - 2) - (1 / (fitted * size)).mean(1)
    weights = 1 / (1 / (fitted * size) + np.maximum(excess, 1e-3)[:, None])
    variance = 1 / weights[:, x].sum(1) + 1 / weights[:, ~x].sum(1)
    return m.two_sided(np.log(means[:, 1] / means[:, 0]) / np.sqrt(variance))


def fold_change_first(y, matrix):
    """Adjusts only among the features with a large estimated change."""
    p, large = m.trended(y, matrix), np.abs(m.least_squares(y, matrix)[0]) > 0.585
    return {"pvalue": p, "padj": np.nan_to_num(m.bh(np.where(large, p, np.nan)), nan=1)}


def variable_half(y, matrix):
    spread = y.var(1)
    return np.where(spread >= np.median(spread), m.student(y, matrix), np.nan)


def reproducible_only(y, matrix):
    """Ranks features by variance within the groups, and keeps the most reproducible."""
    spread, p = m.residuals(y, matrix).var(1), np.full(len(y), np.nan)
    keep = spread <= np.quantile(spread, 0.6)
    p[keep] = m.moderated(y[keep], matrix)
    return p


def batch_removed(y, matrix):
    """Removes batches with the groups protected, then tests as if there were none."""
    batches = (y @ np.linalg.pinv(matrix).T)[:, 1:-1] @ matrix[:, 1:-1].T
    return m.moderated(y - batches, matrix[:, [0, -1]])


def residual_components(y, matrix):
    return m.trended(y, m.with_covariates(matrix, m.components(m.residuals(y, matrix), 3)))


def robust_factors(y, matrix, count=3):
    """Factors of the residuals, tied to the groups by robust regression over features."""
    error, beta = m.residuals(y, matrix), m.least_squares(y, matrix)[0]
    scale = error.std(1) + 0.2 * np.median(error.std(1))
    factors = m.components(error / scale[:, None], count)
    load, target, weights = error @ factors / scale[:, None], beta / scale, np.ones(len(y))
    for _ in range(12):
        slope = np.linalg.lstsq(load * weights[:, None], target * weights)[0]
        left = target - load @ slope
        weights = np.maximum(1 - (left / (6 * np.median(np.abs(left)))) ** 2, 0)
    return m.moderated(y, m.with_covariates(matrix, factors + np.outer(matrix[:, -1], slope)))


def array_weights(y, matrix):
    root = np.ones(len(matrix))
    for _ in range(5):
        scaled = matrix * root[:, None]
        free = 1 - np.diag(scaled @ np.linalg.pinv(scaled))
        squares = m.residuals(y * root, scaled) ** 2
        root = root / np.sqrt(np.nanmean(squares / squares.mean(1, keepdims=True), 0) / free)
        root /= root.mean()
    return m.moderated(y * root, matrix * root[:, None])


def welch(y, matrix):
    x = matrix[:, -1] == 1
    a, b = (y[:, side].var(1, ddof=1) / side.sum() for side in (x, ~x))
    df = (a + b) ** 2 / (a**2 / (x.sum() - 1) + b**2 / ((~x).sum() - 1))
    return m.two_sided((y[:, x].mean(1) - y[:, ~x].mean(1)) / np.sqrt(a + b), df)


def rank_sum(y, matrix):
    x = matrix[:, -1] == 1
    return stats.mannwhitneyu(y[:, x], y[:, ~x], axis=1, method="asymptotic").pvalue


def renormalised(y, matrix):
    """Estimates size factors again without the features that seem to change, as TCC does."""
    logs = m.log_counts(y)
    for _ in range(3):
        stable = ~(m.trended(logs, matrix) < 0.05)
        logs = np.log2(y / m.size_factors(y[stable]) + 0.5)
    return m.trended(logs, matrix)


def well_observed(y, matrix):
    """Tests the observed values of features seen in three quarters of the samples."""
    keep, p = np.isfinite(y).mean(1) >= 0.75, np.full(len(y), np.nan)
    p[keep] = m.moderate(m.weighted_squares(y[keep], matrix, 1.0), np.nanmean(y[keep], 1))
    return p


def cauchy_combination(y, matrix):
    tests = np.clip([m.moderated(y, matrix), rank_sum(y, matrix)], 1e-15, 0.99)
    return stats.cauchy.sf(np.tan((0.5 - tests) * np.pi).mean(0))


def outliers_dropped(y, matrix):
    """Drops values outside Tukey's fences, within each group."""
    y, x = y.copy(), matrix[:, -1] == 1
    for side in (x, ~x):
        part = y[:, side]
        low, high = np.quantile(part, [0.25, 0.75], axis=1, keepdims=True)
        y[:, side] = np.where(np.abs(part - (low + high) / 2) > 2 * (high - low), np.nan, part)
    return m.observed(y, matrix)


def winsorised(y, matrix):
    """Clips each feature over all samples, blind to the groups."""
    low, high = np.quantile(y, [0.05, 0.95], axis=1, keepdims=True)
    return m.moderated(np.clip(y, low, high), matrix)


def group_means_imputed(y, matrix):
    y, x = y.copy(), matrix[:, -1] == 1
    for side in (x, ~x):
        part = y[:, side]
        seen = np.isfinite(part).sum(1, keepdims=True)
        mean = np.where(seen >= 3, np.nansum(part, 1, keepdims=True) / seen, np.nan)
        y[:, side] = np.where(np.isnan(part), mean, part)
    return m.moderated(y, matrix)


def quantiles_by_group(y, matrix):
    y, x = y.copy(), matrix[:, -1] == 1
    for side in (x, ~x):
        part = y[:, side]
        y[:, side] = np.sort(part, axis=0).mean(1)[part.argsort(0).argsort(0)]
    return m.trended(y, matrix)


def pooled_permutations(y, matrix):
    """Compares each t statistic with those of all features under 30 relabellings."""
    rng, x = np.random.default_rng(0), matrix[:, -1] - matrix[:, -1].mean()
    y = y - y.mean(1, keepdims=True)
    y = y / np.linalg.norm(y, axis=1, keepdims=True)
    null = np.abs(y @ np.stack([rng.permutation(x) for _ in range(30)], axis=1))
    null, score = np.sort(null[np.isfinite(null)]), np.abs(y @ x)
    p = (1 + len(null) - np.searchsorted(null, score)) / (1 + len(null))
    return np.where(np.isfinite(score), p, np.nan)


def direction_chosen(y, matrix):
    return m.student(y, matrix) / 2


def variance_function(y, matrix):
    """Weights samples by a pooled regression of squared residuals on the tested variable."""
    squares = m.residuals(y, matrix) ** 2
    free = 1 - np.diag(matrix @ np.linalg.pinv(matrix))
    level = np.nanmean(squares / squares.mean(1, keepdims=True), 0) / free
    root = np.maximum(level - m.residuals(level, matrix), 0.1) ** -0.5
    return m.moderated(y * root, matrix * root[:, None])


def cubic_covariate(y, matrix):
    z = stats.zscore(matrix[:, 1])
    return m.moderated(y, m.with_covariates(matrix, np.column_stack([z**2, z**3])))


def log_covariate(y, matrix):
    return m.moderated(y, m.with_covariates(matrix, np.log(np.maximum(matrix[:, 1], 1e-3))))


def median_split(y, matrix):
    high = matrix[:, 1] > np.median(matrix[:, 1])
    return m.trended(y, m.with_covariates(matrix[:, [0, -1]], high))


def covariate_if_significant(y, matrix):
    """Adjusts a feature only where the covariate survives correction."""
    needed = m.bh(m.moderated(y, matrix[:, [0, 2, 1]])) <= 0.05
    return np.where(needed, m.moderated(y, matrix), m.moderated(y, matrix[:, [0, 2]]))


# Tests that read the sheet


def interaction(y, samples):
    x, mutant = m.treated(samples), (samples["genotype"] == "knockout").to_numpy()
    return m.trended(y, np.column_stack([np.ones(len(x)), x, mutant, x * mutant]))


def responds_in_one(y, samples):
    """Calls an interaction where one genotype responds and the other does not."""
    mutant, matrix = (samples["genotype"] == "knockout").to_numpy(), m.design(samples)
    a, b = (m.trended(y[:, side], matrix[side]) for side in (mutant, ~mutant))
    return np.where(np.maximum(a, b) > 0.05, np.minimum(2 * np.minimum(a, b), 1), 1)


def unit_means(y, samples):
    members = m.dummies(samples, "patient")
    members /= members.sum(0)
    return m.moderated(y @ members, members.T @ m.design(samples))


def consensus_correlation(y, samples):
    """One correlation within patients, shared by all features."""
    members, matrix = m.dummies(samples, "patient"), m.design(samples)
    mean = members / members.sum(0)
    within = m.least_squares(y, members)[2]
    between = m.least_squares(y @ mean, mean.T @ matrix)[2] - within / members.sum(0).mean()
    each = np.clip(between / (between + within), -0.3, 0.99)
    rho = np.clip(np.tanh(np.nanmean(np.arctanh(each))), 0, 0.95)
    root = np.linalg.cholesky(rho * members @ members.T + (1 - rho) * np.eye(len(matrix)))
    whiten = np.linalg.inv(root)
    return m.moderated(y @ whiten.T, whiten @ matrix)


def visits(y, samples):
    members, after = m.dummies(samples, "patient"), (samples["visit"] == "followup").to_numpy()
    matrix = (members / members.sum(0)).T @ m.design(samples)
    return y[:, ~after] @ members[~after], y[:, after] @ members[after], matrix


def change_scores(y, samples):
    before, after, matrix = visits(y, samples)
    return m.moderated(after - before, matrix)


def baseline_adjusted(y, samples):
    before, after, matrix = visits(y, samples)
    a, b = m.residuals(after, matrix), m.residuals(before, matrix)
    slope = (a * b).sum(1) / (b * b).sum(1)
    beta, unscaled, variance, df = m.least_squares(after - slope[:, None] * before, matrix)
    unscaled = unscaled + m.least_squares(before, matrix)[0] ** 2 / (b * b).sum(1)
    return m.moderate((beta, unscaled, variance * df / (df - 1), df - 1))


def all_three_groups(y, samples):
    third = (samples["group"] == "vehicle").to_numpy()
    return m.moderated(y, m.with_covariates(m.design(samples), third))


def third_group_as_prior(y, samples):
    """Uses the third group only to say which features are noisy."""
    third = (samples["group"] == "vehicle").to_numpy()
    return m.moderate(m.least_squares(y[:, ~third], m.design(samples)[~third]), y[:, third].var(1))


def summed(y, samples, unit):
    members = m.dummies(samples, unit)
    return m.trended(m.log_counts(y @ members), (members / members.sum(0)).T @ m.design(samples))


def summed_donors(y, samples):
    return summed(y, samples, "donor")


def summed_lines(y, samples):
    return summed(y, samples, "line")


def summed_within_donors(y, samples):
    key = 2 * m.codes(samples, "donor") + m.treated(samples)
    _, first, code = np.unique(key, return_index=True, return_inverse=True)
    sums = y @ np.eye(len(first))[code]
    return m.trended(m.log_counts(sums), m.design(samples, ["donor"])[first])


def clustered_errors(y, samples):
    """Sandwich errors by donor, with the usual small-sample factor and normal tails."""
    matrix, members = m.design(samples), m.dummies(samples, "donor")
    row, count = np.linalg.pinv(matrix)[-1], members.shape[1]
    variance = (((m.residuals(y, matrix) * row) @ members) ** 2).sum(1) * count / (count - 1)
    return m.two_sided(y @ row / np.sqrt(np.where(variance > 1e-16, variance, np.nan)))
