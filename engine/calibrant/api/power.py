"""power."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, cast

import jax
import numpy as np

from calibrant import device as devices
from calibrant.api.options import (
    ScriptOptions,
    Sheet,
    StudyOptions,
    TrialOptions,
    gathered,
    load_study,
    one_method,
    running,
    settings_of,
)
from calibrant.api.public import verb
from calibrant.errors import InputError, unknown
from calibrant.evidence.multiplicity import Correction
from calibrant.methods.custom import as_run_on
from calibrant.referee.power import Power, Question, measure_power, require_whole
from calibrant.referee.rates import LIST_CLAIMS
from calibrant.referee.summary import summarise
from calibrant.report import simulated
from calibrant.runners.resolve import MethodLike
from calibrant.simulate.model import Generative
from calibrant.simulate.simulation import FEATURES, features_for, from_parameters, from_study
from calibrant.study import Design, Kind
from calibrant.study.options import Columns, WholeOptions


class PowerOptions(StudyOptions, WholeOptions, ScriptOptions, total=False):
    formula: str | None
    claim: str
    level: float
    correction: Correction | None
    batch_size: int | None


@verb
def power(
    data: Any = None,
    samples: Sheet = None,
    *,
    method: MethodLike | None = None,
    sizes: Sequence[int] | None = None,
    effect: float | None = None,
    changed: float = Question.changed,
    target: float = Question.target,
    replicates: int = Question.replicates,
    model: str | Generative | None = None,
    parameters: Mapping[str, Any] | None = None,
    features: int | None = None,
    cells: int | None = None,
    test: str | None = None,
    levels: Sequence[object] | None = None,
    within: Mapping[str, object] | None = None,
    adjust: Columns | None = None,
    unit: str | None = None,
    where: Mapping[str, object] | None = None,
    ignore: Columns | None = None,
    dismiss: Columns | None = None,
    factor: Columns | None = None,
    numeric: Columns | None = None,
    layer: str | None = None,
    kind: Kind | None = None,
    joint: bool = False,
    contrast: str | Sequence[str] | None = None,
    threshold: float | None = None,
    sets: str | PathLike[str] | None = None,
    abundance: str | None = None,
    event: str | None = None,
    by: str | None = None,
    formula: str | None = None,
    claim: str = "fdr",
    level: float = 0.05,
    correction: Correction | None = None,
    batch_size: int | None = None,
    command: str | Sequence[str] | None = None,
    writes: str | None = None,
    sandbox: str | None = None,
    timeout: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    device: str | None = None,
    out: str | PathLike[str] | None = None,
    quiet: bool = False,
) -> Power:
    """Measure the power of `method`, and its error rate, at `sizes` units per group.

    With `data` and a design, as for `check`, the studies are drawn from a model fitted to it.

    Args:
        sizes: The numbers of independent units per group: by default 3, 6 and 12. With `event`,
            those in all: by default 50, 100 and 200.
        effect: By how much the changed features move, in log2 for counts. With `event`, the log2
            hazard ratio per standard deviation. By default 1, or 1 more than `threshold`.
        by: Strata are not simulated together, so this is refused. Choose one with `where`.
        changed: The share of the features that change.
        target: The power at which an effect counts as detectable. The smallest is searched for.
        replicates: How many studies to draw at each size.
        model: Without `data`, "bulk", "single-cell" or "log". With or without, it may be a NumPyro
            program `model(layout, effects)`.
        parameters: Without `data`, values for the model's parameters.
        features: How many features to simulate.
        cells: Samples per unit.

    >>> import calibrant
    >>> found = calibrant.power(model="log", method="t", sizes=[6], features=400, replicates=16)
    >>> list(found.table)[:3]
    ['power', 'power_low', 'power_high']
    """
    options = gathered(PowerOptions, locals())
    if claim not in LIST_CLAIMS:
        raise unknown("claim with a power called", claim, LIST_CLAIMS)
    usual = Question.usual(Design("any", threshold=threshold, event=event))
    listed = np.ravel(np.array(usual.sizes if sizes is None else sizes, dtype=object)).tolist()
    effect = usual.effect if effect is None else effect
    question = Question(tuple(dict.fromkeys(listed)), effect, changed, target, replicates)
    if threshold and effect <= threshold:
        raise InputError(f"An effect of {effect:g} is null here. Give --effect above --threshold.")
    require_whole("--features", FEATURES if features is None else features, 20)
    require_whole("--cells", 1 if cells is None else cells, 1)
    settings = settings_of(cast(TrialOptions, options))
    resolved, simulation = one_method(method, options), None
    if data is None:
        given = {**options, "samples": samples is not None}
        for name in sorted(filter(given.get, [*WholeOptions.__annotations__, "samples"])):
            raise InputError(f"--{name} describes data, so it needs DATA.")
        with jax.default_device(devices.choose(device)):
            terms = parameters or {}, features or FEATURES, cells, settings.seed
            simulation = from_parameters(model or "bulk", *terms)
        study = simulation.of_size(question.sizes[0])[0]
    elif parameters or isinstance(model, str):
        raise InputError("With DATA the model is fitted. Leave out DATA, or --model and --set.")
    else:
        study = load_study(data, samples, options, PowerOptions)
    with running(study, options) as (chosen, folder, watcher):
        if simulation is None:
            assert not isinstance(model, str)
            most = features or features_for(study, claim)
            simulation = from_study(study, model, most, cells, settings.seed)
        resolved = as_run_on(resolved, simulation.of_size(question.sizes[0])[0], settings.level)
        facts = batch_size, None if data is None else summarise(study)
        result = measure_power(simulation, resolved, question, settings, chosen, watcher, *facts)
        if folder:
            simulated.write(result, folder)
    return result
