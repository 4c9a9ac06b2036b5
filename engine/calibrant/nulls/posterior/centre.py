"""What the unchanged features have in common: a shift, a trend, and the factors' lean."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from calibrant.nulls.posterior.estimates import Estimates, estimates_of
from calibrant.nulls.posterior.fit import Fit
from calibrant.nulls.posterior.observed import Measured
from calibrant.numerics.types import Floats

_ENOUGH_FEATURES = 100


class Centre(NamedTuple):
    """An unchanged feature's estimate is about `intercept + trend + lean @ loadings`."""

    intercept: float
    lean: Floats
    shift: float
    """The typical value of that without the trend, if it is tied to the groups."""
    curve: tuple[Floats, Floats] | None
    """Abundances and the trend at each, if there is one. It stays in every draw."""

    def trend(self, abundance: Floats) -> Floats:
        return np.interp(abundance, *self.curve) if self.curve else np.zeros(len(abundance))


def _agreement(residuals: Floats, error: Floats) -> Floats:
    return np.asarray(np.exp(-((residuals / error) ** 2) / 2))


def _climb(estimate: Floats, error: Floats, columns: Floats, fitted: Floats) -> Floats:
    """The coefficients that most estimates agree with, from a start at `fitted`."""
    for turn in range(30):
        # A wide kernel first, since a factor's lean hides the agreement until it is fitted.
        spread = np.median(np.abs(estimate - fitted) / error) / 0.67 if columns.shape[1] > 1 else 1
        root = np.sqrt(_agreement(estimate - fitted, error * max(spread * (turn < 20), 1))) / error
        coefficients = np.linalg.lstsq(columns * root[:, None], estimate * root)[0]
        fitted = columns @ coefficients
    return coefficients


def _commonest_change(estimate: Floats, error: Floats) -> float:
    """The median, unless the estimates clearly pile up elsewhere, as one-sided changes make."""
    median = float(np.median(estimate))
    starts = np.quantile(estimate, np.linspace(0.1, 0.9, 17))
    start = starts[np.argmax(_agreement(estimate - starts[:, None], error).sum(axis=1))]
    ones = np.ones((len(estimate), 1))
    mode = float(_climb(estimate, error, ones, start * ones[:, 0])[0])
    gain = _agreement(estimate - mode, error) - _agreement(estimate - median, error)
    return mode if gain.sum() > 2 * np.linalg.norm(gain) else median


def _is_systematic(shared: Floats, estimate: Floats, error: Floats, fit: Fit, column: int) -> bool:
    """Whether most features show this change, and differences between units seldom give as much.

    It must raise the estimates' agreement more than weak real effects can. Those mimic a shift more
    easily than a curve, while chance gives some curve more easily.
    """
    gain, chance = (1.06, 0.0002) if np.ptp(shared) else (1.12, 0.005)
    there, here = (_agreement(estimate - centre, error).mean() for centre in (shared, 0))
    # Unchanged features agree with their centre to 0.71 on average.
    if len(estimate) < _ENOUGH_FEATURES or there < max(gain * here, 0.45):
        return False
    matrix, df, weights = fit.shared.matrix, fit.shared.df, shared / error**2
    errors = fit.working.residual * fit.working.presence + fit.shared.factors @ fit.loadings
    along = errors @ weights / (shared @ weights)
    unscaled = np.linalg.inv(matrix.T @ matrix).diagonal()[fit.shared.tested][column]
    variance = unscaled * (along @ along) / df
    return bool(stdtrit(df, 1 - chance) * np.sqrt(variance) < 1)


def _curve(estimate: Floats, error: Floats, fit: Fit, column: int) -> tuple[Floats, Floats] | None:
    """A change that follows abundance, as the bend of an MA plot does."""
    if type(fit.observed) is not Measured:  # few reads and gaps bend the estimates themselves
        return None
    abundance = fit.observed.abundance
    knots = np.quantile(abundance, [0.01, 0.25, 0.5, 0.75, 0.99])
    columns = np.column_stack([np.interp(abundance, knots, each) for each in np.eye(len(knots))])
    heights = _climb(estimate, error, columns, np.zeros(len(estimate)))
    heights -= np.mean(columns @ heights)
    systematic = _is_systematic(columns @ heights, estimate, error, fit, column)
    return (knots, heights) if systematic else None


def _centre(fit: Fit, estimates: Estimates, column: int, relative: bool) -> Centre:
    """The factors' lean comes from a robust regression of the estimates on the loadings."""
    estimate, error = estimates.estimate[column], estimates.error[column]
    shift, ones = _commonest_change(estimate, error), np.ones(len(estimate))
    centre = Centre(0, np.zeros(0), 0, _curve(estimate - shift, error, fit, column))
    if centre.curve:
        estimate = estimate - centre.trend(fit.observed.abundance)
        shift = _commonest_change(estimate, error)
    kept = relative or _is_systematic(shift * ones, estimate, error, fit, column)
    if not len(estimates.loadings):
        return centre._replace(intercept=kept * shift, shift=kept * shift)
    columns = np.column_stack([kept * ones, estimates.loadings.T])
    own_error = np.sqrt(estimates.own_covariance[:, column, column])
    found = _climb(estimate, own_error, columns, kept * shift * ones)
    return Centre(found[0], found[1:], kept * float(np.median(columns @ found)), centre.curve)


def centres_of(fit: Fit, relative: bool) -> list[Centre]:
    """One for each tested column.

    If values are `relative`, as counts are, the commonest change is always no change.
    """
    estimates = estimates_of(fit)
    return [_centre(fit, estimates, at, relative) for at in range(len(estimates.estimate))]
