"""Turns a pure JAX function of one replicate into a method that runs in batches."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.device import batch_program, over_rows
from calibrant.errors import InputError, unknown
from calibrant.methods.pooling import Pooling, pooling_of
from calibrant.methods.protocol import Batch, Draws, Identity, Result, Runner
from calibrant.methods.sparse_draws import SparseDraw
from calibrant.study import Study
from calibrant.study.covariates import covariates, determines
from calibrant.study.pools import pools_of
from calibrant.study.units import units_of


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Model:
    """The design of one replicate, as arrays over samples."""

    x: jax.Array
    """The tested variable: 1 in the alternative group and else 0, or its centred value."""
    compared: jax.Array
    """False for samples whose level is outside the contrast."""
    covariates: jax.Array
    """Samples by columns, of full rank: the intercept, then the rest in treatment coding."""
    basis: jax.Array
    """Orthonormal columns that span `covariates`."""
    unit: jax.Array
    """Samples with the same number here are not independent."""
    pooling: Pooling
    counts: bool = field(metadata={"static": True})
    level: float = field(metadata={"static": True})
    sizes: tuple[int, int] | None = field(metadata={"static": True})
    """The real study's group sizes, or None if the tested variable is continuous."""
    single_cell: bool = field(default=False, metadata={"static": True})
    gaps: bool = field(default=False, metadata={"static": True})
    """Whether values may be missing. They are NaN, or zero if `zeros_missing`."""
    zeros_missing: bool = field(default=False, metadata={"static": True})
    log_offset: jax.Array | None = None
    """For intensities, what to add before taking logs. None for other kinds."""

    def measured(self, y: jax.Array) -> jax.Array:
        """Values as the built-ins take them: intensities as log2, and NaN for every gap."""
        if self.zeros_missing:
            y = jnp.where(y == 0, jnp.nan, y)
        if self.log_offset is None:
            return y
        return jnp.log2(jnp.maximum(y + self.log_offset, np.finfo(np.float32).tiny))

    @property
    def matrix(self) -> jax.Array:
        """The model matrix, with the tested variable last."""
        return jnp.column_stack([self.covariates, self.x])

    @property
    def residual_df(self) -> int:
        return self.basis.shape[0] - self.basis.shape[1] - 1


Test = Callable[[jax.Array, Model, jax.Array], Result]
"""One replicate: samples by features, its model, and a random key."""
Condenser = Callable[[NDArray[Any], SparseDraw | None], Any]
"""From one replicate's labels and sparse counts to what its test takes in place of a matrix."""


def model_of(study: Study, level: float, formula: str | None = None) -> Model:
    fixed, alternative = covariates(study, formula), int(study.x.sum())
    unit = study.design.unit
    return Model(
        x=jax.device_put(study.x),
        compared=jax.device_put(study.compared),
        covariates=jax.device_put(fixed),
        basis=jax.device_put(np.linalg.qr(fixed)[0]),
        unit=jax.device_put(study.sheet[unit].factorize()[0] if unit else np.arange(len(fixed))),
        pooling=pooling_of(units_of(study)),
        counts=study.kind == "counts",
        level=level,
        sizes=(int(study.compared.sum()) - alternative, alternative)
        if study.design.levels
        else None,
        single_cell=study.single_cell,
        gaps=study.has_gaps,
        zeros_missing=study.zeros_missing,
        log_offset=jax.device_put(np.float32(study.log_offset))
        if study.kind == "intensities"
        else None,
    )


@batch_program(0)
def run_batch(test: Test, model: Model, draws: Draws) -> Result:
    def one(draw: Draws) -> Result:
        y: Any = draw.y
        return test(y, replace(model, x=draw.x), draw.key)

    # A GPU would otherwise multiply in TF32, which keeps three digits.
    with jax.default_matmul_precision("highest"):
        return over_rows(one, draws)


@dataclass(frozen=True)
class DeviceRunner:
    test: Test
    model: Model
    study: Study
    workers: None = None
    condense: Condenser | None = None

    def __call__(self, draws: Draws, /) -> Batch:
        if self.condense and (draws.y is None or isinstance(draws.y, tuple)):
            xs = np.asarray(draws.x)
            each = map(self.condense, xs, draws.y or [None] * len(xs))
            draws = draws._replace(y=jax.tree.map(lambda *parts: jnp.stack(parts), *each))
        elif isinstance(draws.y, tuple):
            draws = draws._replace(y=jnp.asarray(np.asarray(draws.y)))
        elif draws.y is None:
            real = jax.device_put(self.study.y)
            draws = draws._replace(y=jnp.broadcast_to(real, (len(draws.x), *real.shape)))
        return Batch(run_batch(self.test, self.model, draws))


@cache
def _engine_source() -> bytes:
    root = Path(__file__).parents[1]
    files = sorted([*root.glob("methods/**/*.py"), *root.glob("numerics/*.py")])
    return b"".join(file.read_bytes() for file in files)


