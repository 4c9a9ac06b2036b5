"""Who is convicted, on arrays of outcomes: nothing is fitted, drawn or compiled."""

from types import SimpleNamespace

import numpy as np
import pytest

from calibrant import device
from calibrant.claims.outcome import OUTCOME
from calibrant.core.replicates import Driver, Reader, Replicates, Scored
from calibrant.referee.control import first_obstacle
from calibrant.referee.own import NOTHING
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario
from calibrant.referee.trial import Trial
from calibrant.study import Design, load
from tests.support import small

NULLS = "relabelled", "labels-kept"


def trial(fdr, failing=()):
    """A method with this FDR under kept labels, and a sound one under the other null."""

    def reader(scenario, *_, **__):
        def work(first, size):
            seen = np.zeros(size, OUTCOME)
            seen["nulls"], seen["positives"], seen["discoveries"] = 100, 4, 100
            seen["false"] = 100 * fdr if scenario.null == "labels-kept" else 4
            seen["failed"] = scenario.null in failing
            return Scored(seen, None)

        return Reader(Replicates(Driver(device.choose(), 32, 32), work, OUTCOME))

    stream = SimpleNamespace(
        settings=Settings(max_replicates=1000),
        study=load(*small(), Design("condition")),
        names=NULLS,
        own=NOTHING,
        dtype=OUTCOME,
        operating=lambda planting: [Scenario(null, planting) for null in NULLS],
        reader=reader,
    )
    return Trial(stream, SimpleNamespace(workers=None), "matched")


def obstacle_on(method, reference):
    return first_obstacle(method.gates, method, reference, 1000)


def test_a_sound_method_needs_no_reference():
    reference = trial(0.5)
    assert obstacle_on(trial(0.04), reference) is None and reference.replicates == 0


@pytest.mark.parametrize(
    ("fdr", "reference", "status", "convicted"),
    [
        (0.2, 0.04, "fail", True),
        (0.2, 0.2, "fail", False),  # the null is at fault
        (0.6, 0.15, "fail", True),  # both fail, and the method by far more
        (0.075, 0.04, "undecided", False),
    ],
)
def test_a_failed_gate_convicts_only_against_a_better_reference(fdr, reference, status, convicted):
    obstacle = obstacle_on(trial(fdr), trial(reference))
    assert (obstacle.gate.loss.name, obstacle.gate.scenario.null) == ("fdr", "labels-kept")
    assert (obstacle.gate.status, obstacle.convicted) == (status, convicted)


def test_failing_in_one_null_convicts_whatever_the_reference_does():
    obstacle = obstacle_on(trial(0.04, failing=["labels-kept"]), trial(0.04, failing=NULLS))
    assert (obstacle.gate.loss.name, obstacle.convicted) == ("failures", True)
