"""The loop's table, and `analyze`, which runs it."""

from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from calibrant.errors import InputError
from calibrant.runners.sandbox import require
from calibrant.toolkit.folders import relative
from calibrant.toolkit.methods import names_built_in, resolve, script_in
from calibrant.toolkit.referee import Remedy, doubts, sound_method
from calibrant.toolkit.studies import Sheet, introduce
from calibrant_loop.loop import analysts, progress
from calibrant_loop.phases.gate import (
    Candidate,
    Gate,
    can_continue,
    feedback,
    settings_for,
    study_for,
)
from calibrant_loop.phases.reflection import reflect
from calibrant_loop.phases.runtime import Means, runtime_for
from calibrant_loop.runs.driver import Choice, Ending, Halt, Pass, Phase, Table, reopen
from calibrant_loop.runs.ending import Finished, finish
from calibrant_loop.runs.record import Event, started

SCOPE = "loop"
MENDS = 3
"""In one round, for a script that does not run."""


def _candidate(now: Pass) -> Candidate:
    return Candidate(**now.latest("candidate"))


def _revision(now: Pass, reason: str, still_open: list[str], **data: object) -> Choice:
    if not progress.shrunk(now.latest("open"), still_open):
        return Choice("escalate", f"Revising did not reduce the open findings. {reason}", data)
    return Choice("revise", reason, {**data, "open": still_open})


@dataclass(frozen=True)
class Loop:
    gate: Gate
    first: Candidate | None
    by_model: bool

    @property
    def table(self) -> Table:
        rounds, ends = self.gate.settings.attempts, {"revise": "ANALYZE", "escalate": "ESCALATE"}
        chosen = {"chosen": "REFEREE", "written": "TRY", "escalate": "ESCALATE"}
        tried = {"ran": "CRITIQUE", "failed": "MEND", "escalate": "ESCALATE"}
        return {
            "ANALYZE": Phase(self._analyze, chosen, rounds),
            "TRY": Phase(self._try, tried, rounds * (MENDS + 1)),
            "MEND": Phase(self._mend, {"written": "TRY"}, rounds * MENDS),
            "CRITIQUE": Phase(self._critique, {"clear": "REFEREE", **ends}, rounds),
            "REFEREE": Phase(self._referee, {"certified": "CERTIFY", **ends}, 2 * rounds),
        }

    def _written(self, now: Pass, before: Candidate | None, **told: object) -> Choice:
        script = analysts.write(self.gate, now, before, **told)
        data = {"candidate": asdict(script.save(now)), "description": script.description}
        return Choice("written", script.description, data)

    def _analyze(self, now: Pass) -> Choice:
        study, flawed = self.gate.study, doubts(self.gate.study)
        if now.number > 1 and self.by_model:
            return self._written(now, _candidate(now), findings=now.latest("findings"))
        if now.number > 1:
            remedy = now.latest("remedy")
            candidate = analysts.remedied(_candidate(now), remedy and Remedy(**remedy))
            if candidate is None or analysts.misfit(candidate, study):
                return Choice("escalate", f"No rule mends this. {now.earlier[-1]['reason']}")
        elif self.by_model and not (self.first or flawed):
            return self._written(now, None)
        else:
            candidate = self.first or Candidate(sound_method(study, self.gate.settings.claim))
        if not candidate.built_in:
            script = self.gate.runtime.run.folder / candidate.method
            now.save(script.name, script.read_bytes())
        read = self.by_model and not (candidate.built_in or flawed)
        name = " with ".join(filter(None, [Path(candidate.method).name, candidate.correction]))
        return Choice("written" if read else "chosen", name, {"candidate": asdict(candidate)})

    def _try(self, now: Pass) -> Choice:
        if (error := self.gate.failure(_candidate(now))) is None:
            return Choice("ran")
        now.save("log.txt", error)
        if sum(each["phase"] == "MEND" for each in rounds_of(now.earlier)[-1]) >= MENDS:
            return Choice("escalate", f"The script still fails after {MENDS} repairs.\n{error}")
        return Choice("failed", error.strip().rpartition("\n")[2], {"error": error})

    def _mend(self, now: Pass) -> Choice:
        return self._written(now, _candidate(now), error=now.latest("error"))

    def _critique(self, now: Pass) -> Choice:
        candidate = _candidate(now)
        said = analysts.criticise(self.gate, now, candidate, now.latest("description", ""))
        if not said.faults:
            added = replace(candidate, claims=tuple(sorted(set(said.added_claims))))
            return Choice("clear", said.remark, {"candidate": asdict(added)})
        reason = " ".join(f"The critic found {each.code}: {each.detail}" for each in said.faults)
        still_open = progress.after_critic([each.code for each in said.faults])
        return _revision(now, reason, still_open, findings=said.model_dump()["faults"])

    def _referee(self, now: Pass) -> Choice:
        verdict = self.gate.submit(now, _candidate(now))
        if verdict.verdict != "REVISE":
            return Choice(
                "certified" if verdict.verdict == "CERTIFY" else "escalate", verdict.reason
            )
        (found,) = (each for each in verdict.findings if each.blocking)
        remedy = found.remedy and asdict(found.remedy)
        reason, still_open = f"{found.code}: {found.message}", progress.after_referee(found.code)
        return _revision(now, reason, still_open, findings=feedback(verdict), remedy=remedy)


