"""The audit of a design. Each doubt stands beside a study that must not raise it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from benchmarks import audit as worlds
from calibrant import InputError
from calibrant.findings import aliased_design, audit
from calibrant.study import Design, load
from calibrant.study.sparse import SparseTable
from tests.support import check, needs_shared, public, small


def codes(findings):
    return [finding.code for finding in findings]


def study_with(design=None, kind="continuous", **columns):
    data, samples = small(kind=kind)
    return load(data, samples.assign(**columns), Design("condition", **design or {}))


def declared(study, **design):
    return replace(study, design=replace(study.design, **design))


def halves(first, second, strays=0):
    return [first] * (6 + strays) + [second] * (6 - strays)


@pytest.mark.parametrize(
    ("name", "values", "evidence"),
    [
        ("origin", halves("Oslo", "Lima"), "none of its 2 levels holds both groups"),
        ("x1", halves(1, 2), "none of its 2 levels"),
        ("origin", halves("Oslo", "Lima", 1), "1 of its 2 levels holds both groups"),
        ("origin", ["Oslo"] * 6 + ["Lima", "Pune"] * 3, "none of its 3 levels"),
        ("treatment_batch", halves("control", "treated"), "exactly"),
        ("buffer", halves("PBS", "RNAlater"), "exactly"),
        ("batch", list("aaabbbcccddd"), "none of its 4 levels"),
        ("batch", halves("old", None), "none of its 2 levels"),
        ("age_group", halves("young", "old"), "exactly"),
        ("rin", np.r_[np.linspace(9, 10, 6), np.linspace(5, 6, 6)], "they correlate by 0.99"),
    ],
)
def test_a_column_that_mirrors_the_groups_is_doubted_whatever_its_name(name, values, evidence):
    study = study_with(**{name: values})
    (doubt,) = audit.doubts(study)
    assert doubt.code == "aliased-column" and evidence in doubt.message
    assert f"--ignore {name}" in doubt.fix
    assert not audit.doubts(declared(study, ignore=(name,)))
    if doubt.remedy:
        assert not audit.doubts(declared(study, adjust=(name,)))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("notes", halves("control, 24 h", "treated, 24 h")),
        ("what", halves("mock", "dex")),
        ("is_treated", halves(0, 1)),
        ("condition_code", halves("a", "b")),
        ("disease_state", halves("x", "y")),
        ("order", np.arange(12.0)),
        ("sex", list("FM") * 6),
        ("stage", [None] * 6 + ["I", "II"] * 3),
    ],
)
def test_another_name_for_the_groups_is_not(name, values):
    assert not audit.doubts(study_with(**{name: values}))


def test_batches_that_seldom_hold_both_groups_are_doubted_if_they_affect_the_data():
    data, samples = small(sizes=(20, 20), kind="continuous")
    batch = np.arange(40) // 8
    samples["x"] = np.array(list("abcde"))[batch]
    assert not audit.doubts(load(data, samples, Design("condition")))
    data += np.random.default_rng(0).normal(0, 0.15, (400, 5))[:, batch]
    (doubt,) = audit.doubts(load(data, samples, Design("condition")))
    assert "1 of its 5 levels holds both groups" in doubt.message


def test_few_shared_batches_are_counted():
    study = study_with({"adjust": ("run",)}, run=list("aaaabbbbccdd"))
    finding = aliased_design.partly(study)
    assert "1 of its 4 levels holds both groups" in finding.message
    assert "--where run=b" in finding.fix
    assert not aliased_design.partly(study_with({"adjust": ("run",)}, run=list("ab") * 6))


@pytest.fixture(scope="module")
def cells():
    data, samples = small(sizes=(120, 120), depth=(0.002, 0.002))
    return data, samples


@pytest.mark.parametrize("form", ["counts", "logs", "sparse"])
@pytest.mark.parametrize("libraries", [2, 4])
def test_cells_need_a_unit_whatever_the_columns_are_called(cells, form, libraries):
    data, samples = cells
    samples = samples.assign(group=np.repeat(np.arange(libraries), 240 // libraries).astype(str))
    study = load(np.log1p(data / 1.1) if form == "logs" else data, samples, Design("condition"))
    if form == "sparse":
        counts = sparse.csc_array(data.T.to_numpy(np.float32))
        study = replace(study, data=SparseTable(counts, data.index, data.columns))
    (doubt,) = audit.doubts(study)
    assert (doubt.code, doubt.remedy.unit) == ("no-unit", "group")
    assert not audit.doubts(declared(study, dismiss=("no-unit",)))
    assert "no-unit" not in codes(audit.doubts(declared(study, unit="group")))


def test_all_doubts_come_in_one_message_before_any_run(cells):
    data, samples = cells
    verdict = check("t", (data, samples.assign(origin=np.repeat(["Oslo", "Lima"], 120))))
    assert (verdict.verdict, verdict.replicates) == ("ESCALATE", 0)
    assert verdict.blocking == ("no-unit", "aliased-column")
    assert all(finding.message in verdict.reason for finding in verdict.findings)
    with pytest.raises(InputError, match="Did you mean 'no-unit'"):
        check("t", dismiss="no-units")


def test_technical_replicates_are_found_until_the_sheet_records_them():
    study = worlds.copies(0, sources=4, each=3, correlation=0.5)[0]
    (doubt,) = audit.doubts(study)
    assert doubt.code == "technical-replicates" and "(s0, s1, s2), (s3, s4, s5)" in doubt.message
    assert not audit.doubts(declared(study, dismiss=(doubt.code,)))
    recorded = replace(study, sheet=study.sheet.assign(mouse=pd.Categorical(np.arange(24) // 3)))
    assert not audit.doubts(declared(recorded, unit="mouse"))
    assert codes(audit.doubts(worlds.one_source(0)[0])) == ["technical-replicates"]
    assert not any(audit.doubts(worlds.latent(seed, factors=3)[0]) for seed in range(5))


def test_notes_name_pairs_that_are_unused_nested_or_broken():
    data, samples = small(kind="continuous")
    data += np.tile(np.random.default_rng(0).normal(0, 0.5, (400, 6)), 2)
    samples = samples.assign(line=list("abcdef") * 2, day=list("xxxyyy") * 2)
    assert codes(audit.notes(load(data, samples, Design("condition")))) == ["unused-pairing"]
    assert not audit.notes(load(data, samples, Design("condition", adjust=("line",))))
    nested, alone = audit.notes(
        load(data, samples[:-1], Design("condition", adjust=("day", "line")))
    )
    assert "'line' is nested in 'day'" in nested.message and not nested.blocking
    assert "'f' (s6)" in alone.message and not alone.blocking


@needs_shared
@pytest.mark.parametrize("name", ["pasilla", "airway", "yeast48"])
def test_ordinary_sheets_pass(name):
    assert not audit.doubts(public(name))


def test_many_bulk_samples_with_silent_genes_are_not_cells():
    data, samples = small(sizes=(60, 60))
    silent = np.random.default_rng(0).poisson(0.02, (600, 120))
    data = pd.concat([data, pd.DataFrame(silent, columns=data.columns).rename(index=str)])
    for values in (data, np.log1p(data / 1.1)):
        assert not audit.doubts(load(values, samples, Design("condition")))
