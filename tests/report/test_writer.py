import errno
import fcntl
import hashlib
import json
import os
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest

from calibrant.errors import InputError
from calibrant.referee.comparison import Comparison
from calibrant.report import record, writer
from calibrant_loop.runs.record import started


def listing(folder):
    return {entry.name for entry in folder.iterdir()} - {".lock"}


def claim(out, resume=False):
    with writer.claimed(out, resume):
        pass


def vouched(path):
    """The files that a record names, once their hashes are seen to hold."""
    hashes = json.loads(path.read_text())["files"]
    for name, sha256 in hashes.items():
        assert hashlib.sha256((path.parent / name).read_bytes()).hexdigest() == sha256
    return set(hashes)


def test_a_verdict_vouches_for_its_files(certified, tmp_path):
    writer.write(certified, tmp_path)
    assert listing(tmp_path) == {"report.html", "results.tsv", "verdict.json"}
    assert vouched(tmp_path / "verdict.json") == {"report.html", "results.tsv"}
    table = pd.read_table(tmp_path / "results.tsv")
    assert list(table) == ["feature", "estimate", "pvalue", "padj", "contrast"]
    assert set(table["contrast"]) == {"condition: treated against control"}


def test_permutations_are_written(permuted, tmp_path):
    writer.write(permuted, tmp_path)
    assert vouched(tmp_path / "permute.json") == {"results.tsv"}
    assert json.loads((tmp_path / "permute.json").read_text())["permutations"] == 999
    table = pd.read_table(tmp_path / "results.tsv", index_col=0)
    assert table.drop(columns="contrast", errors="ignore").equals(permuted.table)


def test_a_comparison_has_a_folder_per_method(comparison, tmp_path):
    writer.write(comparison, tmp_path)
    folders = {"voom", "poisson", "script.py"}
    assert listing(tmp_path) == {"compare.json", "compare.tsv", "report.html", *folders}
    assert {"compare.tsv", "poisson/verdict.json"} <= vouched(tmp_path / "compare.json")
    assert record.read(tmp_path / "poisson").verdict == "REVISE"
    table = pd.read_csv(tmp_path / "compare.tsv", sep="\t", dtype=str, keep_default_na=False)
    assert list(table["discoveries"]) == ["132", "937", "NA"]


def test_method_names_get_safe_distinct_folders(aliased, tmp_path):
    names = [
        "../up",
        "a/b",
        "a b",
        "A-B",
        "..",
        "方法",
        "evidence",
        "report.html",
        "mine",
        "x" * 300,
    ]
    verdicts = tuple(replace(aliased, method=replace(aliased.method, name=n)) for n in names)
    out = tmp_path / "out"
    (out / "mine").mkdir(parents=True)
    writer.write(Comparison(verdicts, ((),) * len(names)), out)
    folders = [each["folder"] for each in json.loads((out / "compare.json").read_text())["methods"]]
    assert [record.read(out / folder).method.name for folder in folders] == names
    assert len({folder.lower() for folder in folders} - {"evidence"}) == len(names)
    assert listing(tmp_path) == {"out"}
    assert not listing(out / "mine")


def test_claim_makes_the_folder_and_minds_no_other_files(tmp_path):
    out = tmp_path / "deep" / "out"
    claim(out)
    assert not listing(out)
    (out / "notes.txt").touch()
    claim(out)
    assert listing(out) == {"notes.txt"}


@pytest.mark.parametrize("held", ["verdict.json", "results.tsv", "permute.json", "evidence"])
def test_claim_refuses_a_used_folder_unless_resuming(held, tmp_path):
    (tmp_path / held).touch()
    with pytest.raises(InputError, match=f"{held}.*--out.*--resume"):
        claim(tmp_path)
    claim(tmp_path, resume=True)
    assert listing(tmp_path) == {held}


@pytest.mark.parametrize("path", ["file", "file/out"])
def test_claim_refuses_what_cannot_be_a_folder(path, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot write.*--out"):
        claim(tmp_path / path, resume=True)


def test_earlier_results_move_aside_whole(permuted, aliased, tmp_path):
    (tmp_path / "evidence").mkdir()
    for result in Comparison((aliased,), ((),)), permuted, aliased:
        writer.write(result, tmp_path)
    assert listing(tmp_path) == {"earlier", "evidence", "report.html", "verdict.json"}
    assert "voom/verdict.json" in vouched(tmp_path / "earlier/1/compare.json")
    assert vouched(tmp_path / "earlier/2/permute.json") == {"results.tsv"}


def test_a_full_disk_leaves_the_old_results(permuted, aliased, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    writer.write(permuted, tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        writer.write(aliased, tmp_path)
    assert listing(tmp_path) == {"permute.json", *vouched(tmp_path / "permute.json")}


@pytest.fixture(params=["flock", "no flock"])
def locks(request, monkeypatch):
    def absent(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    if request.param == "no flock":
        monkeypatch.setattr(fcntl, "flock", absent)


@pytest.mark.parametrize(
    "take", [partial(writer.claimed, resume=True), partial(started, terms={}, resume=True)]
)
def test_a_folder_takes_one_run_at_a_time(locks, take, tmp_path):
    with take(tmp_path), pytest.raises(InputError, match="Another process"), take(tmp_path):
        pass
    with take(tmp_path):
        pass
    assert listing(tmp_path) <= {"record.jsonl"}


def test_a_killed_run_does_not_hold_its_folder(locks, tmp_path):
    (tmp_path / ".holder").write_text(f"{os.uname().nodename} {2**22 + 1}")
    claim(tmp_path)
