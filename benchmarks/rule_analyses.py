"""Analyses of decision rules as a user would write them: sound ones, and ones with known faults."""

from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from calibrant.methods.protocol import Identity
from calibrant.methods.table import Tables
from calibrant.simulate.bulk import bulk


def row(estimate: float, half: float = np.nan) -> pd.DataFrame:
    ends = {"ci_low": estimate - half, "ci_high": estimate + half}
    return pd.DataFrame({"estimate": estimate, **ends}, ["rule"])


def _labels(samples: pd.DataFrame) -> Any:
    column = samples[samples.attrs["test"]]
    return np.asarray(column.cat.codes if hasattr(column, "cat") else column, float)


def _logs(data: pd.DataFrame, genes: Any, normalise: bool = True) -> Any:
    """Counts become log2 counts, scaled by the median of ratios."""
    values = data.to_numpy()
    chosen = values[data.index.get_indexer(genes)]
    if values.dtype.kind != "i":
        return chosen
    logs = np.log(values[values.min(axis=1) > 0])
    sizes = np.exp(np.median(logs - logs.mean(axis=1, keepdims=True), axis=0))
    return np.log2(chosen / sizes**normalise + 0.5)


def _matrix(samples: pd.DataFrame, adjust: bool = True) -> Any:
    columns = samples[list(samples.attrs["adjust"]) if adjust else []]
    fixed = [pd.get_dummies(columns, drop_first=True)] if columns.shape[1] else []
    return np.column_stack([np.ones(len(samples)), *fixed, _labels(samples)]).astype(float)


def _fit(matrix: Any, score: Any) -> tuple[float, float]:
    inverse, df = np.linalg.pinv(matrix), len(matrix) - np.linalg.matrix_rank(matrix)
    residuals = score - matrix @ (inverse @ score)
    error = np.sqrt(residuals @ residuals / df * (inverse[-1] @ inverse[-1]))
    return inverse[-1] @ score, special.stdtrit(df, 0.975) * error


def linear(
    data: Any, samples: Any, genes: Any, times: float = 1, width: float = 1, **faults: bool
) -> pd.DataFrame:
    """Least squares on each sample's mean log value. The defaults are sound."""
    score = _logs(data, genes, not faults.get("unnormalised")).mean(axis=0)
    estimate, half = _fit(_matrix(samples, not faults.get("unadjusted")), times * score)
    return row(abs(estimate) if faults.get("unsigned") else estimate, width * half)


def welch(data: Any, samples: Any, genes: Any, unit: str | None = None) -> pd.DataFrame:
    table = pd.DataFrame({"score": _logs(data, genes).mean(axis=0), "x": _labels(samples)})
    if unit:
        table = table.groupby(samples[unit].to_numpy()).mean()
    groups = (table.score[table.x == level] for level in (1, 0))
    low, high = stats.ttest_ind(*groups, equal_var=False).confidence_interval()
    return row((low + high) / 2, (high - low) / 2)


def moderated(data: Any, samples: Any, genes: Any) -> pd.DataFrame:
    """One gene's least squares, with its variance shrunk towards that of the 100 most like it."""
    logs, matrix = _logs(data, data.index), _matrix(samples)
    inverse, df = np.linalg.pinv(matrix), len(matrix) - matrix.shape[1]
    variances = ((logs - logs @ (matrix @ inverse)) ** 2).sum(axis=1) / df
    own, means = data.index.get_loc(genes[0]), logs.mean(axis=1)
    peers = np.log(variances[np.argsort(np.abs(means - means[own]))[:100]] + 1e-9)
    halves = np.geomspace(0.5, 500, 200)
    excess = peers.var() - special.polygamma(1, df / 2)
    half = halves[np.abs(special.polygamma(1, halves) - excess).argmin()]
    bias = [special.digamma(each) - np.log(each) for each in (half, df / 2)]
    prior = np.exp(peers.mean() + bias[0] - bias[1])
    variance = (2 * half * prior + df * variances[own]) / (2 * half + df)
    error = np.sqrt(variance * (inverse[-1] @ inverse[-1]))
    return row(inverse[-1] @ logs[own], special.stdtrit(df + 2 * half, 0.975) * error)


def weighted(data: Any, samples: Any, genes: Any, width: float = 1) -> pd.DataFrame:
    """Weighted least squares. A sample's variance is found from its residuals in all genes."""
    logs, matrix = _logs(data, data.index), _matrix(samples)
    root = np.ones(len(samples))
    for _ in range(5):
        basis = np.linalg.qr(matrix * root[:, None])[0]
        squares = (logs * root - (logs * root) @ basis @ basis.T) ** 2
        squares /= squares.mean(axis=1, keepdims=True) + 1e-12
        root /= np.sqrt(squares.mean(axis=0) / (1 - (basis**2).sum(axis=1)))
    score = logs[data.index.get_indexer(genes)].mean(axis=0)
    estimate, half = _fit(matrix * root[:, None], score * root)
    return row(estimate, width * half)


def of_means(data: Any, samples: Any, genes: Any) -> pd.DataFrame:
    """The log ratio of the groups' mean counts, as a count model has it, by the delta method."""
    values, x = 2 ** _logs(data, genes)[0], _labels(samples).astype(int)
    means = np.bincount(x, values) / np.bincount(x)
    half = _fit(_matrix(samples), values / means[x])[1]
    return row(np.log2(means[1] / means[0]), half / np.log(2))


