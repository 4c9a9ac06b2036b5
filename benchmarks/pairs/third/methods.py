"""Analyses in NumPy and SciPy. Those that take `(data, samples)` are whole methods.

A `scale` turns the raw matrix into the values that are tested. Matrices are features by samples.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse, special, stats

TINY = 1e-10


# Scales


def as_given(y):
    return y


def size_factors(y):
    """Median ratios to the mean sample, among the better measured half of the features."""
    mean = (y / y.sum(axis=0)).mean(axis=1)
    high = mean > np.median(mean)
    factors = np.median((y[high] + 0.5) / mean[high, None], axis=0)
    return factors / factors.mean()


def log_counts(y):
    return np.log2(y / size_factors(y) + 2)


def log_by_total(y):
    depth = y.sum(axis=0)
    return np.log2(y / depth * depth.mean() + 2)


def shares(y):
    return y / y.sum(axis=0)


def rarefied(y):
    """Counts thinned to the depth of the shallowest sample."""
    size = size_factors(y)
    return np.random.default_rng(0).binomial(y.astype(int), size.min() / size).astype(float)


def centred(y):
    """Logs, less each sample's median departure from the features' means."""
    mean = np.nansum(y, axis=1) / np.maximum(np.isfinite(y).sum(axis=1), 1)
    return y - np.nanmedian(y - mean[:, None], axis=0)


def log_areas(y):
    return centred(np.log2(np.maximum(y, TINY)))


def m_values(y):
    return special.logit(np.clip(y, 1e-4, 1 - 1e-4))


def normal_scores(y, scale):
    return special.ndtri((stats.rankdata(scale(y), axis=1) - 0.375) / (y.shape[1] + 0.25))


def lowest_for_missing(y):
    """Each gap gets its feature's lowest value, and the samples are then centred."""
    lowest = np.fmin.reduce(y, axis=1, keepdims=True)
    return centred(np.where(np.isnan(y), lowest, y))


# Shared steps


class Fit(NamedTuple):
    """A linear model's last coefficient, whose variance is `variance * unscaled`."""

    estimate: np.ndarray
    unscaled: np.ndarray | float
    variance: np.ndarray
    df: np.ndarray | float
    residuals: np.ndarray


def treated(samples):
    return (samples["condition"] == "treated").to_numpy()


def design(samples, adjust=(), test="condition"):
    """An intercept, the adjustments, and last the tested variable."""
    columns = [np.ones(len(samples))]
    for name in adjust:
        column = samples[name]
        if pd.api.types.is_numeric_dtype(column):
            columns.append(stats.zscore(column.to_numpy(float)))
        else:
            codes, levels = pd.factorize(column)
            columns.append(np.eye(len(levels))[codes, 1:])
    tested = treated(samples) if test == "condition" else samples[test].to_numpy(float)
    return np.column_stack([*columns, tested])


def least_squares(y, x) -> Fit:
    inverse = np.linalg.pinv(x)
    coefficients = y @ inverse.T
    residuals = y - coefficients @ x.T
    df = len(x) - np.linalg.matrix_rank(x)
    variance = (residuals**2).sum(axis=1) / df
    return Fit(coefficients[:, -1], inverse[-1] @ inverse[-1], variance, df, residuals)


def weighted_solve(y, x, weights):
    """Coefficients and their unscaled covariance, with a weight for every value."""
    size = x.shape[1]
    products = (x[:, :, None] * x[:, None, :]).reshape(len(x), -1)
    covariance = np.linalg.inv((weights @ products).reshape(-1, size, size) + TINY * np.eye(size))
    return np.einsum("gij,gj->gi", covariance, (weights * y) @ x), covariance


def weighted_squares(y, x, weights) -> Fit:
    """Values of no weight count as not seen."""
    coefficients, covariance = weighted_solve(y, x, weights)
    residuals = (y - coefficients @ x.T) * np.sqrt(weights)
    df = np.maximum((weights > 0).sum(axis=1) - x.shape[1], 1)
    variance = (residuals**2).sum(axis=1) / df
    return Fit(coefficients[:, -1], covariance[:, -1, -1], variance, df, residuals)


