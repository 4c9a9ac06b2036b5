"""The end of a run: its validated blocks, and an agent's lessons from its record, are stored."""

import re
from collections.abc import Set
from functools import partial
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from calibrant.errors import InputError, printable, some
from calibrant.toolkit import outputs
from calibrant_loop.agents import Reply
from calibrant_loop.agents.model import without_keys
from calibrant_loop.experience.audience import FIXERS, MAKERS, Audience
from calibrant_loop.experience.items import Candidate, Item, Observation
from calibrant_loop.experience.store import Store, closest, identity
from calibrant_loop.phases import outcomes
from calibrant_loop.phases.runtime import Runtime
from calibrant_loop.runs.driver import Choice, Halt, Pass, Phase
from calibrant_loop.runs.record import Event, Run

PHASE, ROLE = "REFLECT", "reflector"
PASSES, REASON, KNOWN = 200, 600, 30
"""The most passes in a digest, characters of a reason, and active items to compare with."""

_VALUE = re.compile(
    r"""(?<!\w)(?:'[^'\n]*'|"[^"\n]*"|\u2018[^\u2019\n]*\u2019|\u201c[^\u201d\n]*\u201d)(?!\w)"""
    r"|(?<![\w.])~?/[^\s/]+/\S*"  # a path
    r"|\b(?!(?:u?int|float)\d+\b)[^\W\d]\w*?(?:\d\d|_\d)\w*"  # an id, such as ENSG00000141510
    r"|\b\d\w*(?:[-+.,]\d\w*)*"  # a number
)

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=800)]


class Lesson(Reply):
    kind: Literal["fix", "feedback", "pitfall", "practice"]
    situation: Text
    """What set it off, in the words that a later task or error would hold."""
    content: Text
    """The advice. It is shown alone, so it says when it applies."""
    passes: list[str] = Field(min_length=1)
    """The names of the passes that it rests on."""
    roles: tuple[str, ...] = ()
    """Those that need it. Empty for all that are listed. A fix goes to those that repair."""
    phases: tuple[str, ...] = ()
    """Only if it applies in some of their phases and not in others."""
    repeats: int | None = None
    """The id of a known item that says the same."""
    conflicts: tuple[int, ...] = ()
    """The ids of known items that it contradicts."""

    @property
    def audience(self) -> Audience:
        own = Audience(self.roles or tuple(MAKERS), self.phases)
        return FIXERS if self.kind == "fix" else own


class Lessons(Reply):
    items: list[Lesson] = Field(max_length=8)


def _passes(run: Run) -> dict[str, Event]:
    return {outcomes.name(each): each for each in run.of("pass") if each["phase"] != PHASE}


def _masked(reason: str) -> str:
    """Errors and reviews quote data, and what the Reflector never sees it cannot pass on."""
    text = _VALUE.sub("#", without_keys(reason)[:20_000])
    half = REASON // 2
    return text if len(text) <= REASON else f"{text[:half]} [...] {text[-half:]}"


def digest(run: Run) -> list[dict[str, str]]:
    """The latest passes, and what an expert said between them."""
    lines = []
    for each in run.events:
        if each["event"] == "pass" and each["phase"] != PHASE:
            line = {"pass": outcomes.name(each), "decision": each["decision"]}
            lines.append(line | ({"reason": _masked(each["reason"])} if each["reason"] else {}))
        elif each["event"] == "reopen":
            lines.append({"reopened": each["next"], "reason": _masked(each["reason"])})
        elif each["event"] == "note":
            lines.append({"expert's note to": each["phase"], "reason": _masked(each["text"])})
    return lines[-PASSES:]


def _check(run: Run, known: set[int], reply: Lessons) -> None:
    for lesson in reply.items:
        strays: dict[str, Set[object]] = {
            "passes": {*lesson.passes} - _passes(run).keys(),
            "roles": {*lesson.roles} - MAKERS.keys(),
            "known items": {lesson.repeats, *lesson.conflicts} - {None, *known},
        }
        for what, names in strays.items():
            if names:
                raise ValueError(f"Not among the {what}: {some(sorted(map(str, names)))}.")
        lesson.audience.checked()
        if not outcomes.portable(f"{lesson.situation}\n{lesson.content}"):
            raise ValueError("An item holds a key, or a row of numbers.")


def _reflect(runtime: Runtime, store: Store, now: Pass) -> Choice:
    run, stored = runtime.run, dict[int, Item]()

    def keep(new: Candidate, cited: list[Event], outcome: str) -> None:
        names, replayed = tuple(map(outcomes.name, cited)), bool(runtime.agents.model.replay)
        item = store.propose(new, Observation(*identity(run), names, outcome, replayed))
        stored[item.id] = item

    for block, last, outcome in outcomes.validated(run):
        keep(block, [last], outcome)
    if runtime.agents.model.given:
        passes = digest(run)
        active = [each for each in store.items("active") if each.kind != "block"]
        near = closest(active, " ".join(each.get("reason", "") for each in passes), KNOWN)
        rest = [each for each in reversed(active) if each not in near]
        known = store.replay(run, f"{now.name}/1", ROLE, (near + rest)[:KNOWN])
        check = partial(_check, run, {each["id"] for each in known})
        reply = runtime.agents.ask(
            now, ROLE, Lessons, check, passes=passes, known=known, agents=MAKERS
        )
        for each in reply.items:
            cited = [done for name, done in _passes(run).items() if name in each.passes]
            words = printable(each.situation), printable(each.content)
            new = Candidate(
                each.kind, *words, each.audience.checked(), each.repeats, each.conflicts
            )
            keep(new, cited, outcomes.outcome(run, cited))
    statuses = [each.status for each in stored.values()]
    told = f"Items active: {statuses.count('active')}. For an expert: {statuses.count('pending')}."
    return Choice("stored", told, {"items": list(stored)})


def reflect(runtime: Runtime) -> None:
    """Call it just before a run finishes. Whatever stops it leaves the verdict alone."""
    passes = runtime.run.of("pass")
    if not passes or passes[-1]["phase"] == PHASE:
        return
    try:
        if store := runtime.agents.experience:
            table = {PHASE: Phase(partial(_reflect, runtime, store), {"stored": "done"}, 1)}
            runtime.drive(table, f"reflection-{len(runtime.run.of('pass', phase=PHASE)) + 1}")
    except (Halt, InputError) as error:
        runtime.console.print(
            outputs.text(f"The reflection did not finish. {error}"), soft_wrap=True
        )
