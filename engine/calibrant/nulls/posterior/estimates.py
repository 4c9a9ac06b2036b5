"""Each feature's effects as the fit shows them."""

from typing import NamedTuple

import numpy as np

from calibrant.nulls.effects import Effects
from calibrant.nulls.posterior.fit import Fit
from calibrant.numerics.types import Floats


class Estimates(NamedTuple):
    """`estimate` and `error` have a row for each tested column."""

    estimate: Floats
    error: Floats
    own_covariance: Floats
    """Features by columns by columns, for one who knew how the factors lean on those."""
    loadings: Floats
    loading_variances: Floats

    def effects(self, fit: Fit, grouped: bool, shared_change: Floats) -> Effects:
        """Less the change that all features share, with the variance divided among the sides."""
        sides: Floats = np.ones((2, 1))
        if grouped:
            sides = 1 / (fit.shared.classes.T @ (fit.working.presence / fit.total) + 1e-30)
        per_side = self.error**2 / (sides[0] + sides[1:])
        parts = np.vstack([per_side.mean(axis=0) * sides[0], per_side * sides[1:]])
        estimate = self.estimate - shared_change
        estimate = estimate[0] if len(estimate) == 1 else estimate
        return Effects(estimate, parts, fit.posterior.df, fit.observed.abundance, fit.counting)


def estimates_of(fit: Fit) -> Estimates:
    shared, tested = fit.shared, fit.shared.tested
    regression, width = fit.regression(shared.matrix), shared.matrix.shape[1]
    coefficients, variances = regression.coefficients(fit.target), regression.variances
    loadings, unsure = coefficients[width:], variances[width:]
    # A factor leans on a tested column by as much as its scores vary.
    leaning = np.linalg.inv(shared.matrix.T @ (shared.matrix / shared.variances)).diagonal()[tested]
    whole = variances[tested] + np.outer(leaning, shared.factor_variances @ (loadings**2 + unsure))
    own = regression.covariance(tested)
    return Estimates(coefficients[tested], np.sqrt(whole), own, loadings, unsure)
