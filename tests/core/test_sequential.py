import numpy as np
import pytest

from calibrant.claims.fdr import FDR
from calibrant.claims.outcome import OUTCOME
from calibrant.claims.pvalue import PER_TEST
from calibrant.core.gate import Gate
from calibrant.referee.stream import Scenario


def weigh(count, loss=FDR, pieces=1, **fields):
    outcomes = np.zeros(count, OUTCOME)
    for name, values in {"discoveries": 100, **fields}.items():
        outcomes[name] = np.resize(values, count)
    gate = Gate(loss, Scenario("relabelled", "matched"), True, 0.05, (0.01, 0.002))
    for part in np.array_split(outcomes, pieces):
        gate.add(part)
    return gate


@pytest.mark.parametrize(("false", "status"), [(4, "pass"), (7.5, "undecided"), (10, "fail")])
def test_the_interval_agrees_with_the_status_and_holds_the_mean(false, status):
    gate = weigh(400, false=false)
    assert gate.status == status
    assert gate.low < false / 100 < gate.high
    assert (gate.high <= 0.075, gate.low >= 0.075) == (status == "pass", status == "fail")
    assert weigh(400, pieces=7, false=false).decided_at == gate.decided_at


def test_not_finding_a_fault_is_not_a_pass():
    assert weigh(30, false=0).status == "undecided"


def test_failures_stand_in_the_way_of_a_pass_and_never_convict():
    gate = weigh(2000, false=4, failed=[1] + [0] * 9)
    assert gate.status == "undecided"
    assert gate.estimate == pytest.approx(0.04)


def test_replicates_that_test_no_null_feature_do_not_dilute_the_rate():
    gate = weigh(500, PER_TEST, nulls=[0] * 9 + [10], positives=[0] * 9 + [3])
    assert (gate.status, gate.estimate) == ("fail", pytest.approx(0.3))


@pytest.mark.parametrize(("later", "status"), [(12, "undecided"), (200, "fail")])
def test_a_pass_does_not_outlast_the_evidence_for_it(later, status):
    gate = weigh(100, false=0)
    assert gate.status == "pass"
    wrong = np.zeros(later, OUTCOME)
    wrong["discoveries"] = wrong["false"] = 1
    gate.add(wrong)
    assert (gate.status, gate.estimate > gate.bound) == (status, True)
