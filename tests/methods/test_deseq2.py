import numpy as np
import pytest

from calibrant.methods import built_in
from tests.methods import counts
from tests.methods.counts import DESIGNS, SHEET, assert_agrees, run, stored_counts, stored_result
from tests.support import needs_r, needs_shared, public, run_once


@pytest.mark.parametrize("design", DESIGNS)
def test_agrees_with_stored_r(design):
    assert_agrees(run("deseq2", stored_counts(), design), stored_result("deseq2", design))


@needs_r
@needs_shared
def test_agrees_with_r_on_three_residual_df():
    study = public("airway")
    assert_agrees(run_once("deseq2", study), counts.r_result("deseq2", study))


def test_filters_the_features_that_r_filters():
    kept = run("deseq2", stored_counts()).kept
    np.testing.assert_array_equal(kept, stored_result("deseq2", "batch").padj.notna())


def test_an_outlier_is_replaced_in_a_large_cell_and_flagged_in_a_small_one():
    y = stored_counts()
    y[:, :2] = np.median(y / np.maximum(y.mean(axis=0), 1), axis=1, keepdims=True) * 1000
    y[0, 0] = y[-1, 1] = 1_000_000
    result = run("deseq2", y)
    assert abs(result.estimate[0]) < 0.2 and result.log_p[0] > np.log(0.05)
    assert np.isnan(result.log_p[1]) and not result.kept[1]


def test_normalises_when_every_feature_has_a_zero():
    y = counts.simulate(decades=(1, 3))
    y[SHEET.group == "b"] *= 4
    y[np.arange(y.shape[1]) % len(y), np.arange(y.shape[1])] = 0
    assert abs(np.nanmedian(run("deseq2", y).estimate)) < 0.1


@pytest.mark.parametrize("dispersion", [lambda mean: 0.01 * mean**0.3, lambda mean: 1e-9])
def test_stays_calibrated_where_the_parametric_trend_cannot_fit(dispersion):
    y = counts.simulate(dispersion, decades=(1, 5), changed=0)[:, 120:]
    y = np.pad(y, ((0, 0), (120, 0)))
    log_p = run("deseq2", y).log_p[120:]
    assert np.isnan(log_p).mean() < 0.02
    assert 0.01 < np.mean(log_p < np.log(0.05)) < 0.1


def test_constant_features_are_not_tested_and_inform_no_prior():
    counts.assert_ignores_empty_features("deseq2")


@pytest.mark.parametrize("features", [1, 2, 5, 12])
def test_a_few_features_give_sane_results(features):
    counts.assert_sane_on_few("deseq2", features)


def test_says_that_it_is_not_the_r_package():
    assert "not the R package" in built_in()["deseq2"].identity.description
