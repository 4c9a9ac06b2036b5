"""Finished cells are never redone, and stale ones never reused."""

import subprocess
import sys
from contextlib import chdir

import numpy as np
import pandas as pd

from calibrant.api.bench import _load
from calibrant.claims.outcome import OUTCOME
from calibrant.core.cache import ReplicateCache
from calibrant.core.replicates import Scored
from calibrant.grids import schema
from calibrant.grids.cell import Cell
from calibrant.grids.run import Run
from tests.bench.support import change, run, wait_for


def runs(grid):
    return len((grid.parent / "marks/runs").read_text())


def test_cells_survive_a_kill_and_more_replicates_extend_them(grid):
    out = grid.parent / "out"
    (grid.parent / "marks/stall").touch()
    command = [sys.executable, "-m", "calibrant_loop.cli", "bench", grid, "--out", out]
    with subprocess.Popen(command) as process:
        try:
            wait_for(
                lambda: list(grid.parent.glob("marks/stalled-*")), lambda: process.poll() is None
            )
        finally:
            process.kill()
    assert run(grid, out=out).reused == 1 and runs(grid) == 1 + 2 * 6
    change(grid, "replicates = 6", "replicates = 8")
    longer = run(grid, out=out)
    assert runs(grid) == 1 + 2 * 8 and (out / "earlier" / "1" / "results.tsv").exists()
    pd.testing.assert_frame_equal(longer.losses, run(grid).losses, check_exact=True)


def reusable(grid):
    """Which methods have cells in the grid's folder. Afterwards, all have."""
    with chdir(grid.parent):
        cells, _ = Run(schema.read(grid, "grid"), "grid", _load, None).cells(grid.parent / "cells")
    for cell in cells:
        cell.add(0, Scored(np.zeros(6, OUTCOME), None))
    return {cell.label.method[0] for cell in cells if cell.reused}


def test_whatever_a_cell_depends_on_makes_it_stale(grid):
    data = (grid.parent / "data.csv").read_text().splitlines()[1].split(",")[1]
    assert not reusable(grid)
    for file, old, new, kept in (
        ("grid.toml", "[[scenarios]]", '[[scenarios]]\nname = "renamed"', "zs"),
        ("grid.toml", "scale = 1.5", "scale = 2.0", "z"),
        ("script.py", "0.9, 1.1", "0.8, 1.2", "z"),
        ("error.txt", "0.15", "0.2", "z"),
        ("noise.txt", "1", "2", "s"),
        ("data.csv", data, "0.5", ""),
        ("samples.csv", "s1,control", "s1,treated", ""),
        ("grid.toml", "replicates", "seed = 1\nreplicates", ""),
        ("grid.toml", "[sweep]", "[sweep]\nlevel = 0.1", ""),
        ("grid.toml", "null =", "changed = 0.2\nnull =", ""),
    ):
        change(grid.parent / file, old, new)
        assert reusable(grid) == set(kept), (file, new)


def test_a_simulator_is_known_by_what_it_computes(grid):
    scenario = '[[scenarios]]\nmodel = "own.py:unit_noise"\nfeatures = 400\nsize = 6'
    grid.write_text(f'replicates = 6\n[[methods]]\nmethod = "t"\n{scenario}')
    assert not reusable(grid) and reusable(grid)
    change(grid.parent / "noise.txt", "1", "2")
    assert not reusable(grid)


def outcomes(*failed):
    seen = np.zeros(len(failed), OUTCOME)
    seen["failed"] = failed
    return Scored(seen, "broken" if any(failed) else None)


def test_a_cell_runs_again_only_what_is_missing_or_failed(tmp_path):
    cell = Cell(None, 8, ReplicateCache(tmp_path, "terms", OUTCOME))
    cell.add(4, outcomes(0, 0))
    cell.add(0, outcomes(0, 1, 0))
    assert cell.error == "broken"
    again = Cell(None, 8, ReplicateCache(tmp_path, "terms", OUTCOME))
    assert again.missing == (range(1, 2), range(3, 4), range(6, 8)) and again.error is None


def test_damaged_replicates_of_a_grid_are_run_again(grid):
    change(grid, 'method = "script.py"', 'method = "own.py:z_test"')
    change(grid, "{ scale = 1.5 }\nworkers = 1", "{ shrink = 0.5 }")
    whole = run(grid, out=grid.parent / "out")
    for path in (grid.parent / "out/cells").iterdir():
        content, sixth = bytearray(path.read_bytes()), path.stat().st_size // 6
        content[sixth : 2 * sixth] = content[4 * sixth : 5 * sixth] = bytes(sixth)
        path.write_bytes(content)
    again = run(grid, out=grid.parent / "out")
    pd.testing.assert_frame_equal(again.losses, whole.losses, check_exact=True)


def test_a_script_is_stale_after_an_upgrade_or_a_change_to_a_file_elsewhere(grid, monkeypatch):
    (elsewhere := grid.parent / "site/table.txt").parent.mkdir()
    elsewhere.write_text("1")
    change(grid.parent / "script.py", "import math", f"TABLE = {str(elsewhere)!r}\nimport math")
    monkeypatch.syspath_prepend(elsewhere.parent)
    assert not reusable(grid) and reusable(grid) == set("zs")
    elsewhere.write_text("12")
    assert reusable(grid) == {"z"}
    (elsewhere.parent / "tool-2.0.dist-info").mkdir()
    assert reusable(grid) == {"z"}
