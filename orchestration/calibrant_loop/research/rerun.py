"""Running a research run's final chains and calibrations again, without writing to it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from calibrant.errors import InputError
from calibrant.runners.sandbox import scratch_folder
from calibrant.study import Study
from calibrant.toolkit.referee import Settings
from calibrant_loop.blocks import chain
from calibrant_loop.blocks.block import Block
from calibrant_loop.phases.runtime import Runtime
from calibrant_loop.phases.workshop import SECONDS
from calibrant_loop.research.checking import judge, same
from calibrant_loop.research.executing import Chain, measuring
from calibrant_loop.research.results import RESULTS, Results
from calibrant_loop.research.schema import read


def _numbers(value: Any, path: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(value, float):
        yield path.removeprefix("."), value
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _numbers(each, f"{path}.{key}")


def _stored(path: Path) -> dict[str, float]:
    results = read(Results, path).model_dump()
    return dict(_numbers({e["id"]: e for e in results["comparisons"] + results["values"]}))


def _chain(runtime: Runtime, study: Study, made: Chain) -> Iterator[str]:
    with scratch_folder() as scratch:
        chain.lay_out(study, Path(scratch, "study"))
        folders = [Path(scratch, "study")]
        for number, block in enumerate(measuring([Block(**each) for each in made["blocks"]])):
            output = Path(scratch, str(number))
            ran = chain.execute(runtime.sandbox, block, chain.visible(folders), output, SECONDS)
            if ran.error:
                yield f"the block '{block.name}' no longer runs. {ran.error}"
                return
            folders.append(output)
        try:
            new = _stored(folders[-1] / RESULTS)
        except InputError:
            new = {}
    old = _stored(runtime.run.folder / made["files"][RESULTS])
    for name in old | new:
        if not same(old.get(name), new.get(name)):
            yield f"{name} was {old.get(name)}, and is now {new.get(name)}."


def differences(runtime: Runtime, studies: Mapping[str, Study]) -> Iterator[str]:
    """Between the last analysis that passed CROSS-CHECK, and what it gives now."""
    run = runtime.run
    for checked in run.of("pass", phase="CROSS-CHECK", decision="passed")[-1:]:
        before = run.events[: run.events.index(checked)]
        chains = [each["data"]["chains"] for each in before if "chains" in each.get("data", {})]
        for name, made in chains[-1].items():
            yield from (f"In {name}, {each}" for each in _chain(runtime, studies[name], made))
        fixed = Settings(**{**run.terms["settings"], "nulls": ()})
        for old in checked["data"]["tests"]:
            settings = replace(fixed, attempt=old["attempt"], max_replicates=old["max_replicates"])
            new = judge(runtime, studies[old["dataset"]], old, settings, saving=False)
            if (new["status"], new["met"]) != (old["status"], old["met"]):
                yield (
                    f"The calibration of {old['hypothesis']} in {old['comparison']} gave "
                    f"{old['status']}, and now gives {new['status']}, with the rule "
                    f"{'met' if new['met'] else 'not met'}. {new['reason']}"
                )
