"""What happens to one step: it is written, run, reviewed and, if it makes a claim, refereed."""

import json
from dataclasses import dataclass
from functools import cached_property

from calibrant.errors import some
from calibrant.toolkit.methods import TableError
from calibrant_loop.agents import Reply, summaries
from calibrant_loop.blocks import chain
from calibrant_loop.blocks.block import Block
from calibrant_loop.phases.gate import Candidate, Gate, feedback
from calibrant_loop.phases.workshop import REPAIRS, SECONDS, Workshop
from calibrant_loop.runs.driver import Choice, Ending, Pass, Phase
from calibrant_loop.tree import claims, review
from calibrant_loop.tree.steps import COMPLETED, TREE, Step

BLOCKED, ESCALATED = "blocked", "escalated"
_FORM = (
    "A step may state one result that has an error rate, in one CSV file: a row per hypothesis "
    "with `pvalue`, or one row with `auc`. Other files must not hold p-values, intervals or an "
    "AUC."
)


class Creation(Reply):
    adapted_from: int | None
    """The id of the validated block that you reused or adapted, if any."""
    block: Block


def _blocked(reason: str) -> Choice:
    return Choice("blocked", reason, {"feedback": reason})


@dataclass(frozen=True)
class Node:
    gate: Gate
    step: Step

    @cached_property
    def _workshop(self) -> Workshop:
        inputs = chain.visible([each.output for each in self.step.line[:-1]])
        return Workshop(self.gate.runtime, self.gate.study, inputs, self.step.plan["task"])

    def drive(self) -> Ending:
        """It ends COMPLETED, BLOCKED, ESCALATED, or failed. What the user gave is not repaired."""
        ways = {"passed": COMPLETED, "no-claim": COMPLETED, "blocked": BLOCKED}
        table = {
            "WRITE": Phase(self._write, {"written": "READ"}, 1),
            **self._workshop.phases("REVIEW", 0 if "block" in self.step.plan else REPAIRS),
            "REVIEW": Phase(self._review, {"passed": "REFEREE", "blocked": BLOCKED}, 1),
            "REFEREE": Phase(self._referee, {**ways, "escalate": ESCALATED}, 1),
        }
        return self.gate.runtime.drive(table, self.step.name)

    def _write(self, now: Pass) -> Choice:
        plan, runtime = self.step.plan, self.gate.runtime
        if "block" in plan:
            return Choice("written", "As given.", Block.model_validate(plan["block"]).save(now))
        before = plan.get("replaces") and Step(now.run, plan["replaces"]).block.model_dump()
        created = runtime.agents.ask(
            now,
            "function-creator",
            Creation,
            task=plan["task"],
            study=summaries.of_study(self.gate.study),
            files=self._workshop.files(),
            packages=runtime.sandbox.useful,
            notes=[each["reason"] for each in now.run.of("pass", scope=TREE, phase="WEB")],
            before=before,
            feedback=plan.get("feedback"),
        )
        source = f" From block {created.adapted_from}." if created.adapted_from else ""
        return Choice("written", created.block.description + source, created.block.save(now))

    def _review(self, now: Pass) -> Choice:
        runtime, step = self.gate.runtime, self.step
        needs_input = (
            chain.execute(runtime.sandbox, step.block, {}, None, SECONDS).error is not None
        )
        files, log = chain.visible([step.output]), step.latest("log")
        found = review.evidence(files, log, self.gate.study, needs_input)
        now.save("evidence.txt", json.dumps(found, indent=1))
        if not needs_input:
            return _blocked("(cheating) It writes its outputs even when input/ is empty.")
        if not runtime.means.model.given:
            return Choice("passed", "Checked by code alone: no model was given.")
        context = {"task": step.plan["task"], "block": step.block.model_dump(), "log": log}
        study = summaries.of_study(self.gate.study)
        said = runtime.agents.ask(
            now, "reviewer", review.Review, evidence=found, study=study, **context
        )
        if said.blocks:
            return _blocked(str(said))
        return Choice("passed", str(said), {"concerns": [each.detail for each in said.concerns]})

    def _referee(self, now: Pass) -> Choice:
        gate, files = self.gate, chain.visible([self.step.output])
        found = list(claims.claims_in(files, gate.study))
        if not found:
            return Choice("no-claim")
        if len(found) > 1 or found[0].kind is None:
            return _blocked(f"Claims stand in {some(each.file for each in found)}. {_FORM}")
        ((file, kind),) = found
        if kind == "auc" and gate.study.design.asked:
            return _blocked(f"{file} holds an AUC, which does not answer the study's question.")
        try:
            own = claims.result_in(files[file], gate.study)
        except TableError as error:
            return _blocked(f"{file} cannot be judged. {error} {_FORM}")
        script = chain.program([each.block for each in self.step.line[1:]], file=file)
        claim = "auc" if kind == "auc" else "fdr" if gate.settings.claim == "auc" else None
        candidate = Candidate(now.run.name(now.save("code/chain.py", script)), claim=claim)
        verdict = gate.submit(now, candidate)
        if verdict.verdict == "ESCALATE":
            return Choice("escalate", verdict.reason)
        if verdict.verdict == "REVISE":
            return _blocked(" ".join(" ".join(each.values()) for each in feedback(verdict)))
        if not claims.agree(own, gate.study, verdict.results):
            return _blocked(f"(mismatch) Running the chain again does not give {file}. Fix seeds.")
        return Choice("passed", verdict.reason, {"claim": file})
