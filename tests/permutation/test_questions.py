"""F, several contrasts, group by time and a user's statistic, against refits in float64."""

from itertools import permutations, product

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calibrant
from benchmarks import permute_designs as designs
from calibrant.errors import InputError
from calibrant.permutation import permute
from calibrant.study import Design, load

ALARM = 1e-4
"""The chance that one Monte Carlo check here fails on sound code."""


def noise(samples, gaps=0.0):
    random = np.random.default_rng(0)
    values = random.standard_normal((20, samples))
    return np.where(random.random(values.shape) < gaps, np.nan, values)


def tables(values, sheet):
    names = [f"s{index:02}" for index in range(values.shape[1])]
    sheet = pd.DataFrame({name: list(column) for name, column in sheet.items()}, index=names)
    return pd.DataFrame(values, columns=names), sheet


def study_of(values, sheet, test="x", **design):
    return load(*tables(values, sheet), Design(test, **design), kind="continuous")


def dummies(*columns):
    return np.column_stack([pd.get_dummies(list(column)) for column in columns]).astype(float)


def f_of(y, fixed, tested):
    """Each feature's F on the samples in which it was seen, and its two degrees of freedom."""

    def fit(row, matrix):
        seen = ~np.isnan(row)
        solution, _, rank, _ = np.linalg.lstsq(matrix[seen], row[seen], rcond=1e-9)
        return np.sum((row[seen] - matrix[seen] @ solution) ** 2), seen.sum() - rank

    (before, more), (after, df) = (
        np.array([fit(row, matrix) for row in y]).T for matrix in (fixed, np.c_[fixed, tested])
    )
    with np.errstate(all="ignore"):
        f = (before - after) / (more - df) / (after / df)
    return np.where((more > df) & (df > 0), f, np.nan), more - df, df


def labellings(x, blocks):
    for parts in product(*(set(permutations([x[at] for at in block])) for block in blocks)):
        labels = np.array(list(x))
        labels[np.concatenate(blocks)] = np.concatenate(parts)
        yield labels


def shares(real, null, tied=0.0):
    null, real = np.abs(null), np.abs(real) * (1 - tied) - 1e-9
    return np.c_[(null >= real).mean(0), (null.max(1)[:, None] >= real).mean(0)]


def assert_p(table, expected):
    np.testing.assert_allclose(table[["pvalue", "pvalue_maxt"]], expected, rtol=1e-12)


@pytest.mark.parametrize(("statistic", "theirs"), [("t", "f_oneway"), ("wilcoxon", "kruskal")])
def test_a_joint_test_matches_scipy(statistic, theirs):
    y = noise(7)
    groups = np.split(y, [2, 4], axis=1)
    result = permute(study_of(y, {"x": "aabbccc"}, joint=True), statistic=statistic)
    exact = stats.permutation_test(
        groups,
        lambda *each, axis: getattr(stats, theirs)(*each, axis=axis).statistic.round(9),
        alternative="greater",
        axis=1,
    )
    assert (result.enumerated, result.permutations, result.smallest_pvalue) == (True, 210, 2 / 210)
    least, most = (shares(exact.statistic, exact.null_distribution, tied) for tied in (0, 1e-4))
    found = result.table[["pvalue", "pvalue_maxt"]]
    assert ((least <= found) & (found <= most)).all(axis=None)
    np.testing.assert_allclose(result.table["statistic"], exact.statistic, rtol=1e-4, atol=1e-5)
    means = np.array([group.mean(axis=1) for group in groups])
    np.testing.assert_allclose(result.table["estimate"], np.ptp(means, axis=0), rtol=1e-4)


