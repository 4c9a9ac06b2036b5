from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csc_array

from calibrant import InputError
from calibrant.simulate.model import pilot
from calibrant.simulate.plan import balanced, contrast_of, plan_of
from calibrant.simulate.pooled import Pooled
from calibrant.simulate.resemblance import resemblance
from calibrant.simulate.simulation import from_parameters, from_study
from calibrant.study import Design, load
from calibrant.study.sparse import SparseTable


def cells(noise=0.3, donors=16, each=12, features=400):
    """Multi-donor counts in two batches with one hidden factor, drawn without the engine."""
    rng = np.random.default_rng(0)
    donor = np.repeat(np.arange(donors), each)
    logs = rng.normal(2, 0.7, features) + np.outer(
        np.arange(donors) % 2, rng.normal(0, 0.5, features)
    )
    logs += np.outer(rng.normal(size=donors), rng.normal(0, 0.25, features))
    mean = np.exp(logs) * rng.gamma(noise**-2, noise**2, logs.shape)
    mean *= np.where(rng.random(logs.shape) < 0.01, 8, 1)
    mean = mean[donor] * rng.lognormal(0, 0.4, (len(donor), 1))
    data = pd.DataFrame(rng.poisson(rng.gamma(4, mean / 4)).T).add_prefix("c")
    sheet = pd.DataFrame({"donor": donor, "lane": donor % 2, "group": 2 * donor // donors})
    return load(data, sheet.set_axis(data.columns), Design("group", adjust=("lane",), unit="donor"))


@pytest.fixture(scope="module")
def fitted():
    return from_study(cells(), None, 400, None, 0)


def test_the_fit_recovers_what_generated_the_data(fitted):
    model = fitted.model
    assert np.median(model.noise) == pytest.approx(0.3, rel=0.1)
    assert np.median(model.cell_noise) == pytest.approx(0.5, rel=0.1)
    assert np.std(model.coefficients) == pytest.approx(0.5, rel=0.2)
    assert np.linalg.norm(np.std(model.loadings, axis=1)) == pytest.approx(0.25, rel=0.5)
    assert model.depth[1] == pytest.approx(0.4, rel=0.2)
    assert model.outliers == pytest.approx(0.01, rel=0.5)


def test_resemblance_tells_a_fit_from_a_misfit(fitted):
    assert max(each.distance for each in fitted.resemblance) < 0.2
    other = Pooled(cells(noise=0.8).y, np.repeat(np.arange(16), 12), True)
    columns = np.c_[np.ones(16), fitted.plan.covariates, fitted.plan.x]
    gaps = {each.name: each.distance for each in resemblance(other, fitted.example, columns)}
    assert gaps["Noise between units (SD)"] > 0.5


def test_a_larger_study_keeps_the_columns_and_gets_new_donors(fitted):
    study, layout = fitted.of_size(20)
    assert study.design.columns == ("group", "lane", "donor")
    assert study.sheet["donor"].nunique() == layout.units == 40
    assert (pd.crosstab(study.sheet["group"], study.sheet["lane"]) == 10 * 12).all(axis=None)
    np.testing.assert_array_equal(layout.x, study.x)


def test_sparse_counts_give_the_same_contrast():
    dense, chosen = cells(), np.arange(0, 400, 7)
    table = SparseTable(csc_array(dense.y), dense.data.index, dense.data.columns)
    both = (contrast_of(study, chosen).y for study in (dense, replace(dense, data=table)))
    np.testing.assert_array_equal(*both)


def test_pairs_stay_pairs_and_share_their_batch():
    study, _ = balanced(2, 1, paired=True).of_size(5, pd.DataFrame(np.eye(4)), "continuous")
    by_donor = study.sheet.groupby("donor", observed=True).nunique()
    assert len(by_donor) == 5 and (by_donor[["condition", "batch"]] == [2, 1]).all(axis=None)


def test_a_size_too_small_for_the_adjustments_is_refused():
    sheet = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 2)), columns=["age", "weight"])
    sheet["group"] = np.arange(8) % 2
    study = load(pd.DataFrame(np.eye(9, 8)), sheet, Design("group", adjust=("age", "weight")))
    with pytest.raises(InputError, match="larger sizes"):
        plan_of(study, 1).of_size(2, study.data, "continuous")


@pytest.mark.parametrize("batches", [1, 2])
def test_the_two_samples_of_a_simulated_pair_are_alike(batches):
    values = {"paired": True, "batches": batches, "batch_effect": 0}
    simulation = from_parameters("log", values, 1000, None, 0)
    study, layout = simulation.of_size(4)
    y = np.asarray(pilot(simulation.model, layout, 1000, 1))
    alike = np.corrcoef(y - np.asarray(simulation.model.base))
    donors = study.sheet["donor"].to_numpy()
    same = donors[:, None] == donors
    assert alike[same & ~np.eye(8, dtype=bool)].min() > 0.15 > alike[~same].max()
