"""Each feature's effect as the fit shows it."""

from typing import NamedTuple

import numpy as np

from calibrant.nulls.effects import Effects
from calibrant.nulls.posterior.fit import Fit
from calibrant.numerics.types import Floats


class Estimates(NamedTuple):
    effects: Effects
    own_variance: Floats
    """The estimate's variance for one who knew how the factors lean on the tested variable."""
    loadings: Floats
    loading_variances: Floats

    @property
    def error(self) -> Floats:
        return np.asarray(np.sqrt(np.sum(self.effects.variances, axis=0)))


def estimates_of(fit: Fit, grouped: bool) -> Estimates:
    shared = fit.shared
    regression, width = fit.regression(shared.matrix), shared.matrix.shape[1]
    coefficients, variances = regression.coefficients(fit.target), regression.variances
    loadings, unsure = coefficients[width:], variances[width:]
    # A factor leans on the tested variable by as much as its scores vary.
    leaning = np.linalg.inv(shared.matrix.T @ (shared.matrix / shared.variances))[-1, -1]
    whole = variances[width - 1] + leaning * shared.factor_variances @ (loadings**2 + unsure)
    sides = 1 / (shared.classes.T @ regression.weights + 1e-30) if grouped else np.ones((2, 1))
    parts, abundance = whole * sides / sides.sum(axis=0), fit.observed.abundance
    effects = Effects(coefficients[width - 1], parts, fit.posterior.df, abundance, fit.counting)
    return Estimates(effects, variances[width - 1], loadings, unsure)
