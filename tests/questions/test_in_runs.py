"""The questions in `analyze`, `mcp`, trees, briefs and decision rules."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calibrant
from calibrant import InputError
from calibrant.study import Design, load
from calibrant_loop.loop import analyze
from calibrant_loop.research import brief
from tests.agents.fixtures import QUICK, command, server
from tests.loop.test_rules import tried
from tests.support import run_once, small
from tests.tree.support import created, tree
from tests.workers.support import needs_bubblewrap

__all__ = ["server"]

PER_TISSUE = """
import pandas as pd
from scipy import stats

data, samples = (pd.read_csv(f"input/{name}.csv", index_col=0) for name in ("data", "samples"))
tables = []
for tissue, own in samples.groupby("tissue"):
    groups = (data[each.index].to_numpy() for _, each in own.groupby("condition"))
    p = stats.ttest_ind(*groups, axis=1).pvalue
    tables.append(pd.DataFrame({"pvalue": p, "tissue": tissue}, data.index))
pd.concat(tables).to_csv("output/results.csv")
"""


@pytest.fixture
def tissues(tmp_path):
    data, sheets = zip(*(small(kind="continuous", seed=seed) for seed in (0, 1)), strict=True)
    names = [f"s{number}" for number in range(24)]
    pd.concat(data, axis=1).set_axis(names, axis=1).to_csv(tmp_path / "d.csv")
    sheet = pd.concat(sheets).assign(tissue=np.repeat(["gut", "skin"], 12))
    sheet.set_axis(names).to_csv(tmp_path / "s.csv")
    return tmp_path / "d.csv", tmp_path / "s.csv"


def test_the_rules_mend_a_method_in_every_stratum_and_the_folder_verifies(tissues, tmp_path):
    terms = {**QUICK, "by": "tissue", "out": tmp_path / "out"}
    finished = analyze(*tissues, method="limma", correction="none", **terms)
    assert [each[1] for each in tried(finished)] == ["REVISE", "CERTIFY"]
    alone = run_once("limma", load(*small(kind="continuous", seed=1), Design("condition")))
    expected = stats.false_discovery_control(np.exp(alone.log_p))
    assert np.allclose(finished.results.loc["skin", "padj"], expected, rtol=1e-3)
    assert command("verify", finished.folder, "--rerun").exit_code == 0


@needs_bubblewrap
def test_a_tree_is_told_the_question_and_its_one_table_is_judged(tissues, server):
    block = created(PER_TISSUE, "results.csv", "python")
    finished, _ = tree(tissues, server, {"by": "tissue"}, FunctionCreator=[block])
    assert finished.verdict == "CERTIFY" and len(finished.results.loc["gut"]) == 400
    told = server.prompts("FunctionCreator")[0]
    assert "part column: tissue" in told and "Test within each" in told and "F-test" not in told


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("analyze --joint --method wilcoxon", "'wilcoxon' does not answer --joint"),
        ("analyze --threshold 1 --claim coverage", "--claim can be: fdr, fwer, pvalue"),
        ("mcp --by tissue --contrast treated-control", "One table cannot answer"),
        ("power --by tissue --method t", "no model for what a unit's strata"),
    ],
)
def test_what_cannot_be_answered_is_refused_at_once(tissues, tmp_path, words, said):
    verb, *more = words.split()
    design = "--samples", tissues[1], "--test", "condition", "--out", tmp_path / "out"
    done = command(verb, tissues[0], *design, *more)
    assert done.exit_code == 2 and said in " ".join(done.stderr.split())
    assert not (tmp_path / "out" / "record.jsonl").exists()


def test_a_decision_rule_takes_no_other_question(tmp_path):
    rule = calibrant.Rule("effect", ">", 0, 0, features=["g1"])
    with pytest.raises(InputError, match="Make that size the rule's boundary"):
        calibrant.rule_power(*small(), test="condition", threshold=1, rule=rule, effect=2)
    text = '+++\n[datasets.a]\nsimulate = {}\ntest = "condition"\njoint = true\n+++\nWhat changes?'
    (path := tmp_path / "brief.md").write_text(text)
    with pytest.raises(InputError, match="data set a: A decision rule is about one number"):
        brief.register(brief.read(path)[0], path)
