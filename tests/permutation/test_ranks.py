"""Wilcoxon's statistic over cells with whole donors relabelled, and sparse studies."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from benchmarks.cells import simulate
from calibrant.errors import InputError
from calibrant.permutation import permute
from calibrant.study import Design, load

DESIGN = Design("condition", ("control", "treated"), unit="donor")


@pytest.fixture(scope="module")
def cells():
    """Donors of unequal size, and two with a third condition."""
    data = simulate(2000, 40, donors=10, density=0.3)
    third = data.obs["donor"].isin(["d8", "d9"])
    data.obs["condition"] = data.obs["condition"].astype(str).mask(third, "other")
    return data[np.random.default_rng(0).random(2000) < np.linspace(0.2, 1, 2000)].copy()


def both_forms(cells, monkeypatch):
    dense = load(cells, None, DESIGN)
    monkeypatch.setattr("calibrant.study.sparse.LARGEST_DENSE", 100)
    monkeypatch.setattr("calibrant.study.sparse._BLOCK", 500)
    monkeypatch.setattr("calibrant.study.sparse.SparseTable.dense", None)
    return dense, load(cells, None, DESIGN)


def test_it_matches_scipy_over_every_labelling_of_the_donors(cells, monkeypatch):
    counts = cells.X.toarray().astype(float)
    inside = (cells.obs["condition"] != "other").to_numpy()
    shares, obs = (counts / counts.sum(axis=1, keepdims=True))[inside], cells.obs[inside]

    def z(treated):
        test = stats.mannwhitneyu(shares[treated], shares[~treated], use_continuity=False)
        return stats.norm.isf(test.pvalue / 2)

    real = z((obs["condition"] == "treated").to_numpy())
    chosen = combinations(obs["donor"].unique(), 4)
    every = np.array([z(obs["donor"].isin(each).to_numpy()) for each in chosen])
    for study in both_forms(cells, monkeypatch):
        table = permute(study, statistic="wilcoxon").table
        # XLA's division splits a few ties between cells of unequal depths, in the dense form.
        np.testing.assert_allclose(
            table["statistic"].abs(), real, atol=1e-4 if study.sparse else 0.02
        )
        for name, null in (("pvalue", every), ("pvalue_maxt", every.max(axis=1, keepdims=True))):
            gap = np.abs(table[name] - (null >= real - 1e-9).mean(axis=0))
            assert gap.max() < 2.01 / 70 and (gap < 1e-9).mean() >= 0.9


@pytest.mark.parametrize("statistic", ["t", "wilcoxon"])
def test_a_sparse_study_gives_the_table_of_a_dense_one(cells, monkeypatch, statistic):
    dense, sparse = (
        permute(study, statistic=statistic).table for study in both_forms(cells, monkeypatch)
    )
    np.testing.assert_allclose(sparse.iloc[:, :2], dense.iloc[:, :2], atol=0.02)
    assert (sparse["pvalue"] == dense["pvalue"]).mean() >= 0.9


def test_it_refuses_a_continuous_adjustment(cells):
    cells = cells.copy()
    cells.obs["age"] = cells.obs["donor"].cat.codes ** 1.5
    study = load(cells, None, Design("condition", DESIGN.levels, adjust=("age",), unit="donor"))
    with pytest.raises(InputError, match="Use the t statistic"):
        permute(study, statistic="wilcoxon")
