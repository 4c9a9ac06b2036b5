"""Inputs that could be read in a plausible but wrong way, without a word."""

import numpy as np
import pandas as pd
import pytest

from calibrant.errors import InputError
from calibrant.study import Design, load
from calibrant.study.aliases import aliases
from tests.support import small

DESIGN = Design("condition")


@pytest.mark.parametrize(
    "levels",
    [
        ("Pre", "Post"),
        ("A549 WT", "A549 KO"),
        ("untrt", "trt"),
        ("siControl", "siBRCA1"),
        ("shctrl", "shMYC"),
        ("sham", "lesion"),
        ("naive", "infected"),
        ("nonsmoker", "current smoker"),
        ("non-responder", "Responder"),
        ("day2", "day10"),
        ("before", "after"),
        ("low", "high"),
        ("CD8-", "CD8+"),
        ("Trp53+/+", "Trp53-/-"),
        ("WT_vehicle", "WT_dex"),
        ("stroma", "cancer"),
        ("well_controlled", "uncontrolled"),
        ("stable", "unstable"),
        ("WT", "non-WT"),
        ("healthy", "not healthy"),
        ("tumour-free", "glioma"),
        ("no LPS", "LPS"),
        ("healthy donor", "SLE"),
    ],
    ids="/".join,
)
def test_the_reference_follows_the_meaning_of_the_names(levels):
    data, samples = small()
    study = load(data, samples.assign(condition=np.repeat(levels, 6)), DESIGN)
    assert study.design.levels == levels and not study.notes


def test_a_reference_that_the_names_leave_open_is_pointed_out():
    data, samples = small()
    samples = samples.assign(condition=np.repeat(["AML", "ALL"], 6))
    assert "--levels AML,ALL" in load(data, samples, DESIGN).notes[0]
    assert not load(data, samples, Design("condition", ("ALL", "AML"))).notes


@pytest.mark.parametrize(
    "levels",
    [
        ("ConA", "medium"),
        ("poor_control", "remission"),
        ("positive control", "sample"),
        ("pre-eclampsia", "term"),
        ("unfit", "fit"),
        ("healthy smoker", "nonsmoker"),
        ("birth control", "none"),
        ("control", "pre"),
    ],
    ids="/".join,
)
def test_a_control_word_within_a_name_or_in_both_settles_nothing(levels):
    data, samples = small()
    study = load(data, samples.assign(condition=np.repeat(levels, 6)), DESIGN)
    assert "do not say which is the reference" in study.notes[0]


@pytest.mark.parametrize(
    ("values", "raised"), [(("Reference Lab", "Mayo"), True), (("mock 24h", "IAV 24h"), False)]
)
def test_only_a_plain_control_clears_a_column_that_mirrors_the_groups(values, raised):
    data, samples = small()
    study = load(data, samples.assign(origin=np.repeat(values, 6)), DESIGN)
    assert [each.name for each in aliases(study)] == ["origin"] * raised


def test_numbered_batches_are_a_factor_whatever_their_name():
    data, samples = small()
    samples = samples.assign(experiment=[4, 6, 7] * 4, dose=[0, 10, 100] * 4)
    sheet = load(data, samples, Design("condition", adjust=("experiment", "dose"))).sheet
    assert list(sheet.select_dtypes("category")) == ["condition", "experiment"]
    assert load(data, samples, Design("experiment")).design.levels is None


@pytest.mark.parametrize("ages", [list(range(30, 42)), [30, 40] * 6])
def test_a_word_among_numbers_names_its_sample(ages):
    data, samples = small()
    samples = samples.assign(age=[*ages[:2], "unknown", *ages[3:]])
    with pytest.raises(InputError, match="'unknown' for s3"):
        load(data, samples, Design("condition", adjust=("age",)))


@pytest.mark.parametrize("scale", [1, 0.37])
def test_one_negative_value_does_not_turn_counts_into_logs(scale):
    data, samples = small()
    data = data * scale
    data.loc["g5", "s3"] = -1
    with pytest.raises(InputError, match=r"negative .* 'g5' in sample 's3'"):
        load(data, samples, DESIGN)
    assert load(data, samples, DESIGN, kind="continuous").kind == "continuous"


@pytest.mark.parametrize(
    ("name", "labels"), [("group", (0, 1)), ("arm", (1, 2)), ("arm", ("control", "treated"))]
)
def test_a_second_header_is_no_feature(tmp_path, name, labels):
    data, samples = small()
    header = pd.DataFrame([np.repeat(labels, 6)], [name], data.columns)
    pd.concat([header, data]).to_csv(tmp_path / "counts.csv")
    study = load(tmp_path / "counts.csv", samples, DESIGN)
    assert study.hashes == load(data, samples, DESIGN).hashes and name in study.notes[0]


def test_a_hidden_worksheet_is_passed_over(tmp_path):
    data, samples = small()
    with pd.ExcelWriter(tmp_path / "samples.xlsx") as book:
        samples.assign(condition=samples["condition"].to_numpy()[::-1]).to_excel(
            book, sheet_name="old"
        )
        samples.to_excel(book, sheet_name="new")
        book.sheets["old"].sheet_state = "hidden"
    assert list(load(data, tmp_path / "samples.xlsx", DESIGN).x) == [0] * 6 + [1] * 6


@pytest.mark.parametrize(
    ("theirs", "ours", "same"),
    [
        ("liver_{}", "brain_{}", False),
        ("{}_liver.bam", "{}_brain", False),
        ("{}.bam", "{}_R1.fq", True),
    ],
)
def test_samples_of_another_tissue_are_not_joined(theirs, ours, same):
    data, samples = small()
    ids = [f"{group}{number}" for group in ("ctl", "trt") for number in range(6)]
    data = data.set_axis(list(map(theirs.format, ids)), axis=1)
    samples = samples.set_axis(list(map(ours.format, ids)))
    if same:
        assert list(load(data, samples, DESIGN).sheet.index) == list(samples.index)
    else:
        with pytest.raises(InputError, match=r"Only in the sheet: .*brain"):
            load(data, samples, DESIGN)


def test_maxquant_column_families_and_decoys_are_named():
    data, samples = small()
    data = data.rename(index={"g7": "REV__P7", "g8": "CON__P8"})
    both = data.add_prefix("Peptides ").join(data.add_prefix("LFQ intensity "))
    with pytest.raises(InputError, match=r"Peptides, LFQ intensity\. .* 'LFQ intensity s1'"):
        load(both, samples, DESIGN)
    study = load(both, samples.rename(index="LFQ intensity {}".format), DESIGN)
    assert "REV__P7, CON__P8" in study.notes[-1]


def test_counts_scaled_by_length_get_the_option_that_reads_them():
    data, samples = small()
    scaled = data * np.random.default_rng(0).normal(1, 0.03, data.shape)
    assert "--kind counts" in load(scaled, samples, DESIGN).notes[0]
    assert not load(scaled, samples, DESIGN, kind="counts").notes
    assert not load(1e6 * data / data.sum(), samples, DESIGN).notes
