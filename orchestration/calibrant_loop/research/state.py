"""Where a research run stands. It is read from the record alone, so a kill loses none of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from calibrant.study import Study
from calibrant.toolkit.referee import Settings, flaws
from calibrant.toolkit.rules import units_of_effect
from calibrant_loop.agents import summaries
from calibrant_loop.agents.client import R
from calibrant_loop.phases.runtime import Runtime
from calibrant_loop.research import routes
from calibrant_loop.research.evidence import Evidence
from calibrant_loop.research.literature import Library
from calibrant_loop.research.lookups import library_of
from calibrant_loop.research.publications import Literature
from calibrant_loop.research.registration import Registration
from calibrant_loop.research.results import RESULTS, Results
from calibrant_loop.research.schema import read
from calibrant_loop.runs.driver import Pass
from calibrant_loop.runs.record import Event, Run

_JUDGES = "CLAIM-AUDIT", "REVIEW", "PANEL-REVIEW"
"""They are told only of what they sent back themselves."""
EXPERT = "expert"
"""The scope of the passes in which a person revises a flagged sentence."""


@dataclass(frozen=True)
class State:
    run: Run

    def last(self, phase: str) -> Event:
        """Its latest pass, or nothing."""
        return next(reversed(self.run.of("pass", scope=routes.SCOPE, phase=phase)), {})

    def of(self, phase: str) -> dict[str, Any]:
        return dict(self.last(phase).get("data", {}))

    def folder(self, phase: str) -> Path:
        return self.run.folder / str(self.last(phase)["folder"])

    def holds(self, phase: str) -> bool:
        """Whether it led onwards, and the run has not since gone back to it or before it."""
        order, made = list(routes.ROUTES), routes.moves(self.run)
        if not (done := self.last(phase)):
            return False
        redone = order[: order.index(phase) + 1]
        return all(each["next"] not in redone for each in made[made.index(done) :])

    @property
    def registration(self) -> Registration:
        return Registration.model_validate(self.of("PLAN")["registration"])

    @property
    def literature(self) -> Literature:
        return Literature(publications=self.of("SCOPE").get("publications", []))

    @property
    def evidence(self) -> Evidence:
        results = read(Results, self.folder("CROSS-CHECK") / RESULTS)
        return Evidence(results, self.registration, self.literature, self.folder("EXECUTE"))

    @property
    def audited(self) -> dict[str, Any]:
        """The report as the audit left it, or as a person has revised it since."""
        number = self.last("CLAIM-AUDIT")["number"]
        revised = [each["data"] for each in self.run.of("pass", scope=EXPERT)]
        mine = [each for each in revised if each["audit"] == number]
        return dict(mine[-1]) if mine else self.of("CLAIM-AUDIT")

    @property
    def returns(self) -> list[dict[str, str]]:
        """Each time that a phase was sent back to, or had to run again."""
        return [
            {"from": each.get("phase", "the user"), "to": each["next"], "why": each["reason"]}
            for each in routes.moves(self.run)
            if each["back"] or each["next"] == each["phase"]
        ]


@dataclass(frozen=True)
class Project(State):
    """The state, and the means to advance it."""

    runtime: Runtime
    studies: Mapping[str, Study]
    settings: Settings

    @cached_property
    def library(self) -> Library:
        return library_of(self.run, self.runtime.means.model)

    @cached_property
    def datasets(self) -> dict[str, dict[str, Any]]:
        """What an agent may know of each. How a simulation was made would give its truth away."""
        entries = self.run.terms["inputs"]
        return {
            name: {
                "Description": entries[name]["description"],
                "Simulated": bool(entries[name]["simulated"]),
                **summaries.of_study(study),
                "An effect here is the": units_of_effect(study),
                "Flaw of the design": next((flaw.message for flaw in flaws(study)), None),
            }
            for name, study in self.studies.items()
        }

    def ask(
        self,
        now: Pass,
        role: str,
        schema: type[R],
        check: Callable[[R], object] = lambda _: None,
        /,
        **context: object,
    ) -> R:
        shared = {
            "brief": self.run.terms["brief"],
            "datasets": self.datasets,
            "question": self.of("SCOPE").get("question"),
            "returns": [
                e for e in self.returns if now.phase not in _JUDGES or e["from"] == now.phase
            ][-6:],
            "notes": [each["text"] for each in self.run.of("note", phase=now.phase)],
        }
        return self.runtime.agents.ask(now, role, schema, check, **shared | context)
