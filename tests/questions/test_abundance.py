from dataclasses import replace

import anndata
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import calibrant
from benchmarks.pairs.questions.abundance import (
    SHARES,
    logit_shares,
    pooled_chi_squared,
    tissue,
)
from calibrant import steps
from calibrant.errors import InputError
from calibrant.nulls import family_of
from calibrant.runners.workers.layout import data_writer
from calibrant.runners.workers.task import Draw
from calibrant.study import Design, load
from tests.support import log10_gap, outcome, run_once
from tests.workers.support import run_on, write

DESIGN = Design(**SHARES)
COUNTS, CELLS, _ = tissue(np.random.default_rng(0))


def test_cells_are_counted_by_library_and_their_own_columns_are_left_out():
    half = np.arange(len(CELLS)) % 2
    cells = CELLS.assign(library=CELLS["donor"] + np.where(half, "a", "b"), reads=CELLS.index)
    study = load(cells.assign(cluster=CELLS["donor"] + CELLS["celltype"]), None, DESIGN)
    assert list(study.sheet) == ["donor", "condition", "library"] and len(study.sheet) == 32
    pooled = study.data.T.groupby(study.sheet["donor"], sort=False, observed=True).sum().T
    assert np.array_equal(pooled.loc[COUNTS.index], COUNTS)


@pytest.mark.parametrize(
    ("change", "design", "message"),
    [
        ({}, {"unit": None}, "needs --unit"),
        ({}, {"abundance": "cell_type"}, "celltype"),
        ({}, {"adjust": ("celltype",)}, "no other part"),
        ({"sex": "f"}, {"test": "condition:sex"}, "no interaction"),
        ({"celltype": "T"}, {}, "two or more types"),
        ({"celltype": CELLS["celltype"].where(CELLS.index != 3)}, {}, "no value for 3"),
        ({"reads": CELLS.index}, {"adjust": ("reads",)}, "must describe whole samples"),
    ],
)
def test_a_question_that_cannot_be_counted_is_refused(change, design, message):
    with pytest.raises(InputError, match=message):
        load(CELLS.assign(**change), None, Design(**{**SHARES, **design}))


@pytest.mark.parametrize("name", ["cells.tsv", "cells.parquet", "cells.h5ad"])
def test_a_draw_is_written_as_a_sheet_of_cells(name, tmp_path):
    given, drawn = tmp_path / name, tmp_path / f"drawn-{name}"
    if name.endswith("h5ad"):
        unread = sparse.csr_matrix(np.full((len(CELLS), 1), np.nan))
        anndata.AnnData(unread, CELLS.rename(index=str)).write_h5ad(given)
    elif name.endswith("tsv"):
        CELLS.to_csv(given, sep="\t", index=False)
    else:
        CELLS.to_parquet(given)
    study = load(given, None, DESIGN)
    data_writer(study)(Draw(study.x[::-1], study.y + 1), drawn)
    again = load(drawn, None, DESIGN)
    assert again.data.sort_index().equals(study.data.sort_index() + 1)
    assert np.array_equal(again.x, study.x[::-1])


def test_a_script_reads_its_own_sheet_of_cells(tmp_path):
    CELLS.to_csv(tmp_path / "cells.csv", index=False)
    code = """
        import pandas as pd
        cells = pd.read_csv("cells.csv")
        counts = pd.crosstab(cells.celltype, cells.condition)
        pd.DataFrame({"estimate": counts.treated, "pvalue": 0.5}).to_csv("out.csv")
    """
    method = calibrant.external(write(tmp_path / "count.py", code), writes="out.csv", workers=1)
    study = load(tmp_path / "cells.csv", None, DESIGN)
    assert np.array_equal(run_on(method, study).result.estimate[0], study.x @ study.y)


def test_the_built_ins_agree_with_plain_versions():
    study = load(CELLS, None, DESIGN)
    for name, plain, most in (
        ("propeller", logit_shares, 0.001),
        ("pooled-chi2", pooled_chi_squared, 0.3),  # SciPy corrects for continuity
    ):
        assert log10_gap(run_once(name, study).log_p, plain(study.data, study.sheet)) < most


def test_a_trade_leaves_the_null_types_and_the_totals_as_they_were():
    family = family_of(load(CELLS, None, DESIGN))
    terms = jax.random.key(0, impl="philox4x32"), np.arange(16, dtype=np.int32)
    (plain, _), (draws, truth) = (family.draw("relabelled", s, *terms) for s in ("none", "matched"))
    moved, truth = np.asarray(draws.y - plain.y), np.asarray(truth)
    assert (truth != 0).any() and ((truth == 0).sum(axis=1) >= 3).all()
    assert not moved.sum(axis=2).any() and not (moved * (truth == 0)[:, None]).any()
    gained = np.einsum("rs,rsf->rf", draws.x, moved)
    assert (np.sign(gained) == np.sign(truth))[np.abs(truth) > 0.2].all()


def test_shares_are_certified_cells_convicted_and_ratios_told_apart():
    @calibrant.jax_method
    def ratios(y, design, key):
        logs = jnp.log(y + 0.5)
        return steps.built_in("limma", logs - logs[0], replace(design, counts=False), key)

    found = calibrant.compare(
        CELLS, methods=["propeller", "pooled-chi2", ratios], **SHARES, quiet=True
    )
    assert list(map(outcome, found.verdicts)) == [
        ("CERTIFY",),
        ("REVISE", "pseudoreplication"),
        ("ESCALATE", "log-ratio"),
    ]
    assert "Shares are relative" in found.verdicts[0].reason
