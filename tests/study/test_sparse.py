from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from psutil import virtual_memory
from scipy import sparse, stats

import calibrant
from benchmarks.cells import simulate
from calibrant import InputError
from calibrant.methods import built_in
from calibrant.nulls.replace import LABELS_KEPT, RELABELLED, Replacement
from calibrant.runners.resolve import resolve
from calibrant.study import Design, load
from calibrant.study.pools import pools_of
from calibrant.study.structure import suspects
from tests.support import outcome, run_once, small

DESIGN, BULK = Design("condition", unit="donor"), Design("condition")


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr("calibrant.study.sparse.LARGEST_DENSE", 50_000)
    monkeypatch.setattr("calibrant.study.sparse._BLOCK", 5_000)
    monkeypatch.setattr("calibrant.methods.sparse_draws._CHUNK", 2**14)


@pytest.fixture
def no_room(monkeypatch):
    """Room for 50 rows, so whatever makes the cells dense fails."""
    per_entry = virtual_memory().total // (50 * 300)
    monkeypatch.setattr("calibrant.study.sparse._BYTES_PER_ENTRY", per_entry)


@pytest.fixture
def cells():
    """With a gene that is never seen, and one that is constant."""
    data = simulate(1200, 300, density=0.25)
    values = data.X.toarray()
    values[:, 0], values[:, 7] = 0, 2
    data.X = sparse.csr_matrix(values)
    return data


def dense(cells):
    other = cells.copy()
    other.X = other.X.toarray()
    return other


def draws_of(study, count=1, null=RELABELLED):
    indices = np.arange(count, dtype=np.int32)
    return Replacement(study).draw(null, "standard", jax.random.key(0), indices)[0]


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_a_sparse_study_reads_as_the_dense_one_does(cells):
    cells.var_names = ["a", "a", "__no_feature", *cells.var_names[3:]]
    where = {"donor": [f"d{n}" for n in range(2, 10)]}
    ours, theirs = (load(x, cells.obs[::-1], DESIGN, where=where) for x in (cells, dense(cells)))
    assert ours.sparse and not theirs.sparse
    assert (ours.kind, ours.notes, ours.dtype) == (theirs.kind, theirs.notes, theirs.dtype)
    pd.testing.assert_frame_equal(ours.data_with(None), theirs.data)
    pd.testing.assert_frame_equal(ours.data.iloc[:3], theirs.data.iloc[:3])
    for view in ("varying", "y", "depth"):
        assert_array_equal(getattr(ours, view), getattr(theirs, view))


def test_few_cells_and_other_values_are_made_dense(cells):
    few = [
        load(x, None, DESIGN, where={"donor": ["d0", "d1"]})
        for x in (cells[:, :240], dense(cells[:, :240]))
    ]
    assert few[0].hashes == few[1].hashes
    cells.X = cells.X.log1p()
    logs = load(cells, None, DESIGN)
    assert logs.kind == "continuous" and not logs.sparse


def test_the_hash_follows_the_counts_and_not_their_storage(cells):
    cells.X.data[5] = 0
    other = cells.copy()
    other.X = sparse.csc_matrix(cells.X, dtype=np.int32)
    stored = other.X.nnz
    assert load(other, None, DESIGN).hashes == load(cells, None, DESIGN).hashes
    assert other.X.nnz == stored
    other.X.data[-1] += 1
    assert load(other, None, DESIGN).hashes != load(cells, None, DESIGN).hashes


def test_bad_values_are_named(cells):
    cells.X[3, 7] = np.nan
    with pytest.raises(InputError, match="feature 'gene7' in sample 'cell3'"):
        load(cells, None, DESIGN)
    cells.X[3, 7] = -1
    with pytest.raises(InputError, match="negative"):
        load(cells, None, DESIGN, kind="counts")
    cells.X.data[slice(*cells.X.indptr[3:5])] = 0
    with pytest.raises(InputError, match=r"'cell3' .* no counts"):
        load(cells, None, DESIGN)


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize("name", ["t", "welch", "wilcoxon"])
def test_per_cell_tests_agree_with_scipy_on_total_count_scaling(cells, name):
    cells.obs["condition"] = np.where(cells.obs["donor"] == "d0", "other", cells.obs["condition"])
    design = replace(DESIGN, levels=("control", "treated"))
    study = load(cells, None, design)
    logs = np.log2(study.y / study.depth[:, None].astype(float) * study.depth.mean() + 2)
    groups = logs[study.x == 1], logs[study.compared & (study.x == 0)]
    if name == "wilcoxon":
        theirs = stats.mannwhitneyu(*(each.astype(np.float32) for each in groups)).pvalue
    else:
        theirs = stats.ttest_ind(*groups, equal_var=name == "t").pvalue
    ours = run_once(name, study)
    assert_allclose(ours.log_p, np.log(theirs), rtol=0.01, atol=0.01)
    assert_allclose(ours.estimate, groups[0].mean(axis=0) - groups[1].mean(axis=0), atol=1e-4)