def ranks(data: Any, samples: Any, genes: Any) -> pd.DataFrame:
    """The Hodges-Lehmann shift, with the interval that inverts Wilcoxon's test."""
    score, x = _logs(data, genes).mean(axis=0), _labels(samples) > 0
    gaps = np.sort(np.subtract.outer(score[x], score[~x]), axis=None)
    outer = int(len(gaps) / 2 - 1.96 * np.sqrt(len(gaps) * (len(x) + 1) / 12))
    return row(np.median(gaps)).assign(ci_low=gaps[outer], ci_high=gaps[-1 - outer])


def with_factors(data: Any, samples: Any, genes: Any, of_residuals: bool = False) -> pd.DataFrame:
    """Least squares, adjusted for the first three principal components of the other genes.

    Those of the residuals are flawed: they shrink the error, and leave the estimate as it was.
    """
    others, matrix = _logs(data, data.index.difference(genes)), _matrix(samples)
    removed = matrix if of_residuals else matrix[:, :1]
    others = others - others @ removed @ np.linalg.pinv(removed)
    scores = np.linalg.eigh(others.T @ others)[1][:, -3:]
    return row(*_fit(np.column_stack([scores, matrix]), _logs(data, genes).mean(axis=0)))


def with_curve(data: Any, samples: Any, genes: Any) -> pd.DataFrame:
    """Least squares, with the square of age too."""
    matrix = np.column_stack([(samples["age"] - 50) ** 2, _matrix(samples)])
    return row(*_fit(matrix, _logs(data, genes).mean(axis=0)))


def genes_as_replicates(data: Any, samples: Any, genes: Any) -> pd.DataFrame:
    """Flawed where the genes are correlated: it adds up their variances."""
    fits = np.array([_fit(_matrix(samples), each) for each in _logs(data, genes)])
    return row(fits[:, 0].mean(), np.linalg.norm(fits[:, 1]) / len(fits))


def best_gene(data: Any, samples: Any, genes: Any) -> pd.DataFrame:
    """Flawed: it reports the gene with the largest effect for the set."""
    return row(*max(_fit(_matrix(samples), each) for each in _logs(data, genes)))


def classifier(data: Any, samples: Any, leak: bool = False) -> pd.DataFrame:
    """Nearest centroid on the 20 best features, in three folds, with a cautious interval."""
    y, x = data.to_numpy().T, _labels(samples) > 0
    fold = pd.Series(x).groupby(x).cumcount().to_numpy() % 3

    def t(used: Any) -> Any:
        first, second = y[used & ~x], y[used & x]
        return (second.mean(0) - first.mean(0)) / np.sqrt(first.var(0) + second.var(0) + 1e-9)

    wins = []
    for held in (fold == each for each in range(3)):
        best = np.argsort(-np.abs(t(~held | leak)))[:20]
        score = y[:, best] @ t(~held)[best]
        wins += list((score[held & x][:, None] > score[held & ~x]).ravel())
    return row(np.mean(wins), 1.96 * np.sqrt((len(x) + 1) / (6 * x.sum() * (~x).sum())))


def discoveries(data: Any, samples: Any, corrected: bool = True) -> pd.DataFrame:
    y, x = data.to_numpy(), _labels(samples) > 0
    p = stats.ttest_ind(y[:, x], y[:, ~x], axis=1, equal_var=False).pvalue
    return row(np.sum((stats.false_discovery_control(p) if corrected else p) <= 0.05))


def correlation(data: Any, samples: Any, genes: Any) -> pd.DataFrame:
    found = stats.pearsonr(_logs(data, genes).mean(axis=0), _labels(samples))
    low, high = found.confidence_interval()
    return row(found.statistic).assign(ci_low=low, ci_high=high)


def cells(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Log values of 20 cells from each of 12 donors, who differ as much as their cells do."""
    data, donors, _ = bulk((6, 6), 400, kind="continuous", seed=seed)
    samples = donors.loc[donors.index.repeat(20)].rename_axis("donor").reset_index()
    values = data[samples.donor].to_numpy()
    values = values + np.random.default_rng(seed).normal(0, 0.25, values.shape)
    samples.index = pd.Index([f"c{index}" for index in samples.index])
    return pd.DataFrame(values, data.index, samples.index), samples


@dataclass(frozen=True)
class Here:
    """An analysis run in this process, which saves a worker's round trip on every draw."""

    analyze: Any
    options: dict[str, Any]

    @property
    def identity(self) -> Identity:
        return Identity(self.analyze.__name__, "", repr(self.options))

    @contextmanager
    def prepare(self, study: Any, level: float) -> Any:
        tables, design = Tables(study), study.design

        def one(x: Any, y: Any) -> Any:
            samples = study.sheet_with(x)
            samples.attrs = {"test": design.test, "adjust": design.adjust}
            try:
                return tables.result(self.analyze(study.data_with(y), samples, **self.options))
            except ValueError as error:
                return str(error)

        def run(draws: Any) -> Any:
            xs = np.asarray(draws.x)
            ys = [None] * len(xs) if draws.y is None else np.asarray(draws.y)
            return tables.batch(list(map(one, xs, ys)))

        run.workers = 4  # type: ignore[attr-defined]
        yield run


def here(analyze: Any, **options: Any) -> Here:
    return Here(analyze, options)
