import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from calibrant import InputError
from calibrant.methods.pooling import Pooling
from calibrant.runners.resolve import resolve
from calibrant.study import Design, load
from tests.support import log10_gap, needs_shared, public, run_once, small

THEIRS = {
    "t": stats.ttest_ind,
    "welch": lambda a, b: stats.ttest_ind(a, b, equal_var=False),
    "wilcoxon": lambda a, b: stats.mannwhitneyu(a, b),
}


def groups(study):
    y = study.data.to_numpy()[study.varying].T
    return y[study.compared & (study.x == 1)], y[study.compared & (study.x == 0)]


@pytest.mark.parametrize("name", THEIRS)
def test_two_group_tests_match_scipy(name):
    study = load(*small(kind="continuous"), Design("condition"))
    ours, (second, first) = run_once(name, study), groups(study)
    assert log10_gap(ours.log_p, THEIRS[name](second, first).pvalue, share=1) < 1e-3
    np.testing.assert_allclose(ours.estimate, second.mean(0) - first.mean(0), atol=1e-5)


@needs_shared
@pytest.mark.parametrize("name", ["t", "welch"])
def test_they_leave_out_other_levels_on_real_data(name):
    study = public("bladderbatch")
    assert log10_gap(run_once(name, study).log_p, THEIRS[name](*groups(study)).pvalue) < 0.02


@pytest.mark.parametrize("size", [20, 250], ids=["by pairs", "by sorting"])
def test_ranks_are_corrected_for_ties_and_leave_out_other_levels(size):
    data, samples = small(sizes=(size, size), features=50, kind="continuous", effect=0.3)
    samples.iloc[::7, 0] = "other"
    design = Design("condition", ("control", "treated"))
    study = load(data.round() - 4, samples, design, kind="continuous")
    theirs = stats.mannwhitneyu(*groups(study), method="asymptotic").pvalue
    ours = run_once("wilcoxon", study).log_p
    assert log10_gap(np.nan_to_num(ours), np.nan_to_num(theirs, nan=1), share=1) < 1e-3


@pytest.mark.parametrize(
    ("design", "formula", "theirs"),
    [
        (Design("condition"), None, "condition"),
        (Design("condition", adjust=("batch", "age")), None, "batch + age + condition"),
        (Design("condition"), "~ 0 + condition + np.log(age)", "np.log(age) + condition"),
        (Design("age", adjust=("batch",)), None, "batch + age"),
    ],
)
def test_ols_matches_statsmodels(design, formula, theirs):
    data, samples = small(kind="continuous")
    samples = samples.assign(batch=list("aabcabbccacb"), age=np.linspace(20, 80, 12) ** 2 % 61 + 20)
    ours = run_once(resolve("ols", formula), load(data, samples, design))
    matrix = sm.OLS.from_formula(f"y ~ {theirs}", samples.assign(y=0)).data.orig_exog
    (column,) = (name for name in matrix if name.startswith(design.test))
    fits = [sm.OLS(row, matrix).fit() for row in data.to_numpy()]
    assert log10_gap(ours.log_p, [fit.pvalues[column] for fit in fits], share=1) < 1e-3
    np.testing.assert_allclose(ours.estimate, [fit.params[column] for fit in fits], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "formula", "message"),
    [
        ("vooom", None, "Did you mean 'voom'"),
        ("voom", None, "needs raw counts"),
        ("t", "~ condition", "takes no formula"),
        ("ols", "~ batch", "must hold 'condition'"),
        ("ols", "~ batch * condition", "--within"),
        ("ols", "~ bacth + condition", "Did you mean 'batch'"),
        ("ols", "~ twin + condition", "leaves nothing"),
        ("ols", "~ condition +", "Cannot use the formula"),
    ],
)
def test_a_method_that_does_not_apply_says_so(name, formula, message):
    data, samples = small(kind="continuous")
    samples = samples.assign(batch=list("ab") * 6, twin=samples["condition"])
    with pytest.raises(InputError, match=message):
        run_once(resolve(name, formula), load(data, samples, Design("condition")))


@pytest.mark.parametrize("units", [5, 70])
def test_samples_are_pooled_alike_into_few_units_and_many(units):
    unit, y = np.arange(200) % units, np.random.default_rng(0).random((200, 3), "f")
    pooling = Pooling(unit, np.arange(units), np.bincount(unit), None, None)
    groups = pd.DataFrame(y).groupby(unit)
    sums, means = jax.jit(lambda y: (pooling.pool(y, True), pooling.pool(y, False)))(y)
    np.testing.assert_allclose([sums, means], [groups.sum(), groups.mean()], rtol=1e-3)


def test_a_method_that_fits_units_follows_its_formula():
    data, samples = small(kind="continuous")
    samples = samples.assign(age=np.random.default_rng(0).normal(size=len(samples)))
    declared, plain = (load(data, samples, Design("condition", adjust=a)) for a in (("age",), ()))
    found = run_once(resolve("reference", "~ age + condition"), plain)
    expected = run_once(resolve("reference"), declared)
    np.testing.assert_allclose(found.log_p, expected.log_p, atol=1e-3)
