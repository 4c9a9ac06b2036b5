"""Turns a pure JAX function of one replicate into a method that runs in batches."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from calibrant.errors import InputError, some, unknown
from calibrant.methods.model import Model as Model
from calibrant.methods.model import model_of as model_of
from calibrant.methods.pooling import pooling_of
from calibrant.methods.protocol import Batch, Draws, Identity, Result, Runner
from calibrant.methods.questions import PerContrast, all_contrasts
from calibrant.methods.sparse_draws import SparseDraw
from calibrant.study import Study
from calibrant.study.covariates import covariates, estimable
from calibrant.study.pools import pools_of

Test = Callable[[jax.Array, Model, jax.Array], Result]
"""One replicate: samples by features, its model, and a random key."""
Condenser = Callable[[NDArray[Any], SparseDraw | None], Any]
"""From one replicate's labels and sparse counts to what its test takes in place of a matrix."""
_ANY_TEST_ANSWERS = ("contrast", "abundance", "by")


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
    by_contrast: bool

    def __call__(self, y: jax.Array, model: Model, key: jax.Array) -> Result:
        y = y if self.as_given else model.measured(y)

        def test(model: Model, y: Any = y) -> Result:
            return self.test(y, model, key, **dict(self.params))

        if not self.by_contrast:
            return test(model)
        return all_contrasts(test, model, *(y if isinstance(y, PerContrast) else ()))


def with_params(name: str, params: Mapping[str, Any]) -> str:
    values = ", ".join(f"{key}={value!r}" for key, value in sorted(params.items()))
    return f"{name}({values})" if values else name


def _answering(questions: Sequence[str]) -> list[str]:
    from calibrant.methods import built_in

    sound = (each for each in built_in().values() if "flawed" not in each.description.lower())
    return [
        each.name
        for each in sound
        if not each.unanswered(questions) and each.needs in ("", *questions)
    ]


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
    answers: tuple[str, ...] = ()
    """The design's questions that the test itself looks at. For a family of contrasts, any other
    test is run on each."""
    needs: str = ""
    """The question without which it does not apply."""
    one_contrast: bool = False
    """Whether it cannot be run on each of a family of contrasts."""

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

    def unanswered(self, questions: Sequence[str]) -> set[str]:
        return set(questions) - {*self.answers, self.needs, *_ANY_TEST_ANSWERS}

    def misfit_to(self, questions: Sequence[str]) -> str | None:
        """Why the method does not answer these questions."""
        if self.needs and self.needs not in questions:
            return f"needs --{self.needs}"
        if self.one_contrast and "contrast" in questions:
            return "takes one contrast at a time. Give --levels in place of --contrast"
        for question in self.unanswered(questions):
            return f"does not answer --{question}. Use one of: {some(_answering(questions), 12)}"
        return None

    def _misfit(self, study: Study) -> str | None:
        """Why the method does not apply to the study."""
        design = study.design
        if self.finds_groups is bool(design.test):
            return "finds its own groups. Leave out --test" if design.test else "needs --test"
        if why := self.misfit_to(design.asked):
            return why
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

    def bound(self, model: Model) -> Test:
        """The test with its parameters, on the values as given, for each of the contrasts."""
        by_contrast = bool(model.contrasts) and "contrast" not in (*self.answers, self.needs)
        return _Bound(self.test, tuple(sorted(self.params.items())), self.as_given, by_contrast)

    def runner(self, study: Study, model: Model) -> Runner:
        """Override this to do once what does not depend on the draw."""
        test = self.bound(model)
        if not (study.sparse and self.condenser):
            return DeviceRunner(test, model, study)
        model = replace(model, pooling=pooling_of(pools_of(study, self.formula)))
        return DeviceRunner(test, model, study, condense=self.condenser(study))

    @contextmanager
    def prepare(self, study: Study, level: float) -> Iterator[Runner]:
        if why := self._misfit(study):
            raise InputError(f"'{self.name}' {why}.")
        if study.strata and self.needs != "by":
            from calibrant.methods.strata import PerStratum  # late, as it holds a built-in

            with PerStratum([self] * len(study.strata)).prepare(study, level) as runner:
                yield runner
            return
        if study.sparse and not self.condenser:
            study.sparse.require_room()
        model = model_of(study, level, self.formula)
        parts = study.pairwise if model.contrasts else (study,)
        if self.formula and (
            model.residual_df < 1
            or not all(estimable(covariates(part, self.formula), part.tested) for part in parts)
        ):
            raise InputError(
                f"The formula '{self.formula}' leaves nothing to estimate the effect of "
                f"'{study.design.test}' or its error from. Remove a term."
            )
        yield self.runner(study, model)
