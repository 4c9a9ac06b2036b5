"""Scripts and functions that have the form `analyze(data, samples)`."""

import hashlib
import sys
import threading
from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from calibrant import external
from calibrant.errors import InputError
from calibrant.study import load
from tests.support import needs_r
from tests.workers.support import (
    DESIGN,
    draws,
    needs_bubblewrap,
    real,
    run_on,
    small_study,
    study_in,
    sums_in_mutants,
    tables,
    write,
)

SCRIPTS = {
    "sums.py": """
        import sys
        import numpy as np, pandas as pd
        from helpers import mutants
        runs = []
        def analyze(data, samples):
            runs.append(1)
            assert len(runs) == 1 and "jax" not in sys.modules
            design = dict(test="group", adjust=["batch"], unit=None, event=None, level=0.05)
            assert design.items() <= samples.attrs.items()
            assert list(samples.group.cat.categories) == ["wild", "mutant"]
            assert (data.dtypes == "int64").all() and samples.age.dtype == float
            open("notes.txt", "a").write("changed")
            sums = data.loc[:, mutants(samples)].sum(axis=1)
            return pd.DataFrame({"estimate": sums, "pvalue": np.random.rand(len(data))})[::-1]
    """,
    "sums.R": """
        source("helpers.R")
        analyze <- function(data, samples) {
          stopifnot(!exists("ran"), is.integer(data), is.numeric(samples$age))
          ran <<- TRUE
          stopifnot(attr(samples, "test") == "group", attr(samples, "adjust") == "batch")
          stopifnot(levels(samples$group) == c("wild", "mutant"))
          stopifnot(identical(colnames(data), rownames(samples)), readLines("notes.txt") == "mine")
          writeLines("changed", "notes.txt")
          sums <- rowSums(data[, mutants(samples)])
          table <- data.frame(logFC = sums, P.Value = runif(nrow(data)))
          table[nrow(table):1, ]
        }
    """,
}


@pytest.mark.parametrize("sandbox", [None, pytest.param("bubblewrap", marks=needs_bubblewrap)])
@pytest.mark.parametrize("name", ["sums.py", pytest.param("sums.R", marks=needs_r)])
def test_a_script_gets_each_draw_afresh(tmp_path, name, sandbox):
    write(tmp_path / "helpers.py", "def mutants(samples): return samples.group == 'mutant'")
    write(tmp_path / "helpers.R", "mutants <- function(samples) samples$group == 'mutant'")
    notes = write(tmp_path / "notes.txt", "mine\n")
    study = small_study()
    batch = draws(study, 5)
    method = external(write(tmp_path / name, SCRIPTS[name]), sandbox=sandbox, workers=2)
    with method.prepare(study, 0.05) as run:
        first, on_real = run(batch), run(real(study))
        again = run(batch._replace(x=batch.x[3:4], y=batch.y[3:4], key=batch.key[3:4]))
        assert run.workers == 2
    assert first.errors == (None,) * 5
    assert_array_equal(first.result.estimate, sums_in_mutants(batch))
    assert_array_equal(on_real.result.estimate[0], study.x @ study.y)
    assert_array_equal(again.result.log_p[0], first.result.log_p[3])
    assert len(np.unique(first.result.log_p[:, 0])) == 5
    assert notes.read_text() == "mine\n"


@needs_r
def test_r_gets_large_counts_missing_values_and_any_text(tmp_path):
    data, sheet = tables()
    data = data.rename({"g1": "β 1,'x'"}) * 2**22
    study = load(data, sheet.assign(note=[None, *"éééèèèè"], dose=[np.nan, *range(7)]), DESIGN)
    code = """
        analyze <- function(data, samples) {
          stopifnot(is.na(samples$note[1]), is.na(samples$dose[1]), nlevels(samples$note) == 2)
          data.frame(pvalue = 1, estimate = data[, 8], called = data[, 8] > NA, word = "a")
        }
    """
    batch = run_on(external(write(tmp_path / "a.R", code), workers=1), study)
    assert batch.errors == (None,)
    assert_array_equal(batch.result.estimate[0], data.iloc[1:, 7])
    assert not batch.result.called.any()


def test_the_code_that_runs_is_the_code_that_was_hashed(tmp_path):
    code = "import helpers\ndef analyze(data, samples): return data.sum(axis=1) * 0 + helpers.P"
    script, helpers = write(tmp_path / "a.py", code), write(tmp_path / "helpers.py", "P = 0.25")
    method = external(script, workers=1)
    write(helpers, "P = 0.75")
    assert external(script).identity.sha256 != method.identity.sha256
    write(script, "def analyze(data, samples): pass")
    assert external(script).identity.sha256 == hashlib.sha256(script.read_bytes()).hexdigest()
    assert np.allclose(run_on(method, small_study()).result.log_p, np.log(0.25))