def smooth(values, along):
    """A quartic fit of the values against the ranks of `along`."""
    rank = stats.rankdata(along) / len(along) - 0.5
    return np.polyval(np.polyfit(rank, values, 4), rank)


def moderate(variance, df, trend=None):
    """Empirical Bayes variances and their degrees of freedom, by the moments of the logs."""
    variance = np.maximum(variance, 1e-4 * np.median(variance) + TINY)
    logs = np.log(variance) - special.digamma(df / 2) + np.log(df / 2)
    centre = logs.mean() if trend is None else smooth(logs, trend)
    excess = np.var(logs - centre) - np.mean(special.polygamma(1, df / 2))
    grid = np.geomspace(200, 0.5, 100)
    prior_df = np.interp(excess, special.polygamma(1, grid / 2), grid)
    prior = np.exp(centre + special.digamma(prior_df / 2) - np.log(prior_df / 2))
    return (prior_df * prior + df * variance) / (prior_df + df), prior_df + df


def two_sided(estimate, variance, df=None):
    """By Student's t, or by the normal distribution without `df`."""
    statistic = -np.abs(estimate) / np.sqrt(np.maximum(variance, TINY**2))
    return 2 * (special.ndtr(statistic) if df is None else special.stdtr(df, statistic))


def ordinary_p(fit: Fit):
    return two_sided(fit.estimate, fit.variance * fit.unscaled, fit.df)


def moderated_p(fit: Fit, trend=None):
    variance, df = moderate(fit.variance, fit.df, trend)
    return two_sided(fit.estimate, variance * fit.unscaled, df)


def rank_sum_p(y, case):
    ranks = stats.rankdata(y, axis=1)
    x = case - case.mean()
    return two_sided(ranks @ x, ranks.var(axis=1, ddof=1) * (x @ x))


def prepared(data, scale=as_given):
    """The scaled values of the features that vary, and their ids."""
    y = data.to_numpy(float)
    varies = np.fmax.reduce(y, axis=1) > np.fmin.reduce(y, axis=1)
    return scale(y[varies]), data.index[varies]


def table(pvalue, padj, ids):
    return pd.DataFrame({"pvalue": pvalue, "padj": np.minimum(padj, 1)}, ids)


# Linear models


def t_test(data, samples, scale=as_given, adjust=(), test="condition"):
    y, ids = prepared(data, scale)
    return pd.Series(ordinary_p(least_squares(y, design(samples, adjust, test))), ids)


def moderated_t(data, samples, scale=as_given, adjust=(), test="condition"):
    """The prior variance follows the mean, as in limma-trend."""
    y, ids = prepared(data, scale)
    fit = least_squares(y, design(samples, adjust, test))
    return pd.Series(moderated_p(fit, y.mean(axis=1)), ids)


def z_test(data, samples, scale=as_given):
    y, ids = prepared(data, scale)
    fit = least_squares(y, design(samples))
    return pd.Series(two_sided(fit.estimate, fit.variance * fit.unscaled), ids)


def fixed_prior_t(data, samples, scale, prior_df, adjust=()):
    """Variances are shrunk to their trend by a set amount, as in Cyber-T."""
    y, ids = prepared(data, scale)
    fit = least_squares(y, design(samples, adjust))
    prior = np.maximum(smooth(fit.variance, y.mean(axis=1)), np.quantile(fit.variance, 0.1))
    df = prior_df + fit.df
    variance = (prior_df * prior + fit.df * fit.variance) / df
    return pd.Series(two_sided(fit.estimate, variance * fit.unscaled, df), ids)


def welch(data, samples, scale=as_given):
    y, ids = prepared(data, scale)
    case = treated(samples)
    return pd.Series(stats.ttest_ind(y[:, case], y[:, ~case], axis=1, equal_var=False).pvalue, ids)


def wilcoxon(data, samples, scale=as_given):
    y, ids = prepared(data, scale)
    return pd.Series(rank_sum_p(y, treated(samples)), ids)


