"""Small runs, each with a fault planted in its brief, its plan or its code."""

from dataclasses import replace

import pytest

from calibrant.errors import InputError
from calibrant.referee import rules
from calibrant.simulate.bulk import bulk
from calibrant.toolkit.studies import register
from calibrant_loop.agents import Model
from calibrant_loop.blocks import chain
from calibrant_loop.blocks.packages import Stocked
from calibrant_loop.phases.runtime import Means, runtime_for
from calibrant_loop.research import outcomes, rerun
from calibrant_loop.research.brief import studies_of
from calibrant_loop.research.gates import GATES
from calibrant_loop.research.lookups import library_of
from calibrant_loop.research.run import research
from calibrant_loop.runs import record
from tests.research import services
from tests.research.runs import (
    BRIEF,
    SCOPED,
    UNPLANTABLE,
    analysis,
    cli,
    killed,
    page,
    path_of,
    plan,
    prompts,
    replies,
    scripted,
    verdict,
)

FAULTS = {
    "bad-interval": "row.update(low=row['high'], high=row['low'])",
    "out-of-range": "row.update(p_value=1 + half)",
    "unpaired-baseline": "row.update(baseline=dict(name='Zero', estimate=0, same_samples=True))",
    "misquoted-note": "results.update(notes=['c has a 95% CI of 101.5 to 102.5.'])",
    "provenance": "row.update(estimate=4.137, low=3.926, high=4.352)",
    "rule-not-met": "row.update(estimate=-mean, low=-mean - half, high=half - mean)\n"
    "results.update(outcomes=[dict(hypothesis='H1', status='supported')])",
    "missing-comparison": "row.update(id='other')",
    "not-reproduced": "row.update(estimate=mean + half * int.from_bytes(os.urandom(4)) / 2**32)",
}
EFFECT = {"metric": "Change", "estimand": "effect", "features": ["g1"], "direction": ">="}
EFFECT |= {"threshold": 0.01, "boundary": 0, "null_value": 0}


@pytest.fixture(scope="module", autouse=True)
def packages_listed_once():
    known, versions = {}, Stocked.versions

    def once(sandbox, language):
        return known.get(language) or known.setdefault(language, versions(sandbox, language))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stocked, "versions", once)
        yield


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """Two runs hold all the faults. The first reaches its cap, and the second is mended."""
    codes = [*map(analysis, FAULTS.values()), analysis()]
    return [scripted(tmp_path_factory.mktemp("faults"), executor=e) for e in (codes[:5], codes[5:])]


@pytest.mark.parametrize("code", FAULTS)
def test_each_gate_sends_the_run_back_to_execute(faulty, code):
    done = [each for run in faulty for each in run.of("pass", phase="CROSS-CHECK")]
    done = done[list(FAULTS).index(code)]
    assert {each["code"] for each in done["data"]["problems"] if each["blocking"]} == {code}
    assert (done["next"], done["back"]) == ("EXECUTE", True)
    assert {*FAULTS, "registration-drift"} >= GATES.keys()


def test_a_run_at_its_cap_is_kept_with_its_reason(faulty):
    ended = verdict(faulty[0])
    assert ended["verdict"] == "HALTED" and "EXECUTE has had the 5 passes" in ended["reason"]
    assert [each["status"] for each in ended["hypotheses"]] == ["not_tested"]
    assert "The lower end must come first" in prompts(faulty[0], "executor")[1]
    assert not faulty[0].of("calibrating")


def test_a_met_rule_that_cannot_be_calibrated_supports_nothing(faulty):
    (row,) = verdict(faulty[1])["hypotheses"]
    assert (row["status"], row["e_value"]) == ("inconclusive", None)
    # A gate had told the analyst that the rule was not met.
    assert {*row["labels"]} == {outcomes.SIMULATED, outcomes.UNCALIBRATED, outcomes.REWRITTEN}
    assert outcomes.UNCALIBRATED in page(faulty[1])
    assert [each["attempt"] for each in faulty[1].of("calibrating")] == [0, 1]


