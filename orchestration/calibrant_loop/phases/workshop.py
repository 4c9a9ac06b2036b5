"""Getting one block to run: read it, install what it needs, run it, and repair it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import model_validator

from calibrant.errors import some
from calibrant.study import Study
from calibrant_loop.agents import Reply, summaries
from calibrant_loop.blocks import packages, reading
from calibrant_loop.blocks.block import Block, Language
from calibrant_loop.blocks.chain import execute
from calibrant_loop.phases.runtime import Runtime
from calibrant_loop.runs.driver import Choice, Pass, Phase

FAILED = "failed"
REPAIRS, TURNS = 3, 6
SECONDS, PROBE_SECONDS = 1800, 120


class Probe(Reply):
    language: Language
    code: str


class Turn(Reply):
    """Give the one field that the action needs."""

    diagnosis: str
    """What you know of the cause so far."""
    action: Literal["read", "run", "edit", "give-up"]
    file: str | None = None
    """For `read`: a name within input/."""
    probe: Probe | None = None
    """For `run`: a diagnostic that prints what you need to know."""
    block: Block | None = None
    """For `edit`: the whole repaired block."""

    @model_validator(mode="after")
    def _complete(self) -> "Turn":
        needed = {"read": "file", "run": "probe", "edit": "block"}.get(self.action)
        if needed and getattr(self, needed) is None:
            raise ValueError(f"The action '{self.action}' needs '{needed}'.")
        return self


def block_of(now: Pass) -> Block:
    return Block.model_validate(now.latest("block"))


@dataclass(frozen=True)
class Workshop:
    """Its phases follow one that saved a block. RUN leaves `output` and `log` in its data."""

    runtime: Runtime
    study: Study
    inputs: Mapping[str, Path]
    task: str

    def phases(self, then: str, repairs: int = REPAIRS) -> dict[str, Phase]:
        """They lead to `then` once the block has run, and else to FAILED or a cap."""
        ways = {"ready": "RUN", "lacking": "INSTALL", "faulty": "REPAIR"}
        return {
            "READ": Phase(self._read, ways, repairs + 1),
            "INSTALL": Phase(self._install, {"installed": "RUN", "faulty": "REPAIR"}, repairs + 1),
            "RUN": Phase(self._run, {"ran": then, "faulty": "REPAIR"}, repairs + 1),
            "REPAIR": Phase(self._repair, {"edited": "READ", "gave-up": FAILED}, repairs),
        }

    def files(self, prose: bool = False) -> dict[str, str]:
        return summaries.of_files(self.inputs, self.study.sheet.index, prose)

    def _read(self, now: Pass) -> Choice:
        block = block_of(now)
        if faults := list(reading.faults(block, self.inputs)):
            return Choice("faulty", " ".join(faults), {"log": ""})
        lacking = [each.name for each in filter(self.runtime.sandbox.lacks, block.requirements)]
        return Choice("lacking", some(lacking)) if lacking else Choice("ready")

    def _install(self, now: Pass) -> Choice:
        lacking = list(filter(self.runtime.sandbox.lacks, block_of(now).requirements))
        names = [each.name for each in lacking]
        if denied := [name for name in names if name not in self.runtime.sandbox.permitted]:
            why = f"The user has not permitted installing {some(denied)} (--allow-install NAME)."
            return Choice("faulty", why, {"log": ""})
        for language in sorted({each.language for each in lacking}):
            wanted = [each.name for each in lacking if each.language == language]
            if (outcome := packages.install(language, wanted, now.folder)).status:
                # Its log is kept from the record: it can show a private registry's address.
                self.runtime.console.print(outcome.output, markup=False)
                return Choice("faulty", f"{some(wanted)} could not be installed.", {"log": ""})
        return Choice("installed", some(names))

    def _run(self, now: Pass) -> Choice:
        (output := now.folder / "output").mkdir()
        log, error = execute(self.runtime.sandbox, block_of(now), self.inputs, output, SECONDS)
        now.save("log.txt", log)
        data = {"log": summaries.excerpt(log), "output": now.run.name(output)}
        return Choice("faulty" if error else "ran", error or "", data)

    def _look(self, turn: Turn) -> str:
        if turn.probe:
            probe = Block(name="", description="", inputs=[], outputs=[], **turn.probe.model_dump())
            log, error = execute(self.runtime.sandbox, probe, self.inputs, None, PROBE_SECONDS)
            return summaries.excerpt(f"{log}\n{error or ''}")
        name = (turn.file or "").removeprefix("input/")
        return self.files(prose=True).get(name, "input/ has no such file.")

    def _repair(self, now: Pass) -> Choice:
        turns: list[dict[str, object]] = []
        context = {
            "task": self.task,
            "block": block_of(now).model_dump(),
            "fault": f"{now.latest('log')}\n{now.earlier[-1]['reason']}".strip(),
            "tried": [each["reason"] for each in now.earlier if each["phase"] == "REPAIR"],
            "files": self.files(),
            "packages": self.runtime.sandbox.useful,
        }
        for left in reversed(range(TURNS)):
            turn = self.runtime.agents.ask(
                now, "bug-fixer", Turn, turns=turns, left=left, **context
            )
            if turn.action == "edit" and turn.block:
                return Choice("edited", turn.diagnosis, turn.block.save(now))
            if turn.action == "give-up":
                return Choice("gave-up", turn.diagnosis)
            turns.append({"asked": turn.model_dump(exclude_none=True), "saw": self._look(turn)})
        return Choice("gave-up", f"The BugFixer made no edit in {TURNS} turns.")
