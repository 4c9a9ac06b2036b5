"""The only way from a run to the referee. Its terms are the user's, and attempts share one risk."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from calibrant import Verdict
from calibrant.errors import InputError, some
from calibrant.study import Study
from calibrant.toolkit import outputs
from calibrant.toolkit.methods import Method, names_built_in, resolve, script_in
from calibrant.toolkit.referee import (
    Correction,
    Referee,
    Settings,
    claims_on,
    failure_on_real_data,
    flaws,
    settings_of,
    with_lists,
)
from calibrant.toolkit.studies import Sheet, register
from calibrant_loop.agents.summaries import excerpt
from calibrant_loop.phases.runtime import Runtime
from calibrant_loop.runs.driver import Halt, Pass
from calibrant_loop.runs.record import Event


@dataclass(frozen=True)
class Candidate:
    """What is put before the referee."""

    method: str
    """A built-in, or a script: by its path from the run's folder."""
    formula: str | None = None
    correction: Correction | None = None
    writes: str | None = None
    claim: str | None = None
    """In place of the user's, for a kind of result to which that cannot apply."""
    claims: tuple[str, ...] = ()
    """Further claims that it must keep as well."""

    @property
    def built_in(self) -> bool:
        return names_built_in(self.method)


def method_in(runtime: Runtime, candidate: Candidate) -> Method:
    """A script is read now, once, and runs in the sandbox whoever wrote it."""
    if candidate.built_in:
        return resolve(candidate.method, candidate.formula)
    script = script_in(runtime.sandbox, runtime.run.folder / candidate.method, candidate.writes)
    return resolve(script, candidate.formula)


def can_continue(judged: Event, budget: int) -> bool:
    """Whether a recorded verdict was undecided, on a smaller budget. Notes follow that code."""
    return bool(judged["codes"].split(", ")[0] == "undecided" and judged["budget"] < budget)


class Gate:
    def __init__(
        self, runtime: Runtime, study: Study, settings: Settings, saving: bool = True
    ) -> None:
        """Without `saving`, no evidence is written to the run's folder or believed from it."""
        self.runtime, self.study, self.settings = runtime, study, settings
        self._evidence = runtime.run.folder / outputs.EVIDENCE if saving else None

    @property
    def left(self) -> int:
        return self.settings.attempts - len(
            {e["attempt"] for e in self.runtime.run.of("submitted")}
        )

    def require_attempt(self) -> None:
        if not self.left:
            raise Halt(f"All {self.settings.attempts} attempts on this study are used up.")

    def _attempt(self, what: dict[str, Any]) -> int:
        """The user may go on with the same code's saved draws, after a kill or with more budget."""
        run, budget = self.runtime.run, self.settings.budget
        for last in run.of("submitted")[-1:] if self._evidence else ():
            judged = run.of("verdict", attempt=last["attempt"])
            unfinished = all(can_continue(each, budget) for each in judged)
            if unfinished and what.items() <= last.items():
                return int(last["attempt"])
        self.require_attempt()
        return self.settings.attempts - self.left

    def judge(self, candidate: Candidate, method: Method, attempt: int) -> Verdict:
        runtime, share = self.runtime, self.settings.risk / (1 + len(candidate.claims))
        settings = replace(
            self.settings,
            attempt=attempt,
            risk=share,
            claim=candidate.claim or self.settings.claim,
            correction=candidate.correction,
        )

        def under(claim: str) -> Verdict:
            terms = replace(settings, claim=claim)
            whole = with_lists(self.study, method, terms) if self.study.strata else None
            referee = Referee(whole or self.study, terms, runtime.device)
            return referee.judge(method, runtime.watcher, self._evidence)

        verdict = under(settings.claim)
        for claim in candidate.claims:
            if verdict.verdict == "CERTIFY":
                added = under(claim)
                kept = verdict if added.verdict == "CERTIFY" else added
                verdict = replace(
                    kept,
                    reason=f"{verdict.reason} {added.reason}" if kept is verdict else added.reason,
                    replicates=verdict.replicates + added.replicates,
                )
        return verdict

    def failure(self, candidate: Candidate) -> str | None:
        """Why it does not run on the real data, if so. That spends no attempt: no draw is seen."""
        try:
            method = method_in(self.runtime, candidate)
        except InputError as error:
            return str(error)
        why = failure_on_real_data(self.study, method, self.settings)
        return why and excerpt(why)

    def submit(self, now: Pass, candidate: Candidate) -> Verdict:
        """Spend an attempt. It is recorded first, so that a kill cannot win it back."""
        run, method = self.runtime.run, method_in(self.runtime, candidate)
        what = {
            "code": method.identity.sha256,
            "correction": candidate.correction,
            "claims": list(candidate.claims),
        }
        attempt = self._attempt(what)
        run.add("submitted", attempt=attempt, **what)
        verdict = self.judge(candidate, method, attempt)
        outputs.write(verdict, now.folder)
        run.add(
            "verdict",
            scope=now.scope,
            attempt=attempt,
            candidate=asdict(candidate),
            verdict=verdict.verdict,
            reason=verdict.reason,
            codes=verdict.codes,
            budget=self.settings.budget,
            folder=run.name(now.folder),
        )
        return verdict


def study_for(
    data: Any, samples: Sheet, options: dict[str, Any], settings: Settings
) -> tuple[Study, dict[str, Any]]:
    """The study and its entry. A question that the referee cannot judge is refused at once."""
    study, entry = register(data, samples, options)
    if (study.design.questions or study.strata) and not flaws(study):
        claims = claims_on(study)
        if settings.claim not in claims:
            raise InputError(f"For this question, --claim can be: {some(claims)}.")
    return study, entry


def feedback(verdict: Verdict) -> list[dict[str, str]]:
    """The blocking findings, as an analyst is told them."""
    return [
        {"code": each.code, "message": excerpt(each.message), "fix": each.fix}
        for each in verdict.findings
        if each.blocking
    ]


def settings_for(options: dict[str, Any], attempts: int) -> tuple[Settings, dict[str, Any]]:
    """The settings, and those of them that are terms of the run. The budget may grow."""
    if attempts < 1:
        raise InputError("--attempts must be at least 1.")
    settings = replace(settings_of(options), attempts=attempts, correction=None)
    return settings, asdict(replace(settings, max_replicates=None))
