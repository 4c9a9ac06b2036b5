"""Analyses. `analyze` applies the steps of `scales` and then one of the tests below."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import digamma, log_ndtr, ndtr, polygamma, stdtr
from scipy.stats import false_discovery_control, rankdata

from .scales import codes, log_counts, log_totals, size_factors


def analyze(data, samples, test, steps=(), listing=None, **settings):
    y = data.to_numpy(float)
    with np.errstate(all="ignore"):
        for step in steps:
            y = step(y, samples)
        usable = np.fmax.reduce(y, axis=1) > np.fmin.reduce(y, axis=1)
        y, ids = y[usable], data.index[usable]
        if test is spike_adjusted:
            settings["controls"] = ids.astype(str).str.startswith("spike")
        p = test(y, samples, **settings)
        tested = np.isfinite(p)
        table = pd.DataFrame({"pvalue": np.clip(p[tested], 0, 1)}, ids[tested])
        if listing:
            table["padj"] = listing(table["pvalue"].to_numpy(), y[tested], samples)
    return table


# Linear models


class Fit(NamedTuple):
    estimate: np.ndarray
    unscaled: np.ndarray
    variance: np.ndarray
    df: np.ndarray
    residuals: np.ndarray


def model(samples, adjust=(), tested="group"):
    """The model matrix, with the tested column last."""
    parts = [np.ones(len(samples))]
    for name in (*adjust, tested):
        if pd.api.types.is_numeric_dtype(samples[name]):
            values = samples[name].to_numpy(float)
            parts.append((values - values.mean()) / values.std())
        else:
            levels = codes(samples, name)
            parts.extend(levels == each for each in range(levels.max(), 0, -1))
    return np.column_stack(parts)


def inverse(design, weights):
    k = design.shape[1]
    products = (design[:, :, None] * design[:, None, :]).reshape(-1, k * k)
    return np.linalg.inv((weights @ products).reshape(-1, k, k) + 1e-9 * np.eye(k))


def fit(y, design, weights=None):
    """Least squares on the values that are present."""
    seen = np.isfinite(y)
    if weights is None and seen.all():
        solver = np.linalg.pinv(design)
        beta = y @ solver.T
        weights, unscaled = 1.0, np.full(len(y), solver[-1] @ solver[-1])
    else:
        weights, y = seen * (1.0 if weights is None else weights), np.where(seen, y, 0)
        covariance = inverse(design, weights)
        beta = np.einsum("fij,fj->fi", covariance, (weights * y) @ design)
        unscaled = np.where(covariance[:, -1, -1] < 1e6, covariance[:, -1, -1], np.nan)
    residuals, df = y - beta @ design.T, seen.sum(1) - np.linalg.matrix_rank(design)
    df = np.where((df > 0) & np.isfinite(unscaled), df, np.nan)
    return Fit(beta[:, -1], unscaled, (weights * residuals**2).sum(1) / df, df, residuals)


def curve(x, y, at):
    """A running mean of y along x."""
    bins = np.array_split(np.argsort(x), min(12, len(x)))
    return np.interp(at, [x[b].mean() for b in bins], [y[b].mean() for b in bins])


def squeeze(variance, df, along=None, prior=None):
    """Smyth's empirical Bayes variances, and their degrees of freedom."""
    df = np.broadcast_to(df, variance.shape)
    ok = variance > 1e-12
    logs = np.log(variance[ok]) - digamma(df[ok] / 2) + np.log(df[ok] / 2)
    centre = np.full(len(df), logs.mean()) if along is None else curve(along[ok], logs, along)
    if prior is None:
        values, counts = np.unique(df[ok], return_counts=True)
        excess = np.var(logs - centre[ok]) - np.average(polygamma(1, values / 2), weights=counts)
        grid = np.geomspace(500, 0.5, 60)
        prior = np.interp(excess, polygamma(1, grid / 2), grid)
    target = np.exp(centre + digamma(prior / 2) - np.log(prior / 2))
    return (prior * target + df * variance) / (prior + df), prior + df


