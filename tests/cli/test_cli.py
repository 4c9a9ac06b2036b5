import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from calibrant import device
from calibrant.report import record
from calibrant_loop.cli import main
from tests.support import small

STUDY = ["d.csv", "--samples", "s.csv", "--test", "condition"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, samples = small()
    data.to_csv("d.csv")
    samples.assign(twin=samples["condition"]).to_csv("s.csv")


def run(*words):
    return CliRunner().invoke(main, words, catch_exceptions=False)


@pytest.mark.parametrize(
    ("words", "status", "verdict"),
    [
        (["voom"], 0, "CERTIFY"),
        (["poisson"], 3, "REVISE"),
        (["voom", "--adjust", "twin"], 4, "ESCALATE"),
    ],
)
def test_check_exits_by_its_verdict_and_writes_it(words, status, verdict):
    done = run("check", *STUDY, "--method", *words)
    assert (done.exit_code, done.stdout.split()[0]) == (status, verdict)
    assert device.describe(device.choose()) in done.stderr
    out = Path("calibrant-out/check-1")
    assert json.loads((out / "verdict.json").read_text())["verdict"] == verdict
    assert verdict in (out / "report.html").read_text()
    assert ("not the R package" in " ".join(done.stdout.split())) == (verdict == "CERTIFY")
    assert (out / "results.tsv").exists() == (verdict != "ESCALATE")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--method", "vom"], "Did you mean 'voom'"),
        (["--method", "missing.R"], "missing.R"),
        (["--method", "t", "--writes", "x.csv"], "applies to a script"),
        (["--method", "t", "--level", "5"], "level must be"),
        (["--method", "t", "--where", "condition=treatd"], "Did you mean 'treated'"),
        (["--method", "t", "--resume"], "--out"),
        (["--method", "t", "--method", "welch"], "calibrant compare"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(words, message):
    done = run("check", *STUDY, *words)
    assert done.exit_code == 2
    assert message in done.stderr


def test_a_result_is_never_overwritten():
    words = "check", *STUDY, "--method", "t", "--adjust", "twin", "--out", "out"
    assert [run(*words).exit_code for _ in range(2)] == [4, 2]


def test_an_idle_gpu_is_pointed_out(monkeypatch):
    monkeypatch.setattr(device, "unused_gpu", lambda: True)
    assert "[cuda]" in run("check", *STUDY, "--method", "t", "--adjust", "twin").stderr


def test_compare_takes_built_ins_and_jax_methods():
    Path("mine.py").write_text(
        "import calibrant, jax\n"
        "noise = calibrant.jax_method(lambda y, design, key: jax.random.uniform(key, y.shape[:1]))"
    )
    done = run("compare", *STUDY, "--method", "voom", "--method", "mine.py:noise", "--out", "out")
    assert done.exit_code == 0
    assert list(pd.read_table("out/compare.tsv")["verdict"]) == ["CERTIFY", "REVISE"]


def test_by_and_a_factor_of_three_levels_give_a_verdict_each():
    data, samples = small(sizes=(12, 13), kind="continuous")
    data.to_csv("d.csv")
    tissue = ["liver/left", "lung"] * 12 + ["skin"]
    samples.assign(tissue=tissue, dose=["low", "high", "control"] * 8 + ["low"]).to_csv("s.csv")
    done = run(
        "check", *STUDY, "--method", "t", "--by", "tissue", "--ignore", "dose", "--out", "by"
    )
    parts = json.loads(Path("by/verdict.json").read_text())["parts"]
    assert done.exit_code == 4
    assert [(each["part"], each["verdict"], each["folder"]) for each in parts] == [
        ("liver/left", "CERTIFY", "liver-left"),
        ("lung", "CERTIFY", "lung"),
        ("skin", "ESCALATE", None),
    ]
    whole = record.read(Path("by"))
    assert (whole.study.samples, whole.parts["lung"].study.samples) == (25, 12)

    samples.assign(dose=["low", "high", "control"] * 8 + ["low"], twin=lambda s: s["dose"]).to_csv(
        "s.csv"
    )
    done = run("check", *STUDY[:-1], "dose", "--method", "ols", "--adjust", "twin")
    assert "high vs control" in done.stdout and "low vs control" in done.stdout


def test_permute_writes_p_values_with_their_provenance():
    assert run("permute", *STUDY, "--seed", "7", "--out", "out").exit_code == 0
    assert pd.read_table("out/results.tsv")["pvalue"].min() == pytest.approx(2 / 924)
    assert json.loads(Path("out/permute.json").read_text())["provenance"]["seed"] == 7


def test_the_demo_convicts_one_method_and_certifies_the_other():
    lines = run("demo").stdout.splitlines()
    assert [line.split()[0] for line in lines if line[:6] in ("REVISE", "CERTIF")] == [
        "REVISE",
        "CERTIFY",
    ]


def test_the_manual_of_findings_is_the_codes_own():
    manual = Path(__file__).parents[2] / "docs" / "findings.md"
    assert manual.read_text().endswith(run("explain").stdout), "Refresh it from `calibrant explain`"
    assert "voom" in run("methods").stdout


@pytest.mark.parametrize(
    ("words", "absent"),
    [
        (["--help"], {"jax", "pandas"}),
        (["check", *STUDY, "--method", "voom"], {"anndata", "pydantic", "litellm", "docker"}),
    ],
)
def test_heavy_libraries_are_imported_only_when_needed(words, absent):
    command = [sys.executable, "-X", "importtime", "-m", "calibrant_loop.cli", *words]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "click" in imported
    assert not absent & imported
