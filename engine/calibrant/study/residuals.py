"""A plain linear model of the study's units, on the host, for the audit of its design."""

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary, proxy

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import digamma, polygamma, stdtr

from calibrant.study.covariates import Matrix, independent
from calibrant.study.logs import to_logs
from calibrant.study.study import Study
from calibrant.study.units import units_of

Features = NDArray[np.intp]
"""Places among the study's varying features."""

_FEATURES = 2000
_ENTRIES = 2**24
"""The most values that are held at once."""
_FILLINGS = 12


class Fit(NamedTuple):
    estimate: Matrix
    """Each feature's coefficient of the model's last column."""
    t: Matrix
    """With a moderated variance. Zero where too few values were seen."""
    df: Matrix
    residuals: Matrix
    """Zero where nothing was measured."""
    deviation: Matrix
    """The moderated standard deviation."""

    @property
    def p(self) -> Matrix:
        return np.asarray(2 * stdtr(self.df, -np.abs(self.t)))


def _moderated(squares: Matrix, df: Matrix) -> tuple[Matrix, Matrix]:
    """Variances shrunk towards each other (Smyth 2004), and their degrees of freedom."""
    usable = (df > 0) & (squares > 1e-20)
    if usable.sum() < 10:
        return np.where(usable, squares / np.maximum(df, 1), np.inf), np.maximum(df, 1)
    half = df[usable] / 2
    logs = np.log(squares[usable] / df[usable]) - digamma(half) + np.log(half)
    excess = max(logs.var() - polygamma(1, half).mean(), 0.05)
    prior_df = 1 + 2 / excess  # close to the inverse of the trigamma function
    prior = np.exp(logs.mean() + digamma(prior_df / 2) - np.log(prior_df / 2))
    variance = (prior_df * prior + squares) / (prior_df + df)
    return np.where(df > 0, variance, np.inf), prior_df + df


def least_squares(values: Matrix, model: Matrix) -> Fit:
    """`model` has full rank. A gap is filled with its fitted value, so it has no say in the fit."""
    basis, triangle = np.linalg.qr(model)
    seen = ~np.isnan(values)
    count = seen.sum(axis=0)
    values = np.where(seen, values, np.nansum(values, axis=0) / np.maximum(count, 1))
    for _ in range(0 if seen.all() else _FILLINGS):
        values = np.where(seen, values, basis @ (basis.T @ values))
    along = basis.T @ values
    residuals = (values - basis @ along) * seen
    variance, df = _moderated((residuals**2).sum(axis=0), np.maximum(count - len(along), 0))
    information = basis[:, -1] ** 2 @ seen
    t = along[-1] * np.sign(triangle[-1, -1]) * np.sqrt(information / variance)
    return Fit(along[-1] / triangle[-1, -1], t, df, residuals, np.sqrt(variance))


def evenly(features: Features, most: int) -> Features:
    return features[:: -(-max(len(features), 1) // most)]


class UnitModel:
    """The declared model, with one row per independent unit."""

    def __init__(self, study: Study) -> None:
        self.study, self.units = study, units_of(study)
        self.matrix = independent(np.column_stack([self.units.covariates, self.units.tested]))
        self.df = len(self.matrix) - self.matrix.shape[1]
        self.most = int(np.clip(_ENTRIES // len(self.units), _FEATURES // 20, _FEATURES))

    def _pooled(self, values: Matrix | sparse.csc_array) -> Matrix:
        """Sums per unit."""
        rows = self.units.of_sample
        sums = sparse.csr_array((np.ones(len(rows), np.float32), (rows, np.arange(len(rows)))))
        pooled = sums @ values
        return np.asarray(pooled.toarray() if sparse.issparse(pooled) else pooled, np.float64)

    def counts(self, features: Features) -> Matrix:
        if table := self.study.sparse:
            return self._pooled(table.counts[:, np.flatnonzero(table.varying)[features]])
        return self._pooled(self.study.y[:, features])

    @cached_property
    def well_measured(self) -> Features:
        """An even sample of the features with many reads, or with few gaps."""
        study = self.study
        if study.kind == "counts":
            table = study.sparse
            totals = table.counts.sum(axis=0)[table.varying] if table else study.y.sum(axis=0)
            amount, enough = totals / len(self.units), 10.0
        else:
            # A value that is tied with a feature's lowest is a floor, and says little.
            amount, enough = np.mean(study.y > np.nanmin(study.y, axis=0), axis=0), 0.7
        least = np.sort(amount)[-min(max(len(amount) // 4, 100), len(amount), _FEATURES)]
        return evenly(np.flatnonzero(amount >= min(enough, least)), self.most)

    @cached_property
    def depth(self) -> Matrix:
        """Each unit's size factor: by the median ratio, unless zeros are too common for that."""
        counts = self.counts(self.well_measured)
        logs = np.log(counts[:, (counts > 0).all(axis=0)])
        if logs.shape[1] < 50:
            return np.maximum(self._pooled(self.study.depth[:, None]), 1)
        return np.asarray(np.exp(np.median(logs - logs.mean(axis=0), axis=1, keepdims=True)))

    def logs(self, features: Features) -> Matrix:
        """Units by features, with NaN where nothing was measured."""
        if self.study.kind == "counts":
            return to_logs(self.study, self.counts(features), self.depth)
        logs = to_logs(self.study, self.study.y[:, features])
        return self.units.mean(logs) if self.units.pooled else logs

    @cached_property
    def fit(self) -> Fit:
        """Of the well-measured features."""
        return least_squares(self.logs(self.well_measured), self.matrix)

    @cached_property
    def residuals(self) -> Matrix:
        """Those of `fit`, scaled to length one for each feature that has any."""
        lengths = np.linalg.norm(self.fit.residuals, axis=0)
        return np.asarray(self.fit.residuals[:, lengths > 1e-9] / lengths[lengths > 1e-9])


_models: WeakKeyDictionary[Study, UnitModel] = WeakKeyDictionary()


def unit_model(study: Study) -> UnitModel:
    """Fitted once, however many methods are judged on the study."""
    if study not in _models:
        _models[study] = UnitModel(proxy(study))
    return _models[study]
