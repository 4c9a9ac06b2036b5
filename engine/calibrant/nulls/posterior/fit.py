"""A linear model of the latent values, whose errors are as untidy as real ones.

An error's variance is its feature's, times its unit's, times its class's in that feature, and more
if it is an outlier. Features share latent factors. A posterior that ignored any of these would
put noise into the draws that a method which allows for it does not meet in real studies.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import digamma

from calibrant.nulls.posterior.observed import Counted, Measured, Working
from calibrant.nulls.posterior.regression import Regression
from calibrant.nulls.posterior.variances import Squares, Variances, variances_of
from calibrant.numerics.types import Floats

_MOST_FACTORS = 8
_OUTLIER = 3.0
"""An error of more standard deviations is taken to have a variance of its own."""
_LARGEST_STEP = 2.0
_PRIOR_FEATURES = 10
"""A unit's variance leans on its class's as if that many features had shown them equal."""


@dataclass(frozen=True)
class Shared:
    """What the features have in common. Arrays have a row per unit."""

    matrix: Floats
    """The model's columns, with the tested ones last."""
    classes: Floats
    """Membership of sets of units whose variances may differ by feature."""
    offsets: Floats
    """For counts, each unit's log depth."""
    variances: Floats
    factors: Floats
    """Scaled so that a feature's loadings have the variance of its own errors."""

    @property
    def columns(self) -> Floats:
        return np.column_stack([self.matrix, self.factors])

    @property
    def tested(self) -> slice:
        """Where the tested columns are."""
        return slice(self.matrix.shape[1] + 1 - self.classes.shape[1], self.matrix.shape[1])

    @property
    def factor_variances(self) -> Floats:
        """Of the scores, in a unit of the usual variance."""
        return np.asarray(np.sum(self.factors**2 / self.variances, axis=0) / max(self.df, 1))

    @property
    def df(self) -> int:
        return int(self.matrix.shape[0] - self.matrix.shape[1])


@dataclass(frozen=True)
class Fit:
    """One step of iteratively reweighted least squares."""

    observed: Measured
    shared: Shared
    mean: Floats
    variance: Floats
    """Of each feature's own errors."""
    relative: Floats
    """What that is multiplied by in each value."""
    free: Floats
    """Each value's share of a degree of freedom: one less its leverage."""
    loadings: Floats
    loadings_free: Floats

    @cached_property
    def error_variance(self) -> Floats:
        return self.variance * self.relative

    @cached_property
    def working(self) -> Working:
        return self.observed.working(self.mean, self.error_variance)

    @cached_property
    def total(self) -> Floats:
        return self.working.noise + self.error_variance

    @cached_property
    def target(self) -> Floats:
        """What the regression is of."""
        return self.mean - self.shared.offsets + self.working.residual

    def regression(self, matrix: Floats) -> Regression:
        """On these columns and the factors."""
        ridge = np.r_[np.zeros(matrix.shape[1]), np.ones(self.shared.factors.shape[1])]
        columns = np.column_stack([matrix, self.shared.factors])
        return Regression(
            columns, self.working.presence / self.total, ridge[:, None] / self.variance
        )

    @cached_property
    def counting(self) -> Floats:
        """The share of each feature's variance that is counting noise."""
        return np.asarray(np.mean(self.working.noise / self.total, axis=0))

    @cached_property
    def posterior(self) -> Variances:
        """Of the features' variances."""
        used = self.free * self.working.presence
        df = np.maximum(used.sum(axis=0) + self.loadings_free, 1e-3)
        mean = (self.working.square / self.total).sum(axis=0)
        mean += (self.loadings**2).sum(axis=0) / self.variance
        counted = self.working.noise / self.total
        known = (used * counted).sum(axis=0) / df
        # A square of a few reads has heavier tails than a chi-square, and so says less.
        excess = (used * counted**2 * self.working.noise).sum(axis=0) / (2 * df)
        slope = np.maximum(1 - known, 1e-9) / self.variance
        return variances_of(
            Squares(mean / df, df / (1 + excess), known, slope), self.observed.abundance
        )

    def _class_ratios(self, squares: Floats, classes: Floats) -> Floats:
        """Each feature's log ratio of two classes' variances, shrunk towards their mean.

        Heavy tails spread the ratios too, so only a spread beyond that of shuffled classes counts.
        """
        used = self.free * self.working.presence
        telling = (self.counting < 0.5) & (
            (classes.T @ used > 0.5) & (classes.T @ squares > 0)
        ).all(0)
        ratios = np.zeros(len(telling))
        if not telling.any():
            return ratios
        squares, used = squares[:, telling], used[:, telling]

        def log_ratios(classes: Floats) -> tuple[Floats, Floats]:
            sums, half = classes.T @ squares, np.maximum(classes.T @ used, 0.5) / 2
            logs = np.log(np.maximum(sums, 1e-3 * sums.sum(axis=0) + 1e-30)) - digamma(half)
            return logs[1] - logs[0], (1 / half + 0.6 / half**2).sum(axis=0)

        raw, noise = log_ratios(classes)
        rng = np.random.default_rng(0)
        shuffled = np.mean([log_ratios(rng.permutation(classes))[0].var() for _ in range(4)])
        noise = np.maximum(noise, shuffled)
        excess = (raw - raw.mean()) ** 2 - noise
        beyond = max(excess.mean() - 2 * excess.std() / np.sqrt(len(raw)), 0)
        ratios[telling] = raw.mean() + beyond / (beyond + noise) * (raw - raw.mean())
        return ratios

    def _by_class(self, squares: Floats) -> Floats:
        """What its class adds to each value's log variance, from each class against the rest."""
        classes, count = self.shared.classes, self.shared.classes.shape[1]
        inside, added = classes.sum(axis=1), np.zeros(squares.shape)
        for member in classes.T[1:] if count == 2 else classes.T:
            ratios = self._class_ratios(squares, np.column_stack([inside - member, member]))
            added += np.outer(member - inside * member.sum() / inside.sum(), ratios)
        return added if count == 2 else added * (1 - 1 / count)

    def _reweighted(self) -> "Fit":
        variance, noise, square = self.posterior.estimate, self.working.noise, self.working.square
        relative = self.shared.variances
        standard = square / (noise + variance * relative)
        relative = relative * np.exp(self._by_class(np.minimum(standard, 4 * _OUTLIER**2)))
        relative *= np.maximum(square / (noise + variance * relative) / _OUTLIER**2, 1)
        return replace(self, variance=variance, relative=relative)

    def step(self) -> "Fit":
        fit, shared = self._reweighted(), self.shared
        regression, width = fit.regression(shared.matrix), shared.matrix.shape[1]
        coefficients = regression.coefficients(fit.target)
        move = shared.offsets + shared.columns @ coefficients - fit.mean
        if isinstance(self.observed, Counted):
            move *= _LARGEST_STEP / np.maximum(np.abs(move).max(axis=0), _LARGEST_STEP)
        return replace(
            fit,
            mean=fit.mean + move,
            free=1 - regression.leverages,
            loadings=coefficients[width:],
            loadings_free=(1 - regression.variances[width:] / fit.variance).sum(axis=0),
        )

    def residuals(self) -> Floats:
        """Standardised, with the factors still in them, for the features that show their errors."""
        whole = self.working.residual + self.shared.factors @ self.loadings
        standard = whole * np.sqrt(self.working.presence / self.total)
        standard = standard[:, self.counting <= np.quantile(self.counting, 0.25).clip(0.5)]
        # No few features may pass for a factor.
        size = np.sqrt(np.mean(standard**2, axis=0)) + 1e-30
        return np.asarray(standard * np.minimum(np.quantile(size, 0.9) / size, 1))


