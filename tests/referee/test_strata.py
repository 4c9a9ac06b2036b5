"""One table for all the cell types."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import calibrant
from benchmarks.pairs.questions import strata
from calibrant.nulls import family_of
from calibrant.nulls.replace import NULLS
from calibrant.referee.one_table import as_one_table
from calibrant.referee.settings import Settings
from calibrant.report import record
from calibrant.runners.resolve import resolve_all
from calibrant.study import Design, Study, load
from calibrant.study.sparse import SparseTable

OPTIONS = {**strata.BY_TYPE, "quiet": True}


@pytest.fixture(scope="module")
def cells():
    data, samples, _ = strata.study(np.random.default_rng(0), mix=0.6)
    return data, samples


@pytest.mark.parametrize("stored", ["dense", "sparse"])
def test_a_donor_moves_as_one_and_each_type_has_its_own_truth(cells, stored):
    data, samples = cells
    samples = samples[(samples["celltype"] != "NK") & (samples.index.str[-1] < "7")]
    study = load(data[samples.index], samples, Design("group", unit="donor", by="celltype"))
    if stored == "sparse":
        table = SparseTable(sparse.csc_array(study.y), study.data.index, study.data.columns)
        study = Study(table, study.sheet, study.design, "counts")
    nulls = family_of(study)
    for null in NULLS:
        draws, truth = nulls.draw(null, "strong", jax.random.key(0), np.arange(2, dtype=np.int32))
        sheet, y = study.sheet_with(draws.x[1]), np.asarray(draws.y[1])
        assert sheet.groupby("donor", observed=True)["group"].nunique().max() == 1
        found = strata.per_type(study.data_with(y), sheet).loc[study.hypotheses.index, "pvalue"]
        changed = np.asarray(truth[1]) != 0
        assert np.mean(found[changed] < 0.01) > 0.8
        elsewhere = np.roll(changed, len(data)) & ~changed
        assert elsewhere.sum() > 10 and np.mean(found[elsewhere] < 0.01) < 0.2


def test_a_script_that_loops_over_the_types_is_judged_whole(cells, tmp_path):
    def analyze(data, samples):
        return strata.per_type(data, samples, pooled=True)

    data, samples = cells
    samples = samples[samples["celltype"] != "NK"]
    verdict = calibrant.check(
        data[samples.index], samples, method=analyze, workers=1, out=tmp_path, **OPTIONS
    )
    assert (verdict.verdict, verdict.blocking, verdict.parts) == ("REVISE", ("pooled-strata",), {})
    assert "The mix differs" in verdict.reason
    assert {each.part for each in verdict.checks if each.name == "fdr"} == {"", "B", "T"}
    pd.testing.assert_frame_equal(record.read(tmp_path).results, verdict.results)


def one_type(data, samples):
    p = strata.of_donors(data.to_numpy(float).T, samples)
    return pd.DataFrame({"pvalue": p, "celltype": samples["celltype"].iloc[0]}, data.index)


@pytest.mark.parametrize(
    ("analyze", "lists"),
    [(strata.per_type, 3), (partial(strata.per_type, together=True), 1), (one_type, None)],
)
def test_the_real_table_shows_how_a_script_makes_its_lists(cells, analyze, lists):
    study = load(*cells, Design("group", unit="donor"))
    whole = as_one_table(study, "celltype", resolve_all([analyze], {"workers": 1})[0], Settings())
    assert (whole and whole.hypotheses.lists) == lists