def two_sided(t, df):
    return 2 * stdtr(df, -np.abs(t))


def moderate(found, along=None, prior=None):
    variance, df = squeeze(found.variance, found.df, along, prior)
    return two_sided(found.estimate / np.sqrt(variance * found.unscaled), df)


def plain(found):
    return two_sided(found.estimate / np.sqrt(found.variance * found.unscaled), found.df)


def student(y, samples, **design):
    return plain(fit(y, model(samples, **design)))


def moderated(y, samples, trend=False, prior=None, **design):
    return moderate(fit(y, model(samples, **design)), y.mean(1) if trend else None, prior)


def compared_only(y, samples):
    keep = samples["group"].isin(["control", "treated"]).to_numpy()
    return moderated(y[:, keep], samples[keep])


def welch(y, samples):
    a, b = (y[:, codes(samples) == each] for each in (0, 1))
    va, vb = (part.var(1, ddof=1) / part.shape[1] for part in (a, b))
    df = (va + vb) ** 2 / (va**2 / (a.shape[1] - 1) + vb**2 / (b.shape[1] - 1))
    return two_sided((b.mean(1) - a.mean(1)) / np.sqrt(va + vb), df)


def wilcoxon(y, samples):
    ranks, x = rankdata(y, axis=1), codes(samples)
    x = x - x.mean()
    return 2 * ndtr(-np.abs(ranks @ x) / np.sqrt(ranks.var(1, ddof=1) * (x @ x)))


def sandwich(y, samples, **design):
    """HC3 standard errors."""
    design = model(samples, **design)
    solver, found = np.linalg.pinv(design), fit(y, design)
    weights = (solver[-1] / (1 - np.diag(design @ solver))) ** 2
    df = weights.sum() ** 2 / (weights**2).sum()
    return two_sided(found.estimate / np.sqrt(found.residuals**2 @ weights), df)


def huber(y, samples):
    """Huber's regression, with his corrected standard error."""
    x = codes(samples)
    member, n = np.eye(2)[x], len(x)
    centre = np.column_stack([np.median(y[:, x == each], axis=1) for each in (0, 1)])
    bound = 2 * np.median(np.abs(y - centre[:, x]), axis=1, keepdims=True)
    for _ in range(8):
        centre += np.clip(y - centre[:, x], -bound, bound) @ member / member.sum(0) * 1.2
    residuals = y - centre[:, x]
    inside = (np.abs(residuals) < bound).mean(1)
    variance = (np.clip(residuals, -bound, bound) ** 2).sum(1) / (n - 2) / inside**2
    variance *= (1 + 2 / n * (1 - inside) / inside) ** 2 * (1 / member.sum(0)).sum()
    return two_sided((centre[:, 1] - centre[:, 0]) / np.sqrt(variance), n * inside - 2)


def array_weighted(y, samples):
    """Each sample is weighted by its precision over all features."""
    design, weights = model(samples), np.ones(y.shape[1])
    for _ in range(6):
        root = np.sqrt(weights)
        scaled = design * root[:, None]
        found = fit(y * root, scaled)
        share = np.nanmean(found.residuals**2 / found.variance[:, None], axis=0)
        weights *= (1 - np.diag(scaled @ np.linalg.pinv(scaled))) / share
    root = np.sqrt(weights / weights.mean())
    return moderate(fit(y * root, design * root[:, None]))


def mode_centred(y, samples):
    """Takes the commonest effect as the compositional bias, as LinDA does."""
    found = fit(y, model(samples))
    error, mode = np.sqrt(found.variance * found.unscaled), np.median(found.estimate)
    for _ in range(20):
        kernel = np.exp(-0.5 * ((found.estimate - mode) / np.median(error)) ** 2)
        mode = np.average(found.estimate, weights=kernel)
    return two_sided((found.estimate - mode) / error, found.df)