def test_f_with_blocks_and_a_covariate_takes_the_larger_of_two_schemes():
    y, x, age = noise(7), "abcabcc", np.array([31, 47, 52, 38, 60, 44, 29])
    fixed, blocks = np.c_[dummies("pppqqqq"), age], [range(3), range(3, 7)]
    left = y - y @ np.linalg.pinv(fixed).T @ fixed.T
    orders, real = list(labellings(range(7), blocks)), f_of(y, fixed, dummies(x))[0]
    by_labels = [f_of(y, fixed, dummies(x)[order])[0] for order in orders]
    by_residuals = [f_of(left[:, order], fixed, dummies(x))[0] for order in orders]
    sheet = {"x": x, "u": "pppqqqq", "age": age}
    table = permute(study_of(y, sheet, joint=True, adjust=("u", "age"), numeric=("age",))).table
    assert_p(table, np.maximum(shares(real, by_labels), shares(real, by_residuals)))
    np.testing.assert_allclose(table["statistic"], real, rtol=1e-3)


def test_f_with_gaps_is_of_the_levels_that_were_seen():
    y, x, ones = noise(7), "aabbccc", np.ones((7, 1))
    y[0, :2] = y[1, 2:4] = y[2, :4] = np.nan
    y[np.arange(3, 20), np.arange(17) % 7] = np.nan
    real = f_of(y, ones, dummies(x))[0]
    null = np.array([f_of(y, ones, dummies(each))[0] for each in labellings(x, [range(7)])])
    table = permute(study_of(y, {"x": x}, joint=True)).table
    np.testing.assert_allclose(table["statistic"], real, rtol=1e-3)
    np.testing.assert_allclose(table["pvalue"][3:], shares(real, null)[3:, 0])
    means = pd.DataFrame(y.T).groupby(list(x)).mean()
    widest = (means.max() - means.min()).where(~np.isnan(real))
    np.testing.assert_allclose(table["estimate"], widest, rtol=1e-3)


def test_a_contrast_does_not_rest_on_the_other_levels(tmp_path):
    y, sheet = noise(12), {"x": "aaaabbbbcccc"}
    options = {"test": "x", "contrast": ["b-a", "c-a"], "kind": "continuous", "quiet": True}
    result = calibrant.permute(*tables(y, sheet), **options, out=tmp_path)
    apart = calibrant.permute(*tables(y + 50 * (np.arange(12) > 7), sheet), **options).table
    alone = permute(study_of(y, sheet, levels=("a", "b"))).table[["pvalue", "pvalue_maxt"]]
    for table in (result.table, apart):
        assert_p(table.loc["b-a"], np.minimum(alone * [1, 2], 1))
    assert (apart.loc["c-a", "pvalue"] == 2 / 70).all()
    np.testing.assert_allclose(apart["padj"], stats.false_discovery_control(apart["pvalue"]))
    assert any("pvalue_maxt cannot be below 0.0571" in note for note in result.notes)
    assert (tmp_path / "results.tsv").read_text().startswith("part\tfeature\t")
    assert "b-a: " in result._repr_html_()


def over_time(values, groups, times, dropped=(), **columns):
    rows = [(f"p{at}", group, time) for at, group in enumerate(groups) for time in times]
    sheet = pd.DataFrame(rows, columns=["subject", "group", "time"]).assign(**columns)
    values, sheet = np.delete(values, dropped, axis=1), sheet.drop(index=list(dropped))
    design = {"unit": "subject", "adjust": tuple(columns), "joint": len(times) > 2}
    return study_of(values, sheet, "group:time", **design), values, sheet


