"""Mixed models of a genotype study's trait, on the host: what a column adds to the kinship.

In each function, `scores` are standardised genotypes, samples by variants, and `model` holds the
fixed covariates, of full rank. Variances are fitted by REML, on a grid.
"""

from typing import NamedTuple

import numpy as np

from calibrant.study.covariates import Matrix

FEW_LEVELS = 9
"""A factor with more, such as a cage or a sibship, is taken for a random effect."""

_HERITABILITIES = np.linspace(0, 0.95, 20)
_RATIOS = np.r_[0, np.geomspace(1e-3, 1e3, 61)][:, None]
"""Of the variance between a factor's levels to the genetic and residual variance."""


class LevelEffects(NamedTuple):
    """The posterior of a factor's effect on each sample: `mean + root @ z`, with z normal."""

    mean: Matrix
    root: Matrix


def _diagonalised(scores: Matrix, model: Matrix) -> tuple[Matrix, Matrix]:
    """Uncorrelated contrasts that are free of the covariates; their variances by heritability."""
    outside = np.linalg.qr(model, mode="complete")[0][:, model.shape[1] :]
    values, vectors = np.linalg.eigh(outside.T @ (scores @ scores.T) @ outside)
    variances = 1 + np.outer(_HERITABILITIES, values * len(values) / values.sum() - 1)
    return (outside @ vectors).T, variances


def whitener(scores: Matrix, trait: Matrix, model: Matrix) -> Matrix:
    """The matrix that takes the covariates out of a column, and leaves the trait uncorrelated."""
    rotation, variances = _diagonalised(scores, model)
    misfit = len(rotation) * np.log(np.sum((rotation @ trait) ** 2 / variances, axis=1))
    best = variances[np.argmin(misfit + np.log(variances).sum(axis=1))]
    return np.asarray(rotation / np.sqrt(best)[:, None])


def level_effects(scores: Matrix, trait: Matrix, model: Matrix, levels: Matrix) -> LevelEffects:
    """What a random factor adds to the trait. `levels` has a column of flags for each level."""
    rotation, variances = _diagonalised(scores, model)
    y, z = rotation @ trait, rotation @ levels

    def fit(variance: Matrix) -> tuple[float, Matrix, Matrix]:
        information, axes = np.linalg.eigh(z.T @ (z / variance[:, None]))
        pull, shrunk = (y / variance) @ z @ axes, _RATIOS / (1 + _RATIOS * information)
        squares = y @ (y / variance) - shrunk @ pull**2
        misfit = len(y) * np.log(squares) + np.log1p(_RATIOS * information).sum(axis=1)
        at = np.argmin(misfit)
        mean, root = axes @ (shrunk[at] * pull), axes * np.sqrt(shrunk[at] * squares[at] / len(y))
        return misfit[at] + np.log(variance).sum(), mean, root

    _, mean, root = min(map(fit, variances), key=lambda each: each[0])
    return LevelEffects(levels @ mean, levels @ root)
