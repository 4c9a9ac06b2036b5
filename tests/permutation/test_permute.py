import itertools
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.api import OLS
from statsmodels.stats.multitest import multipletests

from benchmarks.permute_size import confounded, errors
from calibrant.errors import InputError
from calibrant.methods.batched import model_of
from calibrant.methods.normalise import log_scale
from calibrant.permutation import permute, run
from calibrant.study import Design, load

ALARM = 1e-4
"""The chance that one Monte Carlo check here fails on sound code."""

AB = ("a", "b")


def noise(features, samples, seed=0):
    return np.random.default_rng(seed).standard_normal((features, samples))


def study_of(values, sheet, kind="continuous", **design):
    names = [f"s{index:04}" for index in range(values.shape[1])]
    sheet = pd.DataFrame({name: list(column) for name, column in sheet.items()}, index=names)
    return load(pd.DataFrame(values, columns=names), sheet, Design("x", **design), kind=kind)


def t_of(y, fixed, x):
    matrix = np.column_stack([fixed, x])
    inverse = np.linalg.pinv(matrix)
    squares = ((y - y @ inverse.T @ matrix.T) ** 2).sum(axis=1)
    df = len(x) - np.linalg.matrix_rank(matrix)
    return y @ inverse[-1] / np.sqrt(squares / df * (inverse[-1] ** 2).sum())


def brute_force(y, fixed, x, blocks, residuals=False):
    """Refit under every order within blocks, in float64."""
    left = y - y @ np.linalg.pinv(fixed).T @ fixed.T
    null = []
    for parts in itertools.product(*map(itertools.permutations, blocks)):
        order = np.arange(len(x))
        order[np.concatenate(blocks)] = np.concatenate(parts)
        null.append(t_of(left[:, order], fixed, x) if residuals else t_of(y, fixed, x[order]))
    null, observed = np.abs(null), np.abs(t_of(y, fixed, x)) - 1e-9
    return np.c_[(null >= observed).mean(0), (null.max(1)[:, None] >= observed).mean(0)]


def dummies(*columns):
    return np.column_stack([pd.get_dummies(list(column)) for column in columns]).astype(float)


def assert_p(result, expected):
    np.testing.assert_allclose(result.table[["pvalue", "pvalue_maxt"]], expected, rtol=1e-12)


def test_two_groups_match_scipy():
    y = noise(20, 9)
    result = permute(study_of(y, {"x": "aaaabbbbb"}))
    theirs = stats.permutation_test(
        (y[:, 4:], y[:, :4]),
        lambda b, a, axis: np.abs(b.mean(axis) - a.mean(axis)),
        alternative="greater",
        axis=1,
    )
    table = result.table
    assert (result.enumerated, result.permutations) == (True, 126)
    assert result.smallest_pvalue == 1 / 126
    np.testing.assert_allclose(table["pvalue"], theirs.pvalue)
    np.testing.assert_allclose(table["padj"], multipletests(theirs.pvalue, method="fdr_bh")[1])
    np.testing.assert_allclose(table["estimate"], y[:, 4:].mean(1) - y[:, :4].mean(1), atol=1e-5)
    np.testing.assert_allclose(table["statistic"], stats.ttest_ind(y.T[4:], y.T[:4])[0], atol=1e-4)


def test_crossed_factors_are_blocks():
    y, sheet = noise(20, 9), {"x": "ababababb", "u": "ppqqppqqq", "v": "mmmmnnnnn"}
    x, blocks = dummies(sheet["x"])[:, 1], [[0, 1], [2, 3], [4, 5], [6, 7, 8]]
    result = permute(study_of(y, sheet, adjust=("u", "v")))
    assert result.permutations == 24
    assert_p(result, brute_force(y, dummies(sheet["u"], sheet["v"]), x, blocks))


def test_a_broken_pair_is_named_and_the_rest_is_used():
    y, sheet = noise(20, 9), {"x": "ababababa", "pair": "ppqqrrsst"}
    result = permute(study_of(y, sheet, unit="pair"))
    x, blocks = dummies(sheet["x"])[:, 1], [[0, 1], [2, 3], [4, 5], [6, 7]]
    assert_p(result, brute_force(y, dummies(sheet["pair"]), x, blocks))
    np.testing.assert_allclose(
        result.table["statistic"], stats.ttest_rel(y.T[1:8:2], y.T[:8:2])[0], rtol=1e-3
    )
    assert any("s0008" in note for note in result.notes)


def test_three_pairs_cannot_reach_the_level():
    result = permute(study_of(noise(20, 6), {"x": "ababab", "pair": "ppqqrr"}, unit="pair"))
    assert (result.enumerated, result.permutations, result.smallest_pvalue) == (True, 8, 0.25)
    assert any("cannot be reached" in note for note in result.notes)