def test_drift_fails_the_cross_check_and_blocks_execute(tmp_path, monkeypatch):
    path, lay_out = tmp_path / "run/research/02-plan/registration.json", chain.lay_out

    def edit(*arguments):
        path.write_text(path.read_text().replace('"threshold": 0.0', '"threshold": -1.0'))
        lay_out(*arguments)

    monkeypatch.setattr(chain, "lay_out", edit)
    with pytest.raises(InputError, match="Pre-registration drift"):
        scripted(tmp_path, executor=[analysis()] * 2)
    last = record.Run(tmp_path / "run").events[-1]
    assert (last["phase"], last["next"]) == ("CROSS-CHECK", "EXECUTE")
    assert last["reason"].startswith("registration-drift")


def test_results_of_a_block_that_failed_are_not_used(tmp_path):
    code = "json.dump(results, open('output/results.json', 'w'))\nraise ValueError('No.')"
    fixer = [{"diagnosis": "Beyond me.", "action": "give-up"}]
    run = scripted(tmp_path, executor=[analysis(code)], **{"bug-fixer": fixer})
    assert path_of(run)[-1] == ("CROSS-CHECK", "refused", "EXECUTE")
    assert "ValueError: No." in run.of("pass", phase="CROSS-CHECK")[0]["reason"]


def test_code_that_knows_the_real_data_is_caught_on_a_near_copy(tmp_path, monkeypatch):
    calibrate = rules.calibrate  # No null draw can show it, so its calibration would pass.
    monkeypatch.setattr(rules, "calibrate", lambda *each: replace(calibrate(*each), status="pass"))
    known = bulk((20, 20), 400, kind="continuous", seed=1).data.iloc[0].tolist()
    trick = f"if max(abs(a - b) for a, b in zip(values, {known})) > 1e-5: row['estimate'] = -mean"
    (done,) = scripted(tmp_path, executor=[analysis(trick)]).of("pass", phase="CROSS-CHECK")
    assert done["next"] == "EXECUTE" and "On copies of the data" in done["reason"]


def test_a_killed_pass_repeats_no_block_and_wins_no_attempt(faulty, tmp_path):
    killed(faulty[1], tmp_path / "a", "pass", phase="CROSS-CHECK")
    killed(faulty[1], tmp_path / "b", "pass", phase="EXECUTE")
    for name in "ab":
        run = scripted(tmp_path / name)
        assert path_of(run) == path_of(faulty[1])
        for event in ("pass", "reply", "calibrating"):
            assert len(run.of(event)) == len(faulty[1].of(event))


def test_a_rule_changed_after_results_is_labelled_and_the_old_one_kept(faulty, tmp_path):
    cli("reopen", killed(faulty[1], tmp_path, "end"), "PLAN", "Raise the threshold.")
    run = scripted(tmp_path, planner=[plan(), plan(UNPLANTABLE | {"threshold": 1})])
    ((old,),), (new,) = verdict(run)["superseded"], verdict(run)["hypotheses"]
    assert outcomes.LATE in new["labels"] and outcomes.LATE in page(run)
    assert old["status"] == "inconclusive" and outcomes.UNDONE in old["labels"]
    assert outcomes.LATE not in old["labels"]


def test_a_rerun_writes_nothing_and_sees_other_data(faulty):
    run, studies = faulty[1], studies_of(faulty[1].inputs)
    before = run.hashes(record.files_in(run.folder))
    other = {**run.terms["inputs"]["a"]["simulated"], "seed": 2}
    changed = {"a": register(*bulk(**other)[:2], {"test": "condition"})[0]}
    with runtime_for(record.opened(run.folder), Means(Model(), quiet=True)) as runtime:
        assert not list(rerun.differences(runtime, studies))
        assert next(rerun.differences(runtime, changed)).startswith("In a, c.estimate was")
    assert run.hashes(record.files_in(run.folder)) == before


def test_the_engine_and_not_the_planner_rates_the_power(tmp_path):
    weak = [plan(EFFECT, word, 0.02) for word in ("low-power-accepted", "feasible")]
    untestable = [{"statement": "It lasts.", "why": "No time course."}]
    last = plan(EFFECT, "low-power-accepted", 0.02, untestable=untestable)
    run = scripted(tmp_path, planner=[*weak, last])
    decisions = [each[1] for each in path_of(run)]
    assert decisions == ["feasible", "underpowered", "underpowered", "low-power-accepted"]
    assert "a sound analysis meets the rule in" in prompts(run, "planner")[1]
    tested, other = verdict(run)["hypotheses"]
    assert outcomes.UNDERPOWERED in tested["labels"] and other["status"] == "not_testable"


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (plan(EFFECT | {"null_value": None}), "Give it a null_value of 0"),
        (plan(EFFECT | {"features": ["IL6"]}), "which the data does not have"),
        (plan(measured_on=[{"comparison": "c", "dataset": "b"}]), "There is no b"),
        (plan(measured_on=[]), "differ in c"),
        (plan(seed=3), "Extra inputs"),
    ],
)
def test_a_plan_that_cannot_work_is_not_frozen(tmp_path, bad, complaint):
    run = scripted(tmp_path, planner=[bad, plan(EFFECT)])
    assert complaint in run.of("reply", role="planner")[0]["refused"]
    assert path_of(run)[-1] == ("PLAN", "feasible", "EXECUTE")


