import io
import json

import pytest
from rich.console import Console

from calibrant_loop.agents import Model, Reply
from calibrant_loop.experience.audience import MAKERS
from calibrant_loop.phases import outcomes
from calibrant_loop.phases.reflection import digest, reflect
from calibrant_loop.phases.runtime import Means, Runtime
from calibrant_loop.runs.driver import Pass
from calibrant_loop.runs.record import Run, started
from tests.agents.server import KEY, Status, serving
from tests.experience.support import BLOCK, DONORS, LIMMA, VOOM, propose

FIX = {
    "kind": "fix",
    "situation": "KeyError when joining the sheet",
    "content": "Read sample ids as text, or pandas turns them into numbers.",
    "passes": ["step-1/REPAIR/1"],
}


class Nothing(Reply):
    pass


@pytest.fixture
def server(monkeypatch):
    with serving(monkeypatch) as server:
        server.script = {"Reflector": [{"items": [FIX]}], "BugFixer": [{}]}
        yield server


def runtime_of(run, store, **options):
    model = Model(**options, experience=store and store.path)
    return Runtime(run, Means(model), None, Console(file=io.StringIO()), None)


def happen(run, story, reason="", **data):
    """`story` is passes, each as "scope PHASE decision [next]"."""
    for line in story.split(", "):
        scope, phase, decision, following, *_ = [*line.split(), "on"]
        number = len(run.of("pass", scope=scope, phase=phase)) + 1
        done = {"scope": scope, "phase": phase, "number": number, "decision": decision}
        back = decision in ("revise", "refused")
        run.add("pass", **done, reason=reason, next=following, back=back, data=data, files={})
    return run


def repaired(run):
    run.add("step", scope="step-1", task="Cluster the cells.")
    happen(run, "step-1 RUN faulty", block=BLOCK | {"code": "broken"})
    happen(run, "step-1 REPAIR edited", block=BLOCK)
    return happen(run, "step-1 RUN ran, step-1 REVIEW passed completed")


def test_a_fix_from_two_runs_reaches_the_bug_fixer_of_a_third(tmp_path, store, server, run):
    for name, status in ("a", "pending"), ("b", "active"):
        with started(tmp_path / name, {"data": name}) as earlier:
            reflect(runtime_of(repaired(earlier), store, **server.options))
        assert [(e.kind, e.status) for e in store.items()] == [("block", "active"), ("fix", status)]
    assert FIX["content"] not in json.dumps(server.requests)
    assert store.item(1).advice["content"] == BLOCK
    context = dict.fromkeys(["task", "block", "files", "packages", "tried", "turns", "left"], "")
    agents, now = runtime_of(run, store, **server.options).agents, Pass(run, "step-1", "REPAIR", 1)
    agents.ask(now, "bug-fixer", Nothing, fault="KeyError", **context)
    assert FIX["content"] in server.requests[-1]["messages"][0]["content"]
    assert [(each.item, each.place) for each in store.replays()] == [(2, "step-1/REPAIR/1/1")]


def test_a_run_counts_once_when_resumed_moved_or_replayed(tmp_path, store, server, run):
    runtime = runtime_of(repaired(run), store, **server.options)
    reflect(runtime)
    seal = run.seal
    reflect(runtime)
    assert run.seal == seal
    moved = Run(run.folder.rename(tmp_path / "moved"))
    reflect(runtime_of(happen(moved, "step-2 RUN ran"), store, **server.options))
    with started(tmp_path / "again", {"again": True}) as again:
        reflect(runtime_of(repaired(again), store, replay=moved.folder))
    assert len(server.requests) == 2 and again.of("pass", phase="REFLECT")
    assert (store.item(2).seen, store.item(2).status) == (1, "pending")


def test_without_a_store_nothing_happens(server, run):
    seal = repaired(run).seal
    reflect(runtime_of(run, None, **server.options))
    assert run.seal == seal and not server.requests


def test_a_halt_keeps_the_blocks_and_resumes(store, server, run):
    server.script["Reflector"].insert(0, Status(401))
    runtime = runtime_of(repaired(run), store, **server.options)
    reflect(runtime)
    assert "did not finish" in runtime.console.file.getvalue()
    assert [each.kind for each in store.items()] == ["block"]
    reflect(runtime)
    assert run.events[-1]["data"] == {"items": [1, 2]}


def test_a_broken_store_does_not_stop_the_run(store, run):
    store.path.parent.write_text("")
    reflect(runtime := runtime_of(repaired(run), store))
    assert "Cannot use" in runtime.console.file.getvalue()


@pytest.mark.parametrize(
    "bad",
    [
        {"kind": "directive"},
        {"confidence": 1},
        {"passes": ["step-1/REPAIR/2"]},
        {"kind": "practice", "roles": ["reflector"]},
        {"kind": "practice", "phases": ["REVIEW"]},
        {"repeats": 1},
        {"content": "It was 1 2 3 4 5 6 7."},
    ],
)
def test_a_proposal_beyond_the_agents_remit_is_refused(store, server, run, bad):
    propose(store, DONORS)
    server.script["Reflector"] = [{"items": [FIX | bad]}, {"items": []}]
    reflect(runtime_of(repaired(run), store, **server.options))
    assert [bool(each["refused"]) for each in run.of("reply")] == [True, False]
    assert [(each.kind, each.seen) for each in store.items()] == [("pitfall", 1), ("block", 1)]


