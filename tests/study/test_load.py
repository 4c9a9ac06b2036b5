import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from calibrant import InputError
from calibrant.study import Design, load
from tests.support import SHARED, needs_shared, small

DESIGN = Design("condition")


@pytest.fixture
def given():
    return small()


def test_samples_are_joined_on_ids_in_any_order_or_orientation(given):
    data, samples = given
    clean = load(data, samples, DESIGN)
    for other in (load(data, samples[::-1], DESIGN), load(data.T, samples, DESIGN)):
        assert other.hashes == clean.hashes


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("X{}.a", "{}-a"), ("/bam/s{}.sorted.bam", "s{}"), ("s{}", "s{}fb")],
    ids=["R", "featureCounts", "suffix"],
)
def test_renamed_ids_are_matched_and_that_is_said(given, theirs, ours):
    data, samples = given
    renamed = samples.set_axis([ours.format(n) for n in range(12)])[::-1]
    study = load(data.set_axis([theirs.format(n) for n in range(12)], axis=1), renamed, DESIGN)
    assert list(study.x) == [0] * 6 + [1] * 6
    assert "matched" in study.notes[0]


def test_ids_that_differ_are_shown(given):
    data, samples = given
    with pytest.raises(InputError, match=r"Only in the sheet: zebra\. Only in the matrix: s3\."):
        load(data, samples.rename(index={"s3": "zebra"}), DESIGN)


def test_annotation_columns_and_summary_rows_are_not_data(given):
    data, samples = given
    extra = data.assign(Length=1000).rename(index={"g1": "__no_feature", "g2": "N_unmapped"})
    study = load(extra, samples, DESIGN)
    assert study.data.shape == (398, 12)
    assert all(word in " ".join(study.notes) for word in ("Length", "__no_feature", "N_unmapped"))


def test_repeated_feature_ids_are_kept_apart(given):
    data, samples = given
    study = load(data.rename(index={"g2": "1-Mar", "g3": "1-Mar"}), samples, DESIGN)
    assert list(study.data.index[1:3]) == ["1-Mar", "1-Mar#2"]


@pytest.mark.parametrize("separator", [",", "\t", ";", " "])
@pytest.mark.parametrize("corner", [True, False], ids=["labelled", "write.table"])
def test_text_files_keep_ids_as_text(given, tmp_path, separator, corner):
    data, samples = given
    ids = [f"{n:03}" for n in range(12)]
    data = data.set_axis(ids, axis=1).set_axis([f"0{n}" for n in range(399)] + ["NA"])
    data.to_csv(tmp_path / "d.txt.gz", sep=separator, index_label="id" if corner else False)
    samples.set_axis(ids).to_csv(tmp_path / "s.txt", sep=separator, index_label="id")
    study = load(tmp_path / "d.txt.gz", tmp_path / "s.txt", DESIGN)
    pd.testing.assert_frame_equal(study.data, data, check_names=False)


def test_anndata_brings_its_sheet_and_layers(given):
    data, samples = given
    counts = sparse.csr_matrix(data.T.to_numpy())
    cells = anndata.AnnData(counts.log1p(), samples, data[[]], layers={"counts": counts})
    assert load(cells, None, DESIGN).kind == "continuous"
    assert load(cells, None, DESIGN, layer="counts").hashes == load(*given, DESIGN).hashes


def test_counts_are_told_from_other_values(given):
    data, samples = given
    estimated = data + 0.25 * (data % 2)
    kinds = [estimated, data / data.sum() * 1e6, np.log2(data + 1), data - 50]
    assert [load(each, samples, DESIGN).kind for each in kinds] == [
        "counts",
        "intensities",
        "continuous",
        "continuous",
    ]


def test_draws_of_whole_intensities_are_not_rounded(given):
    study = load(given[0] - 50, given[1], DESIGN)
    np.testing.assert_array_equal(study.data_with(study.y + 0.5), study.data + 0.5)


def test_codes_are_factors_and_ages_are_numbers_unless_declared(given):
    data, samples = given
    samples = samples.assign(group=[1, 2, 3] * 4, age=[31, 47, 52] * 4)

    def factors(**declared):
        sheet = load(data, samples, Design("condition", **declared)).sheet
        return list(sheet.select_dtypes("category"))

    assert factors() == ["condition", "group"]
    assert factors(factor=("age",), numeric=("group",)) == ["condition", "age"]


def test_the_reference_is_the_control_unless_levels_say_otherwise(given):
    data, samples = given
    samples = samples.replace({"control": "untreated"})
    assert load(data, samples, DESIGN).design.levels == ("untreated", "treated")
    turned = load(data, samples, Design("condition", ("treated", "untreated")))
    assert list(turned.x) == [1] * 6 + [0] * 6
    assert list(turned.sheet["condition"].cat.categories) == ["treated", "untreated"]


def test_relabelling_leaves_other_levels_where_they_are(given):
    data, samples = given
    study = load(data, samples.assign(condition=list("abc") * 4), Design("condition", ("c", "a")))
    swapped = study.sheet_with(np.where(study.compared, 1 - study.x, 0))
    assert "".join(swapped["condition"]) == "cba" * 4


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d, s: (d.mask(d == d.iat[4, 2]), s), "holds counts, but .* missing"),
        (lambda d, s: (d, s.assign(condition=[None, *s.condition[1:]])), "no value for s1"),
        (lambda d, s: (d, s.rename(columns={"condition": "Condition"})), "mean 'Condition'"),
        (lambda d, s: (d, s.assign(condition=list("abc") * 4)), "--levels REF,ALT"),
        (lambda d, s: (d, s.rename(index={"s2": "s1"})), "s1 more than once"),
        (lambda d, s: (d.assign(s5=0), s), "'s5' .* has no counts"),
        (lambda d, s: (d, s.assign(condition=["AA", "Aa", "aa"] * 4)), "only in spelling"),
        (lambda d, s: (d, s.assign(condition=[f"{n},5" for n in range(12)])), "decimal point"),
        (lambda d, s: (d.drop(columns="s12"), s), "Only in the sheet: s12"),
        (lambda d, s: (d, s[["condition"] * 2]), "'condition' twice"),
        (lambda d, s: (d, None), "--samples"),
    ],
)
def test_bad_input_names_the_place(given, spoil, message):
    with pytest.raises(InputError, match=message):
        load(*spoil(*given), DESIGN)


@needs_shared
def test_pasillas_own_sheet_is_understood():
    folder = SHARED / "pasilla"
    study = load(
        folder / "pasilla_gene_counts.tsv", folder / "pasilla_sample_annotation.csv", DESIGN
    )
    assert list(study.x) == [0, 0, 0, 0, 1, 1, 1]
