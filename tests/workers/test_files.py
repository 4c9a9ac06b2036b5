"""Scripts that run unchanged, and commands: they read the study from files."""

import gzip
import sys

import anndata
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from calibrant import external
from calibrant.errors import InputError
from calibrant.runners.workers.layout import data_writer, sheet_writer
from calibrant.runners.workers.task import Draw
from calibrant.study import Design, load
from tests.support import needs_r
from tests.workers.support import (
    DESIGN,
    draws,
    needs_bubblewrap,
    run_on,
    small_study,
    study_in,
    sums_in_mutants,
    tables,
    write,
)

PYTHON = """
    import sys
    import pandas as pd
    # os.chdir("FOLDER")
    def main():
        counts = pd.read_csv("../data/counts.tsv", sep="\\t", index_col="gene")
        sheet = pd.read_csv("../data/samples.csv", index_col="sample")
        sums = counts.loc[:, sheet.group == "mutant"].sum(axis=1)
        open("plot.txt", "w").write("changed")
        return pd.DataFrame({"logFC": sums, "pvalue": 0.5}).reset_index().to_csv()
    if __name__ == "__main__":
        never_closed = open("out/results.csv", "w")
        never_closed.write(main())
        sys.exit(0)
"""
R = """
    # setwd("FOLDER")
    counts <- read.delim(file.path("..", "data", "counts.tsv"), row.names = "gene")
    sheet <- read.csv("../data/samples.csv", row.names = "sample")
    sums <- rowSums(counts[, sheet$group == "mutant"])
    writeLines("changed", "plot.txt")
    if (sys.nframe() == 0) write.table(data.frame(logFC = sums, PValue = 0.5), "out/results.csv")
    quit(save = "no")
    stop("not reached")
"""
TOOL = """
    import sys
    import pandas as pd
    counts, sheet = (pd.read_csv(f, sep=None, engine="python", index_col=0) for f in sys.argv[1:3])
    sums = counts.loc[:, sheet.group == "mutant"].sum(axis=1)
    table = pd.DataFrame({"estimate": sums, "pvalue": 0.5})
    table.to_csv(sys.argv[3] if sys.argv[3:] else sys.stdout)
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("name", "code"), [("a.py", PYTHON), pytest.param("a.R", R, marks=needs_r)], ids=["Python", "R"]
)
def test_a_script_runs_unchanged_and_the_users_files_stay_as_they_were(tmp_path, name, code):
    (tmp_path / "data").mkdir()
    study = study_in(tmp_path / "data")
    script = write(tmp_path / "code" / name, code.replace("FOLDER", str(tmp_path)))
    write(tmp_path / "code/plot.txt", "mine")
    write(tmp_path / "code/out/results.csv", "mine")
    before = contents(tmp_path)
    batch = run_on(external(script, writes="out/results.csv", workers=2), study, draws(study, 3))
    assert batch.errors == (None,) * 3
    assert_array_equal(batch.result.estimate, sums_in_mutants(draws(study, 3)))
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("open('FOLDER/counts.tsv')", "counts.tsv' by its absolute path"),
        ("import os; os.chdir('FOLDER')", "by its absolute path"),
        ("open('FOLDER/plot.txt', 'w')", "plot.txt' by its absolute path"),
        (
            "open(os.environ['PROJECT'] + '/counts.tsv'); open('samples.csv'); save('results.csv')",
            "scratch copy of counts.tsv is taken away",
        ),
        ("open('counts.tsv'); save('results.csv')", "scratch copy of samples.csv is taken away"),
        ("save(os.environ['PROJECT'] + '/results.csv')", "left its scratch folder"),
    ],
)
def test_a_script_that_would_miss_the_draws_is_refused(tmp_path, monkeypatch, code, message):
    monkeypatch.setenv("PROJECT", str(tmp_path))
    write(tmp_path / "plot.txt", "mine")
    start = "import os\ndef save(path): open(path, 'w').write('id,pvalue\\ng1,0.5')\n"
    script = write(tmp_path / "a.py", start + code.replace("FOLDER", str(tmp_path)))
    with pytest.raises(InputError, match=message):
        run_on(external(script, writes="results.csv", workers=1), study_in(tmp_path))


def test_paths_that_a_script_joins_from_parts_are_found(tmp_path):
    write(tmp_path / "data/genes.txt", "g1")
    code = """
        import os
        folder = "data"
        open(os.path.join(folder, "counts.tsv")), open(folder + "/samples.csv")
        gene = open(f"{folder}/genes.txt").read()
        open("de.csv", "w").write(f"id,pvalue\\n{gene},0.5")
    """
    method = external(write(tmp_path / "a.py", code), writes="de.csv", workers=1)
    assert run_on(method, study_in(tmp_path / "data")).errors == (None,)


def test_an_earlier_table_does_not_stand_in_for_a_missing_one(tmp_path):
    write(tmp_path / "results.csv", "id,pvalue\ng1,0.5")
    method = external(write(tmp_path / "a.py", "'results.csv'"), writes="results.csv", workers=1)
    (error,) = run_on(method, study_in(tmp_path)).errors
    assert error == "It ended without writing results.csv."


def test_writes_needs_files_and_cannot_name_an_input(tmp_path):
    script = write(tmp_path / "a.py", "")
    with pytest.raises(InputError, match="as the files that it reads"):
        run_on(external(script, writes="results.csv"), small_study())
    with pytest.raises(InputError, match="is an input"):
        run_on(external(script, writes="counts.tsv"), study_in(tmp_path))


SHEET = 'id,group,site,note\nd,1.0,x,NA\nc,1.0,x,\nb,0.0,x,007\na,0.0,x,"u,v"\ne,0.0,y,\n'


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            "Geneid\tLength\ta.bam\tb.bam\te.bam\tc.bam\td.bam\n"
            "g\t90\t1\t2\t9\t3\t4\ng\t80\t5\t6\t9\t7\t8\nz\t70\t0\t0\t9\t0\t0\n"
            "__no_feature\t0\t1\t2\t9\t3\t4\n",
            "Geneid\tLength\ta.bam\tb.bam\tc.bam\td.bam\n"
            "g\t90\t11\t12\t13\t14\ng\t80\t15\t16\t17\t18\nz\t70\t0\t0\t0\t0\n"
            "__no_feature\t0\t1\t2\t3\t4\n",
        ),
        ("a b c d e\n007 1 2 3 4 9\n", "a b c d\n007 11 12 13 14\n"),
        (
            ",g,h\na,1.5,2\nb,2,3\ne,9,9\nc,3,4\nd,4,5\n",
            ",g,h\na,11.5,12.0\nb,12.0,13.0\nc,13.0,14.0\nd,14.0,15.0\n",
        ),
    ],
    ids=["featureCounts", "write.table", "samples in rows"],
)
def test_a_draw_is_written_in_the_original_layout(tmp_path, given, expected):
    data, copy = tmp_path / "counts.txt.gz", tmp_path / "copy.txt.gz"
    data.write_bytes(gzip.compress(given.encode()))
    study = load(data, write(tmp_path / "s.csv", SHEET), Design("group"), where={"site": ["x"]})
    draw = Draw(1 - study.x, study.y + 10)
    data_writer(study)(draw, copy)
    assert gzip.decompress(copy.read_bytes()).decode() == expected
    sheet_writer(study)(draw, tmp_path / "copy.csv")
    swapped = 'id,group,site,note\nd,0.0,x,NA\nc,0.0,x,\nb,1.0,x,007\na,1.0,x,"u,v"\n'
    assert (tmp_path / "copy.csv").read_text() == swapped


def test_a_draw_of_an_h5ad_file_is_an_h5ad_file(tmp_path):
    data, sheet = tables()
    anndata.AnnData(data.T.to_numpy(), sheet).write_h5ad(tmp_path / "cells.h5ad")
    study = load(tmp_path / "cells.h5ad", None, DESIGN)
    data_writer(study)(Draw(1 - study.x, study.y + 1), tmp_path / "copy.h5ad")
    copy = load(tmp_path / "copy.h5ad", None, DESIGN)
    assert_array_equal(copy.y, study.y + 1)
    assert_array_equal(copy.x, 1 - study.x)


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("PYTHON tool.py {data} {samples} {out}", {}),
        ("PYTHON tool.py {data} {samples} de.tsv", {"writes": "de.tsv"}),
        ("sh -c 'PYTHON FOLDER/tool.py {data} {samples} > {out}'", {}),
        pytest.param(
            "PYTHON tool.py {data} {samples} {out}",
            {"sandbox": "bubblewrap"},
            marks=needs_bubblewrap,
        ),
    ],
)
def test_a_command_gets_each_draw(tmp_path, command, options):
    study_in(tmp_path)
    awkward = (tmp_path / "counts.tsv").rename(tmp_path / "my counts.$(exit 1);.tsv")
    study = load(awkward, tmp_path / "samples.csv", DESIGN)
    tool = write(tmp_path / "tool.py", TOOL)
    command = command.replace("PYTHON", sys.executable).replace("FOLDER", str(tmp_path))
    method = external(None, command=command, workers=1, **options)
    write(tool, "raise SystemExit('edited after hashing')")
    assert external(None, command=command, **options).identity != method.identity
    batch = run_on(method, study, draws(study, 2))
    assert batch.errors == (None, None)
    assert_array_equal(batch.result.estimate, sums_in_mutants(draws(study, 2)))


def test_a_failing_command_is_quoted():
    command = "sh -c 'head -1 {data}; echo seed {seed} >&2; exit 7' {samples} {out}"
    batch = run_on(external(None, command=command, workers=1), small_study())
    header, seed, ending = batch.errors[0].splitlines()
    assert header.startswith("feature,s0,s1") and seed.removeprefix("seed ").isdigit()
    assert ending == "The command ended with status 7."
    assert np.isnan(batch.result.log_p).all()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cat {samples} {out}", "needs {data}"),
        ("cat {data} {out}", "needs {samples}"),
        ("cat {data} {samples}", "needs either {out}"),
        ("cat {data} {samples} > {out}", "No shell reads"),
        ("cat '{data} {samples} {out}", "No closing quotation"),
        ("no-such-tool {data} {samples} {out}", "not a program here"),
        ("cat {data} {samples} --sheet=samples.csv {out}", "your real file"),
    ],
)
def test_a_bad_command_is_explained(tmp_path, command, message):
    with pytest.raises(InputError, match=message):
        run_on(external(None, command=command), study_in(tmp_path))
