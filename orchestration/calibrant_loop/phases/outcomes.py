"""What a record shows to have worked. Code reads it, so that no agent vouches for itself."""

import json
from collections.abc import Iterator
from typing import Any

from calibrant_loop.agents.model import without_keys
from calibrant_loop.agents.summaries import excerpt
from calibrant_loop.experience.audience import BUILDERS
from calibrant_loop.experience.items import Candidate
from calibrant_loop.runs.driver import latest
from calibrant_loop.runs.record import Event, Run

_PASSED = {"passed", "certified", "clear", "accept", "feasible"}
_REPAIRS = {("REPAIR", "edited"): "RUN", ("MEND", "written"): "TRY"}
"""An edit, and the phase that tries it."""


def name(done: Event) -> str:
    return f"{done['scope']}/{done['phase']}/{done['number']}"


def _line(run: Run, scope: str, link: str) -> set[str]:
    """A scope, and the steps of a tree that `link` leads back to from it."""
    earlier = [each[link] for each in run.of("step", scope=scope) if each.get(link)]
    return {scope}.union(*(_line(run, each, link) for each in earlier))


def _repaired(run: Run, edit: Event) -> Event | None:
    """The pass in which this very edit ran."""
    if not (trial := _REPAIRS.get((edit["phase"], edit["decision"]))):
        return None
    passes = run.of("pass", scope=edit["scope"])
    tried = [e for e in passes[passes.index(edit) + 1 :] if e["phase"] in (edit["phase"], trial)]
    return tried[0] if tried and tried[0]["decision"] == "ran" else None


def _cleared(run: Run, first: Event, later: Event) -> bool:
    """Whether one check stopped a piece of work, and then let its revision through."""
    stopped = first["decision"] == "blocked" or first["back"] or first["next"] == first["phase"]
    same = first["phase"] == later["phase"] and first["scope"] in _line(
        run, later["scope"], "replaces"
    )
    return stopped and same and later["decision"] in _PASSED


def outcome(run: Run, cited: list[Event]) -> str:
    """What verifies a lesson that cites these passes, in the record's order. Empty if nothing."""
    for at, done in enumerate(cited):
        if ran := _repaired(run, done):
            return f"The code ran in {name(ran)}, after the edit in {name(done)}."
        for later in cited[at + 1 :]:
            if _cleared(run, done, later):
                return f"{name(later)} passed, after {name(done)} had not."
    return ""


def portable(text: str) -> bool:
    """Whether it is free of keys, and of what may be a row of a matrix."""
    parts = (text[at : at + 2000] for at in range(0, len(text), 1000))
    return without_keys(text) == text and all(excerpt(each) == each for each in parts)


def _finished(run: Run) -> Iterator[tuple[dict[str, Any], str, Event]]:
    """The blocks of a tree's completed steps, or of an accepted research run, with their tasks."""
    for step in run.of("step"):
        passes = run.of("pass", scope=step["scope"])
        if passes and passes[-1]["next"] == "completed":
            yield latest(passes, "block"), step["task"], passes[-1]
    passes = run.of("pass", scope="research")
    if passes and passes[-1]["next"] == "done":
        for chain in latest(passes, "chains", {}).values():
            yield from ((block, chain["approach"], passes[-1]) for block in chain["blocks"])


def validated(run: Run) -> Iterator[tuple[Candidate, Event, str]]:
    """Each block, the pass that completed it, and its outcome.

    The fault of a chain that the referee blocked may lie in any step, so those steps have no
    outcome unless another chain through them passed.
    """

    def beneath(decision: str) -> set[str]:
        judged = run.of("pass", phase="REFEREE", decision=decision)
        return {step for each in judged for step in _line(run, each["scope"], "parent")}

    doubted = beneath("blocked") - beneath("passed")
    for block, task, last in _finished(run):
        if portable(content := json.dumps(block)) and portable(block["code"]):
            how = "" if last["scope"] in doubted else f"It had passed every check by {name(last)}."
            yield Candidate("block", without_keys(task), content, BUILDERS), last, how
