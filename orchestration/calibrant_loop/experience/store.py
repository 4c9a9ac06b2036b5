"""The store of experience: what runs may propose, experts decide, and agents are shown."""

import json
from collections.abc import Iterable
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Literal, NamedTuple

from calibrant.errors import InputError, printable
from calibrant_loop.blocks.block import Block
from calibrant_loop.experience import promotion
from calibrant_loop.experience.audience import MAKERS, ROLES, Audience
from calibrant_loop.experience.database import load, transaction
from calibrant_loop.experience.items import Candidate, Item, Observation
from calibrant_loop.experience.likeness import closeness
from calibrant_loop.runs.record import Run

LESSONS, BLOCKS = 5, 2
"""The most that one call is shown, beside directives."""


class Replay(NamedTuple):
    item: int
    run: str
    folder: str
    place: str
    role: str
    time: str


def identity(run: Run) -> tuple[str, str]:
    """Which run it is, and where it lies."""
    return run.events[0]["sha256"], printable(str(run.folder.resolve()))


def closest(items: list[Item], situation: str, most: int) -> list[Item]:
    """Those that share the most with the situation, and none that shares nothing."""

    def about(item: Item) -> str:
        if item.kind != "block":
            return item.content
        return "{name} {description}".format_map(json.loads(item.content))

    scores = closeness(situation, [f"{each.situation} {about(each)}" for each in items])
    ranked = sorted(zip(scores, items, strict=True), key=lambda p: (-p[0], -p[1].confidence))
    return [item for score, item in ranked[:most] if score > 0]


def _filled(text: str, what: str) -> str:
    if not (text := printable(text).strip()):
        raise InputError(f"The {what} is empty. Give some text.")
    return text


def _as_block(text: str) -> str:
    try:
        return json.dumps(Block.model_validate_json(text).model_dump())
    except ValueError as error:
        raise InputError(f"The content of a block is the whole block, as JSON. {error}") from error


class Store:
    """The file is created by the first change. Raises InputError if it is not a store."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.items()

    def _find(self, db: Connection, number: int) -> Item:
        if (item := load(db).get(number)) is None:
            raise InputError(f"{self.path} has no item {number}. See `calibrant experience list`.")
        return item

    def items(self, status: str | None = None) -> list[Item]:
        with transaction(self.path, writing=False) as db:
            return [each for each in load(db).values() if status in (None, each.status)]

    def item(self, number: int) -> Item:
        with transaction(self.path, writing=False) as db:
            return self._find(db, number)

    def replays(self) -> list[Replay]:
        with transaction(self.path, writing=False) as db:
            return [Replay(*row) for row in db.execute("SELECT * FROM replays ORDER BY rowid")]

    def advise(
        self, run: Run, place: str, role: str, phase: str, situation: str
    ) -> list[dict[str, Any]]:
        """Every directive for this agent, and the closest of its other active items."""
        asking = Audience((role,), (phase,))
        mine = [each for each in self.items("active") if each.audience.meets(asking)]
        lessons = [each for each in mine if each.kind not in ("directive", "block")]
        chosen = [
            *(each for each in mine if each.kind == "directive"),
            *closest(lessons, situation, LESSONS),
            *closest([each for each in mine if each.kind == "block"], situation, BLOCKS),
        ]
        return self.replay(run, place, role, chosen)

    def replay(self, run: Run, place: str, role: str, items: list[Item]) -> list[dict[str, Any]]:
        """The one way from the store to an agent: active items only, and each is logged."""
        with transaction(self.path) as db:
            now = load(db)
            shown = [now[each.id] for each in items if now[each.id].status == "active"]
            db.executemany(
                "INSERT OR IGNORE INTO replays (item, run, folder, place, role) "
                "VALUES (?, ?, ?, ?, ?)",
                [(each.id, *identity(run), place, role) for each in shown],
            )
        return [each.advice for each in shown]

    def propose(self, new: Candidate, seen: Observation) -> Item:
        """A run's candidate. Returns the item that it became, or that it repeats."""
        if new.kind == "directive" or not {*(new.audience.roles or ROLES)} <= MAKERS.keys():
            raise ValueError("Only an expert gives a directive, or advises an agent that judges.")
        with transaction(self.path) as db:
            return self._find(db, promotion.admit(db, new, seen))

    def direct(
        self,
        text: str,
        roles: Iterable[str] = (),
        phases: Iterable[str] = (),
        source: str = "",
        replaces: Iterable[int] = (),
    ) -> Item:
        """An expert's directive, active at once. Given again from one `source`, it counts once."""
        audience = Audience(tuple(roles), tuple(phases)).checked()
        new = Candidate("directive", "", _filled(text, "directive"), audience)
        others, source = [self.item(each).id for each in replaces], printable(source)
        with transaction(self.path) as db:
            said = new.kind, new.content, audience
            same = [e for e in load(db).values() if (e.kind, e.content, e.audience) == said]
            if source and same and any(each.source == source for each in same[0].observations):
                return same[0]  # A resumed run must not bring back what was retired meanwhile.
            number = same[0].id if same else promotion.insert(db, new)
            promotion.observe(db, number, Observation(source, source))
            promotion.oppose(db, number, others)
            promotion.activate(db, number, "Directed.")
            return self._find(db, number)

    def accept(
        self,
        number: int,
        replaces: Iterable[int] = (),
        content: str | None = None,
        situation: str | None = None,
        roles: Iterable[str] = (),
        phases: Iterable[str] | None = None,
    ) -> Item:
        """Make an item active, with any edits, and retire those that conflict with it."""
        others = [self.item(each).id for each in (number, *replaces)]
        with transaction(self.path) as db:
            old = self._find(db, number)
            if content is not None:
                content = _as_block(content) if old.kind == "block" else _filled(content, "content")
            audience = Audience(
                tuple(roles) or old.audience.roles,
                old.audience.phases if phases is None else tuple(phases),
            )
            audience = audience if audience == old.audience else audience.checked()
            situation = old.situation if situation is None else _filled(situation, "situation")
            db.execute(
                "UPDATE items SET situation = ?, content = ?, roles = ?, phases = ? WHERE id = ?",
                (situation, content or old.content, *map(json.dumps, audience), number),
            )
            promotion.oppose(db, number, others)
            edited = self._find(db, number)
            changed = [key for key, value in vars(old).items() if vars(edited)[key] != value]
            edits = ", ".join(key for key in changed if key != "conflicts")
            promotion.activate(db, number, f"Edited: {edits}." if edits else "Accepted.")
            return self._find(db, number)

    def withdraw(self, number: int, status: Literal["rejected", "retired"], reason: str) -> Item:
        """It is kept with the reason, so that its repeats are not raised again."""
        self.item(number)
        with transaction(self.path) as db:
            promotion.decide(db, number, status, _filled(reason, "reason"))
            return self._find(db, number)
