import numpy as np
import pytest

from calibrant.methods import built_in
from tests.methods import counts
from tests.methods.counts import DESIGNS, assert_agrees, run, stored_counts, stored_result
from tests.support import needs_r, needs_shared, public, run_once


@pytest.mark.parametrize("design", DESIGNS)
def test_agrees_with_stored_r(design):
    assert_agrees(run("edger", stored_counts(), design), stored_result("edger", design))


@needs_r
@needs_shared
def test_agrees_with_r_on_pasilla():
    study = public("pasilla")
    assert_agrees(run_once("edger", study), counts.r_result("edger", study))


def test_an_empty_group_loses_its_degrees_of_freedom_as_in_r():
    ours, theirs = run("edger", stored_counts()), stored_result("edger", "batch")
    np.testing.assert_allclose(ours.log_p[100:120], np.log(theirs.pvalue[100:120]), rtol=0.01)


def test_constant_features_are_not_tested_and_inform_no_prior():
    counts.assert_ignores_empty_features("edger")


@pytest.mark.parametrize("features", [1, 2, 5, 12])
def test_a_few_features_give_sane_results(features):
    counts.assert_sane_on_few("edger", features)


def test_says_which_version_it_follows():
    description = built_in()["edger"].identity.description
    assert "edgeR 3.40" in description and "not the R package" in description