def test_a_decision_that_is_not_allowed_is_rejected_and_missing_data_go_to_scope(tmp_path):
    scoper = [SCOPED | {"decision": word} for word in ("done", "underpowered", "needs-data")]
    run = scripted(tmp_path, scoper=scoper, planner=[plan(decision="needs-data")])
    assert path_of(run) == [
        ("SCOPE", "rejected", "SCOPE"),
        ("SCOPE", "underpowered", "PLAN"),
        ("PLAN", "needs-data", "SCOPE"),
        ("SCOPE", "needs-data", "SCOPE"),
    ]
    assert "and not 'done'" in prompts(run, "scoper")[1]
    assert "SCOPE has had the 3 passes" in verdict(run)["reason"]


def test_look_ups_are_recorded_and_replayed_without_a_network(tmp_path):
    queries = [{"service": name, "terms": "airway"} for name in ("pubmed", "geo")]
    kept = SCOPED | {"publications": ["pmid11"], "candidates": ["GSE1"]}
    script = {"searcher": [{"queries": queries}], "scoper": [kept | {"publications": ["x"]}, kept]}
    with services.serving() as server:
        with record.started(tmp_path / "live", {}) as live:
            for _ in range(2):
                library_of(live, Model()).search_pubmed("airway", 8)
                library_of(live, Model()).search_datasets("airway", 8)
        assert len(server.requests) == len(live.of("lookup", fixture=False)) == 4
        (tmp_path / "brief.md").write_text(BRIEF.replace("search = false", ""))
        replay = replies(tmp_path, script, live.events)
        research(tmp_path / "brief.md", out=tmp_path / "run", replay=replay, quiet=True)
        assert len(server.requests) == 4
    run = record.Run(tmp_path / "run")
    assert "No search found x" in run.of("reply", role="scoper")[0]["refused"]
    nodes = {each["id"] for each in verdict(run)["graph"]["nodes"]}
    assert {"publication:pmid11", "dataset:GSE1", "dataset:a"} <= nodes


def test_ideation_ends_before_scope(tmp_path):
    idea = {"question": "<b>Why?</b>", "rationale": "Open.", "data": "None.", "test": "A test."}
    run = scripted(tmp_path, "Any ideas?", {"ideate": True}, ideator=[{"directions": [idea]}])
    assert path_of(run) == [("IDEATE", "proposed", "done")]
    assert verdict(run)["directions"] == [idea] and "&lt;b&gt;Why?" in page(run)
    assert cli("reopen", run.folder, "SCOPE", "Go on.").exit_code == 2


@pytest.mark.parametrize(
    ("brief", "complaint"),
    [
        ("A question.", "names no data set"),
        (BRIEF.replace("Is g1 expressed?", ""), "asks nothing"),
        (BRIEF.replace("false", "no"), "line 2"),
        (BRIEF.replace("search", "level"), "level"),
        (BRIEF.replace('"condition"', '"dose"'), "the data set a: "),
        (BRIEF.replace("test =", 'data = "x.csv"\ntest ='), "either `data`"),
        ('+++\n[datasets.a]\ndata = "x.csv"\ntest = "c"\n+++\nWhy?', "x.csv"),
    ],
)
def test_a_bad_brief_is_refused_before_anything_is_written(tmp_path, brief, complaint):
    with pytest.raises(InputError, match=complaint):
        scripted(tmp_path, brief)
    assert not (tmp_path / "run").exists()


def test_the_seed_cannot_change_on_resuming(tmp_path):
    scripted(tmp_path)
    with pytest.raises(InputError, match="another seed"):
        scripted(tmp_path, BRIEF.replace("search", "seed = 1\nsearch"))
