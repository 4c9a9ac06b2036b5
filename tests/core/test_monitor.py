"""When drawing stops, on arrays: nothing here compiles."""

import numpy as np
import pytest

from calibrant import device
from calibrant.core.gate import FAILURES, ErrorRate, Gate
from calibrant.core.monitor import Monitor
from calibrant.core.replicates import Driver, Reader, Replicates, Scored

OUTCOME = np.dtype([("failed", "<f8"), ("loss", "<f8")])
RATE = ErrorRate("rate", "rate", lambda seen: seen["loss"])


def pursued(losses, batch=8, failing=0):
    """Each scenario is named by its constant loss. Every `failing`th run fails."""

    def reader(loss):
        def work(first, size):
            seen = np.zeros(size, OUTCOME)
            seen["loss"] = loss
            seen["failed"] = failing and np.arange(first, first + size) % failing == 0
            return Scored(seen, None)

        return Reader(Replicates(Driver(device.choose(), batch, batch), work, OUTCOME))

    gates = [Gate(RATE, loss, True, 0.05, (0.01, 0.001)) for loss in losses]
    failures = Gate(FAILURES, None, True, 0.05, (0.01, 0.001))
    monitor = Monitor(gates, failures, reader, (32, 4096), lambda *_: None)
    return [gate.scenario for gate in monitor.pursue(gates, 1000)], gates


@pytest.mark.parametrize("batch", [1, 7, 500])
def test_each_scenario_is_drawn_until_its_own_gate_decides_whatever_the_batch(batch):
    failed, gates = pursued([0, 0.05, 0.075], batch)
    assert not failed
    assert [gate.status for gate in gates] == ["pass", "pass", "undecided"]
    assert [gate.replicates for gate in gates] == [96, 224, 1000]


def test_the_first_failed_gate_stops_all_drawing():
    failed, gates = pursued([0.05, 0.5, 0.9])
    assert failed == [0.9, 0.5] and {gate.replicates for gate in gates} == {32}


def test_frequent_failures_end_a_run_that_no_loss_would():
    failed, (gate,) = pursued([0], failing=5)
    assert failed == [None] and gate.status == "undecided"
