"""power."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack, cast

import jax
import numpy as np

from calibrant import device as devices
from calibrant.api.options import (
    ScriptOptions,
    Sheet,
    StudyOptions,
    TrialOptions,
    load_study,
    one_method,
    running,
    settings_of,
)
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

_NEED_DATA = StudyOptions.__annotations__.keys() - {"seed", "device", "out", "quiet"}


class PowerOptions(StudyOptions, ScriptOptions, total=False):
    formula: str | None
    claim: str
    level: float
    correction: Correction | None
    batch_size: int | None


def power(
    data: Any = None,
    samples: Sheet = None,
    *,
    method: MethodLike | None = None,
    sizes: Sequence[int] = Question.sizes,
    effect: float = Question.effect,
    changed: float = Question.changed,
    target: float = Question.target,
    replicates: int = Question.replicates,
    model: str | Generative | None = None,
    parameters: Mapping[str, Any] | None = None,
    features: int | None = None,
    cells: int | None = None,
    **options: Unpack[PowerOptions],
) -> Power:
    """Measure the power of `method`, and its error rate, at `sizes` units per group.

    A share `changed` of the features moves by `effect`, in log2 for counts. The smallest effect
    that is found with power `target` is searched for too. With `data` and a design, as for `check`,
    the built-in model is fitted. Without, `model` is bulk, single-cell or log, and `parameters` set
    it. In either case `model` may be a NumPyro program `model(layout, effects)`.
    """
    for name in options.keys() - PowerOptions.__annotations__.keys():
        raise unknown("option", name, PowerOptions.__annotations__)
    if (claim := options.get("claim", "fdr")) not in LIST_CLAIMS:
        raise unknown("claim with a power called", claim, LIST_CLAIMS)
    listed = np.ravel(np.array(sizes, dtype=object)).tolist()
    question = Question(tuple(dict.fromkeys(listed)), effect, changed, target, replicates)
    require_whole("--features", FEATURES if features is None else features, 20)
    require_whole("--cells", 1 if cells is None else cells, 1)
    settings = settings_of(cast(TrialOptions, options))
    resolved, simulation = one_method(method, options), None
    if data is None:
        given = {**options, "samples": samples is not None}
        for name in sorted(filter(given.get, _NEED_DATA | {"samples"})):
            raise InputError(f"--{name} describes data, so it needs DATA.")
        with jax.default_device(devices.choose(options.get("device"))):
            terms = parameters or {}, features or FEATURES, cells, settings.seed
            simulation = from_parameters(model or "bulk", *terms)
        study = simulation.of_size(question.sizes[0])[0]
    elif parameters or isinstance(model, str):
        raise InputError("With DATA the model is fitted. Leave out DATA, or --model and --set.")
    else:
        study = load_study(data, samples, options, PowerOptions)
    with running(study, options) as (device, out, watcher):
        if simulation is None:
            assert not isinstance(model, str)
            most = features or features_for(study, claim)
            simulation = from_study(study, model, most, cells, settings.seed)
        resolved = as_run_on(resolved, simulation.of_size(question.sizes[0])[0], settings.level)
        facts = options.get("batch_size"), None if data is None else summarise(study)
        result = measure_power(simulation, resolved, question, settings, device, watcher, *facts)
        if out:
            simulated.write(result, out)
    return result