def test_units_move_whole():
    y, donor = noise(20, 12), "pqrstuppqrtt"
    sheet = {"x": ["a" if name in "pqr" else "b" for name in donor], "donor": donor}
    means = pd.DataFrame(y.T).groupby(list(donor)).mean().to_numpy().T
    result = permute(study_of(y, sheet, unit="donor"))
    assert result.permutations == 20
    assert_p(result, brute_force(means, np.ones((6, 1)), np.repeat([0.0, 1], 3), [range(6)]))


def test_samples_outside_the_contrast_stay_in_the_fit():
    y, groups = noise(20, 9), "aaabbbccd"
    fixed, x = np.c_[np.ones(9), dummies(groups)[:, 2:]], dummies(groups)[:, 1]
    result = permute(study_of(y, {"x": groups}, levels=AB))
    assert_p(result, brute_force(y, fixed, x, [range(6)]))
    np.testing.assert_allclose(result.table["statistic"], t_of(y, fixed, x), atol=1e-4)


@pytest.mark.parametrize("scale", [1, 1e-9])
def test_a_continuous_tested_variable(scale):
    y, x = noise(20, 6), np.array([0.5, 0.5, 1.25, 2, 4.5, 7])
    result = permute(study_of(y, {"x": x * scale}, numeric=("x",)))
    assert result.permutations == 360
    assert_p(result, brute_force(y, np.ones((6, 1)), x, [range(6)]))
    np.testing.assert_allclose(
        result.table["estimate"] * scale, np.polyfit(x, y.T, 1)[0], atol=1e-5
    )


def test_continuous_covariates_take_the_larger_of_two_schemes():
    y, (age, dose) = noise(20, 9), noise(2, 9, seed=1)
    sheet = {"x": "aabbaabbc", "u": "ppppqqqqq", "age": age, "dose": dose}
    x, outside = dummies(sheet["x"])[:, 1:].T
    fixed, blocks = np.c_[dummies(sheet["u"]), outside, age, dose], [range(4), range(4, 8)]
    result = permute(study_of(y, sheet, levels=AB, adjust=("u", "age", "dose")))
    both = [brute_force(y, fixed, x, blocks, residuals) for residuals in (False, True)]
    assert_p(result, np.maximum(*both))
    assert result.smallest_pvalue == 2 / 36
    fit = OLS(y[0], np.c_[fixed, x]).fit()
    np.testing.assert_allclose(result.table.iloc[0, :2], [fit.params[-1], fit.tvalues[-1]], 1e-3)


def test_a_covariate_that_is_constant_in_blocks_leaves_the_test_exact():
    sheet = {"x": "ababab", "pair": "ppqqrr", "age": np.repeat([31, 47, 52], 2)}
    plain = permute(study_of(noise(20, 6), sheet, unit="pair"))
    adjusted = permute(study_of(noise(20, 6), sheet, unit="pair", adjust=("age",)))
    assert adjusted.notes == plain.notes
    pd.testing.assert_frame_equal(adjusted.table, plain.table, rtol=1e-4)


def test_ties_count_up_to_rounding_and_at_zero():
    y = np.random.default_rng(0).integers(0, 3, (20, 6)).astype(float)
    y[:, 0] += np.ptp(y, axis=1) == 0
    y[:4] = [1, 2, 3, 3, 1, 2]
    step, offset = np.tile([[1, 0.1, 1e-25, 1e25], [0, 1e6, 0, 0]], 5)[..., None]
    result = permute(study_of(y * step + offset + step / 7, {"x": "aaabbb"}))
    with np.errstate(divide="ignore"):
        assert_p(result, brute_force(y, np.ones((6, 1)), np.repeat([0.0, 1], 3), [range(6)]))
    assert (result.table["pvalue"][:4] == 1).all()


def test_random_relabellings_add_one_and_count_ties():
    y, x = noise(20, 128), np.arange(128) % 2
    y[0], y[1], y[2] = y[0] + 10 * x, np.arange(128) == 5, np.arange(128) // 2 * 0.1
    result = permute(study_of(y, {"x": x}), 999)
    assert (result.enumerated, result.permutations, result.smallest_pvalue) == (False, 999, 0.001)
    assert list(result.table["pvalue"][:3]) == [0.001, 1, 1]
    assert result.table["pvalue_maxt"].iloc[0] == 0.001
    assert (result.table["pvalue_maxt"] >= result.table["pvalue"]).all()


def test_random_relabellings_agree_with_enumeration():
    study = study_of(noise(20, 16), {"x": "ab" * 8})
    exact, drawn = permute(study, 12_869), permute(study, 5000)
    assert exact.enumerated and not drawn.enumerated and not permute(study, 12_868).enumerated
    for name in ("pvalue", "pvalue_maxt"):
        low, high = stats.binom.interval(1 - ALARM / 40, 5000, exact.table[name])
        count = np.rint(drawn.table[name] * 5001 - 1)
        assert ((low <= count) & (count <= high)).all()