def pooled_permutation(y, samples, rounds=40):
    """The null pools all features' t statistics over relabellings."""
    x, rng = codes(samples), np.random.default_rng(0)
    labels = np.column_stack([x, *(rng.permutation(x) for _ in range(rounds))]) - x.mean()
    r = np.abs(y @ labels) / y.std(1, keepdims=True)
    null = np.sort(r[:, 1:], axis=None)
    return (1 + null.size - np.searchsorted(null, r[:, 0] - 1e-9)) / (1 + null.size)


def tobit(y, samples):
    """A likelihood ratio for a normal that is censored at the smallest value seen."""
    limit, x = np.nanmin(y), codes(samples)
    seen, z = np.isfinite(y), np.nan_to_num(y - limit)

    def likelihood(member):
        size, count, total = member.sum(0), seen @ member, z @ member
        squares, lost = z**2 @ member, size - count
        mean, sd = total / size, z.std(1, keepdims=True)
        for _ in range(30):
            cut = -mean / sd
            mills = np.exp(-(cut**2) / 2 - log_ndtr(cut)) / np.sqrt(2 * np.pi)
            second = squares + lost * (mean**2 + sd**2 - sd * mean * mills)
            mean = (total + lost * (mean - sd * mills)) / size
            sd = np.sqrt((second - size * mean**2).sum(1, keepdims=True) / len(x))
        misfit = (squares - 2 * mean * total + count * mean**2) / (2 * sd**2)
        return (lost * log_ndtr(-mean / sd) - count * np.log(sd) - misfit).sum(1)

    ratio = 2 * np.maximum(likelihood(np.eye(2)[x]) - likelihood(np.ones((len(x), 1))), 0)
    n = np.where(seen.sum(1) >= 6, seen.sum(1), np.nan)
    return two_sided(np.sqrt((n - 2) * np.expm1(ratio / n)), n - 2)


def interaction(y, samples):
    main = model(samples, ["genotype"])
    return moderate(fit(y, np.c_[main, main[:, 1] * main[:, 2]]), y.mean(1))


def one_genotype_only(y, samples):
    """Reports the smaller p-value when only one genotype shows a response."""
    mutant = codes(samples, "genotype") == 1
    low, high = np.sort([moderated(y[:, k], samples[k], trend=True) for k in (mutant, ~mutant)], 0)
    return np.where(high > 0.05, np.minimum(2 * low, 1), 1.0)


def age_halves(y, samples):
    older = pd.Categorical(samples["age"] > samples["age"].median())
    return moderated(y, samples.assign(older=older), adjust=["older"])


def best_of_five(y, samples):
    """The smallest p-value among t-tests on raw and logged values, two cuts, and a rank test."""
    cuts = 1.0 * (y > np.quantile(y, [0.5, 0.75], axis=1, keepdims=True))
    tried = [student(each, samples) for each in (y, np.log(y), *cuts)]
    return np.fmin.reduce([*tried, wilcoxon(y, samples)])


# Hidden factors


def leading(y, count):
    """The first principal components of the rows, one column each."""
    return np.linalg.eigh(y.T @ y)[1][:, -count:]


def standardised(y):
    return (y - y.mean(1, keepdims=True)) / y.std(1, keepdims=True)


def factor_adjusted(y, samples, count=2):
    """Factors come from the residuals, and their lean on the groups from a robust regression."""
    design = model(samples)
    found = fit(y, design)
    factors = leading(found.residuals / np.sqrt(found.variance + 1e-12)[:, None], count)
    rest = fit(y, np.c_[factors, design])
    error = np.sqrt(rest.variance + 1e-12)
    loadings, z = y @ factors / error[:, None], found.estimate / error
    weights = np.ones(len(y))
    for step in range(16):
        lean = np.linalg.solve((loadings.T * weights) @ loadings, loadings.T @ (weights * z))
        gap = np.abs(z - loadings @ lean)
        gap /= 1.48 * np.median(gap)
        weights = 1 / np.maximum(gap, 1) if step < 8 else np.maximum(1 - (gap / 4) ** 2, 0) ** 2
    return moderate(fit(y, np.c_[factors + np.outer(design[:, -1], lean), design]))


