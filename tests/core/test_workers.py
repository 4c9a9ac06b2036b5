"""A study on the host gives the same results on any number of this machine's workers."""

import os
import sys
import threading
from importlib import import_module

import numpy as np
import pytest
from numpy.random import normal
from scipy import stats

import calibrant
from calibrant.runners.workers import local

REJECTS = calibrant.Loss("rejects", lambda p, truth: p <= 0.05, nominal=0.05)


def uniform(rng, most=1.0):
    return most * rng.random(), None


def test_the_workers_change_no_result(tmp_path, monkeypatch):
    (tmp_path / "settings_of_a_study.py").write_text("EDGE = 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    settings = import_module("settings_of_a_study")
    monkeypatch.setattr(settings, "EDGE", 0.99)  # which importing it anew would lose

    def fragile(p, rng):
        (tmp_path / f"{os.getpid()}.pid").touch()
        return 1 / (p < settings.EDGE) * min(p, rng.random()) + 0 * np.float64(1) / (p > 0.01)

    def run(workers):
        with pytest.warns(UserWarning, match="leave them out"), np.errstate(all="raise"):
            over = {"most": [1.0, 0.5]}
            return calibrant.estimate(
                uniform, fragile, REJECTS, over=over, replicates=1000, workers=workers
            )

    alone, shared = run(1), run(2)
    del sys.modules["settings_of_a_study"]
    assert len(list(tmp_path.glob("*.pid"))) == 3
    assert shared.table.equals(alone.table) and shared.failures.equals(alone.failures)


def test_workers_join_a_study_that_takes_long(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "cores", lambda: 2)
    monkeypatch.setattr(local, "PATIENCE", 0)
    home = os.getpid()

    def doubled(p):
        if os.getpid() != home:
            (tmp_path / "joined").touch()
        elif not (tmp_path / "joined").exists():
            threading.Event().wait(0.03)
        return p / 2

    shared = calibrant.certify(uniform, doubled, REJECTS)
    assert (tmp_path / "joined").exists()
    alone = calibrant.certify(uniform, doubled, REJECTS, workers=1)
    assert shared.verdict == "REVISE" and shared.table.equals(alone.table)


@pytest.mark.parametrize(
    ("held", "why"), [(np.random.default_rng(0), "keep state"), (threading.Lock(), "cannot pickle")]
)
def test_functions_that_cannot_be_copied_stay_in_one_process(held, why, capsys):
    """Copies of a generator would toss the same coins, which would count as more evidence."""

    def coin(p):
        return float(held.random() > 0.05) if hasattr(held, "random") else float(p)

    found = calibrant.estimate(uniform, coin, REJECTS, replicates=1000, workers=2)
    assert why in " ".join(capsys.readouterr().err.split())
    assert found.table["mean"][0] == pytest.approx(0.05, abs=0.025)


def test_an_error_on_a_worker_is_raised_as_it_is_here():
    def simulate(rng):
        return {True: (0.5 + rng.random(), None)}[rng.random() > 0.005]

    with pytest.raises(KeyError):
        calibrant.estimate(simulate, float, REJECTS, replicates=5000, workers=2)


OUTLIER = stats.norm(0, 30)
VALUE = calibrant.Measure("value", lambda result, truth: result)


def test_what_holds_the_global_generator_is_seeded_on_a_worker_too():
    def rarely(rng):
        return (OUTLIER.rvs() + normal() if rng.random() < 0.01 else 0.0), None

    alone, shared = (
        calibrant.estimate(rarely, lambda x: x, VALUE, replicates=2000, workers=count).table
        for count in (1, 2)
    )
    assert alone["se"].item() > 0 and alone.equals(shared)


def test_a_generator_that_only_a_rare_branch_uses_is_not_copied_unseen():
    def run(workers):
        own = np.random.default_rng(0)

        def rarely(rng):
            return (own.normal(0, 30) if (u := rng.random()) < 0.002 else u), None

        return calibrant.estimate(rarely, lambda x: x, VALUE, replicates=5000, workers=workers)

    assert run(2).table.equals(run(1).table)


def test_a_simulator_may_fill_one_array_again():
    values = np.zeros(4)

    def refill(rng):
        values[:] = rng.normal(size=4)
        return values, None

    found = calibrant.estimate(refill, lambda x: x.mean(), VALUE, replicates=400, workers=1)
    assert found.table["se"].item() == pytest.approx(0.5 / 20, rel=0.15)
