import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import norm

from calibrant import external
from calibrant.grids import schema
from calibrant.grids.methods import methods_of
from calibrant.grids.real import subsample
from calibrant.report import bench as wording
from calibrant.study import Design, load
from calibrant_loop.cli import main
from tests.bench.support import change, run
from tests.support import needs_r, small
from tests.workers.support import run_on, small_study, write


def test_every_measure_matches_theory(grid, monkeypatch):
    monkeypatch.chdir(grid.parent)
    result = run(
        {
            "claim": "pvalue",
            "sweep": {"size": 6, "effect": [0, 1.5], "level": [0.05, 0.2]},
            "methods": [
                {"name": "z", "method": "own.py:z_test", "parameters": {"shrink": [1.0, 0.5]}}
            ],
            "scenarios": [{"model": "own.py:unit_noise", "features": 400}],
        }
    )
    table, error = result.table, (2 / 6) ** 0.5
    assert len(table) == 8 and (table["replicates"] == 200).all()
    for _, row in table.iterrows():
        shrink, cut = 0.5 if row.method == "z(shrink=0.5)" else 1, norm.isf(row.level / 2)
        shift, lost = row.effect / error, (1 - shrink) * row.effect / error
        truth = {
            "error": row.level,
            "power": norm.sf(cut - shift) + norm.cdf(-cut - shift),
            "bias": -lost * error,
            "coverage": norm.cdf((cut + lost) / shrink) - norm.cdf((lost - cut) / shrink),
        }
        if not row.effect:
            assert row[["power", "bias", "coverage"]].isna().all()
        for name in truth if row.effect else ["error"]:
            # The interval's whole width is four standard errors.
            assert abs(row[name] - truth[name]) < row[f"{name}_high"] - row[f"{name}_low"] < 0.04

    cells = ["effect", "level", "method"]
    means = result.losses.groupby(cells, sort=False)[["error", "power", "bias"]].mean()
    np.testing.assert_allclose(means, table[["error", "power", "bias"]])
    # The two list alike, so they agree in every replicate only if they share its draw.
    found = result.losses.pivot(
        index=["effect", "level", "replicate"], columns="method", values="discoveries"
    )
    assert found.iloc[:, 0].equals(found.iloc[:, 1]) and found.iloc[:, 0].nunique() > 20
    shown = result._repr_html_()
    assert "<svg" in shown and "<html" not in shown


def test_the_command_writes_every_file(grid, monkeypatch):
    monkeypatch.chdir(elsewhere := write(grid.parent / "elsewhere" / "file", "").parent)
    change(grid, '[1, "matched"]', "2")
    change(grid, "scale = 1.5", "scale = 0.3")
    done = CliRunner().invoke(main, ["bench", str(grid)])
    assert done.exit_code == 0, done.output
    assert "script.py(scale=0.3): the false discovery rate is above" in done.output
    out = elsewhere / "calibrant-out" / "bench-grid"
    saved = json.loads((out / "bench.json").read_text())
    names = "report.html", "plots.pdf", "losses.parquet", "results.tsv"
    hashes = {name: hashlib.sha256((out / name).read_bytes()).hexdigest() for name in names}
    assert saved["format"] == 1 and saved["files"] == hashes
    table, losses = pd.read_csv(out / names[3], sep="\t"), pd.read_parquet(out / names[2])
    assert losses.attrs["format"] == 1 and list(losses["replicate"]) == [*range(6)] * 2
    assert list(table["power"]) == pytest.approx([each["power"] for each in saved["cells"]])
    # Real data with a planted effect of 2: a plain difference recovers it, with or without limits.
    assert table["size"].isna().all() and (table["bias"].abs() < 0.05).all()
    assert list(table["coverage"].isna()) == [False, True]
    assert (out / names[0]).read_text().count("<svg") == 1


def test_a_method_is_left_out_where_it_does_not_apply(grid, monkeypatch):
    monkeypatch.chdir(grid.parent)
    data, samples = small(kind="continuous")
    scenario = {"data": data, "samples": samples, "test": "condition", "null": "relabelled"}
    result = run(
        {
            "replicates": 4,
            "methods": [{"method": "own.py:z_test", "formula": "~ condition + batch"}],
            "scenarios": [
                {**scenario, "name": "plain"},
                {**scenario, "name": "batched", "samples": samples.assign(batch=["a", "b"] * 6)},
            ],
        }
    )
    assert list(result.table["scenario"]) == ["batched"]
    assert any("is left out of plain" in line for line in wording.cautions(result))


def test_subsamples_keep_pairs_and_are_nested():
    data, samples = small()
    samples["donor"] = list("abcdef") + list("fedcba")
    study = load(data, samples, Design("condition", unit="donor"))
    few, more = (subsample(study, size, seed=0) for size in (3, 5))
    assert list(few.sheet["donor"].value_counts()) == [2] * 3
    assert few.data.equals(data[few.sheet.index]) and few.sheet.index.isin(more.sheet.index).all()
    assert len({tuple(subsample(study, 3, seed).sheet.index) for seed in range(4)}) > 1


@needs_r
def test_parameters_reach_an_r_script(tmp_path):
    code = """
        analyze <- function(data, samples, p, sure, word) {
          stopifnot(isTRUE(sure), word == 'a "b"')
          data.frame(pvalue = rep(p, nrow(data)), row.names = rownames(data))
        }"""
    method = external(write(tmp_path / "given.R", code), workers=1)
    batch = run_on(method.bind(p=0.25, sure=True, word='a "b"'), small_study())
    assert batch.errors == (None,) and np.allclose(np.exp(batch.result.log_p), 0.25)


def test_parameters_reach_a_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = """sh -c 'printf "id,pvalue\\ng1,{p}\\n" > {out}; ls {data} {samples}'"""
    batch = run_on(external(None, command=line, workers=1).bind(p=0.25), small_study())
    assert batch.errors == (None,) and np.exp(batch.result.log_p[0, 0]) == pytest.approx(0.25)


def test_the_example_is_a_grid(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2] / "examples")
    example = schema.read(Path("grid.toml"), "grid.toml")
    assert len([each for entry in example.methods for each in methods_of(entry)]) == 4
