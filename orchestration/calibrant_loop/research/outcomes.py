"""The outcome of each hypothesis, which code decides, and the labels that go wherever it does."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from calibrant.toolkit.referee import flaws
from calibrant.toolkit.rules import combine, rule_e_value
from calibrant_loop.research import routes
from calibrant_loop.research.evidence import holds_file
from calibrant_loop.research.planning import RESERVED, weak
from calibrant_loop.research.registration import Hypothesis, Registration
from calibrant_loop.research.results import RESULTS, Outcome, Results, Status, Value
from calibrant_loop.research.state import Project, State
from calibrant_loop.runs.driver import HALTED

Rows = Sequence[Mapping[str, Any]]

SIMULATED = "simulated data"
UNCALIBRATED = "rule not calibrated"
LATE = "rule set after results were seen"
REWRITTEN = "analysis changed after results were seen"
UNDERPOWERED = "underpowered"
UNDONE = "analysis since rejected or reopened"
_UNDOING = "SCOPE", "PLAN", "EXECUTE", "CROSS-CHECK", HALTED


def status_of(parts: Sequence[bool], calibrated: bool, underpowered: bool) -> tuple[Status, str]:
    if any(parts) and not calibrated:
        met = "Its rule" if all(parts) else "Part of its rule"
        return "inconclusive", f"{met} was met, but how often chance does that is not known."
    if all(parts):
        return "supported", "Its rule was met, and passed calibration."
    if underpowered:
        return "inconclusive", "Its rule was not met, but the design had too little power to say."
    if any(parts):
        return "partially_supported", "Some parts of its rule were met, and not all."
    return "not_supported", "Its rule was not met."


def _planned(state: State, plan: Mapping[str, Any], each: Hypothesis) -> dict[str, bool]:
    """Which labels a hypothesis has before it is tested."""
    inputs = [state.run.terms["inputs"][plan["measured_on"][name]] for name in each.comparisons]
    return {
        SIMULATED: any(entry["simulated"] for entry in inputs),
        LATE: each.id in plan["late"],
        UNDERPOWERED: any(weak(one) for one in plan["power"] if one["hypothesis"] == each.id),
        UNCALIBRATED: each.rule.estimand == "other",
    }


def _rewritten(project: Project, name: str, tests: Rows) -> bool:
    """Whether its numbers have moved since they reached the reviewers, or the rule is met only now
    that a gate has told the analyst that it was not."""
    earlier = [each["data"] for each in project.run.of("pass", phase="CROSS-CHECK")]
    faults = {(each["code"], each["where"]) for data in earlier for each in data["problems"]}
    return (("rule-not-met", name) in faults and all(test["met"] for test in tests)) or any(
        (old["rule"], old["dataset"]) == (new["rule"], new["dataset"]) and old["row"] != new["row"]
        for data in earlier
        if "outcomes" in data
        for old in data["tests"]
        for new in tests
    )


def _row(statement: str, status: Status, why: str, **known: Any) -> dict[str, Any]:
    labels = [label for label, applies in known.pop("labels", {}).items() if applies]
    row = {"id": None, "statement": statement, "status": status, "why": why, "labels": labels}
    return {**row, "e_value": None, "findings": [], **known}


def _decide(project: Project, each: Hypothesis, results: Results, tests: Rows) -> dict[str, Any]:
    chains, run = project.of("EXECUTE")["chains"], project.run
    findings = [
        {
            **{name: test[name] for name in ("comparison", "dataset", "script")},
            "calibration": test["status"],
            "evidence": chains[test["dataset"]]["files"][RESULTS],
        }
        for test in tests
    ]
    calibrated = all(test["status"] == "pass" for test in tests)
    labels = _planned(project, project.of("PLAN"), each)
    labels |= {UNCALIBRATED: not calibrated, REWRITTEN: _rewritten(project, each.id, tests)}
    parts = each.parts(results)
    if all(parts) and calibrated and not all(test["met"] for test in tests):
        parts.append(False)  # On the very edge, the referee's own numbers have the last word.
    status, why = status_of(parts, calibrated, labels[UNDERPOWERED])
    found = (flaw for test in tests for flaw in flaws(project.studies[test["dataset"]]))
    if flaw := next(found, None):
        status, why = "inconclusive", flaw.message
    paths = [finding["evidence"] for finding in findings]
    if not all(path in run.vouched and holds_file(run.folder, path) for path in paths):
        status, why = "not_tested", "No file of a finished stage holds its evidence."
    e_value = None
    # One data set leaves nothing to combine, and a bet placed after the result is no evidence.
    several = len(tests) > 1 and any(test["status"] == "pass" for test in tests)
    if several and not (labels[LATE] or labels[REWRITTEN]):
        bets = [rule_e_value(test["met"], test["status"] == "pass") for test in tests]
        e_value = combine([project.studies[test["dataset"]] for test in tests], bets).e_value
    known = {"id": each.id, "labels": labels, "e_value": e_value, "findings": findings}
    return _row(each.statement, status, why, **known)


def decided(project: Project, results: Results, tests: Rows) -> list[dict[str, Any]]:
    return [
        _decide(project, each, results, [test for test in tests if test["hypothesis"] == each.id])
        for each in project.registration.hypotheses
    ]


def _labelled(row: Mapping[str, Any]) -> str:
    return f" ({'; '.join(row['labels'])})" if row["labels"] else ""


def in_words(rows: Rows) -> str:
    return " ".join(f"{e['id']}: {e['status'].replace('_', ' ')}{_labelled(e)}." for e in rows)


def _values(project: Project, data: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any, str]]:
    for each in data["outcomes"]:
        words = "The e-value over its data sets. From 20 up, it rejects the null at 0.05."
        yield f"{each['id']}-e-value", each["e_value"], "ratio", words
    for each in project.of("PLAN")["power"]:
        name = f"{each['hypothesis']}-{each['comparison']}-power"
        yield name, each["power"], "proportion", each["reason"]
    for each in data["tests"]:
        rates = [check["estimate"] for check in each["checks"] if check["name"] == "rule"]
        name = f"{each['hypothesis']}-{each['comparison']}-chance"
        words = "How often the analysis met the rule on draws from its hardest null."
        yield name, max(rates) if each["status"] == "pass" else None, "proportion", words


def added(project: Project, results: Results, data: Mapping[str, Any]) -> Results:
    """The results with code's outcomes in place of the analysis's, and the referee's numbers."""
    values = [
        Value(id=RESERVED + name, value=value, kind=kind, description=words)
        for name, value, kind, words in _values(project, data)
        if value is not None
    ]
    outcomes = [
        Outcome(hypothesis=each["id"], status=each["status"], note=each["why"] + _labelled(each))
        for each in data["outcomes"]
    ]
    return results.model_copy(update={"values": [*results.values, *values], "outcomes": outcomes})


def by_plan(state: State) -> list[list[dict[str, Any]]]:
    """Every hypothesis that was frozen or last proposed, plan by plan, with its last outcome."""
    plans: list[list[dict[str, Any]]] = []
    proposed: list[dict[str, Any]] = []
    made = routes.moves(state.run)
    for index, data in enumerate(each.get("data", {}) for each in made):
        if "registration" in data:
            why = "The run ended, or was planned anew, before an analysis passed its checks."
            proposed = [
                _row(e.statement, "not_tested", why, id=e.id, labels=_planned(state, data, e))
                for e in Registration.model_validate(data["registration"]).hypotheses
            ]
        if "sha256" in data:
            plans, proposed = [*plans, proposed], []
        if "outcomes" in data:
            undone = any(each["next"] in _UNDOING for each in made[index:])
            plans[-1] = [{**e, "labels": e["labels"] + [UNDONE] * undone} for e in data["outcomes"]]
    plans += [proposed] if proposed or not plans else []
    untestable = state.of("PLAN").get("untestable", [])
    others = [_row(each["statement"], "not_testable", each["why"]) for each in untestable]
    return [*plans[:-1], plans[-1] + others]
