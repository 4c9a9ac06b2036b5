"""The benchmarks' own bookkeeping. Nothing here is timed."""

import sys

import pytest

from benchmarks import process, speed, wide
from benchmarks.targets import rows
from calibrant.methods import built_in

CPU, GPU = ({row.name: row for row in rows(gpu, toy=False)} for gpu in (False, True))


@pytest.mark.parametrize(
    ("row", "figures", "ratio", "outcome"),
    [
        (CPU["voom-12"], {"ours": 30, "limma": 2}, "15", "met"),
        (CPU["voom-12"], {"ours": 18, "limma": 2}, "9", "**missed**"),
        (CPU["voom-12"], {"ours": 18}, "", "unknown"),
        (CPU["check"], {"ours": 10, "limma": 60}, "6", "met"),
        (CPU["check"], {"ours": 60, "limma": 10}, "0.167", "**missed**"),
        (GPU["li"], {"ours": 31}, "", "**missed**"),
        (GPU["edger-100"], {"ours": 1001}, "", "met"),
    ],
)
def test_a_target_is_judged_in_the_direction_of_its_unit(row, figures, ratio, outcome):
    cells = speed.cells(row, row.goals[0], figures | {"compiling": 1, "peak": 1})
    assert (cells[3], cells[5]) == (ratio, outcome)


def test_a_trial_is_ended_at_its_limit_and_a_failure_is_told_apart():
    assert process.run([sys.executable, "-c", "import time; time.sleep(600)"], 0.1).status is None
    failed = process.run([sys.executable, "-c", "raise SystemExit('why')"], 600)
    assert (failed.status, failed.last_line) == (1, "why")


def test_going_wide_meets_every_method():
    assert {trial.options.get("method") for trial in wide.everything()} >= set(built_in())