def begin(observed: Measured, shared: Shared) -> Fit:
    """From plain least squares on the rough latent values."""
    basis = np.linalg.qr(shared.matrix)[0]
    values = observed.start - shared.offsets
    fitted = basis @ (basis.T @ values)
    squares = ((values - fitted) ** 2).sum(axis=0) / max(shared.df, 1)
    variance = squares + 0.1 * np.median(squares) + 1e-12 * np.mean(values**2, axis=0) + 1e-30
    free = np.broadcast_to(1 - (basis**2).sum(axis=1, keepdims=True), values.shape)
    if isinstance(observed, Counted):
        variance = np.minimum(variance, 1)
    nothing = np.zeros((shared.factors.shape[1], len(variance)))
    relative = np.broadcast_to(shared.variances, values.shape)
    mean = fitted + shared.offsets
    return Fit(observed, shared, mean, variance, relative, free, nothing, nothing.sum(axis=0))


def fit_features(observed: Measured, shared: Shared) -> Fit:
    fit = begin(observed, shared)
    for _ in range(3 if type(observed) is Measured else 5):
        fit = fit.step()
    return fit


def _unit_variances(fit: Fit) -> Floats:
    """One step towards their restricted maximum likelihood (Ritchie et al. 2006)."""
    shared, usual = fit.shared, fit.variance * fit.shared.variances
    telling = usual / (fit.working.noise + usual)
    squares = np.minimum(fit.working.square / (fit.working.noise + usual), 4 * _OUTLIER**2)
    seen = (telling * squares).sum(axis=1)
    expected = (telling * fit.free * fit.working.presence).sum(axis=1)
    now, member = shared.variances[:, 0], np.c_[shared.classes, 1 - shared.classes.sum(axis=1)]
    of_class = member @ (((seen * now) @ member + 1) / (expected @ member + 1))
    found = (seen * now + _PRIOR_FEATURES * of_class) / (expected + _PRIOR_FEATURES)
    return np.asarray(np.clip(found / np.exp(np.log(found).mean()), 0.02, 50)[:, None])


def _factors(fit: Fit) -> Floats:
    """The principal components above the Marchenko-Pastur edge, and twice the noise at least."""
    residuals, df = fit.residuals(), fit.shared.df
    count = residuals.shape[1]
    scores, singular, _ = np.linalg.svd(residuals, full_matrices=False)
    sizes = singular**2 / count
    edge = max(1.2 * (1 + np.sqrt(df / count)) ** 2, 2)
    kept = min(int(np.sum(sizes > edge)), df // 3, count // 10, _MOST_FACTORS)
    excess = np.maximum(sizes[:kept] - 1 - df / count, 0.1)
    return np.asarray(np.sqrt(fit.shared.variances) * scores[:, :kept] * np.sqrt(excess))


def learn(observed: Measured, shared: Shared) -> Fit:
    """Fit what the features share, from some of them.

    Units get their variances first, so that one noisy sample does not pass for a factor.
    """
    fit = begin(observed, shared).step()
    for turn in range(8):
        if turn in (0, 1, 3, 5):
            fit = replace(fit, observed=fit.observed.refitted(fit.mean, fit.error_variance))
        shared, mean, loadings = fit.shared, fit.mean, fit.loadings
        if isinstance(observed, Counted):
            weights = fit.working.presence / fit.total
            shift = np.average(fit.working.residual, axis=1, weights=weights)[:, None]
            shared, mean = replace(shared, offsets=shared.offsets + shift), mean + shift
        shared = replace(shared, variances=_unit_variances(fit))
        if turn >= 3:
            shared = replace(shared, factors=_factors(fit))
        fit = replace(fit, shared=shared, mean=mean, loadings=loadings).step()
    return fit
