import json
from dataclasses import replace
from math import inf, isnan, nan

import pandas as pd
import pytest

from calibrant.errors import InputError
from calibrant.findings.finding import Remedy
from calibrant.referee.parts import Parts
from calibrant.report import record, tables, writer


def edit(folder, **changes):
    path = folder / "verdict.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_format_1_opens(inflated):
    assert (inflated.verdict, inflated.discoveries, inflated.replicates) == ("REVISE", 937, 96)
    assert inflated.findings[0].remedy == Remedy(method="voom")
    assert inflated.study.design.levels == ("control", "treated")
    assert inflated.checks[2].trace[0].estimate == 0.7958437846500254
    assert inflated.results.loc["g2", "pvalue"] == pytest.approx(0.101308, abs=1e-6)


@pytest.mark.parametrize("shape", ["inflated", "crashed", "one_null", "marked_up"])
def test_a_verdict_comes_back_as_it_was(shape, request, tmp_path):
    verdict = request.getfixturevalue(shape)
    writer.write(verdict, tmp_path)
    back = record.read(tmp_path)
    assert replace(back, results=None) == replace(verdict, results=None)
    assert back.results is None if verdict.results is None else back.results.equals(verdict.results)


def test_a_verdict_in_parts_sums_them_up_and_comes_back(certified, inflated, tmp_path):
    assert not certified.parts and list(certified.table["verdict"]) == ["CERTIFY"]
    assert Parts.of({"a": certified}, {}, certified.study).verdict == "CERTIFY"
    assert Parts.of({"a": certified}, {"c": "Why."}, certified.study).verdict == "ESCALATE"
    whole = Parts.of({"a": certified, "b/2": inflated}, {"c": "Why."}, inflated.study)
    writer.write(whole, tmp_path)
    back = record.read(tmp_path)
    assert (back.verdict, back.blocking) == ("REVISE", inflated.blocking)
    assert back.discoveries == certified.discoveries + inflated.discoveries
    assert {check.part for check in back.checks} == {"a", "b/2"}
    assert back.results.loc["b/2"].equals(inflated.results)
    assert back.table.equals(whole.table) and back.study == whole.study

    saved = json.loads((tmp_path / "verdict.json").read_text())
    as_first_stored = {key: saved[key] for key in ("format", "verdict", "parts", "files")}
    (tmp_path / "verdict.json").write_text(json.dumps(as_first_stored))
    assert record.read(tmp_path).table.equals(whole.table)
    edit(tmp_path / "b-2", verdict="CERTIFY")
    with pytest.raises(InputError, match="has changed"):
        record.read(tmp_path)


def test_nan_is_null_in_strict_json(unmeasured, tmp_path):
    writer.write(unmeasured, tmp_path)
    saved = json.loads((tmp_path / "verdict.json").read_text(), parse_constant=pytest.fail)
    assert saved["checks"][0]["estimate"] is None
    assert isnan(record.read(tmp_path).checks[0].estimate)


def test_the_contracts_keys_are_there(inflated):
    saved = json.loads(record.of_verdict(inflated, {}))
    assert saved["format"] == 1
    assert {"verdict", "discoveries", "replicates"} <= set(saved)
    keys = "name null gate status nominal bound estimate low high replicates"
    assert set(keys.split()) <= set(saved["checks"][0])
    assert {"code", "blocking", "message", "fix"} <= set(saved["findings"][0])


def test_added_keys_are_skipped_but_a_newer_format_is_refused(aliased, tmp_path):
    writer.write(aliased, tmp_path)
    edit(tmp_path, novelty=1)
    assert record.read(tmp_path) == aliased
    edit(tmp_path, format=2)
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        record.read(tmp_path)


@pytest.mark.parametrize("content", [None, "", "[]", '{"format": 1, "files": {}}'])
def test_a_missing_or_damaged_record_is_named(content, tmp_path):
    if content is not None:
        (tmp_path / "verdict.json").write_text(content)
    with pytest.raises(InputError, match=r"verdict\.json"):
        record.read(tmp_path)


def test_an_edited_table_is_not_taken_for_the_judged_one(inflated, tmp_path):
    writer.write(inflated, tmp_path)
    (tmp_path / "results.tsv").write_text("feature\tpvalue\ng1\t0\n")
    with pytest.raises(InputError, match=r"results\.tsv has changed"):
        record.read(tmp_path)


@pytest.mark.parametrize(
    "names", [["=1+1", "'=x", "'a", "-", "@b", "NA", 'a\t"b"', "c\nd", "é"], ["001", "2.50"]]
)
def test_tables_keep_every_digit_and_name_but_hold_no_formula(names):
    values = [0.1 + 0.2, nan, 5e-324, -inf, 1 / 3, 0, 1, 1e-300, -1][: len(names)]
    table = pd.DataFrame({"estimate": values, "called": True}, pd.Index(names, name="feature"))
    text = tables.dumps(table, "feature")
    assert not any(line.startswith(tuple("=+-@")) for line in text.split("\n"))
    pd.testing.assert_frame_equal(tables.loads(text.encode()), table, check_exact=True)


def test_a_carriage_return_in_a_name_starts_no_row():
    text = tables.dumps(pd.DataFrame({"pvalue": [0.5]}, ["a\r=b"]), "feature")
    assert list(tables.loads(text.encode()).index) == ["a\n=b"]