@dataclass(frozen=True)
class _Bound:
    """A test with its parameters. Equal ones share a compiled program."""

    test: Callable[..., Result]
    params: tuple[tuple[str, Any], ...]
    as_given: bool

    def __call__(self, y: jax.Array, model: Model, key: jax.Array) -> Result:
        y = y if self.as_given else model.measured(y)
        return self.test(y, model, key, **dict(self.params))


def with_params(name: str, params: Mapping[str, Any]) -> str:
    values = ", ".join(f"{key}={value!r}" for key, value in sorted(params.items()))
    return f"{name}({values})" if values else name


@dataclass(frozen=True)
class DeviceMethod:
    name: str
    description: str
    test: Callable[..., Result]
    """A `Test`. Any further arguments are parameters, and have defaults."""
    needs_counts: bool = False
    needs_groups: bool = False
    takes_formula: bool = True
    """False for a two-group test, which sees no covariates."""
    by_unit: bool = False
    finds_groups: bool | None = False
    """Whether it runs without a tested column. None if it may do either."""
    also_in_r: bool = False
    """Whether an R package goes by this name, for which a certificate could be mistaken."""
    formula: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    source: str | None = None
    """The code to hash, if it is not the engine's own."""
    condenser: Callable[[Study], Condenser] | None = None
    """How it reads a sparse study. Without one, each draw is made dense."""
    takes_gaps: bool = False
    """Whether the test works on the values that were seen, where some are missing."""
    as_given: bool = False
    """Whether the test takes the values as the user gave them, and not `Model.measured`."""

    @property
    def follows_design(self) -> bool:
        """Whether it is known to fit the declared adjustments."""
        return self.takes_formula and self.formula is None and self.source is None

    @property
    def identity(self) -> Identity:
        name = with_params(self.name, self.params)
        code = _engine_source() if self.source is None else self.source.encode()
        digest = hashlib.sha256(code + f"{name} {self.formula}".encode()).hexdigest()
        formula = f" Formula: {self.formula}" if self.formula else ""
        return Identity(name, " ".join(self.description.split()) + formula, digest)

    def bind(self, **params: Any) -> Self:
        """The same method with values for its parameters."""
        defaults = dict(list(inspect.signature(self.test).parameters.items())[3:])
        for name, value in params.items():
            if name not in defaults:
                raise unknown(f"parameter of {self.name} called", name, defaults or ["(none)"])
            usual = defaults[name].default
            if type(value) is not type(usual) or (type(value) is int and value < 1):
                raise InputError(f"'{name}' takes a value like {usual!r}, not {value!r}.")
        return replace(self, params={**self.params, **params})

    def _misfit(self, study: Study) -> str | None:
        """Why the method does not apply to the study."""
        design = study.design
        if self.finds_groups is bool(design.test):
            return "finds its own groups. Leave out --test" if design.test else "needs --test"
        if self.needs_counts and study.kind != "counts":
            return (
                "needs raw counts, and this matrix holds other values (logs, TPM or intensities). "
                "Give the counts, or use 'limma'. If they are counts: --kind counts"
            )
        if study.has_gaps and not self.takes_gaps:
            zeros = " (its zeros)" if study.zeros_missing else ""
            return (
                f"needs a complete matrix, and this one has missing values{zeros}. Use 'limma', "
                "which takes the values that were seen, or keep only the complete features"
            )
        if self.formula and (self.by_unit or self.finds_groups or not self.takes_formula):
            return "takes no formula. Use 'ols' or 'limma'"
        if (self.needs_groups or not self.takes_formula) and design.levels is None:
            return f"compares two groups, and '{design.test}' is a number. Use 'ols' or 'limma'"
        if self.by_unit and design.unit is None:
            return "needs the column to add up by: give --unit"
        return None

    def runner(self, study: Study, model: Model) -> Runner:
        """Override this to do once what does not depend on the draw."""
        test = _Bound(self.test, tuple(sorted(self.params.items())), self.as_given)
        if not (study.sparse and self.condenser):
            return DeviceRunner(test, model, study)
        model = replace(model, pooling=pooling_of(pools_of(study)))
        return DeviceRunner(test, model, study, condense=self.condenser(study))

    @contextmanager
    def prepare(self, study: Study, level: float) -> Iterator[Runner]:
        if why := self._misfit(study):
            raise InputError(f"'{self.name}' {why}.")
        if study.sparse and not self.condenser:
            study.sparse.require_room()
        model = model_of(study, level, self.formula)
        if self.formula and (
            model.residual_df < 1 or determines(covariates(study, self.formula), study.x)
        ):
            raise InputError(
                f"The formula '{self.formula}' leaves nothing to estimate the effect of "
                f"'{study.design.test}' or its error from. Remove a term."
            )
        yield self.runner(study, model)
