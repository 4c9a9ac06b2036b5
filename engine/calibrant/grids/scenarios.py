"""The scenarios of a grid: real studies and simulators, at each size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, update_wrapper
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calibrant.core.program import digest, program
from calibrant.errors import InputError, some, unknown
from calibrant.grids import fingerprints
from calibrant.grids.entries import combinations, swept
from calibrant.grids.real import has_sizes, subsample
from calibrant.grids.schema import Grid, ScenarioEntry
from calibrant.methods.batched import with_params
from calibrant.methods.defined import defined, file_of
from calibrant.nulls import family_of, signal
from calibrant.nulls.family import Family
from calibrant.nulls.simulated import Simulated, null_named
from calibrant.referee.assessment import critique
from calibrant.referee.own import Own, is_own
from calibrant.referee.own_nulls import OwnNull
from calibrant.referee.power import LARGEST_LOG2, Question, ratio_of
from calibrant.referee.stream import Scenario
from calibrant.simulate.model import generate, key_of
from calibrant.simulate.simulation import (
    Simulation,
    features_for,
    from_parameters,
    from_study,
    parameter_words,
)
from calibrant.study import Study
from calibrant.study.options import design_in

Loader = Callable[[Any, Any, dict[str, Any]], Study]
"""From the data, the sheet and the design's options."""

SIMULATED, FITTED = "simulated", "fitted"


class Condition(NamedTuple):
    null: str
    effect: float | None
    """None for effects like the real ones."""
    draws: Scenario


@dataclass(frozen=True, eq=False)
class World:
    """One scenario at one size."""

    scenario: str
    size: int | None
    """None for a whole study."""
    family: Family
    conditions: tuple[Condition, ...]
    terms: object
    """All that its draws depend on, beside the condition and the seed."""
    words: tuple[str, ...]
    own_nulls: tuple[OwnNull, ...] = ()


def _swept(entry: ScenarioEntry, grid: Grid, axis: str, *default: Any) -> list[Any]:
    return list(dict.fromkeys(getattr(entry, axis) or getattr(grid.sweep, axis) or default))


def _terms(study: Study) -> object:
    """With what is known of the features, which a null or a script may use."""
    tables = study.source.variants, getattr(study.source.annotated, "var", None)
    return study.hashes, study.design, study.kind, *map(fingerprints.table, tables)


def _require_plantable(effects: list[Any], study: Study) -> None:
    if any(each != "matched" and each > LARGEST_LOG2 for each in effects) and (
        ratio := ratio_of(study.kind, study.design)
    ):
        raise InputError(f"For this study, an effect is a {ratio} of at most {LARGEST_LOG2}.")


def _real(name: str, entry: ScenarioEntry, grid: Grid, whole: Study) -> Iterator[World]:
    if extra := entry.model_fields_set & {"parameters", "features", "cells"}:
        raise InputError(f'Only a simulation takes {some(sorted(extra))}. Add model = "fitted".')
    sizes, effects = _swept(entry, grid, "size", "all"), _swept(entry, grid, "effect", "matched")
    _require_plantable(effects, whole)
    if not has_sizes(whole) and (sizes != ["all"] or set(effects) - {"matched", 0}):
        raise InputError(
            "Size and effect can be swept only for groups of counts or values, or for survival. "
            'Give this scenario size = "all" and effect = "matched".'
        )
    if whole.design.abundance and set(effects) - {"matched", 0}:
        raise InputError('A trade of cells has no one size. Give this scenario effect = "matched".')
    own = Own.of(entry.null or ()).nulls
    for size in (None if size == "all" else size for size in sizes):
        study = subsample(whole, size, grid.seed) if size else whole
        if flaw := critique(study):
            raise InputError(f"{f'At size {size}: ' if size else ''}{flaw.message} {flaw.fix}")
        family = family_of(study)
        nulls = list(dict.fromkeys(str(n) for n in entry.null or family.names if not is_own(n)))
        for null in set(nulls) - set(family.names):
            raise unknown("null of this study called", null, family.names)
        usual: dict[Any, Any] = {"matched": family.operating(True), 0: "none"}
        planted: dict[Any, Any] = {
            each: usual.get(each) or signal.sized(each, entry.changed) for each in effects
        }
        conditions = tuple(
            Condition(null, None if effect == "matched" else effect, Scenario(null, planting))
            for null in nulls
            for effect, planting in planted.items()
        )
        conditions += tuple(Condition(n.name, None, Scenario(n.name, "own")) for n in own)
        said = (line for each in planted.values() if nulls for line in family.describe(nulls, each))
        words = [*dict.fromkeys(said), *(each.description for each in own)]
        terms = _terms(study), entry.changed
        yield World(name, size, family, conditions, terms, tuple(words), own)


