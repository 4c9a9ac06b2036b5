"""The controller: code that asks the Orchestrator what to do next, and sees that it is done."""

from dataclasses import dataclass
from typing import Any, Literal

from calibrant.errors import some
from calibrant.study import Study
from calibrant_loop.agents import Reply, summaries
from calibrant_loop.blocks import chain
from calibrant_loop.phases.gate import Gate
from calibrant_loop.runs.driver import Choice, Ending, Pass, Phase
from calibrant_loop.tree import steps, web
from calibrant_loop.tree.node import BLOCKED, ESCALATED, Node
from calibrant_loop.tree.steps import COMPLETED, ROOT, TREE, Step

SIBLINGS, BRANCHES, LOOKUPS = 3, 4, 3
"""Attempts at one task, steps that are built on one step, and questions to the WebAgent."""
SATISFIED, STUCK = "satisfied", "stuck"


class Goal(Reply):
    question: str
    """What the user wants to know, in one sentence."""
    deliverables: list[str]
    """The tables, figures and notes that would satisfy the request, and no more."""


class Plan(Reply):
    action: Literal["step", "look-up", "done", "give-up"]
    reason: str
    parent: str | None
    """For `step`: the completed step, or `root`, whose outputs it builds on."""
    task: str | None
    """For `step`: the method, and the files to write. For `look-up`: the question."""


def _described(step: Step, study: Study) -> dict[str, Any]:
    told: dict[str, Any] = {"name": step.name, "status": step.status}
    if step.parent:
        told |= {"parent": step.parent.name, "task": step.plan["task"]}
    if not step.live:
        return told | {"why": step.passes[-1]["reason"] if step.passes else ""}
    told["files"] = summaries.of_files(chain.visible([step.output]), study.sheet.index, prose=True)
    extras = {name: step.latest(name) for name in ("log", "concerns")}
    extras["referee"] = step.verdict and f"It passed {step.latest('claim')}."
    return told | {name: value for name, value in extras.items() if value}


@dataclass(frozen=True)
class Controller:
    gate: Gate

    def drive(self) -> Ending:
        """It ends SATISFIED, or for the reason that it gives."""
        runtime = self.gate.runtime
        most = runtime.run.terms["max_steps"]
        runtime.drive({"REGISTER": Phase(self._register, {"registered": COMPLETED}, 1)}, ROOT)
        planned = {"step": "STEP", "look-up": "WEB", "done": SATISFIED, "give-up": STUCK}
        table = {
            "INTERPRET": Phase(self._interpret, {"understood": "PLAN"}, 1),
            "PLAN": Phase(self._plan, planned, most + LOOKUPS + 1),
            "WEB": Phase(self._look_up, {"answered": "PLAN"}, LOOKUPS),
            "STEP": Phase(self._step, {"done": "PLAN", "failed": "PLAN", "escalate": STUCK}, most),
        }
        return runtime.drive(table, TREE)

    def _register(self, now: Pass) -> Choice:
        chain.lay_out(self.gate.study, output := now.folder / "output")
        return Choice("registered", "The study, unchanged.", {"output": now.run.name(output)})

    def _interpret(self, now: Pass) -> Choice:
        request, study = now.run.terms["request"], summaries.of_study(self.gate.study)
        goal = self.gate.runtime.agents.ask(now, "controller", Goal, request=request, study=study)
        return Choice("understood", goal.question, {"goal": goal.model_dump()})

    def _plan(self, now: Pass) -> Choice:
        runtime, terms, tree = self.gate.runtime, now.run.terms, Step(now.run, ROOT).walk()
        room = [s.name for s in tree if s.live and sum(c.live for c in s.children) < BRANCHES]
        notes = [each["reason"] for each in now.earlier if each["phase"] == "WEB"]
        hosts = terms["web"] if len(notes) < LOOKUPS else []

        def check(plan: Plan) -> None:
            if plan.action == "look-up" and not hosts:
                raise ValueError("The WebAgent is not available.")
            if plan.action in ("step", "look-up") and not plan.task:
                raise ValueError(f"The action '{plan.action}' needs a `task`.")
            if plan.action == "step" and plan.parent not in room:
                raise ValueError(f"`parent` must be one of: {some(room, 50)}.")

        plan = runtime.agents.ask(
            now,
            "orchestrator",
            Plan,
            check,
            request=terms["request"],
            goal=now.latest("goal"),
            study=summaries.of_study(self.gate.study),
            tree=[_described(each, self.gate.study) for each in tree],
            packages=runtime.sandbox.useful,
            notes=notes,
            hosts=hosts,
            steps_left=terms["max_steps"] - sum(each["phase"] == "STEP" for each in now.earlier),
            attempts_left=self.gate.left,
        )
        return Choice(plan.action, plan.reason, {"parent": plan.parent, "task": plan.task})

    def _look_up(self, now: Pass) -> Choice:
        return web.browse(self.gate.runtime, now, now.latest("task"), now.run.terms["web"])

    def _step(self, now: Pass) -> Choice:
        parent, again = Step(now.run, now.latest("parent")), dict[str, object]()
        for sibling in range(SIBLINGS):
            step = steps.add(now.run, f"{now.name}/{sibling}", parent, now.latest("task"), **again)
            ending = Node(self.gate, step).drive()
            if ending.state != BLOCKED:
                break
            again = {"replaces": step.name, "feedback": ending.reason}
        decision = {COMPLETED: "done", ESCALATED: "escalate"}.get(ending.state, "failed")
        return Choice(decision, f"{step.name}: {ending.reason or step.status}")
