"""A research run, from its brief to its page."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from calibrant.errors import InputError
from calibrant_loop.phases.gate import settings_for
from calibrant_loop.phases.reflection import reflect
from calibrant_loop.phases.runtime import Means, runtime_for
from calibrant_loop.research import brief as briefs
from calibrant_loop.research import (
    checking,
    executing,
    planning,
    reporting,
    reviewing,
    routes,
    scoping,
)
from calibrant_loop.research.page import deliver
from calibrant_loop.research.state import Project
from calibrant_loop.runs import record
from calibrant_loop.runs.driver import HALTED, Ending, Halt, Phase
from calibrant_loop.runs.ending import Finished

WORK = {
    "SCOPE": scoping.scope,
    "PLAN": planning.plan,
    "EXECUTE": executing.execute,
    "CROSS-CHECK": checking.check,
    "REPORT": reporting.write,
    "CLAIM-AUDIT": reporting.claim_audit,
    "REVIEW": reviewing.review,
    "PANEL-REVIEW": reviewing.panel,
}


def _drive(project: Project) -> Ending:
    if project.run.terms["ideation"]:
        only = Phase(partial(scoping.ideate, project), {"proposed": routes.DONE}, 1)
        return project.runtime.drive({"IDEATE": only}, routes.SCOPE)
    table = routes.table({name: partial(work, project) for name, work in WORK.items()})
    return project.runtime.drive(table, routes.SCOPE, routes.BACKS)


def research(
    brief: str | PathLike[str],
    *,
    out: str | PathLike[str],
    ideate: bool = False,
    resume: bool = False,
    max_replicates: int | None = None,
    **options: Any,
) -> Finished:
    """Carry a brief through the eight phases. `options` are the model's and the sandbox's."""
    means = Means.take(options)
    for name in options:
        raise InputError(f"A research run has no option '{name}'. The design goes in the brief.")
    means.model.require("A research run")
    front, text = briefs.read(path := Path(brief))
    if not (front.datasets or ideate):
        raise InputError(
            f"{path} names no data set. Begin it with a [datasets.NAME] table between two lines of "
            "+++, or add --ideate."
        )
    given = {"claim": "rule", "seed": front.seed, "max_replicates": max_replicates}
    settings, fixed = settings_for(given, routes.CAPS["CROSS-CHECK"])
    studies, inputs = briefs.register(front, path)
    terms: dict[str, Any] = {"kind": "research", "brief": text, "inputs": inputs, "settings": fixed}
    terms |= {"search": front.search, "ideation": ideate}
    with runtime_for(record.started(Path(out), terms, resume), means) as runtime:
        try:
            ending = _drive(Project(runtime.run, runtime, studies, settings))
        except Halt as halt:
            ending = Ending(HALTED, str(halt))
        reflect(runtime)
        return deliver(runtime.run, ending)
