"""EXECUTE: a chain of function blocks for each data set, and one results file from them all."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import Field, ValidationError

from calibrant.errors import InputError, some
from calibrant.runners.sandbox import scratch_folder
from calibrant_loop.agents import Reply, summaries
from calibrant_loop.blocks import chain
from calibrant_loop.blocks.block import Block
from calibrant_loop.blocks.inside import PROGRAMS
from calibrant_loop.phases.workshop import Workshop
from calibrant_loop.research.planning import RESERVED
from calibrant_loop.research.registration import REGISTRATION, digest, drift
from calibrant_loop.research.results import RESULTS, Results, Status
from calibrant_loop.research.schema import read
from calibrant_loop.research.state import Project
from calibrant_loop.runs.driver import Choice, Pass, Phase, latest

Chain = dict[str, Any]
"""The `blocks` as they last ran, the path of each one's `code`, the `files` that they left, and
the `fault` that stopped them."""


class Analysis(Reply):
    approach: str
    """In a few sentences. Say where it departs from the analysis plan, and why."""
    blocks: list[Block] = Field(default=[], max_length=5)
    """In order. Empty if you give `reuse`."""
    reuse: str | None = None
    """The data set whose latest chain is to be run here, unchanged."""


def measuring(blocks: list[Block]) -> list[Block]:
    """Those up to the one that writes the results. Later ones only draw."""
    return blocks[: max((n for n, b in enumerate(blocks, 1) if RESULTS in b.outputs), default=0)]


def method_of(comparison: str) -> str:
    """Alone in its folder, so that no real result lies beside the script that is judged."""
    return f"methods/{comparison}/method.py"


def _written(project: Project, now: Pass, name: str, chains: Mapping[str, Chain]) -> Analysis:
    def check(reply: Analysis) -> None:
        if reply.reuse is not None and (reply.blocks or reply.reuse not in chains):
            raise ValueError(f"`reuse` goes with no blocks, and names one of: {some(chains)}.")
        if reply.reuse is None and sum(RESULTS in each.outputs for each in reply.blocks) != 1:
            raise ValueError(f"Exactly one block must have {RESULTS} among its outputs.")

    where = project.of("PLAN")["measured_on"]
    reply = project.ask(
        now,
        "executor",
        Analysis,
        check,
        name=name,
        registration=project.of("PLAN")["registration"],
        comparisons=[comparison for comparison, there in where.items() if there == name],
        chains={there: each["blocks"] for there, each in chains.items()},
        packages=project.runtime.sandbox.useful,
        results=json.dumps(Results.model_json_schema()),
    )
    blocks = chains[reply.reuse]["blocks"] if reply.reuse else reply.blocks
    return Analysis(approach=reply.approach, blocks=blocks)


def _build(project: Project, now: Pass, name: str, blocks: list[Block], study: Path) -> Chain:
    """Each block has a machine of its own, which a resumed run finds by the chain's hash."""
    run, folders = project.run, [study]
    made: Chain = {"blocks": [each.model_dump() for each in blocks], "code": [], "fault": None}
    home = f"blocks/{now.number}-{name}-{digest([project.of('PLAN'), made])[:8]}"
    for index, block in enumerate(blocks):
        task = f"{block.description}\nThe plan: {project.registration.analysis_plan}"
        workshop = Workshop(project.runtime, project.studies[name], chain.visible(folders), task)

        def write(step: Pass, block: Block = block) -> Choice:
            return Choice("written", block.name, block.save(step))

        table = {"WRITE": Phase(write, {"written": "READ"}, 1), **workshop.phases("ran")}
        ending = project.runtime.drive(table, scope := f"{home}/{index + 1}")
        passes = run.of("pass", scope=scope)
        made["blocks"][index] = final = latest(passes, "block")
        saved = [each["folder"] for each in passes if "block" in each["data"]][-1]
        made["code"].append(f"{saved}/{PROGRAMS[final['language']]}")
        if ending.state != "ran":
            log = latest(passes, "log", "")
            made["fault"] = f"The block '{block.name}' did not run. {ending.reason}\n{log}".strip()
            break
        folders.append(run.folder / latest(passes, "output"))
    files = chain.visible(folders[1:])
    return {**made, "files": {file: run.name(path) for file, path in files.items()}}