def test_a_script_cannot_reach_the_real_sheet_by_its_name(tmp_path):
    script = write(tmp_path / "a.py", "def analyze(data, samples): open('samples.csv')")
    assert "FileNotFoundError" in run_on(external(script, workers=1), study_in(tmp_path)).errors[0]


@needs_bubblewrap
def test_a_sandboxed_script_gets_no_file_from_outside_its_folder(tmp_path):
    write(tmp_path / "private.txt", "mine")
    script = write(tmp_path / "step/a.py", "def analyze(data, samples): open('../private.txt')")
    method = external(script, sandbox="bubblewrap", workers=1)
    assert "FileNotFoundError" in run_on(method, small_study()).errors[0]


def scaled_sums(data, samples, scale):
    assert "jax" not in sys.modules
    sums = data.loc[:, samples.group == "mutant"].sum(axis=1)
    return pd.DataFrame({"estimate": scale * sums, "pvalue": 0.5})


def test_a_closure_runs_afresh_without_the_module_that_it_came_from():
    seen, study = [], small_study()

    def closure(data, samples):
        seen.append(1)
        return scaled_sums(data, samples, 2 * len(seen))

    batch = run_on(external(closure, workers=1), study, draws(study, 3))
    assert_array_equal(batch.result.estimate, 2 * sums_in_mutants(draws(study, 3)))


def test_a_functions_hash_covers_its_parameters():
    hashes = [external(partial(scaled_sums, scale=n)).identity.sha256 for n in (1, 1, 2)]
    assert hashes[0] == hashes[1] != hashes[2]


def test_real_fractions_have_no_more_digits_than_a_draws():
    def digits(data, samples):
        assert (data.dtypes == "float64").all() and data.equals(data.astype("f4").astype("f8"))
        return pd.Series(1.0, data.index)

    data, sheet = tables()
    study = load(data / 7 - 1, sheet, DESIGN, kind="continuous")
    assert run_on(external(digits, workers=1), study).errors == (None,)


def test_an_anndata_arrives_with_the_draw_and_nothing_of_the_real_matrix():
    data, sheet = tables()
    counts = sparse.csr_matrix(data.T.to_numpy(dtype=np.float32))
    cells = anndata.AnnData(counts.log1p(), sheet, pd.DataFrame({"mt": False}, data.index))
    cells.layers["counts"], cells.layers["scaled"] = counts, counts * 2
    cells.raw, cells.obsm["X_pca"] = cells, np.ones((8, 2))
    study = load(cells, None, DESIGN, layer="counts")

    def sums(cells, samples):
        assert cells.raw is None and not cells.obsm and list(cells.layers) == ["counts"]
        assert cells.X.format == "csr" and cells.X.dtype == "float32" and cells.var.mt.dtype == bool
        assert (cells.layers["counts"] != cells.X).nnz == 0 and cells.obs.equals(samples)
        total = cells[cells.obs.group == "mutant"].to_df().sum()
        return pd.DataFrame({"estimate": total, "pvalue": 1})

    batch = run_on(external(sums, workers=1), study, draws(study, 2))
    assert batch.errors == (None, None)
    assert_array_equal(batch.result.estimate, sums_in_mutants(draws(study, 2)))


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (None, {}, "either `method` or `command`"),
        ("a.py", {"command": "tool"}, "either `method` or `command`"),
        ("absent.py", {}, "Cannot read .*absent.py"),
        ("a.jl", {}, "not a .py or .R script"),
        ("a.py", {}, "defines no function analyze.*writes"),
        ("a.py", {"timeout": 0}, "positive number of seconds"),
        ("a.py", {"workers": 0}, "at least 1"),
        ("a.py", {"sandbox": "dokker"}, "Did you mean 'docker'"),
        ("a.py", {"sandbox": "docker"}, "No Docker engine answers"),
        (lambda data: data, {}, r"must take \(data, samples\)"),
        (lambda data, samples: data, {"writes": "out.csv"}, "not to a function"),
        (partial(scaled_sums, scale=threading.Lock()), {}, "cannot be sent to a worker"),
    ],
)
def test_bad_use_is_explained(tmp_path, method, options, message):
    write(tmp_path / "a.py", "print(1)")
    with pytest.raises(InputError, match=message):
        external(method, **options)


def test_the_hash_of_a_function_covers_the_users_other_modules(tmp_path, monkeypatch):
    write(tmp_path / "my_tests.py", "import my_scale\ndef test(data): return data")
    write(tmp_path / "my_scale.py", "BY = 1")
    monkeypatch.syspath_prepend(tmp_path)
    from my_tests import test

    def analyze(data, samples):
        return test(data)

    before = external(analyze).identity.sha256
    assert external(analyze).identity.sha256 == before
    write(tmp_path / "my_scale.py", "BY = 10")
    assert external(analyze).identity.sha256 != before