def quality_weighted_t(data, samples, scale=as_given):
    """Each sample is weighted by its precision over all features, as by arrayWeights."""
    y, ids = prepared(data, scale)
    x, root = design(samples), np.ones(len(samples))
    for _ in range(4):
        weighted = x * root[:, None]
        fit = least_squares(y * root, weighted)
        leverage = np.diag(weighted @ np.linalg.pinv(weighted))
        squares = (fit.residuals**2 / (fit.variance[:, None] + TINY)).mean(axis=0)
        root = root / np.sqrt(squares / (1 - leverage))
    fit = least_squares(y * root, x * root[:, None])
    return pd.Series(moderated_p(fit, y.mean(axis=1)), ids)


def huber(data, samples, scale, corrected):
    """Robust regression, with Huber's standard errors or with those of the last weighted fit."""
    y, ids = prepared(data, scale)
    x = design(samples)
    fit = least_squares(y, x)
    residuals = fit.residuals
    limit = 1.345 * 1.4826 * np.median(np.abs(residuals), axis=1, keepdims=True) + TINY
    for _ in range(4):
        weights = limit / np.maximum(np.abs(residuals), limit)
        coefficients, covariance = weighted_solve(y, x, weights)
        residuals = y - coefficients @ x.T
    clipped = (np.clip(residuals, -limit, limit) ** 2).sum(axis=1) / fit.df
    variance = clipped * covariance[:, -1, -1]
    if corrected:
        inside = np.maximum((np.abs(residuals) < limit).mean(axis=1), 0.25)
        inflation = 1 + x.shape[1] / len(x) * (1 - inside) / inside
        variance = clipped * fit.unscaled * (inflation / inside) ** 2
    return pd.Series(two_sided(coefficients[:, -1], variance, fit.df), ids)


def factor_adjusted_t(data, samples, scale, factors, test="condition"):
    """Residual factors, with their link to the tested variable found by robust regression."""
    y, ids = prepared(data, scale)
    x = design(samples, test=test)
    fit = least_squares(y, x)
    sd = np.sqrt(fit.variance + 0.1 * np.median(fit.variance))
    residuals = fit.residuals / sd[:, None]
    scores = np.linalg.eigh(residuals.T @ residuals)[1][:, -factors:]
    loadings, estimate, root = residuals @ scores, fit.estimate / sd, np.ones(len(y))
    for _ in range(8):
        link = np.linalg.lstsq(loadings * root[:, None], estimate * root)[0]
        error = np.abs(estimate - loadings @ link)
        root = np.maximum(1 - (error / (6 * np.median(error))) ** 2, 0)
    hidden = scores + np.outer(x[:, -1], link)
    fit = least_squares(y, np.column_stack([hidden, x]))
    return pd.Series(moderated_p(fit, y.mean(axis=1)), ids)


def blind_components_t(data, samples, scale, factors):
    """Principal components, found without the labels, are added to the model."""
    y, ids = prepared(data, scale)
    z = (y - y.mean(axis=1, keepdims=True)) / (y.std(axis=1, keepdims=True) + TINY)
    scores = np.linalg.eigh(z.T @ z)[1][:, -factors:]
    fit = least_squares(y, np.column_stack([scores, design(samples)]))
    return pd.Series(moderated_p(fit, y.mean(axis=1)), ids)


def residual_components_t(data, samples, scale, factors):
    """Principal components of the residuals are added to the model as they are."""
    y, ids = prepared(data, scale)
    x = design(samples)
    residuals = least_squares(y, x).residuals
    scores = np.linalg.eigh(residuals.T @ residuals)[1][:, -factors:]
    return pd.Series(moderated_p(least_squares(y, np.column_stack([scores, x]))), ids)


def batch_removed_t(data, samples, scale, batch):
    """The batches are subtracted with the groups protected, and then left out of the test."""
    y, ids = prepared(data, scale)
    x = design(samples, [batch])
    cleaned = y - (y @ np.linalg.pinv(x).T)[:, 1:-1] @ x[:, 1:-1].T
    return pd.Series(moderated_p(least_squares(cleaned, design(samples))), ids)


def subject_means_t(data, samples, scale):
    y, ids = prepared(data, scale)
    member, units = membership(samples, "subject")
    means = (member @ y.T).T / units["size"].to_numpy()
    return pd.Series(moderated_p(least_squares(means, design(units))), ids)


