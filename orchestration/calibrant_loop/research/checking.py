"""CROSS-CHECK, by code alone: the gates, and then the calibration of every rule."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from calibrant import Rule
from calibrant.errors import InputError
from calibrant.report.record import plain
from calibrant.study import Study
from calibrant.toolkit import outputs
from calibrant.toolkit.referee import Settings
from calibrant.toolkit.rules import judge_rule
from calibrant_loop.agents.summaries import excerpt
from calibrant_loop.phases.gate import Candidate, method_in
from calibrant_loop.phases.runtime import Runtime
from calibrant_loop.research import outcomes
from calibrant_loop.research.cross_check import cross_check
from calibrant_loop.research.executing import method_of
from calibrant_loop.research.problems import Problem
from calibrant_loop.research.provenance import Stage
from calibrant_loop.research.registration import REGISTRATION, digest
from calibrant_loop.research.results import RESULTS, Results
from calibrant_loop.research.schema import read
from calibrant_loop.research.state import Project
from calibrant_loop.runs.driver import Choice, Halt, Pass

Test = dict[str, Any]
"""One rule on one comparison: its `script`, and once calibrated its `status` and `reason`."""


def _gates(project: Project) -> list[Problem]:
    done, plan = project.last("EXECUTE"), project.of("PLAN")
    if faults := done["data"]["faults"]:
        return [Problem(code="provenance", where=at, message=why) for at, why in faults.items()]
    code = {
        f"the block '{block['name']}' of {name}": f"{block['code']}\n{block['parameters']}"
        for name, each in done["data"]["chains"].items()
        for block in each["blocks"]
    }
    path = project.folder("EXECUTE") / RESULTS
    stage = Stage(code, True, done["files"][project.run.name(path)])
    checked = cross_check(path, project.folder("PLAN") / REGISTRATION, plan["sha256"], stage)
    if checked.errors:
        return checked.problems
    assert checked.passed
    found = {each.id: each.dataset for each in read(Results, path).comparisons}
    return checked.problems + [
        Problem(
            code="missing-comparison", where=name, message=f"Measure it on {there}, as planned."
        )
        for name, there in plan["measured_on"].items()
        if found.get(name) != there
    ]


def _tests(project: Project) -> Iterator[Test]:
    done = project.last("EXECUTE")
    for each in project.registration.hypotheses:
        for name in each.comparisons:
            script = f"{done['folder']}/{method_of(name)}"
            test = {
                "hypothesis": each.id,
                "comparison": name,
                "dataset": project.of("PLAN")["measured_on"][name],
                "rule": plain(each.rule.to_rule()),
                "code": done["files"][script],
            }
            yield {**test, "key": digest(test), "script": script}


def _attempt(project: Project, now: Pass, tests: list[Test]) -> int:
    """It is recorded first, so that a kill cannot win it back for other code."""
    what = {"place": now.name, "tests": [each["key"] for each in tests]}
    made = project.run.of("calibrating")
    if made and what.items() <= made[-1].items():
        return int(made[-1]["attempt"])
    if len(made) >= project.settings.attempts:
        raise Halt(f"All {project.settings.attempts} attempts at calibration are used up.")
    return int(project.run.add("calibrating", attempt=len(made), **what)["attempt"])


def judge(
    runtime: Runtime, study: Study, test: Test, settings: Settings, saving: bool = True
) -> Test:
    """The test with the referee's verdict on it."""
    method = method_in(runtime, Candidate(test["script"]))
    evidence = runtime.run.folder / outputs.EVIDENCE if saving else None
    rule = Rule(**test["rule"])
    try:
        real = judge_rule(study, method, rule, settings, runtime.device, runtime.watcher, evidence)
        verdict = plain(real)
    except InputError as error:
        verdict = {"status": "fail", "reason": str(error), "checks": [], "replicates": 0}
    return {
        **test,
        "status": verdict["status"],
        "reason": excerpt(verdict["reason"]),
        "row": [verdict.get(name) for name in ("estimate", "ci_low", "ci_high")],
        "met": verdict.get("met", False),
        "checks": [{**each, "trace": None} for each in verdict["checks"]],
        "replicates": verdict["replicates"],
        "attempt": settings.attempt,
        "max_replicates": settings.max_replicates,
    }


def same(first: object, second: object) -> bool:
    """To the rounding of single precision."""
    one, other = np.array(first, float), np.array(second, float)
    return bool(np.allclose(one, other, rtol=1e-5, atol=1e-12, equal_nan=True))


def _fault(test: Mapping[str, Any], results: Results) -> Problem | None:
    where = f"{test['hypothesis']} in {test['comparison']}"
    if test["status"] == "fail":
        return Problem(code="calibration", where=where, message=test["reason"])
    stored = results.comparison(test["comparison"])
    assert stored
    # Of a design that can settle nothing, the referee does not run the method at all.
    if test["row"][0] is None or same(test["row"], (stored.estimate, stored.low, stored.high)):
        return None
    message = (
        "The referee ran the chain on the real data, and got another estimate or interval than the "
        f"results file holds. Seed all that is random, and write {RESULTS} in one block only."
    )
    return Problem(code="not-reproduced", where=where, message=message)


def _calibrated(project: Project, now: Pass, results: Results) -> tuple[list[Test], list[Problem]]:
    """It stops at the first failure. The very same test does not have to pass twice."""
    tests, judged = list(_tests(project)), []
    settings = replace(project.settings, attempt=_attempt(project, now, tests))
    earlier = [test for each in now.earlier for test in each["data"].get("tests", [])]
    passed = {each["key"]: each for each in earlier if each["status"] == "pass"}
    for test in tests:
        study = project.studies[test["dataset"]]
        judged.append(passed.get(test["key"]) or judge(project.runtime, study, test, settings))
        if fault := _fault(judged[-1], results):
            return judged, [fault]
    return judged, []


def check(project: Project, now: Pass) -> Choice:
    problems = _gates(project)
    data: dict[str, Any] = {"tests": []}
    if not any(each.blocking for each in problems):
        results = read(Results, project.folder("EXECUTE") / RESULTS)
        data["tests"], faults = _calibrated(project, now, results)
        problems += faults
        if not faults:
            data["outcomes"] = outcomes.decided(project, results, data["tests"])
            now.save(RESULTS, outcomes.added(project, results, data).model_dump_json(indent=1))
    data["problems"] = [each.model_dump() for each in problems]
    now.save("cross-check.json", json.dumps(data, indent=1))
    if errors := [str(each) for each in problems if each.blocking]:
        return Choice("refused", "\n".join(errors[:20]), data)
    return Choice("passed", outcomes.in_words(data["outcomes"]), data)
