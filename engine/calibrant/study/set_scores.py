"""The plain linear model of a study's sets, on the host."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import false_discovery_control

from calibrant.study.covariates import Matrix
from calibrant.study.residuals import Fit, least_squares, unit_model
from calibrant.study.study import Study


def fits(study: Study) -> Iterator[tuple[NDArray[np.intp], Fit]]:
    """Of every varying feature, a few at a time."""
    model, features = unit_model(study), np.arange(study.varying.sum())
    for part in np.array_split(features, -(-len(features) // model.most)):
        yield part, least_squares(model.logs(part), model.matrix)


def variance_inflation(study: Study) -> Matrix:
    """The variance of each set's mean, over what it would be if its features were independent."""
    assert study.sets
    members, sums = study.sets.members.tocsc(), np.zeros((1, 1))
    for part, fit in fits(study):
        lengths = np.maximum(np.linalg.norm(fit.residuals, axis=0), 1e-9)
        sums = sums + members[:, part] @ (fit.residuals / lengths).T
    return np.asarray(np.sum(sums**2, axis=1) / study.sets.sizes)


def scores_of(study: Study) -> Study:
    """A study whose features are the testable sets: the sums of their standardised members."""
    assert study.sets
    model, members, sums = unit_model(study), study.sets.members.tocsc(), np.zeros((1, 1))
    for part, fit in fits(study):
        adjusted = model.matrix[:, -1:] * fit.estimate + fit.residuals
        sums = sums + members[:, part] @ (adjusted / fit.deviation).T
    names = study.sets.names[study.sets.testable]
    data = pd.DataFrame(sums[:, model.units.of_sample], names, study.data.columns)
    return Study(data, study.sheet, replace(study.design, sets=None), "continuous")


def changed_sets(study: Study) -> NDArray[np.bool_]:
    """The testable sets whose scores follow the tested variable, at an FDR of 5%."""
    scores = scores_of(study)
    p = np.ones(len(scores.varying))
    p[scores.varying] = np.concatenate([fit.p for _, fit in fits(scores)])
    return np.asarray(false_discovery_control(p) <= 0.05)