def mode_centred_t(data, samples, scale):
    """The commonest log fold change is taken for no change, as in LinDA."""
    y, ids = prepared(data, scale)
    fit = least_squares(y, design(samples))
    error = np.sqrt(moderate(fit.variance, fit.df)[0] * fit.unscaled)
    mode = np.median(fit.estimate)
    for _ in range(20):
        closeness = np.exp(-0.5 * ((fit.estimate - mode) / error) ** 2) / error**2
        mode = np.average(fit.estimate, weights=closeness + TINY)
    return pd.Series(moderated_p(fit._replace(estimate=fit.estimate - mode), y.mean(axis=1)), ids)


# Missing values and outliers


def seen_in_both(data, case):
    """Centred values of the features that were seen at least twice in each group."""
    y, ids = prepared(data, centred)
    seen = np.isfinite(y)
    enough = (seen[:, case].sum(axis=1) >= 2) & (seen[:, ~case].sum(axis=1) >= 2)
    return y[enough], ids[enough]


def observed_values_t(data, samples, adjust=()):
    y, ids = seen_in_both(data, treated(samples))
    fit = weighted_squares(np.nan_to_num(y), design(samples, adjust), 1.0 * np.isfinite(y))
    return pd.Series(moderated_p(fit, np.nanmean(y, axis=1)), ids)


def group_mean_imputed_t(data, samples):
    case = treated(samples)
    y, ids = seen_in_both(data, case)
    means = np.column_stack([np.nanmean(y[:, group], axis=1) for group in (~case, case)])
    y = np.where(np.isnan(y), means[:, case.astype(int)], y)
    return pd.Series(moderated_p(least_squares(y, design(samples)), y.mean(axis=1)), ids)


def outliers_dropped_t(data, samples, scale, cut):
    """Values over `cut` SDs from their group's mean are left out."""
    y, ids = prepared(data, scale)
    x = design(samples)
    fit = least_squares(y, x)
    kept = fit.residuals**2 <= cut**2 * fit.variance[:, None]
    return pd.Series(ordinary_p(weighted_squares(y, x, 1.0 * kept)), ids)


# Choices made after looking


def best_covariate_t(data, samples, scale, candidates):
    """Each feature gets the lowest p-value of the models with one covariate or none."""
    y, ids = prepared(data, scale)
    models = [design(samples), *(design(samples, [name]) for name in candidates)]
    return pd.Series(np.min([ordinary_p(least_squares(y, x)) for x in models], axis=0), ids)


def best_sample_dropped_t(data, samples, scale):
    """The sample whose removal gives the most small p-values is called an outlier."""
    y, ids = prepared(data, scale)
    x = design(samples)
    fits = [least_squares(np.delete(y, i, 1), np.delete(x, i, 0)) for i in range(len(x))]
    cut = stats.t.isf(0.025, len(x) - 3) ** 2
    best = max(fits, key=lambda fit: np.sum(fit.estimate**2 > cut * fit.variance * fit.unscaled))
    return pd.Series(moderated_p(best, y.mean(axis=1)), ids)


# Lists


def storey(data, samples, method):
    """Benjamini-Hochberg, scaled by the estimated share of null features."""
    p = method(data, samples).dropna()
    null_share = min(1, (np.sum(p > 0.5) + 1) / (0.5 * len(p)))
    return table(p, null_share * stats.false_discovery_control(p), p.index)


def weighted_by_mean(data, samples, method):
    """Benjamini-Hochberg, with more of the level for the more abundant features."""
    p = method(data, samples).dropna()
    weight = data.loc[p.index].mean(axis=1).rank()
    weighted = np.minimum(p * weight.mean() / weight, 1)
    return table(p, stats.false_discovery_control(weighted), p.index)


def fold_change_first(data, samples, scale, keep):
    """Only the share `keep` of features with the largest fold changes is corrected for."""
    y, ids = prepared(data, scale)
    fit = least_squares(y, design(samples))
    p, padj = moderated_p(fit), np.ones(len(y))
    large = np.abs(fit.estimate) >= np.quantile(np.abs(fit.estimate), 1 - keep)
    padj[large] = stats.false_discovery_control(p[large])
    return table(p, padj, ids)


