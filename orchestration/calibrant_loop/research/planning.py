"""PLAN: an agent states the hypotheses and their rules, and the engine rates their power."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from calibrant.errors import some
from calibrant.report.record import plain
from calibrant.toolkit.rules import planned_power, require_features
from calibrant_loop.agents import Reply
from calibrant_loop.research import routes, scoping
from calibrant_loop.research.registration import REGISTRATION, Hypothesis, Registration, freeze
from calibrant_loop.research.schema import unique
from calibrant_loop.research.state import Project
from calibrant_loop.runs.driver import Choice, Pass

POWER = 0.8
RESERVED = "referee-"
"""Begins the ids of the numbers that Calibrant itself adds to the results."""


class Placement(Reply):
    comparison: str
    dataset: str


class Untestable(Reply):
    statement: str
    why: str


class Plan(Reply):
    registration: Registration | None
    """Null only if the decision is needs-data."""
    measured_on: list[Placement]
    """The data set of every comparison that the registration names."""
    untestable: list[Untestable] = Field(default=[])
    """Hypotheses of the question for which there are no suitable data."""
    reason: str
    decision: str
    """feasible, low-power-accepted or needs-data."""


def weak(power: Mapping[str, Any]) -> bool:
    return power["power"] is not None and power["power"] < POWER


def _check_rule(project: Project, each: Hypothesis, dataset: str) -> None:
    """Once frozen, a rule that no sound analysis can keep would send EXECUTE round to its cap."""
    study, rule = project.studies[dataset], each.rule.to_rule()
    require_features(study, rule)
    if rule.null_value == rule.boundary:
        return
    chance = planned_power(
        study, rule, rule.boundary, project.settings.seed, project.runtime.device
    )
    if (chance.power or 0) > project.settings.level:
        raise ValueError(
            f"With the truth on its boundary, the rule of {each.id} is met in {chance.power:.0%} "
            f"of studies like {dataset}. Give it a null_value of {rule.boundary:g}."
        )


def _check(project: Project, plan: Plan) -> None:
    if plan.decision == "needs-data":
        return
    if (registration := plan.registration) is None:
        raise ValueError("Give the registration, or decide needs-data.")
    unique("the comparisons of measured_on", (each.comparison for each in plan.measured_on))
    where = {each.comparison: each.dataset for each in plan.measured_on}
    ruled = {name for each in registration.hypotheses for name in each.comparisons}
    if odd := where.keys() ^ (named := {*ruled, *registration.required()}):
        raise ValueError(f"measured_on and the registration differ in {some(sorted(odd))}.")
    if odd := set(where.values()) - project.studies.keys():
        raise ValueError(f"There is no {some(sorted(odd))}. Use {some(project.studies)}.")
    if registration.headline not in ruled:
        raise ValueError(
            "The headline must be a comparison of a hypothesis, so that it has a rule."
        )
    if any(
        name.startswith(RESERVED) for name in (*named, *(h.id for h in registration.hypotheses))
    ):
        raise ValueError(f"No id may begin with {RESERVED}.")
    for each in registration.hypotheses:
        unique(f"the data sets of {each.id}", (where[name] for name in each.comparisons))
        if each.rule.estimand == "auc" and not 0 < each.expected_effect <= 1:
            raise ValueError(f"The expected_effect of {each.id} is an AUC, above 0 and at most 1.")
        for name in each.comparisons:
            _check_rule(project, each, where[name])


def _powers(
    project: Project, registration: Registration, where: Mapping[str, str]
) -> Iterator[dict[str, Any]]:
    for each in registration.hypotheses:
        for name in each.comparisons:
            terms = each.expected_effect, project.settings.seed, project.runtime.device
            power = planned_power(project.studies[where[name]], each.rule.to_rule(), *terms)
            yield {"hypothesis": each.id, "comparison": name, **plain(power)}


def _tests(data: Mapping[str, Any]) -> dict[str, object]:
    """What each hypothesis of a plan claims, by which rule, and on which data."""
    return {
        each["id"]: (
            each["statement"],
            {**each["rule"], "metric": None},
            sorted(data["measured_on"][name] for name in each["comparisons"]),
        )
        for each in data["registration"]["hypotheses"]
    }


def _late(project: Project, data: Mapping[str, Any]) -> list[str]:
    """The hypotheses that were not registered as they are before any code had run."""
    events = project.run.events
    ran = next((n for n, each in enumerate(events) if each.get("phase") == "RUN"), None)
    if ran is None:
        return []
    frozen = [each["data"] for each in events[:ran] if "sha256" in each.get("data", {})]
    return [name for name, test in _tests(data).items() if test not in _tests(frozen[-1]).values()]


def plan(project: Project, now: Pass) -> Choice:
    rated = now.latest("power")
    reply = project.ask(
        now,
        "planner",
        Plan,
        lambda reply: _check(project, reply),
        scoped={name: project.last("SCOPE")[name] for name in ("decision", "reason")},
        publications=scoping.shown(project.literature.publications),
        earlier=now.latest("registration"),
        power=rated,
        left=routes.CAPS["PLAN"] - now.number,
    )
    untestable = {"untestable": [each.model_dump() for each in reply.untestable]}
    leads = routes.ROUTES["PLAN"].get(reply.decision)
    if leads in (None, "SCOPE") or (registration := reply.registration) is None:
        return Choice(reply.decision, reply.reason, untestable)
    where = {each.comparison: each.dataset for each in reply.measured_on}
    powers = list(_powers(project, registration, where))
    data: dict[str, Any] = {"registration": registration.model_dump(mode="json")}
    data["measured_on"] = where
    data |= {"power": powers, **untestable, "late": _late(project, data)}
    now.save("plan.json", json.dumps(data, indent=1))
    bearing = {registration.headline, *registration.load_bearing}
    short = [each for each in powers if weak(each) and each["comparison"] in bearing]
    why = " ".join(f"{e['hypothesis']} in {e['comparison']}: {e['reason']}" for e in short)
    # Low power can be accepted only by a planner that has been shown the engine's figures.
    if short and not (reply.decision == "low-power-accepted" and any(map(weak, rated or []))):
        return Choice("underpowered", why, data)
    data["sha256"] = freeze(registration, now.folder / REGISTRATION)
    decision = "low-power-accepted" if short else "feasible"
    return Choice(decision, f"{reply.reason} {why}".strip(), data)