def residual_components(y, samples, count=2):
    """Components of the residuals go in as covariates, as if they had been measured."""
    design = model(samples)
    return moderate(fit(y, np.c_[leading(fit(y, design).residuals, count), design]))


def spike_adjusted(y, samples, controls):
    factors = leading(standardised(y[controls] if controls.sum() > 2 else y), 2)
    return np.where(controls, np.nan, moderate(fit(y, np.c_[factors, model(samples)])))


# Counts


def voom(y, samples, **design):
    design, size = model(samples, **design), size_factors(y)
    logs = np.log2((y + 0.5) / size)
    found = fit(logs, design)
    root = curve(logs.mean(1), found.variance**0.25, logs - found.residuals + np.log2(size))
    return moderate(fit(logs, design, root**-4))


def count_glm(y, samples, dispersion):
    """A negative binomial Wald test. The dispersion is each gene's own, common, or zero."""
    x, size = codes(samples), size_factors(y)
    member = np.eye(2)[x]
    rate = (y / size @ member + 0.25) / member.sum(0)
    mean = rate[:, x] * size
    phi = np.maximum((((y - mean) ** 2 - mean) / mean**2).sum(1) / (len(x) - 2), 1e-4)
    phi = {"own": phi[:, None], "common": np.mean(phi), "zero": 0}[dispersion]
    variance = (1 / (mean / (1 + phi * mean) @ member)).sum(1)
    return 2 * ndtr(-np.abs(np.log(rate[:, 1] / rate[:, 0])) / np.sqrt(variance))


# Repeated measures


def totals(y, samples, columns):
    """Sums over the samples that agree in the columns, with their sheet and their number."""
    keys = np.column_stack([codes(samples, name) for name in columns])
    _, first, cell = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    member = np.eye(len(first))[cell.ravel()]
    return y @ member, samples.iloc[first], member.sum(0)


def pseudobulk(y, samples, unit):
    sums, sheet, _ = totals(y, samples, [unit, "group"])
    return moderated(log_counts(sums, sheet), sheet, trend=True)


def cells_within_donors(y, samples):
    return student(log_totals(y, samples), samples, adjust=["donor"])


def consensus_correlation(y, samples):
    """Generalised least squares with one within-subject correlation for every feature."""
    design, subject = model(samples), codes(samples, "subject")
    values, vectors = np.linalg.eigh((subject[:, None] == subject).astype(float))
    y, design = y @ vectors, vectors.T @ design
    grid, scores, fits = np.linspace(0, 0.9, 10), [], []
    for rho in grid:
        root = (1 - rho + rho * values) ** -0.5
        scaled = design * root[:, None]
        found = fit(y * root, scaled)
        penalty = np.linalg.slogdet(scaled.T @ scaled)[1] - 2 * np.log(root).sum()
        scores.append(np.nanmean(found.df * np.log(found.variance + 1e-12)) + penalty)
        fits.append(found)
    return moderate(fits[np.argmin(scores)])


# Lists


def storey(p, y, samples):
    return false_discovery_control(p) * min((1 + np.sum(p > 0.5)) / (0.5 * len(p)), 1)


def abundance_weighted(p, y, samples):
    """Weighted Benjamini-Hochberg, with weights that rise with the overall mean."""
    weights = rankdata(y.mean(1)) ** 2
    return false_discovery_control(np.minimum(p * weights.mean() / weights, 1))


def fold_change_first(p, y, samples):
    """Corrects only among the fifth of the features with the largest differences."""
    change = np.abs(fit(y, model(samples)).estimate)
    keep, adjusted = change >= np.quantile(change, 0.8), np.ones(len(p))
    adjusted[keep] = false_discovery_control(p[keep])
    return adjusted


def step_up_in_blocks(p, y, samples):
    """Corrects each run of 20 features by itself, as if by pathway, and merges the lists."""
    padded = np.r_[p, np.ones(-len(p) % 20)].reshape(-1, 20)
    return false_discovery_control(padded, axis=1).ravel()[: len(p)]
