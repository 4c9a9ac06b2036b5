"""Growing a tree from a request, and editing one of its steps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from calibrant.errors import InputError, unknown
from calibrant.toolkit.referee import Settings
from calibrant.toolkit.studies import Sheet, introduce, reload
from calibrant_loop.blocks.block import Block, Parameter
from calibrant_loop.phases.gate import Gate, settings_for, study_for
from calibrant_loop.phases.reflection import reflect
from calibrant_loop.phases.runtime import Means, runtime_for
from calibrant_loop.runs.driver import Halt, reopen
from calibrant_loop.runs.ending import Finished, finish
from calibrant_loop.runs.record import Event, opened, started
from calibrant_loop.tree import steps
from calibrant_loop.tree.controller import SATISFIED, STUCK, Controller
from calibrant_loop.tree.node import ESCALATED, Node
from calibrant_loop.tree.steps import COMPLETED, ROOT, TREE, Step

_LANGUAGES = {".py": "python", ".r": "r", ".sh": "shell"}


def _recompute(gate: Gate, edit: Event, old: Step, parent: Step, block: Block) -> str | None:
    """Run `block` in the place of a step, then its dependants. Returns why it did not complete."""
    plan = {"replaces": old.name, "block": block.model_dump()}
    new = steps.add(old.run, f"{edit['sha256']}/{old.name}", parent, old.plan["task"], **plan)
    if (ending := Node(gate, new).drive()).state != COMPLETED:
        return f"{new.name}, in the place of {old.name}, did not complete: {ending.reason}"
    for child in old.original.children:
        if child.name in edit["standing"]:
            _recompute(gate, edit, child, new, child.block)
    return None


def _trouble(gate: Gate) -> Iterator[str]:
    """Do what is left of the last edit and of the request, and say what falls short."""
    run = gate.runtime.run
    for edit in run.of("edit")[-1:]:
        old, parent = Step(run, edit["step"]), Step(run, edit["parent"])
        if why := _recompute(gate, edit, old, parent, Block.model_validate(edit["block"])):
            yield why
    moves = run.moves(TREE)
    if not (moves and moves[-1]["next"] == SATISFIED):
        if not gate.runtime.means.model.given:
            raise Halt("The request is not yet satisfied. Give --model to plan further.")
        since = run.events[run.events.index(moves[-1]) :] if moves else []
        if moves and moves[-1]["next"] == STUCK and any(e["event"] == "edit" for e in since):
            reopen(run, TREE, "PLAN", "The user edited a step.")
        if (ending := Controller(gate).drive()).state != SATISFIED:
            yield ending.reason
            return
    for step in Step(run, ROOT).walk()[1:]:
        if step.superseded or step.completed or not step.passes:
            continue
        lost = "block" in step.plan and step.original.superseded and not step.original.replaced
        if lost or step.passes[-1]["next"] == ESCALATED:
            yield f"{step.name} did not complete: {step.passes[-1]['reason']}"


def _conclude(gate: Gate) -> Finished:
    runtime, trouble = gate.runtime, list[str]()
    try:
        trouble += _trouble(gate)
    except Halt as halt:
        trouble.append(str(halt))
    reflect(runtime)
    tree = Step(runtime.run, ROOT).walk()
    claims = {step.verdict["folder"]: step for step in tree if step.live and step.verdict}
    names = ", ".join(f"{step.latest('claim')} of {step.name}" for step in claims.values())
    if not (trouble or claims):
        trouble = ["No step made a statistical claim that the referee passed: it is uncertified."]
    listed = [{"step": step.name, "status": step.status} for step in tree]
    return finish(
        runtime.run,
        "ESCALATE" if trouble else "CERTIFY",
        " ".join(trouble) or f"The referee passed {names}. The other outputs are not certified.",
        list(claims),
        "tree.html",
        {"steps": listed},
        tree=tree,
        claims=claims,
        planning=TREE,
    )


def grow(
    data: Any,
    samples: Sheet = None,
    *,
    request: str,
    out: str | PathLike[str],
    web: Sequence[str] = (),
    max_steps: int = 12,
    attempts: int = 8,
    resume: bool = False,
    **options: Any,
) -> Finished:
    """Answer `request` by a tree of steps. `web` names the hosts that the WebAgent may read.

    The other options are those of `calibrant_loop.loop.analyze`.
    """
    means = Means.take(options)
    means.model.require("A tree")
    if not request.strip() or max_steps < 1:
        raise InputError("A tree needs a --request, and a --max-steps of at least 1.")
    if any("/" in host for host in web):
        raise InputError("--web takes a host's name, such as bioconductor.org, and not a URL.")
    settings, fixed = settings_for(options, attempts)
    study, entry = study_for(data, samples, options, settings)
    own = {"request": request, "web": [host.lower() for host in web], "max_steps": max_steps}
    terms = {"kind": "tree", "inputs": {"study": entry}, "settings": fixed, **own}
    with runtime_for(started(Path(out), terms, resume), means) as runtime:
        introduce(study, {"quiet": means.quiet, "device": means.device}, runtime.device)
        return _conclude(Gate(runtime, study, settings))


def _edited(block: Block, code: Path | None, parameters: Mapping[str, Any]) -> Block:
    values = {each.name: each.value for each in block.parameters}
    for name in parameters.keys() - values.keys() if code is None else ():
        raise unknown("parameter", name, values)
    listed = [Parameter(name=name, value=value) for name, value in {**values, **parameters}.items()]
    changes: dict[str, object] = {"parameters": listed}
    if code:
        if code.suffix.lower() not in _LANGUAGES:
            raise InputError(f"{code} is not a .py, .R or .sh file.")
        changes |= {"language": _LANGUAGES[code.suffix.lower()]}
        changes |= {"code": code.read_text("utf-8-sig", "replace")}
    return block.model_copy(update=changes)


def edit(
    folder: str | PathLike[str],
    step: str,
    *,
    code: str | PathLike[str] | None = None,
    parameters: Mapping[str, bool | int | float | str] | None = None,
    max_replicates: int | None = None,
    **options: Any,
) -> Finished:
    """Run a step again, with other `code` or `parameters` if given, and then its dependants."""
    means = Means.take(options)
    for name in options:
        raise InputError(f"A tree keeps the {name} that it was started with.")
    with runtime_for(opened(Path(folder)), means) as runtime:
        run = runtime.run
        if run.terms["kind"] != "tree":
            raise InputError(f"{folder} holds no tree.")
        tree = {each.name: each for each in Step(run, ROOT).walk()[1:]}
        current = [name for name, each in tree.items() if each.passes and not each.superseded]
        if step not in current:
            raise unknown("current step", step, current)
        block = _edited(tree[step].block, Path(code) if code else None, parameters or {})
        settings = replace(Settings(**run.terms["settings"]), max_replicates=max_replicates)
        gate = Gate(runtime, reload(run.inputs["study"]), settings)
        runtime.sandbox.versions("python")  # Without a sandbox, nothing is recorded.
        # After an edit that failed, the step that it was to replace still stands.
        old = tree[step].original if tree[step].original.live else tree[step]
        standing = [name for name, each in tree.items() if each.completed and not each.replaced]
        parent = tree[step].plan["parent"]
        run.add("edit", step=old.name, parent=parent, block=block.model_dump(), standing=standing)
        return _conclude(gate)