def _simulation(
    entry: ScenarioEntry, values: dict[str, Any], grid: Grid, study: Study | None
) -> Simulation:
    model = entry.model
    if isinstance(model, str) and file_of(model):
        model = defined(model)
    if not isinstance(model, str):
        if not callable(model):
            raise InputError(f"'model' takes a name or FILE.py:NUMPYRO_MODEL, not {model!r}.")
        planned = () if study else ("batches", "paired")
        own = {name: value for name, value in values.items() if name not in planned}
        model = update_wrapper(partial(model, **own), model)
        values = {name: values[name] for name in planned if name in values}
    features = entry.features or features_for(study, grid.claim)
    if study is None:
        if model == FITTED:
            raise InputError("model = \"fitted\" needs the study to fit: give 'data'.")
        return from_parameters(model, values, features, entry.cells, grid.seed)
    if values or (isinstance(model, str) and model != FITTED):
        raise InputError('With data, the model is "fitted", with no parameters, or your own.')
    return from_study(study, None if model == FITTED else model, features, entry.cells, grid.seed)


def _simulated(
    name: str, entry: ScenarioEntry, values: dict[str, Any], grid: Grid, study: Study | None
) -> Iterator[World]:
    usual = Question.usual(study.design if study else None)
    sizes = _swept(entry, grid, "size", *usual.sizes)
    effects = _swept(entry, grid, "effect", usual.effect)
    if "all" in sizes or "matched" in effects or entry.null:
        raise InputError(
            'Only a real study takes null, size = "all" or effect = "matched". Give this '
            "scenario numbers of its own."
        )
    simulation = _simulation(entry, values, grid, study)
    conditions = tuple(
        Condition(SIMULATED, effect, Scenario(null_named(effect), "standard")) for effect in effects
    )
    built_in = isinstance(entry.model, str) and not file_of(entry.model)
    for size in sizes:
        family = Simulated(simulation, size, entry.changed, effects[0])
        _require_plantable(effects, family.study)
        made = entry.model
        if not built_in:
            given = (
                simulation.of_size(size)[1],
                np.zeros(len(simulation.names), np.float32),
                key_of(0),
            )
            traced = digest(program(partial(generate, simulation.model), *given))
            made = traced, fingerprints.source(entry.model)
        shape = size, len(simulation.names), simulation.plan.cells, entry.changed
        terms = made, sorted(values.items()), shape, study and _terms(study)
        words = family.describe(family.names, "standard")
        shown = {"features": shape[1], "cells": shape[2], **simulation.parameters, **values}
        words.append(f"Parameters: {parameter_words(shown)}.")
        words += [each.caution for each in simulation.resemblance if each.caution]
        yield World(name, size, family, conditions, terms, tuple(words))


def _name(entry: ScenarioEntry) -> str:
    """After the data's file, the model, or both."""
    model = getattr(entry.model, "__name__", entry.model)
    file = Path(entry.data).name if isinstance(entry.data, str | PathLike) else ""
    data = file.partition(".")[0] or "data"
    return " ".join(
        [data] * (entry.data is not None) + [str(model).rpartition(":")[2]] * (model is not None)
    )


def worlds(entry: ScenarioEntry, grid: Grid, load: Loader) -> Iterator[World]:
    """Paths in the entry are taken from the working folder."""
    design, study = design_in(entry), None
    if entry.data is not None:
        paths = entry.data, entry.samples
        data, samples = (Path(p).absolute() if isinstance(p, str | PathLike) else p for p in paths)
        design |= {"sets": Path(design["sets"]).absolute()} if "sets" in design else {}
        study = load(data, samples, design)
    elif design or entry.samples is not None:
        raise InputError(f"'{next(iter(design), 'samples')}' describes data, so it needs 'data'.")
    if entry.model is not None:
        for values in combinations(entry.parameters):
            shown = swept(values, entry.parameters) if entry.name else values
            name = with_params(entry.name or _name(entry), shown)
            yield from _simulated(name, entry, values, grid, study)
    elif study and study.sets:  # each method is measured in the one whose null it tests
        for kind in "self-contained", "competitive":
            asked = replace(study, design=replace(study.design, competitive=kind == "competitive"))
            yield from _real(f"{entry.name or _name(entry)} ({kind})", entry, grid, asked)
    elif study:
        yield from _real(entry.name or _name(entry), entry, grid, study)
    else:
        raise InputError("A scenario needs 'data', or a 'model' such as \"bulk\".")
