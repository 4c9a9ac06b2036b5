"""A real cluster of two worker processes, on the loopback address."""

import json
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import jax
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

import calibrant
from calibrant import on_cluster
from calibrant.errors import InputError
from calibrant.runners.cluster import connect
from calibrant_loop.cli import main
from tests.bench.support import change, project, run, wait_for
from tests.workers.support import real, run_on, small_study

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        yield project(tmp_path_factory.mktemp("project"), patch)


@pytest.fixture(scope="module")
def cluster(grid, tmp_path_factory):
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
        local_directory=tmp_path_factory.mktemp("dask"),
    ) as started:
        yield started


def workers(cluster):
    return {nanny.pid for nanny in cluster.workers.values()}


@contextmanager
def losing_a_worker(cluster, folder):
    """Kill the worker of one run of the script, in the middle of that run. Another replaces it."""

    def kill():
        (mark,) = wait_for(lambda: list(folder.glob("marks/stalled-*")), lambda: not ended)
        mark.unlink()
        pid = int(mark.name.partition("-")[2])
        assert pid in workers(cluster)
        os.kill(pid, signal.SIGKILL)

    ended = False
    (folder / "marks/stall").touch()
    with ThreadPoolExecutor(1) as thread:
        killed = thread.submit(kill)
        try:
            yield
        finally:
            ended = True
        killed.result()


def test_a_grid_gives_the_local_results_though_a_worker_is_lost(cluster, grid, monkeypatch):
    monkeypatch.setattr("calibrant.grids.run._DEVICE_JOB", 4)  # two jobs to a cell
    out = grid.parent / "out"
    with losing_a_worker(cluster, grid.parent):
        spread = run(grid, out=out, scheduler=connect(cluster.scheduler_address))
    local = run(grid)
    assert not spread.table["failed"].any() and spread.losses["error"].nunique() > 4
    pd.testing.assert_frame_equal(spread.losses, local.losses, check_exact=True)
    assert run(grid, out=out).reused == 4


def test_a_check_gives_the_local_verdict_though_a_worker_is_lost(cluster, grid, monkeypatch):
    monkeypatch.chdir(grid.parent)
    words = "check data.csv --samples samples.csv --test condition --method script.py "
    words += "--max-replicates 8 --quiet --out"
    here = CliRunner().invoke(main, f"{words} here --workers 1")
    with losing_a_worker(cluster, grid.parent):
        there = CliRunner().invoke(main, f"{words} there --scheduler {cluster.scheduler_address}")
    assert there.exit_code == here.exit_code in (3, 4), there.output
    ours, theirs = (
        json.loads((grid.parent / n / "verdict.json").read_text()) for n in ("here", "there")
    )
    assert ours["replicates"] >= 8
    for key in ("verdict", "checks", "findings", "curves", "method", "discoveries"):
        assert ours[key] == theirs[key]
    # Its client has left, so the script's processes end.
    wait_for(lambda: not any(psutil.Process(pid).children() for pid in workers(cluster) if pid))


def test_a_worker_that_sees_other_files_is_refused(cluster, grid):
    study, error = small_study(), grid.parent / "error.txt"
    with on_cluster(grid.parent / "script.py", cluster.scheduler_address).prepare(
        study, 0.05
    ) as runner:
        change(error, "0.15", "0.16")
        with pytest.raises(InputError, match=r"error\.txt, which has changed"):
            runner(real(study))


def test_no_scheduler_at_the_address(grid):
    import dask

    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match="No Dask scheduler answers at"):
            run_on(on_cluster(grid.parent / "script.py", address), small_study())


def test_a_built_in_and_a_missing_extra_are_explained(grid, monkeypatch):
    words = f"--scheduler tcp://127.0.0.1:0 --out {grid.parent / 'none'}"
    done = CliRunner().invoke(main, f"check {grid.parent / 'data.csv'} --method t {words}")
    assert done.exit_code == 2 and "a script or a command only" in done.output
    monkeypatch.setitem(sys.modules, "distributed", None)
    done = CliRunner().invoke(main, f"bench {grid} {words}")
    assert done.exit_code == 2 and "[cluster]" in done.output


def test_a_simulation_study_gives_the_local_results(cluster):
    def simulate(rng):
        return rng.random(), None

    def fragile(p):
        return 1 / 0 if p > 0.99 else p

    terms = simulate, fragile, calibrant.Loss("rejects", lambda p, _: p <= 0.05, nominal=0.05)
    there = {"scheduler": cluster.scheduler_address}
    with pytest.warns(UserWarning, match="leave them out"):
        local, spread = (calibrant.estimate(*terms, replicates=300, **each) for each in ({}, there))
    assert spread.device == "a Dask cluster" and spread.table.equals(local.table)
    assert spread.failures.equals(local.failures)
    with pytest.raises(InputError, match="`scheduler` is for functions that run on the host"):
        calibrant.certify(lambda key: (jax.random.uniform(key), None), abs, terms[2], **there)
