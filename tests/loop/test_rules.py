"""The loop with no model."""

import json
from pathlib import Path

import numpy as np
import pytest
from markupsafe import escape

from benchmarks import retries
from calibrant import InputError
from calibrant.core.cache import ReplicateCache
from calibrant.findings.finding import Remedy
from calibrant_loop.loop import analyze, progress
from calibrant_loop.loop.analysts import remedied
from calibrant_loop.phases.gate import Candidate
from calibrant_loop.runs.record import Run
from tests.agents.fixtures import command, moves
from tests.support import files, needs_shared, small


def tried(finished):
    judged = Run(finished.folder).of("verdict")
    return [(each["candidate"]["method"], each["verdict"], each["codes"]) for each in judged]


def test_per_cell_wilcoxon_ends_certified_on_pseudobulk(tmp_path):
    data, samples = small(sizes=(4, 4), kind="continuous")
    cells = np.repeat(samples.index, 5)
    names = [f"cell{number}" for number in range(len(cells))]
    data = data[cells].set_axis(names, axis=1) + np.random.default_rng(0).normal(0, 0.2, (400, 40))
    samples = samples.loc[cells].assign(donor=cells).set_axis(names)
    design = {"test": "condition", "unit": "donor", "quiet": True}
    finished = analyze(data, samples, method="wilcoxon", out=tmp_path, **design)
    assert tried(finished) == [
        ("wilcoxon", "REVISE", "pseudoreplication"),
        ("pseudobulk", "CERTIFY", ""),
    ]
    assert finished.verdict == "CERTIFY" and len(finished.results) == 400


@needs_shared
def test_poisson_on_pasilla_ends_certified(tmp_path):
    data, samples = files("pasilla")
    design = "--samples", samples, "--test", "condition", "--adjust", "type"
    done = command("analyze", data, *design, "--method", "poisson", "--out", tmp_path)
    assert (done.exit_code, done.stdout.split()[0]) == (0, "CERTIFY")
    saved = json.loads((tmp_path / "verdict.json").read_text())
    assert [each["verdict"] for each in saved["attempts"]] == ["REVISE", "CERTIFY"]
    assert (saved["method"]["name"], saved["settings"]["attempt"]) == ("voom", 1)
    certified = tmp_path / saved["judged"][0] / "results.tsv"
    assert (tmp_path / "results.tsv").read_bytes() == certified.read_bytes()
    page = (tmp_path / "report.html").read_text()
    assert "condition: treated against untreated" in page
    assert all(escape(note) in page for note in saved["study"]["notes"])


@pytest.mark.parametrize("with_model", [False, True])
def test_an_aliased_batch_escalates_in_round_one_and_nothing_is_tried(tmp_path, server, with_model):
    data, samples = small()
    samples["batch"] = samples["condition"].map({"control": "a", "treated": "b"})
    model = server.options if with_model else {}
    finished = analyze(data, samples, test="condition", adjust="batch", out=tmp_path, **model)
    assert tried(finished) == [("voom", "ESCALATE", "aliased-design")]
    assert finished.verdict == "ESCALATE" and finished.results is None
    assert not server.requests and not (tmp_path / "results.tsv").exists()


def test_the_cap_on_attempts_ends_the_loop(tmp_path):
    finished = analyze(*small(), test="condition", method="poisson", attempts=1, out=tmp_path)
    assert (finished.verdict, len(tried(finished))) == ("ESCALATE", 1)
    assert json.loads((tmp_path / "verdict.json").read_text())["verdict"] == "ESCALATE"


def test_an_undecided_loop_goes_on_with_a_larger_budget_and_the_same_attempt(tmp_path):
    options = {"test": "condition", "out": tmp_path, "quiet": True}
    assert analyze(*small(), max_replicates=40, **options).verdict == "ESCALATE"
    assert analyze(*small(), max_replicates=40, resume=True, **options).verdict == "ESCALATE"
    saved = max((tmp_path / "evidence").iterdir(), key=lambda path: path.stat().st_size)
    saved.write_bytes((before := saved.read_bytes()) * 2)
    with pytest.raises(InputError, match="evidence"):
        analyze(*small(), resume=True, **options)
    saved.write_bytes(before)
    assert analyze(*small(), resume=True, **options).verdict == "CERTIFY"
    run = Run(tmp_path)
    assert [each["attempt"] for each in run.of("verdict")] == [0, 0]
    assert moves(run, "loop")[1:] == [("REFEREE", "escalate"), ("REFEREE", "certified")]


def test_a_remedy_never_changes_the_design_or_repeats_a_method():
    voom = Candidate("voom", correction="none")
    assert remedied(voom, Remedy(correction="bh")) == Candidate("voom", correction="bh")
    assert remedied(voom, Remedy(method="pseudobulk")) == Candidate("pseudobulk")
    for remedy in (None, Remedy(adjust="batch"), Remedy(unit="donor"), Remedy(method="voom")):
        assert remedied(Candidate("voom"), remedy) is None


def test_the_open_findings_shrink_only_as_the_referee_gets_further():
    critic, referee = progress.after_critic, progress.after_referee
    path = [
        critic(["invented-method", "selection-leak"]),
        critic(["selection-leak"]),
        *map(referee, ["method-fails", "pseudoreplication", "inflated-error"]),
    ]
    for first, before in enumerate(path):
        for second, after in enumerate(path):
            assert progress.shrunk(before, after) == (first < second)
    assert not progress.shrunk(critic(["selection-leak"]), critic(["invented-method"]))


def test_resubmitting_twice_the_error_rate_as_often_as_allowed_buys_nothing():
    assert retries.certified(analysts=2, features=400, claim="fdr", risk=0.1) == 0


@pytest.mark.parametrize("verb", ["check", "analyze"])
def test_a_full_disk_leaves_a_run_that_resumes(study, tmp_path, monkeypatch, verb):
    write, calls = ReplicateCache.write, iter(range(3))

    def until_full(*arguments):
        if next(calls, None) is None:
            Path("/dev/full").write_text("more")
        write(*arguments)

    words = verb, study[0], "--samples", study[1], "--test", "condition", "--method", "limma"
    with monkeypatch.context() as patch:
        patch.setattr(ReplicateCache, "write", until_full)
        full = command(*words, "--out", tmp_path / "out")
    assert full.exit_code == 2 and "No space left" in full.stderr
    assert command(*words, "--out", tmp_path / "out", "--resume").exit_code == 0
    assert command("verify", tmp_path / "out").exit_code == 0