@pytest.mark.parametrize("kind", ["continuous", "counts"])
def test_constant_features_change_nothing(kind):
    y, sheet = np.random.default_rng(0).poisson(50, (20, 9)), {"x": "aaaabbbbb"}
    plain = permute(study_of(y, sheet, kind))
    padded = permute(study_of(np.r_[np.zeros((1, 9)), np.full((1, 9), 900), y], sheet, kind))
    assert padded.table[:2].isna().all(axis=None)
    np.testing.assert_array_equal(padded.table[2:], plain.table)


def test_counts_are_tested_on_the_log_scale():
    counts = study_of(np.random.default_rng(0).poisson(50, (20, 9)), {"x": "aaaabbbbb"}, "counts")
    logs = np.asarray(jax.jit(log_scale)(counts.y, model_of(counts, 0.05)), dtype=float).T
    expected = permute(study_of(logs, {"x": "aaaabbbbb"})).table
    pd.testing.assert_frame_equal(permute(counts).table, expected, atol=1e-4)


def test_a_feature_that_the_blocks_explain_is_not_tested():
    y, sheet = noise(20, 6), {"x": "ababab", "pair": "ppqqrr"}
    y[0] = np.repeat([0.1, 0.7, 1.3], 2)
    whole, rest = (permute(study_of(each, sheet, unit="pair")).table for each in (y, y[1:]))
    assert whole.iloc[0].isna().all()
    np.testing.assert_allclose(whole[1:], rest, rtol=1e-5)
    with pytest.raises(InputError, match="nothing to test"):
        permute(study_of(y[:1], sheet, unit="pair"))


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ({"x": "aaabbb", "z": "ppqrrs"}, "no label can move.*--unit"),
        ({"x": [1.5, 2, 3, 4, 5, 7], "z": [3.5, 4.5, 6.5, 8.5, 10.5, 14.5]}, "aliased"),
        ({"x": "ababab", "z": "ppqrst"}, "nothing to estimate"),
    ],
)
def test_designs_that_cannot_be_tested(sheet, message):
    with pytest.raises(InputError, match=message):
        permute(study_of(noise(20, 6), sheet, adjust=("z",)))


@pytest.mark.parametrize("options", [{"permutations": 0}, {"permutations": 9.5}, {"seed": -1}])
def test_bad_options(options):
    with pytest.raises(InputError, match="whole number"):
        permute(study_of(noise(20, 6), {"x": "aaabbb"}), **options)


@pytest.mark.parametrize("outlier", [0, 15])
def test_size_under_confounding(outlier):
    rates, families = errors(100, 40, outlier)
    assert 0.04 < np.mean(rates) <= 0.05 + stats.norm.isf(ALARM) * stats.sem(rates)
    assert families <= stats.binom.isf(ALARM, 100, 0.05)


def test_leaving_the_confounder_out_is_caught_by_the_same_measure():
    assert (permute(confounded(0, adjust=()), 999).table["pvalue"] <= 0.05).mean() > 0.5


@pytest.mark.parametrize("adjust", [(), ("age",)])
def test_the_batch_size_and_the_order_of_samples_change_nothing(monkeypatch, adjust):
    study = confounded(0, adjust=adjust)
    whole = permute(study, 999, seed=3)
    assert not whole.table["pvalue"].equals(permute(study, 999, seed=4).table["pvalue"])
    turned = load(study.data.iloc[:, ::-1], study.sheet, study.design, kind="continuous")
    assert_p(permute(turned, 999, seed=3), whole.table[["pvalue", "pvalue_maxt"]])
    monkeypatch.setattr(run, "_TILE", dict.fromkeys(run._TILE, (300, 200)))
    calls = []
    pieces = permute(study, 999, seed=3, progress=lambda *done: calls.append(done))
    assert calls == [(300, 999), (600, 999), (900, 999), (999, 999)]
    assert_p(pieces, whole.table[["pvalue", "pvalue_maxt"]])


def test_memory_does_not_grow_with_permutations():
    study, peaks = confounded(0, adjust=()), []
    permute(study, 40_000)  # several tiles, on a GPU too
    for permutations in (40_000, 340_000):
        live = []
        tracemalloc.start()
        permute(
            study, permutations, progress=lambda *_, live=live: live.append(len(jax.live_arrays()))
        )
        peaks.append((tracemalloc.get_traced_memory()[1], max(live)))
        tracemalloc.stop()
    assert peaks[1][0] - peaks[0][0] < 300_000  # less than a byte for each permutation
    assert peaks[1][1] <= peaks[0][1]