def test_subjects_move_whole_on_their_differences():
    y = noise(20) + np.repeat(np.arange(10) * 3.0, 2) + np.tile([0, 4], 10)
    study, _, sheet = over_time(y, "aaaaabbbbb", ["t0", "t1"])
    change = y[:, 1::2] - y[:, ::2]
    exact = stats.permutation_test(
        (change[:, 5:], change[:, :5]),
        lambda b, a, axis: stats.ttest_ind(b, a, axis=axis).statistic,
        axis=1,
    )
    result = permute(study)
    assert (result.permutations, result.smallest_pvalue) == (252, 2 / 252)
    assert_p(result.table, shares(exact.statistic, exact.null_distribution))
    np.testing.assert_allclose(result.table["statistic"], exact.statistic, atol=1e-3)
    blocked = permute(study_of(y, sheet, "time:group", adjust=("subject",)))
    pd.testing.assert_frame_equal(blocked.table, result.table, rtol=1e-4)
    own = permute(study, statistic=lambda y, x: y @ x).table
    np.testing.assert_allclose(own["pvalue"], result.table["pvalue"])


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_subjects_are_exchanged_with_those_seen_at_the_same_times(gaps):
    groups = "aabbabb"
    study, y, sheet = over_time(noise(21, gaps), groups, ["t0", "t1", "t2"], [14, 17, 19, 20])
    fixed, subject = dummies(sheet["subject"], sheet["time"]), sheet["subject"].factorize()[0]

    def f(labels):
        return f_of(y, fixed, dummies(np.array(list(labels))[subject] + sheet["time"]))

    null = np.array([f(each) for each in labellings(groups, [range(4), range(4, 6)])])
    result, expected = permute(study), shares(f(groups)[0], null[:, 0])
    assert result.permutations == 12 and any("s16" in note for note in result.notes)
    np.testing.assert_allclose(result.table["statistic"], f(groups)[0], rtol=1e-3)
    steady = (null[:, 1] == 2).all(axis=0)
    np.testing.assert_allclose(result.table["pvalue"][steady], expected[steady, 0])
    if not gaps:
        assert_p(result.table, expected)


def test_a_covariate_that_changes_over_time_also_moves_subjects_residuals():
    dose = np.random.default_rng(1).standard_normal(10)
    study, y, _ = over_time(noise(10), "aabbb", ["t0", "t1"], dose=dose)
    plain = pd.DataFrame({"x": list("aabbb"), "dose": dose[1::2] - dose[::2]})
    changes = permute(study_of(y[:, 1::2] - y[:, ::2], plain, adjust=("dose",))).table
    pd.testing.assert_frame_equal(permute(study).table, changes, rtol=1e-3)


def test_whole_subjects_hold_the_level_where_shuffled_times_do_not():
    rates, families = designs.errors(designs.FOUR_TIMES, designs.ours, 20)
    assert abs(rates.mean() - 0.05) <= stats.t.isf(ALARM / 2, 19) * stats.sem(rates)
    assert families <= stats.binom.isf(ALARM, 20, 0.05)
    rates, families = designs.errors(designs.FOUR_TIMES, designs.within_subjects, 20)
    assert rates.mean() - 0.05 > stats.t.isf(ALARM / 2, 19) * stats.sem(rates)


def median_gap(y, x):
    first, second = (jnp.nanmedian(jnp.where(x == level, y, jnp.nan), axis=1) for level in (0, 1))
    return second - first


def test_a_users_statistic_counts_its_ties():
    y, x = np.round(noise(9), 1) + 20, "aaaabbbbc"
    table = permute(study_of(y, {"x": x}, levels=("a", "b")), statistic=median_gap).table

    def gap(labels):
        return np.median(y[:, labels == "b"], axis=1) - np.median(y[:, labels == "a"], axis=1)

    real = gap(np.array(list(x)))
    assert_p(table, shares(real, [gap(each) for each in labellings(x, [range(8)])]))
    np.testing.assert_allclose(table["statistic"], real, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistic": lambda y, x: x @ y.T @ y}, r"one number per feature.*\(20,\).*\(6,\)"),
        ({"statistic": lambda y, x: (y @ x, y @ x)}, "not a tuple"),
        ({"statistic": lambda y, x: jnp.log(-jnp.abs(y @ x))}, "NaN for every feature"),
        ({"statistic": lambda y, x: y[:, x == 1].mean(1)}, "JAX cannot run"),
        ({"statistic": median_gap, "adjust": "age"}, "No relabelling holds age fixed"),
        ({"statistic": "absent.py:gap"}, "Cannot load"),
        ({"statistic": "wilcox"}, "Did you mean 'wilcoxon'"),
        ({"threshold": 1}, "cannot answer.*exactly.*not exchangeable"),
    ],
)
def test_what_cannot_be_tested_is_refused(options, message):
    data, sheet = tables(noise(6), {"x": "aaabbb", "age": noise(6)[0]})
    with pytest.raises(InputError, match=message):
        calibrant.permute(data, sheet, test="x", quiet=True, **options)