def test_the_reflector_sees_active_items_alone_and_advises_no_judge(store, server, run):
    propose(store, VOOM, "ab")
    propose(store, DONORS)
    store.withdraw(propose(store, LIMMA).id, "rejected", "Wrong.")
    other = FIX | {"kind": "practice", "conflicts": [1]}
    server.script["Reflector"] = [{"items": [FIX | {"repeats": 1}, other]}]
    reflect(runtime_of(repaired(run), store, **server.options))
    sent = json.dumps(server.requests)
    assert VOOM in sent and DONORS not in sent and LIMMA not in sent
    assert (store.item(1).seen, store.item(5).conflicts) == (3, [1])
    assert {*store.item(5).audience.roles} == MAKERS.keys()


def test_the_digest_holds_no_values_and_no_keys(server, run):
    reason = f"DESeq2's float32 log2 of 'Ann Lee', TP53, S_1 in /home/ann/x.csv: -3.5e-4, 7 {KEY}"
    assert digest(happen(run, "loop TRY faulty", reason, log="1.5")) == [
        {
            "pass": "loop/TRY/1",
            "decision": "faulty",
            "reason": "DESeq2's float32 log2 of #, #, # in # -#, # [OPENAI_API_KEY]",
        }
    ]


@pytest.mark.parametrize(
    ("story", "cited", "verified"),
    [
        ("a REPAIR edited, a READ ready, a RUN ran", [0], True),
        ("a REPAIR edited, a RUN faulty, a REPAIR edited, a RUN ran", [0, 3], False),
        ("a REPAIR edited, a READ faulty, a REPAIR edited, a RUN ran", [0, 3], False),
        ("a REPAIR edited, b RUN ran", [0, 1], False),
        ("a REPAIR gave-up, a RUN ran", [0, 1], False),
        ("loop REFEREE revise, loop REFEREE certified", [0, 1], True),
        ("loop REFEREE revise, loop REFEREE certified", [1], False),
        ("loop REFEREE revise, loop REFEREE escalate", [0, 1], False),
        ("a REVIEW passed, a REVIEW blocked", [0, 1], False),
        ("a REFEREE blocked, a REVIEW passed", [0, 1], False),
        ("a REVIEW blocked, b REVIEW passed", [0, 1], False),
        ("a REVIEW blocked, third REVIEW passed", [0, 1], True),
        ("a REFEREE blocked, third REFEREE no-claim", [0, 1], False),
        ("loop MEND written, loop TRY ran", [0], True),
        ("research CROSS-CHECK refused, research CROSS-CHECK passed", [0, 1], True),
        ("research CROSS-CHECK passed, research CROSS-CHECK passed", [0, 1], False),
    ],
)
def test_code_reads_the_outcome_from_the_cited_passes(run, story, cited, verified):
    run.add("step", scope="second", replaces="a")
    run.add("step", scope="third", replaces="second")
    passes = happen(run, story).of("pass")
    assert bool(outcomes.outcome(run, [passes[at] for at in cited])) == verified


@pytest.mark.parametrize(
    ("story", "code"),
    [
        ("s REVIEW passed REFEREE, s REFEREE blocked superseded", "x = 1"),
        ("s REVIEW passed completed", f"key = '{KEY}'"),
        ("s REVIEW passed completed", "x = [3, 1, 4, 1, 5, 9]"),
    ],
)
def test_a_block_that_failed_or_holds_values_is_left_out(server, run, story, code):
    run.add("step", scope="s", task="Cluster.")
    assert not list(outcomes.validated(happen(run, story, block=BLOCK | {"code": code})))


def test_a_step_beneath_a_blocked_claim_has_no_outcome_until_one_passes(run):
    for scope, parent in ("a", "root"), ("b", "a"), ("c", "a"):
        run.add("step", scope=scope, parent=parent, task="Cluster.")
    happen(run, "a REFEREE no-claim completed, b REFEREE blocked", block=BLOCK)
    assert [bool(how) for *_, how in outcomes.validated(run)] == [False]
    happen(run, "c REFEREE passed completed", block=BLOCK)
    assert [bool(how) for *_, how in outcomes.validated(run)] == [True, True]


def test_a_research_run_gives_its_blocks_once_the_panel_accepts(run):
    happen(run, "research EXECUTE executed", chains={"d": {"blocks": [BLOCK], "approach": "A"}})
    assert not list(outcomes.validated(happen(run, "research REVIEW accept")))
    ((new, _, how),) = outcomes.validated(happen(run, "research PANEL-REVIEW accept done"))
    assert json.loads(new.content) == BLOCK and "PANEL-REVIEW" in how
