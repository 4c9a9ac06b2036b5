"""Runs that are stopped, share a folder, or come in parts."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import click
import jax
import pytest
from jax._src.compilation_cache import compress_executable

import calibrant
from calibrant import device
from calibrant.referee.referee import Referee
from calibrant_loop.cli.verbs import new_folder
from tests.bench.support import wait_for
from tests.support import check, small

STUBBORN = """
import click, gc, os, signal, sys, time
from calibrant_loop.cli import main

def interrupt(*_):
    gc.callbacks.clear()
    os.kill(os.getpid(), signal.SIGINT)

@main.command()
def callback():
    gc.callbacks.append(interrupt)
    gc.collect()
    time.sleep(2)
    print("went on")

@main.command()
def importing():
    import native
    time.sleep(2)
    print("went on")

@main.command()
def holding():
    try:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(2)
    finally:
        time.sleep(0.2)
        print("tidied")

signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


@pytest.mark.parametrize(
    ("where", "status", "printed"),
    [("callback", 130, ""), ("importing", 130, "whole\n"), ("holding", 143, "tidied\n")],
)
def test_a_signal_stops_the_command_wherever_it_lands(tmp_path, where, status, printed):
    (tmp_path / "stubborn.py").write_text(STUBBORN)
    (tmp_path / "native.py").write_text("import os\nos.kill(os.getpid(), 2)\nprint('whole')")
    command = sys.executable, tmp_path / "stubborn.py", where
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (status, printed, "")


def test_a_killed_program_leaves_no_draw_behind(tmp_path):
    code = (
        "import os, signal\nfrom calibrant.runners.sandbox import scratch_folder\n"
        "with scratch_folder() as folder:\n"
        "    (folder / 'draw').touch()\n    os.kill(os.getpid(), signal.SIGKILL)"
    )
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)})
    assert done.returncode == -signal.SIGKILL
    assert wait_for(lambda: not any(tmp_path.iterdir()))


def twins(levels):
    """A study that is escalated before any replicate runs."""
    data, samples = small(kind="continuous")
    return data, samples.assign(condition=levels, twin=levels)


def test_a_second_run_on_one_folder_is_refused(tmp_path, monkeypatch):
    judge, options = Referee.judge, {"study": twins(list("ab") * 6), "adjust": "twin"}

    def meanwhile(*arguments):
        monkeypatch.setattr(Referee, "judge", judge)
        with pytest.raises(calibrant.InputError, match="Another process is working"):
            check("welch", out=tmp_path, **options)
        return judge(*arguments)

    monkeypatch.setattr(Referee, "judge", meanwhile)
    assert check("t", out=tmp_path, **options).method.name == "t"


def test_commands_that_start_together_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with click.Context(click.Command("check")):
        assert new_folder("check") != new_folder("check")
    assert not list(Path("calibrant-out").iterdir())


def test_a_truncated_program_is_removed_from_the_cache(tmp_path):
    whole, before = compress_executable(os.urandom(999)), jax.config.jax_compilation_cache_dir
    for name, content in {"whole": whole, "short": whole[:500], "empty": b""}.items():
        (tmp_path / f"{name}-cache").write_bytes(content)
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    try:
        device.choose()
    finally:
        jax.config.update("jax_compilation_cache_dir", before)
    assert [path.name for path in tmp_path.glob("*-cache")] == ["whole-cache"]


def test_parts_are_announced_and_counted_and_read_as_a_verdict_does(capsys):
    parts = check("ols", twins(["control", "low", "high"] * 4), adjust="twin", quiet=False)
    told = capsys.readouterr().err
    assert told.startswith("2 checks will run") and "Part 2 of 2: high vs control" in told
    assert parts.reason.startswith("low vs control: ESCALATE. ")
    assert (parts.codes, len(parts.findings), parts.results) == ("aliased-design", 2, None)


@pytest.mark.parametrize("option", ["test", "by"])
def test_a_column_of_ids_is_refused(option):
    data, samples = small(kind="continuous")
    with pytest.raises(calibrant.InputError, match="different for each of the 12 samples"):
        check("t", (data, samples.assign(tube=list("abcdefghijkl"))), **{option: "tube"})
