"""Draws for several levels and for a threshold, against fresh studies of the same kind."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibrant.nulls import family_of
from calibrant.nulls.replace import LABELS_KEPT, NULLS
from calibrant.study import Design, load

FEATURES = 600


def simulate(seed, sizes, noise=1):
    """Logs, each sample's level, and each level's effects. Half of a feature's levels change."""
    rng = np.random.default_rng(seed)
    x, shape = np.repeat(np.arange(len(sizes)), sizes), (len(sizes), FEATURES)
    effects = (rng.random(FEATURES) < 0.3) * (rng.random(shape) < 0.5) * rng.normal(0, 1, shape)
    spread = 0.3 * np.sqrt(4 / rng.chisquare(6, FEATURES)) * (np.ones(len(sizes)) * noise)[x, None]
    return effects[x] + spread * rng.standard_normal((len(x), FEATURES)), x, effects


def draws(simulated, null, **design):
    y, x, _ = simulated
    sheet = pd.DataFrame({"group": np.array(list("ABC"))[x]})
    nulls = family_of(load(pd.DataFrame(y.T), sheet, Design("group", **design)))
    drawn, truth = nulls.draw(null, "matched", jax.random.key(0), np.arange(48, dtype=np.int32))
    return zip(*map(np.asarray, (drawn.y, drawn.x, truth)), strict=True)


def f_test(y, x):
    return stats.f_oneway(*(y[x == level] for level in np.unique(x))).pvalue


def difference(y, x, first=0, second=1):
    return y[x == second].mean(axis=0) - y[x == first].mean(axis=0)


@pytest.mark.parametrize(("noise", "flawed"), [(1, False), ((1, 1, 1.7), True)])
def test_an_f_test_has_its_true_rate_where_labels_are_kept(noise, flawed):
    fresh = (simulate(seed, (10, 10, 4), noise) for seed in range(1, 49))
    true = np.mean([np.mean(f_test(y, x)[~e.any(axis=0)] < 0.05) for y, x, e in fresh])
    drawn = draws(simulate(0, (10, 10, 4), noise), LABELS_KEPT, joint=True)
    measured = np.mean([np.mean(f_test(y, x)[truth == 0] < 0.05) for y, x, truth in drawn])
    assert measured == pytest.approx(true, rel=0.2)
    assert (measured > 0.075) == flawed


@pytest.mark.parametrize("null", NULLS)
def test_each_contrast_has_its_own_truth(null):
    drawn = list(draws(simulate(0, (6, 6, 6)), null, contrast=("B-A", "C-B")))
    found = np.array([np.r_[difference(y, x), difference(y, x, 1, 2)] for y, x, _ in drawn])
    truth = np.array([each for _, _, each in drawn])
    assert stats.linregress(truth.ravel(), found.ravel()).slope == pytest.approx(1, abs=0.02)
    first, second = np.split(truth != 0, 2, axis=1)
    in_one_only = first & ~second
    assert in_one_only.sum() > 0.2 * first.sum()
    p = [stats.ttest_ind(y[x == 2], y[x == 1]).pvalue for y, x, _ in drawn]
    assert np.mean(np.array(p)[in_one_only] < 0.05) == pytest.approx(0.05, abs=0.02)


def test_a_cut_on_the_estimate_has_its_true_rate_against_a_threshold():
    def false_share(y, x, real):
        return np.mean(~real[(np.abs(difference(y, x)) > 1) & (f_test(y, x) < 0.01)])

    fresh = (simulate(seed, (5, 5), 1.5) for seed in range(10, 110))
    true = np.mean([false_share(y, x, np.abs(e[1] - e[0]) > 1) for y, x, e in fresh])
    drawn = (draws(simulate(seed, (5, 5), 1.5), LABELS_KEPT, threshold=1) for seed in range(4))
    measured = np.mean([false_share(y, x, truth != 0) for each in drawn for y, x, truth in each])
    assert true > 0.1
    assert measured == pytest.approx(true, rel=0.3)
