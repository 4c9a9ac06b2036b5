from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calibrant


def study(sizes, spreads, features=1000):
    level = np.repeat(np.arange(len(sizes)), sizes)
    y = np.random.default_rng(0).normal(size=(features, len(level))) * np.array(spreads)[level]
    return pd.DataFrame(y), pd.DataFrame({"group": np.array(list("ABC"))[level]})


def permute(data, samples, **options):
    return calibrant.permute(data, samples, test="group", quiet=True, **options)


def test_a_small_noisy_group_does_not_pass_for_a_difference_in_means():
    data, samples = study((24, 8), (1, 2))
    first, second = data.iloc[:, :24], data.iloc[:, 24:]
    assert np.mean(stats.ttest_ind(second, first, axis=1).pvalue <= 0.05) > 0.12
    table = permute(data, samples, permutations=999).table
    assert np.mean(table["pvalue"] <= 0.05) < 0.075
    welch = stats.ttest_ind(second, first, axis=1, equal_var=False).statistic
    np.testing.assert_allclose(table["statistic"], welch, atol=1e-4)


def test_its_p_values_are_those_of_enumerating_welch():
    data, samples = study((7, 3), (1, 3), 200)
    y, sizes = data.to_numpy(), []
    for chosen in map(list, combinations(range(10), 3)):
        found = stats.ttest_ind(y[:, chosen], np.delete(y, chosen, 1), axis=1, equal_var=False)
        sizes.append(np.abs(found.statistic))
    expected = np.mean(sizes >= sizes[-1], axis=0)
    found = permute(data, samples).table["pvalue"]
    assert (found >= expected - 1e-9).all() and np.mean(np.isclose(found, expected)) > 0.98


def test_equal_variances_keep_the_pooled_t_and_an_f_is_refused_without_them():
    assert "Welch" not in "".join(permute(*study((24, 8), (1, 1)), permutations=9).notes)
    with pytest.raises(calibrant.InputError, match="also vary most"):
        permute(*study((10, 10, 4), (1, 1, 2)), joint=True)
