"""A run that goes wrong fails its own replicate, and leaves no process behind."""

import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import numpy as np
import pytest

from calibrant import external
from calibrant.runners.workers import pool
from tests.support import needs_r
from tests.workers.support import draws, real, run_on, small_study, survivors, write

PYTHON = """
    import os, signal, subprocess, sys, time
    import pandas as pd
    def analyze(data, samples):
        case = data.iloc[1, 0] - FIRST
        if case == 1: raise ValueError("no convergence")
        if case == 2: sys.exit(3)
        if case == 3:
            print("last words")
            os.kill(os.getpid(), signal.SIGSEGV)
        if case == 4:
            nap = [sys.executable, "-c", "import time; time.sleep(60)", "MARK"]
            subprocess.run(nap, start_new_session=True)
        while case == 5: print("x" * 10**6)
        if case == 6: return [0.5]
        if case == 7: return pd.DataFrame({"pvalue": 2}, data.index)
        if case == 8: input()
        print("chatter\\n" * 10**5)
        return pd.DataFrame({"pvalue": 0.5}, data.index)
"""
R = """
    analyze <- function(data, samples) {
      case <- data[2, 1] - FIRST
      if (case == 1) stop("no convergence")
      if (case == 2) quit(status = 3)
      if (case == 3) {
        message("last words")
        tools::pskill(Sys.getpid(), tools::SIGKILL)
      }
      if (case == 4) system("sh -c 'sleep 60; true' MARK")
      if (case == 5) flood <- strrep("x", 1e6)
      while (case == 5) cat(flood)
      if (case == 6) return("done")
      if (case == 7) return(data.frame(pvalue = rep(2, nrow(data)), row.names = rownames(data)))
      if (case == 8) readRDS("absent.rds")
      sink("log.txt")
      data[, 1] * 0 + 0.5
    }
"""


@pytest.mark.parametrize(
    ("name", "code", "own"),
    [
        ("a.py", PYTHON, ("SIGSEGV", "returned list", "EOFError")),
        pytest.param("a.R", R, ("SIGKILL", "returned character", "absent.rds"), marks=needs_r),
    ],
    ids=["Python", "R"],
)
def test_each_failure_is_told_in_the_scripts_own_words(tmp_path, name, code, own):
    study, mark = small_study(), uuid.uuid4().hex
    code = code.replace("FIRST", str(study.data.iloc[1, 0])).replace("MARK", mark)
    method = external(write(tmp_path / name, code), timeout=5, workers=2)
    with method.prepare(study, 0.05) as run:
        batch = run(draws(study, 12))
        assert not survivors(mark)
    expected = ["no convergence", "status 3", "last words", "time limit of 5 s", "printing too"]
    for error, words in zip(batch.errors, [*expected, own[1], "outside", own[2]], strict=False):
        assert words in error and len(error) <= 2000
    assert own[0] in batch.errors[2]
    assert batch.errors[8:] == (None,) * 4
    assert np.isnan(batch.result.log_p[:8]).all()
    assert np.allclose(batch.result.log_p[8:], np.log(0.5))


def test_a_traceback_names_the_users_file_and_none_of_ours(tmp_path):
    script = write(tmp_path / "a.py", "def analyze(data, samples):\n    return 1 / 0")
    (error,) = run_on(external(script, workers=1), small_study()).errors
    assert 'File "a.py", line 2' in error and "worker" not in error


def test_the_first_run_sets_the_default_time_limit(monkeypatch):
    monkeypatch.setattr(pool, "LATER_SECONDS", 0.5)
    study = small_study()
    first = study.data.iloc[1, 0]

    def slow_on_draws(data, samples):
        time.sleep(60 * (data.iloc[1, 0] != first))
        return data.iloc[:, 0].rename() * 0

    with external(slow_on_draws, workers=1).prepare(study, 0.05) as run:
        assert run(real(study)).errors == (None,)
        assert "time limit" in run(draws(study, 1)).errors[0]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_program(tmp_path, ending):
    started, scratch = tmp_path / "started", tmp_path / uuid.uuid4().hex
    scratch.mkdir()
    program = f"""
        import signal, tempfile, time
        from calibrant import external
        from tests.workers.support import draws, run_on, small_study
        def hang(data, samples):
            open({str(started)!r}, "w").close()
            time.sleep(60)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        tempfile.tempdir = {str(scratch)!r}
        run_on(external(hang, workers=2), small_study(), draws(small_study(), 6))
    """
    with write(tmp_path / "program.py", program).open() as code:
        parent = subprocess.Popen([sys.executable], stdin=code, cwd=Path(__file__).parents[2])
    try:
        while not started.exists():
            assert parent.poll() is None
            time.sleep(0.05)
        assert len(survivors(str(scratch), seconds=0)) == 3  # two workers, and the sweeper
        parent.send_signal(ending)
        parent.wait(10)
    finally:
        parent.kill()
    assert not survivors(str(scratch))
    assert not list(scratch.iterdir())