def _results(project: Project, name: str, made: Chain) -> Results:
    """One chain's, with its data set set by us. Raises InputError if it left none to read."""
    if made["fault"] or RESULTS not in made["files"]:
        raise InputError(made["fault"] or f"No block wrote {RESULTS}.")
    own = read(Results, project.run.folder / made["files"][RESULTS])
    ids = [each.id for each in own.comparisons] + [each.id for each in own.values]
    hypotheses = {each.id for each in project.registration.hypotheses}
    if taken := [each for each in ids if each.startswith(RESERVED) or each in hypotheses]:
        raise InputError(f"The id {some(taken)} is reserved. Choose another.")
    comparisons = [each.model_copy(update={"dataset": name}) for each in own.comparisons]
    figures = [
        each.model_copy(update={"path": f"outputs/{name}/{each.path}"}) for each in own.figures
    ]
    return own.model_copy(update={"comparisons": comparisons, "figures": figures})


def _merge(parts: Mapping[str, Results]) -> Results:
    """Of two outcomes for one hypothesis the bolder stays, for the gate to see."""
    outcomes = [each for part in parts.values() for each in part.outcomes]
    outcomes.sort(key=lambda each: -get_args(Status).index(each.status))
    lists: dict[str, Any] = {
        field: [each for part in parts.values() for each in getattr(part, field)]
        for field in ("comparisons", "values", "figures", "notes")
    }
    return Results(**lists, outcomes=list({each.hypothesis: each for each in outcomes}.values()))


def _save(project: Project, now: Pass, name: str, made: Chain, results: Results) -> None:
    """What a report may cite, and the scripts that the referee will run."""
    blocks = [Block.model_validate(each) for each in made["blocks"]]
    for number, block in enumerate(blocks, 1):
        now.save(f"code/{name}/{number}-{PROGRAMS[block.language]}", block.code)
    for file, path in made["files"].items():
        now.save(f"outputs/{name}/{file}", (project.run.folder / path).read_bytes())
    for each in results.comparisons:
        script = chain.program(measuring(blocks), file=RESULTS, comparison=each.id)
        now.save(method_of(each.id), script)


def execute(project: Project, now: Pass) -> Choice:
    plan = project.of("PLAN")
    if changed := drift(project.folder("PLAN") / REGISTRATION, plan["sha256"]):
        raise InputError(f"Pre-registration drift in {project.folder('PLAN')}: {changed}")
    known, chains, parts, faults = dict(now.latest("chains", {})), {}, {}, {}
    for name in dict.fromkeys(plan["measured_on"].values()):
        analysis = _written(project, now, name, known)
        with scratch_folder() as scratch:
            chain.lay_out(project.studies[name], study := Path(scratch, "study"))
            made = _build(project, now, name, analysis.blocks, study)
        known[name] = chains[name] = {**made, "approach": analysis.approach}
        try:
            parts[name] = _results(project, name, made)
        except InputError as error:
            faults[name] = summaries.excerpt(str(error).replace(f"{project.run.folder}/", ""))
    data: dict[str, Any] = {"chains": chains, "faults": faults}
    try:
        results = _merge(parts)
    except ValidationError as error:
        faults[RESULTS] = f"Over all data sets: {error.errors()[0]['msg']}."
    if faults:
        return Choice("executed", f"There are no results for {some(faults)}.", data)
    for name, part in parts.items():
        _save(project, now, name, chains[name], part)
    now.save(RESULTS, results.model_dump_json(indent=1))
    used = {block["language"] for each in chains.values() for block in each["blocks"]}
    for language, file in (("python", "requirements.txt"), ("r", "r-packages.lock")):
        if language in {"python", *used}:
            versions = project.runtime.sandbox.versions(language)
            now.save(file, "".join(f"{name}=={each}\n" for name, each in versions.items()))
    data["origins"] = {e.id: n for n, part in parts.items() for e in part.values} | {
        each.id: each.dataset for each in results.comparisons
    }
    return Choice("executed", f"It measured {some(each.id for each in results.comparisons)}.", data)
