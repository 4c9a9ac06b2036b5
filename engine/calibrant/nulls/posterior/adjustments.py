"""The adjustments: which bend, and how much of each is real.

A method that leaves an adjustment out, or takes a curve for a line, must be judged on the effect
that it really has. A fitted effect would add its own noise to that.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri, fdtrc

from calibrant.nulls.posterior.fit import Fit
from calibrant.nulls.posterior.variances import Squares, variances_of
from calibrant.numerics.types import Floats
from calibrant.study.covariates import independent

_CHANCE_DRAWS = 500
_MOST_BENDS = 3


def _bends(values: Floats, count: int) -> Floats:
    """The columns that make a cubic spline of a line, with knots at quantiles."""
    values = (values - values.mean()) / values.std()
    knots = np.quantile(values, np.linspace(0, 1, max(count, 2))[1:-1])
    columns = [values**2, values**3, *(np.maximum(values - knot, 0) ** 3 for knot in knots)]
    return np.column_stack(columns[:count])


def _largest_by_chance(sizes: Floats, df: int, width: int, rng: np.random.Generator) -> float:
    """The most that `width` random directions catch of residuals with these eigenvalues."""
    sizes = np.r_[sizes, np.zeros(df)][:df]
    directions = np.linalg.qr(rng.standard_normal((_CHANCE_DRAWS, df, width)))[0]
    return float(np.linalg.eigvalsh(directions.mT @ (sizes[:, None] * directions)).max())


def curves_of(fit: Fit, values: Floats, rng: np.random.Generator) -> Floats:
    """The curves in a continuous adjustment that the features follow more than chance would."""
    shared, curves = fit.shared, np.empty((len(values), 0))
    count = min(shared.df // 3, len(np.unique(values)) - 2, 6)
    if count < 1:
        return curves
    root, bends = np.sqrt(shared.variances), _bends(values, count)
    bends = independent(np.column_stack([shared.matrix, bends]))[:, shared.matrix.shape[1] :]
    basis, residuals = np.linalg.qr(shared.matrix / root)[0], fit.residuals()
    smooth, mixing = np.linalg.qr(bends / root - basis @ (basis.T @ (bends / root)))
    for found in range(min(_MOST_BENDS, bends.shape[1])):
        sizes = np.linalg.svd(residuals, compute_uv=False) ** 2
        shapes, caught, _ = np.linalg.svd(smooth.T @ residuals, full_matrices=False)
        if caught[0] ** 2 <= _largest_by_chance(sizes, shared.df - found, len(mixing) - found, rng):
            break
        curves = np.column_stack([curves, bends @ np.linalg.solve(mixing, shapes[:, 0])])
        direction = smooth @ shapes[:, :1]
        residuals = residuals - direction @ (direction.T @ residuals)
    return curves


def draw_adjustments(fit: Fit, terms: Sequence[slice], rng: np.random.Generator) -> Floats:
    """A posterior draw of what the terms add to each value. `terms` are columns of the model.

    Each term in turn has Zellner's prior, with a size per feature that is found by empirical Bayes.
    """
    matrix, df = fit.shared.matrix, fit.posterior.df
    drawn, left = np.zeros_like(fit.mean), np.ones(matrix.shape[1], bool)
    full, ones = fit.regression(matrix), np.ones(len(df))
    for term in terms:
        place, width = int(left[: term.start].sum()), term.stop - term.start
        left[term], target = False, fit.target - drawn
        reduced = fit.regression(matrix[:, left])
        coefficients = full.coefficients(target)
        gain = full.matrix @ coefficients - reduced.matrix @ reduced.coefficients(target)
        ratio = (full.weights * gain**2).sum(axis=0) / width + 1e-9
        # The same tail probability as if the error variance were known.
        evened = chdtri(width, fdtrc(width, df, ratio).clip(1e-30, 1 - 1e-9)) / width
        sizes = variances_of(Squares(evened, width * ones, ones, ones), fit.observed.abundance)
        size = sizes.draw(rng)[0] * np.maximum(ratio / evened, 1)
        kept, own = size / (1 + size), slice(place, place + width)
        drawn += matrix[:, term] @ (kept * coefficients[own] + np.sqrt(kept) * full.noise(rng)[own])
        full = reduced
    return drawn
