"""A draw, written in the layout of the user's files, reads back as that draw."""

import pandas as pd
import pytest

from calibrant import InputError, external
from calibrant.runners.workers.layout import data_writer, sheet_writer
from calibrant.runners.workers.task import Draw
from calibrant.study import Design, load
from tests.study.test_as_saved import SAVED
from tests.study.test_formats import gct, star
from tests.workers.support import run_on

DESIGN = Design("condition")


def redrawn(data, samples, design=DESIGN, **options):
    study = load(data, samples, design, **options)
    copies = [path.with_name(f"copy-{path.name}") for path in (data, samples)]
    draw = Draw(1 - study.x, study.y + 1)
    data_writer(study)(draw, copies[0])
    sheet_writer(study)(draw, copies[1])
    again = load(*copies, design)
    assert (again.y == draw.y).all() and list(again.x) == list(draw.x)
    assert not any("left out: s" in note for note in again.notes)
    return copies


@pytest.mark.parametrize("way", SAVED)
def test_text_as_it_was_saved(save, counts, sheet, way):
    sheet["site"] = ["x"] * 11 + ["y"]
    texts = [SAVED[way](table.to_csv()) for table in (counts / 4, sheet)]
    copy, _ = redrawn(save("m.csv", texts[0]), save("s.csv", texts[1]), where={"site": ["x"]})
    if way in ("title", "comment", "sep line"):
        assert copy.read_text().splitlines()[0] == texts[0].splitlines()[0]
    assert ("." in copy.read_text()) == ("." in texts[0])


def test_files_whose_ids_are_not_first(save, counts, sheet):
    text = sheet.assign(n=range(12)).reset_index()[::-1].set_index("n").to_csv()
    redrawn(save("m.csv", counts.reset_index().to_csv()), save("s.csv", text))


@pytest.mark.parametrize("labels", ["a b ", "0 1 "])
def test_gct_and_cls(save, counts, labels):
    cls = save("p.cls", "12 2 1\n# a b\n" + labels * 6)
    _, copy = redrawn(save("m.gct", gct(counts)), cls, Design("class"))
    assert set(copy.read_text().splitlines()[2].split()) == set(labels.split())


def test_a_gct_states_the_samples_that_are_left(save, counts, sheet):
    samples = save("s.csv", sheet.assign(site=["x"] * 11 + ["y"]).to_csv())
    copy, _ = redrawn(save("m.gct", gct(counts)), samples, where={"site": ["x"]})
    assert copy.read_text().startswith("#1.2\n30\t11\ngene\tDescription\ts1\t")


@pytest.mark.parametrize("indexed", [True, False])
def test_parquet(tmp_path, counts, sheet, indexed):
    paths = tmp_path / "m.parquet", tmp_path / "s.parquet"
    for path, table in zip(paths, (counts, sheet.astype("category")), strict=True):
        (table if indexed else table.reset_index()).to_parquet(path)
    for path, copy in zip(paths, redrawn(*paths), strict=True):
        assert pd.read_parquet(copy).dtypes.equals(pd.read_parquet(path).dtypes)


def test_a_layout_that_cannot_be_written_is_refused(save, counts, sheet):
    study = load(star(save, counts, [0.5] * 12), sheet, DESIGN)
    with pytest.raises(InputError, match=r"\(folder of STAR counts\) cannot be written"):
        run_on(external(None, command="cat {data} {samples} {out}"), study)


def test_a_script_gets_no_copy_of_the_real_files_in_a_folder(save, counts, sheet, monkeypatch):
    monkeypatch.chdir(folder := star(save, counts, [0.5] * 12))
    script = save("a.py", "def analyze(data, samples): open('s1_ReadsPerGene.out.tab')")
    (error,) = run_on(external(script, workers=1), load(folder, sheet, DESIGN)).errors
    assert "FileNotFoundError" in error