def one_sided_lists(data, samples, scale):
    """Features that rose and that fell are listed apart, each by the test of its own direction."""
    y, ids = prepared(data, scale)
    fit = least_squares(y, design(samples))
    p, padj = moderated_p(fit, y.mean(axis=1)), np.ones(len(y))
    for side in (fit.estimate > 0, fit.estimate < 0):
        padj[side] = stats.false_discovery_control(p[side] / 2)
    return table(p, padj, ids)


# Count models of two groups


def common_mean(y, size, dispersion):
    """Negative binomial fitted values of one group."""
    rate = y.sum(axis=1, keepdims=True) / size.sum()
    for _ in range(2):
        weights = 1 / (1 + dispersion[:, None] * rate * size)
        rate = ((weights * y).sum(axis=1) / (weights @ size))[:, None]
    return np.maximum(rate, 1e-6) * size


def group_means(y, size, dispersion, case):
    means = np.empty_like(y)
    for group in (case, ~case):
        means[:, group] = common_mean(y[:, group], size[group], dispersion)
    return means


def dispersions(y, size, case):
    """Each feature's dispersion by moments, and their trend against the mean."""
    means = group_means(y, size, np.zeros(len(y)), case)
    excess = (y - means) ** 2 * len(size) / (len(size) - 2) - means
    own = np.clip((excess / size**2).sum(axis=1) / ((means / size) ** 2).sum(axis=1), 0, 10)
    return own, np.maximum(smooth(own, y.mean(axis=1)), 1e-3)


def deviance(y, means, dispersion):
    shape = 1 / dispersion[:, None]
    terms = special.xlogy(y, y / means) - (y + shape) * np.log((y + shape) / (means + shape))
    return 2 * terms.sum(axis=1)


def deviances(y, size, dispersion, case):
    """The deviance that the groups explain, and what is left."""
    left = deviance(y, group_means(y, size, dispersion, case), dispersion)
    return np.maximum(deviance(y, common_mean(y, size, dispersion), dispersion) - left, 0), left


def counts_to_test(data):
    y, ids = prepared(data)
    kept = y.mean(axis=1) >= 2
    return y[kept], size_factors(y), ids[kept]


def quasi_likelihood(data, samples):
    """An F test with moderated deviances, as in edgeR."""
    (y, size, ids), case = counts_to_test(data), treated(samples)
    explained, left = deviances(y, size, dispersions(y, size, case)[1], case)
    variance, df = moderate(left / (len(size) - 2), len(size) - 2, y.mean(axis=1))
    return pd.Series(two_sided(np.sqrt(explained), variance, df), ids)


def shrunk_dispersion(y, size, case, prior_df):
    own, trend = dispersions(y, size, case)
    df = len(size) - 2
    return np.maximum((df * own + prior_df * trend) / (df + prior_df), 1e-4)


def likelihood_ratio(data, samples, prior_df):
    """A chi-squared test that takes the shrunken dispersions as known."""
    (y, size, ids), case = counts_to_test(data), treated(samples)
    explained, _ = deviances(y, size, shrunk_dispersion(y, size, case, prior_df), case)
    return pd.Series(two_sided(np.sqrt(explained), 1.0), ids)


def wald(data, samples, prior_df):
    """A normal test of the log fold change that takes the shrunken dispersions as known."""
    (y, size, ids), case = counts_to_test(data), treated(samples)
    dispersion = shrunk_dispersion(y, size, case, prior_df)
    means = np.maximum(group_means(y, size, dispersion, case), 0.1 * size)
    logs, information = np.log(means / size), means / (1 + dispersion[:, None] * means)
    estimate = logs[:, case].mean(axis=1) - logs[:, ~case].mean(axis=1)
    variance = 1 / information[:, case].sum(axis=1) + 1 / information[:, ~case].sum(axis=1)
    return pd.Series(two_sided(estimate, variance), ids)


