"""Whether the units that weigh most in an effect are also the noisiest.

Labels are then not exchangeable even if the means are equal, and a pooled variance is too small.
A studentised statistic stays exact where they are, and is about right where they are not (Janssen
1997). It costs three matrix products in place of one, so it is used only where it matters.
"""

import numpy as np

from calibrant.study import Study
from calibrant.study.covariates import Matrix
from calibrant.study.residuals import unit_model

_UNDERSTATED = 1.15
"""With a variance that is too small by this factor, 5% becomes nearly 7%."""


def understates(study: Study, directions: Matrix) -> bool:
    """`directions` are what the covariates leave of the tested columns, orthonormal."""
    weights = (directions**2).sum(axis=1)
    weights = weights[weights > 1e-9]
    if weights.max() < _UNDERSTATED * weights.mean():
        return False
    model = unit_model(study)
    basis = np.linalg.qr(model.matrix)[0]
    free = np.maximum(1 - (basis**2).sum(axis=1), 1e-3)
    weights = (basis[:, -directions.shape[1] :] ** 2).mean(axis=1)
    # For each feature, the sandwich variance over the pooled one.
    ratios = model.df * (weights / free) @ model.residuals**2
    return bool(len(ratios) and ratios.mean() - ratios.std() / len(ratios) ** 0.5 > _UNDERSTATED)