def test_thinning_sums_is_adding_up_thinned_cells(cells):
    study = load(cells, None, DESIGN)
    table, (drawn,) = study.sparse, draws_of(study).y
    drawn = replace(drawn, log_kept=drawn.log_kept - 0.2)
    counts = drawn.matrix()
    assert ((counts.data >= 0) & (counts.data <= table.counts.data)).all()
    assert (counts[:, [7]].data == 2).all()
    real, kept = np.asarray(drawn.real_sums), np.exp(drawn.log_kept)
    assert_array_equal(real, pd.DataFrame(study.y).groupby(drawn.of_sample).sum())
    variance = real * kept * (1 - kept)
    for sums in (drawn.sums(drawn.of_sample), table.sums(counts, drawn.of_sample)):
        z = (np.asarray(sums) - real * kept)[variance > 2] / np.sqrt(variance[variance > 2])
        assert len(z) > 500
        assert abs(z.mean()) < 4 / len(z) ** 0.5 and abs(z.var() - 1) < 4 * (2.5 / len(z)) ** 0.5
    halves = np.arange(1200) % 2
    assert_array_equal(drawn.sums(halves), pd.DataFrame(table.dense(counts)).groupby(halves).sum())


def test_kept_labels_keep_the_reads_and_the_spread_between_cells(cells):
    study = load(cells, None, DESIGN)
    (drawn,) = draws_of(study, null=LABELS_KEPT).y
    counts, unit, rates = drawn.matrix(), drawn.shares.of_sample, np.asarray(drawn.rates)
    assert (counts[:, [7]].data == 2).all() and counts.has_canonical_format
    for sums in (drawn.sums(unit), study.sparse.sums(counts, unit)):
        z = (np.asarray(sums) - rates)[rates > 2] / np.sqrt(rates[rates > 2])
        assert abs(z.mean()) < 4 / len(z) ** 0.5 and abs(z.var() - 1) < 4 * (2.5 / len(z)) ** 0.5
    real, new = pd.DataFrame(study.y), pd.DataFrame(np.asarray(drawn))
    assert_allclose(np.median(new.sum() / real.sum()), 1, atol=0.05)
    assert_allclose((new > 0).mean(axis=None), (real > 0).mean(axis=None), rtol=0.05)
    spread = [each.groupby(unit).var().sum() for each in (real, new)]
    assert_allclose(np.median(spread[1] / spread[0]), 1, atol=0.05)
    assert np.corrcoef(real.sum(axis=1), new.sum(axis=1))[0, 1] > 0.8


def test_verdicts_need_no_dense_matrix(cells, no_room):
    verdict = calibrant.check(
        cells, test="condition", unit="donor", method="pseudobulk", quiet=True
    )
    assert verdict.verdict == "CERTIFY"
    assert suspects(load(cells, None, Design("condition")))[0].study.design.unit == "donor"


def test_a_per_cell_test_is_convicted(cells, monkeypatch):
    monkeypatch.setattr("calibrant.study.pools._POOLS", 12)  # as many as donors: no new programs
    verdict = calibrant.check(cells, test="condition", unit="donor", method="t", quiet=True)
    assert outcome(verdict) == ("REVISE", "pseudoreplication")


def test_pools_keep_labels_blocks_and_continuous_adjustments(cells):
    age = np.random.default_rng(0).normal(size=1200)
    cells.obs = cells.obs.assign(batch=["a", "b", "c"] * 400, age=age)
    study = load(cells, None, Design("condition", adjust=("batch", "age")))
    pools = pools_of(study)
    assert (study.sheet.groupby(pools.of_sample)[["condition", "batch"]].nunique() == 1).all().all()
    assert pools.pooled and len(set(pools.block)) == 3
    assert np.var(age - pools.mean(age[:, None])[pools.of_sample, 0]) < 0.05


def test_a_draw_gives_one_result_dense_or_sparse(cells):
    study = load(cells, None, DESIGN)
    assert load(dense(cells), None, DESIGN).single_cell and not load(*small(), BULK).single_cell
    draws, t = draws_of(study), built_in()["t"]
    with t.prepare(study, 0.05) as one, replace(t, condenser=None).prepare(study, 0.05) as other:
        assert_allclose(one(draws).result.log_p, other(draws).result.log_p, rtol=0.01, atol=0.01)


def test_what_cannot_be_dense_is_refused(cells, no_room):
    options = {"test": "condition", "quiet": True}
    with pytest.raises(InputError, match=r"needs the matrix dense.*pseudobulk"):
        calibrant.check(cells, unit="donor", method="voom", **options)
    with pytest.raises(InputError, match="needs the matrix dense"):
        calibrant.permute(cells, **options)
    cells.X = cells.X.log1p()
    with pytest.raises(InputError, match="--layer"):
        load(cells, None, DESIGN)


def test_a_script_gets_a_sparse_draw_with_no_trace_of_the_real_counts(cells, no_room, tmp_path):
    script = tmp_path / "totals.py"
    script.write_text(
        "import pandas as pd\n"
        "def analyze(data, samples):\n"
        "    assert data.X.format == 'csr' and data.X.dtype == 'float32' and data.X.data.all()\n"
        "    assert 'logs' not in data.layers and (data.layers['counts'] != data.X).nnz == 0\n"
        "    totals = (samples['condition'] == 'treated').to_numpy(float) @ data.X\n"
        "    return pd.DataFrame({'pvalue': 0.5, 'estimate': totals}, data.var_names)\n"
    )
    cells.layers = {"counts": cells.X.copy(), "logs": cells.X.log1p()}
    study = load(cells, None, DESIGN)
    draws = draws_of(study)
    with replace(resolve(script), workers=1).prepare(study, 0.05) as run:
        for y, counts in ((draws.y, draws.y[0].matrix()), (None, study.sparse.counts)):
            batch = run(draws._replace(y=y))
            assert batch.errors == (None,)
            totals = np.asarray(draws.x[0]) @ counts
            assert_array_equal(batch.result.estimate[0], totals[study.varying])
