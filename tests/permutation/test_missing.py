"""Permutation tests on matrices with missing values, against a refit for every labelling."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibrant.permutation.run import permute
from calibrant.study import Design, load


def study_of(**design):
    random = np.random.default_rng(0)
    logs = random.normal(20, 1, (24, 8)) + np.outer(np.arange(24) < 8, np.arange(8) > 3) * 2
    gaps = random.random(logs.shape) < 0.25
    gaps[0] = np.arange(8) < 4
    data = pd.DataFrame(np.where(gaps, 0, 2**logs), columns=list("abcdefgh"))
    sheet = {"condition": ["control"] * 4 + ["treated"] * 4, "batch": list("uv") * 4}
    sheet = pd.DataFrame(sheet, data.columns).assign(age=random.normal(50, 9, 8))
    study = load(data, sheet, Design("condition", **design), kind="intensities")
    return study, np.where(gaps, np.nan, logs)


def fit(row, x, covariates):
    """The estimate and its t statistic."""
    seen = ~np.isnan(row)
    matrix, y = np.c_[covariates, x][seen], row[seen]
    rank = np.linalg.matrix_rank(matrix)
    if rank == np.linalg.matrix_rank(matrix[:, :-1]) or rank == len(y):
        return np.nan, np.nan
    pull = (inverse := np.linalg.pinv(matrix))[-1]
    variance = np.sum((y - matrix @ inverse @ y) ** 2) / (len(y) - rank)
    return pull @ y, pull @ y / np.sqrt(variance * pull @ pull)


def rank_sum(row, x, covariates):
    first, second = (row[~np.isnan(row) & (x == label)] for label in (0, 1))
    if not len(first) or not len(second):
        return np.nan, np.nan
    return second.mean() - first.mean(), stats.ranksums(second, first).statistic


@pytest.mark.parametrize(("statistic", "adjust"), [("t", ("batch",)), ("wilcoxon", ())])
def test_p_values_count_every_labelling(statistic, adjust):
    study, logs = study_of(adjust=adjust)
    blocks = np.tile(np.eye(2), (4, 1)) if adjust else np.ones((8, 1))
    labels = [np.isin(np.arange(8), chosen) for chosen in combinations(range(8), 4)]
    labels = [x for x in labels if (x @ blocks == study.x @ blocks).all()]
    measure = fit if statistic == "t" else rank_sum
    estimate, real = np.array([measure(row, study.x, blocks) for row in logs]).T
    others = np.nan_to_num([[measure(row, x, blocks)[1] for row in logs] for x in labels])
    pvalue = np.mean(np.abs(others) >= np.abs(real) - 1e-9, axis=0)
    table = permute(study, statistic=statistic).table
    np.testing.assert_allclose(table["estimate"], estimate, atol=1e-4)
    np.testing.assert_allclose(table["statistic"], real, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(table["pvalue"], np.where(np.isnan(real), np.nan, pvalue))
    assert np.isnan(real[0]) and not (table["pvalue_maxt"] < table["pvalue"]).any()
    if statistic == "wilcoxon":
        largest = np.abs(others[:, ~np.isnan(real)]).max(axis=1, keepdims=True)
        maxt = np.mean(largest >= np.abs(real) - 1e-9, axis=0)
        np.testing.assert_allclose(table["pvalue_maxt"], np.where(np.isnan(real), np.nan, maxt))
