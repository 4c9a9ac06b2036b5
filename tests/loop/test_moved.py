"""Results can be sent on: they name no folder of their author's, and verify where they arrive."""

import json
import shutil
from pathlib import Path

import pytest

from calibrant.report import record
from calibrant_loop.runs.record import files_in
from tests.agents.fixtures import command, write_study
from tests.workers.support import needs_bubblewrap, write

FAILS = "import json\ndef analyze(data, samples):\n    json.loads(__file__)"


@pytest.fixture
def project(tmp_path, monkeypatch):
    write(tmp_path / "author/code/mine.py", FAILS)
    monkeypatch.chdir(tmp_path / "author")
    return tmp_path / "author"


def run_in(project, verb, *more):
    data, samples = write_study(project)
    design = data, "--samples", samples, "--test", "condition"
    done = command(verb, *design, "--method", project / "code/mine.py", "--out", "out", *more)
    assert done.exit_code in (3, 4), done.output


def sent(project, monkeypatch):
    monkeypatch.chdir(project.parent)
    return Path(shutil.move(project, project.parent / "reader"))


@pytest.mark.parametrize("verb", ["check", pytest.param("analyze", marks=needs_bubblewrap)])
def test_a_project_that_was_sent_on_verifies(project, monkeypatch, verb):
    run_in(project, verb)
    for path in files_in(project / "out"):
        text = path.read_text(errors="replace")
        assert str(project.parent) not in text and str(Path(json.__file__).parent) not in text
    received = sent(project, monkeypatch)
    assert command("verify", received / "out").exit_code == 0
    write(received / "code/mine.py", FAILS + "\n")
    assert "mine.py has changed" in command("verify", received / "out").stdout


def test_a_moved_verdict_with_absolute_paths_verifies(project, monkeypatch):
    run_in(project, "check", "--workers", "1")
    saved = json.loads(Path("out/verdict.json").read_text())
    recipe = {"method": "code/mine.py", "command": None, "writes": None, "cwd": str(project)}
    paths = {"data": str(project / "d.csv"), "samples": str(project / "s.csv")}
    saved["origin"] |= {**paths, "method": recipe}
    Path("out/verdict.json").write_text(json.dumps({**saved, "sha256": record.digest(saved)}))
    assert command("verify", sent(project, monkeypatch) / "out").exit_code == 0


def test_one_method_of_a_comparison_verifies_from_its_own_folder(project, monkeypatch):
    data, samples = write_study(project)
    methods = (
        "--method",
        "code/mine.py",
        "--command",
        "sh -c false code/mine.py {data} {samples} {out}",
    )
    design = data, "--samples", samples, "--test", "condition", "--workers", "1"
    assert command("compare", *design, *methods, "--out", "out").exit_code == 0
    received = sent(project, monkeypatch)
    for folder in ("mine.py", "mine.py-2"):
        assert command("verify", received / "out" / folder).exit_code == 0