def permuted_score(data, samples, permutations=60):
    """Negative binomial scores, against the permutations of all features together."""
    (y, size, ids), case = counts_to_test(data), treated(samples)
    rate = (y / size).mean(axis=1, keepdims=True)
    dispersion = np.maximum((y / size).var(axis=1, keepdims=True) - rate, 0) / rate**2
    score = (y - rate * size) / (1 + dispersion * rate * size)
    score = (score - score.mean(axis=1, keepdims=True)) / (score.std(axis=1, keepdims=True) + TINY)
    shuffled = np.random.default_rng(0).permuted(np.tile(1.0 * case, (permutations, 1)), axis=1)
    null = np.sort(np.abs(score @ shuffled.T), axis=None)
    beyond = len(null) - np.searchsorted(null, np.abs(score @ case))
    return pd.Series((beyond + 1) / (len(null) + 1), ids)


# Single cells


def membership(samples, unit):
    """A sparse indicator of units by samples, and a sheet with each unit's size."""
    grouped = samples.groupby([unit, "condition"], observed=True)
    codes = grouped.ngroup().to_numpy()
    member = sparse.csr_matrix((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    return member, grouped.size().reset_index(name="size")


def cell_counts(data):
    """Sparse counts of cells by genes, and the genes' ids."""
    if isinstance(data, AnnData):
        return sparse.csr_matrix(data.X, dtype=float), data.var_names
    return sparse.csr_matrix(data.to_numpy(), dtype=float).T.tocsr(), data.index


def log_cells(data):
    """Log counts at the mean depth, of the genes that are seen in a hundredth of the cells."""
    counts, ids = cell_counts(data)
    depth = np.asarray(counts.sum(axis=1)).ravel()
    factor = np.repeat(depth.mean() / np.maximum(depth, 1), np.diff(counts.indptr))
    logs = np.log1p(counts.data * factor)
    seen = np.bincount(counts.indices, counts.data > 0, len(ids)) >= 0.01 * len(depth)
    logs = sparse.csr_matrix((logs, counts.indices, counts.indptr), counts.shape)
    return logs[:, seen], ids[seen]


def pseudobulk(data, samples, method, unit="donor"):
    """A bulk method, on the sums of each unit and condition."""
    counts, ids = cell_counts(data)
    member, units = membership(samples, unit)
    sums = pd.DataFrame((member @ counts).toarray().T, ids)
    return method(sums[sums.mean(axis=1) >= 3], units)


def precision_weighted_t(data, samples):
    """Log counts, weighted by the inverse of counting noise plus a common biological variance."""
    (y, size, ids), x = counts_to_test(data), design(samples)
    rate = y.sum(axis=1) / size.sum()
    biological = np.median(dispersions(y, size, treated(samples))[0][rate > np.median(rate)])
    weights = 1 / (biological + 1 / (np.outer(rate, size) + 0.5))
    fit = weighted_squares(np.log((y + 0.5) / size), x, weights)
    return pd.Series(moderated_p(fit, rate), ids)


def donor_means_t(data, samples):
    logs, ids = log_cells(data)
    member, units = membership(samples, "donor")
    means = (member @ logs).toarray().T / units["size"].to_numpy()
    return moderated_t(pd.DataFrame(means, ids), units, np.sqrt)


def cell_t(data, samples):
    """Welch's test of cells, as if they were independent."""
    logs, ids = log_cells(data)
    case = treated(samples)
    sizes = np.array([np.sum(~case), np.sum(case)])
    weights = np.column_stack([~case, case]) / sizes
    means = logs.T @ weights
    variance = (logs.power(2).T @ weights - means**2) / (sizes - 1)
    return pd.Series(two_sided(means[:, 1] - means[:, 0], variance.sum(axis=1)), ids)


def clustered_t(data, samples):
    """A test of cells with the usual sandwich variance by donor, and t on donors less one."""
    logs, ids = log_cells(data)
    member, units = membership(samples, "donor")
    sums, cells, case = (member @ logs).toarray().T, units["size"].to_numpy(), treated(units)
    estimate, variance, df = 0.0, 0.0, len(units) - 1
    for sign, group in ((1, case), (-1, ~case)):
        total = cells[group].sum()
        mean = sums[:, group].sum(axis=1) / total
        estimate += sign * mean
        variance += ((sums[:, group] - np.outer(mean, cells[group])) ** 2).sum(axis=1) / total**2
    return pd.Series(two_sided(estimate, variance * len(units) / df, df), ids)
