"""Who proposes a method: rules that apply remedies, or a model that writes a script."""

from dataclasses import replace
from typing import Any, Literal

from calibrant.study import Study
from calibrant.toolkit.methods import built_in, resolve
from calibrant.toolkit.referee import Remedy, catalogue, claims_on, promise
from calibrant_loop.agents import Reply, summaries
from calibrant_loop.phases.gate import Candidate, Gate
from calibrant_loop.runs.driver import Pass

FILES = {"python": "analysis.py", "r": "analysis.R"}
FAULTS_OF_WORDS = {
    "invented-method": "The method is not an established one, or its name is made up.",
    "misapplied-method": "An established method is used where its assumptions plainly fail.",
    "wrong-description": "The script does not do what its description says.",
    "hard-coded": "Results are stored in the code, or it treats some data sets specially.",
}


def remedied(candidate: Candidate, remedy: Remedy | None) -> Candidate | None:
    """The rule-based analyst's next choice. It leaves the design and the budget to the user."""
    following = candidate
    if remedy and remedy.method:
        following = Candidate(remedy.method)
    elif remedy and remedy.correction:
        following = replace(candidate, correction=remedy.correction)  # type: ignore[arg-type]
    return None if following == candidate else following


def misfit(candidate: Candidate, study: Study) -> str | None:
    """Why a built-in does not answer the study's question, if it does not."""
    method = built_in().get(candidate.method.partition("(")[0]) if candidate.built_in else None
    why = method and method.misfit_to(study.design.asked)
    return f"'{candidate.method}' {why}." if why else None


class Script(Reply):
    description: str
    """The method by its established name, each step in order, and what it assumes."""
    language: Literal["python", "r"]
    code: str

    def save(self, now: Pass) -> Candidate:
        """In a folder of its own, since a script is handed the files beside it that it names."""
        now.save("description.txt", self.description)
        return Candidate(now.run.name(now.save(f"code/{FILES[self.language]}", self.code)))


class Concern(Reply):
    code: str
    """One of the listed faults."""
    detail: str
    """Where in the script it lies, and how to mend it."""


class Critique(Reply):
    faults: list[Concern]
    """Those that you are sure of. Any one blocks the script."""
    added_claims: list[str]
    """Those of the offered claims that the referee should try as well."""
    remark: str
    """One or two sentences for the reader of the report."""


def briefing(gate: Gate) -> dict[str, Any]:
    """What every author and reader of a script is told."""
    return {
        "study": summaries.of_study(gate.study),
        "claim": gate.settings.claim,
        "promise": promise(gate.settings),
        "packages": gate.runtime.sandbox.useful,
    }


def source(gate: Gate, candidate: Candidate) -> str:
    if candidate.built_in:
        return f"The built-in {candidate.method}: {resolve(candidate.method).identity.description}"
    return (gate.runtime.run.folder / candidate.method).read_text("utf-8", "replace")


def write(gate: Gate, now: Pass, before: Candidate | None, **told: object) -> Script:
    """`told` is the `findings` on the script `before`, or its `error`."""
    context = {"before": before and source(gate, before), "findings": None, "error": None, **told}
    return gate.runtime.agents.ask(now, "analyst", Script, **briefing(gate), **context)


def criticise(gate: Gate, now: Pass, candidate: Candidate, description: str) -> Critique:
    known = {
        code: text.partition("\n")[0]
        for code, (fault, text) in catalogue().items()
        if fault.turn
        if fault.verdict == "REVISE"
    } | FAULTS_OF_WORDS
    # A claim that the method never made would convict a sound one.
    implied = {"pvalue", "coverage"} - {gate.settings.claim}
    offered = sorted(implied.intersection(claims_on(gate.study)))
    offered = [] if gate.settings.claim == "auc" else offered

    def check(critique: Critique) -> None:
        if not {each.code for each in critique.faults} <= known.keys():
            raise ValueError(f"A fault's code must be one of: {', '.join(known)}.")
        if not set(critique.added_claims) <= set(offered):
            raise ValueError(f"The claims that can be added are: {offered}.")

    context = {"description": description, "code": source(gate, candidate), **briefing(gate)}
    return gate.runtime.agents.ask(
        now, "critic", Critique, check, known=known, offered=offered, **context
    )