def rounds_of(passes: list[Event]) -> list[list[Event]]:
    starts = [index for index, each in enumerate(passes) if each["phase"] == "ANALYZE"]
    return [passes[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False)]


def _first(
    method: str | PathLike[str] | None, means: Means, out: Path, **own: Any
) -> tuple[Any, Any]:
    """The user's own first choice, and the hash of its code."""
    if method is None:
        for name in filter(own.get, own):
            raise InputError(f"--{name} needs the --method that it belongs to.")
        return None, None
    if names_built_in(str(method)):
        if own["writes"]:
            raise InputError("--writes applies to a script only.")
        return Candidate(str(method), **own), resolve(str(method), own["formula"]).identity.sha256
    identity = script_in(require(means.sandbox), Path(method), own["writes"]).identity
    return Candidate(relative(method, out), **own), identity.sha256


def analyze(
    data: Any,
    samples: Sheet = None,
    *,
    out: str | PathLike[str],
    method: str | PathLike[str] | None = None,
    attempts: int = 5,
    resume: bool = False,
    **options: Any,
) -> Finished:
    """Choose a method, have it refereed, and revise it, until CERTIFY or ESCALATE.

    `method` is the first to try. With `model` or `replay` a language model writes the scripts. The
    other options are those of `calibrant.check`, and of `Means` and its `Model`.
    """
    means = Means.take(options)
    own = {name: options.pop(name, None) for name in ("formula", "correction", "writes")}
    first, code = _first(method, means, Path(out), **own)
    settings, fixed = settings_for(options, attempts)
    study, entry = study_for(data, samples, options, settings)
    if first and (why := analysts.misfit(first, study)):
        raise InputError(why)
    terms: dict[str, Any] = {"kind": "analyze", "inputs": {"study": entry}, "settings": fixed}
    terms |= {"method": first and asdict(first), "code": code, "analyst": means.model.given}
    with runtime_for(started(Path(out), terms, resume), means) as runtime:
        run, loop = runtime.run, Loop(Gate(runtime, study, settings), first, means.model.given)
        introduce(study, {"quiet": means.quiet, "device": means.device}, runtime.device)
        for last in run.of("verdict")[-1:]:
            if can_continue(last, settings.budget) and run.events[-1]["event"] == "end":
                reopen(run, SCOPE, "REFEREE", "The user raised the budget.")
        try:
            ending = runtime.drive(loop.table, SCOPE)
        except Halt as halt:
            ending = Ending("halted", f"{halt} --resume continues the run.")
        reflect(runtime)
        judged = run.of("verdict")
        listed = [{key: each[key] for key in ("verdict", "codes", "folder")} for each in judged]
        return finish(
            run,
            "CERTIFY" if ending.state == "CERTIFY" else "ESCALATE",
            ending.reason,
            [each["folder"] for each in judged[-1:]],
            "loop.html",
            {"attempts": listed},
            rounds=rounds_of(run.of("pass", scope=SCOPE)),
        )
