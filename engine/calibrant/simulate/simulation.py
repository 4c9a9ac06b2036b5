"""A generative model with the plan of its studies: fitted to data, or set by parameters."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.errors import InputError, some, unknown
from calibrant.simulate.model import Generative, Hierarchical, pilot
from calibrant.simulate.parameters import PRESETS
from calibrant.simulate.plan import Layout, Plan, balanced, contrast_of, plan_of
from calibrant.simulate.pooled import Pooled
from calibrant.simulate.resemblance import Resemblance, resemblance
from calibrant.study import Kind, Study
from calibrant.study.units import units_of

FEATURES, MOST_CELLS = 2000, 100
_MANY = 200
"""Enough units to measure the model's noise within 5%."""


@dataclass(frozen=True, eq=False)
class Simulation:
    model: Generative
    plan: Plan
    example: Pooled
    """One draw with no effects."""
    names: pd.Index
    origin: str
    parameters: dict[str, float]
    resemblance: tuple[Resemblance, ...] = ()
    unlogged: bool = False
    """Whether the model draws the log2 of intensities, which a method is then given unlogged."""

    @property
    def kind(self) -> Kind:
        return "counts" if self.example.counts else "intensities" if self.unlogged else "continuous"

    def of_size(self, size: int) -> tuple[Study, Layout]:
        values = self.example.samples.T.astype(np.int64 if self.example.counts else np.float64)
        values = np.exp2(values) if self.unlogged else values
        return self.plan.of_size(size, pd.DataFrame(values, self.names), self.kind)

    @cached_property
    def noise(self) -> NDArray[np.floating]:
        """Each feature's standard deviation between units, on the scale of the model's effects."""
        plan, rows = self.plan, np.arange(_MANY) % len(self.plan.x)
        unit = np.repeat(np.arange(_MANY), plan.cells)
        drawn = _example(self.model, plan, unit, len(self.names), 0)
        residuals = drawn.residuals(np.column_stack([np.ones(_MANY), plan.covariates[rows]]))
        return np.asarray(residuals.std(axis=0) / (np.log(2) if drawn.counts else 1))


def features_for(study: Study | None, claim: str) -> int:
    """A family-wise threshold depends on the number of features, so all of a study's are kept."""
    return len(study.varying) if study and claim == "fwer" else FEATURES


def parameter_words(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in values.items()
    )


def _example(
    model: Generative, plan: Plan, unit: NDArray[np.intp], features: int, seed: int
) -> Pooled:
    rows = np.arange(unit.max() + 1) % len(plan.x)
    y = np.asarray(pilot(model, plan.layout(rows, unit), features, seed))
    return Pooled(y, unit, bool(((y >= 0) & (y == np.rint(y))).all()))


def _own(model: Generative) -> str:
    return f"The NumPyro model {getattr(model, '__name__', type(model).__name__)}"


def from_parameters(
    model: str | Generative, values: Mapping[str, Any], features: int, cells: int | None, seed: int
) -> Simulation:
    name = model if isinstance(model, str) else "bulk"
    if name not in PRESETS:
        raise unknown("model", name, PRESETS)
    parameters, cells = PRESETS[name][0].given(values), cells or PRESETS[name][1]
    plan = balanced(parameters.batches, cells, parameters.paired)
    if isinstance(model, str):
        model = parameters.model(features, name != "log", seed)
        origin, shown = f"The {name} model, set by parameters", asdict(parameters)
        unused = {"reads": name == "log", "cell_": cells == 1, "donor_": not parameters.paired}
        unused |= {"batch_": parameters.batches == 1, "hidden_": not parameters.hidden}
        prefixes = tuple(prefix for prefix, idle in unused.items() if idle)
        shown = {key: value for key, value in shown.items() if not key.startswith(prefixes)}
    elif others := values.keys() - {"batches", "paired"}:
        raise InputError(f"Your own model takes only batches and paired, not {some(others)}.")
    else:
        origin, shown = _own(model), dict(values)
    example = _example(model, plan, np.repeat(np.arange(8), cells), features, seed)
    names = pd.Index([f"g{index + 1}" for index in range(features)], name="feature")
    return Simulation(model, plan, example, names, origin, shown)


def _fitted_parameters(model: Hierarchical, measured: NDArray[np.bool_]) -> dict[str, float]:
    return {
        "noise": float(np.median(np.asarray(model.noise)[measured])),
        "depth": float(np.asarray(model.depth)[0]),
        "hidden": len(model.loadings),
        "outliers": float(model.outliers),
    }


def from_study(
    study: Study, model: Generative | None, features: int, cells: int | None, seed: int
) -> Simulation:
    """Fit the built-in model to at most `features` random features, or hold `model` up to them."""
    # A child stream, which cannot repeat the numbers of data simulated from the same seed.
    (rng,), varying = np.random.default_rng(seed).spawn(1), np.flatnonzero(study.varying)
    study = contrast_of(study, np.sort(rng.permutation(varying)[:features]))
    for question in set(study.design.questions) - {"threshold"} if model else ():
        raise InputError(f"Your own model is of two groups, so it cannot answer --{question}.")
    data, unit = study.data, units_of(study).of_sample
    usual = int(np.median(np.bincount(unit)))
    if cells and cells > 1 and usual == 1:
        raise InputError("--cells needs data with several samples per unit: give --unit.")
    plan = plan_of(study, cells or min(usual, MOST_CELLS))
    if len(data) < 20:
        raise InputError(f"A fit needs 20 features that vary, and the data have {len(data)}.")
    values, unlogged = data.to_numpy(np.float32).T, study.kind == "intensities"
    real = Pooled(
        np.log2(values + study.log_offset) if unlogged else values, unit, study.kind == "counts"
    )
    if model is None:
        from calibrant.simulate.fit import fit

        model = fit(real, plan, rng)
        origin, shown = "The built-in model, fitted", _fitted_parameters(model, real.measured)
    else:
        origin, shown = f"{_own(model)}, compared", {}
    origin += f" to {len(plan.x):,} units and {len(data):,} of {len(varying):,} varying features"
    if plan.cells != usual:
        origin += f", with {plan.cells:,} samples per unit where the data have about {usual:,}"

    order = rng.permutation(len(unit))
    kept = order[pd.Series(order).groupby(unit[order]).cumcount() < max(plan.cells, 2)]
    real = Pooled(real.samples[kept], unit[kept], real.counts)
    example = _example(model, plan, real.unit, len(data), seed)
    if example.counts != real.counts:
        wanted = "whole numbers from 0 up" if real.counts else "continuous values, as logs"
        raise InputError(f"To stand for these data, the model must return {wanted}.")
    columns = np.column_stack([np.ones(len(plan.x)), plan.covariates, plan.tested])
    alike = resemblance(real, example, columns)
    return Simulation(model, plan, example, data.index, origin, shown, alike, unlogged)
