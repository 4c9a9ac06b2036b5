"""A user's own JAX function as a method."""

import inspect
import marshal
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp

from calibrant.device import on_cpu
from calibrant.errors import InputError
from calibrant.methods.batched import DeviceMethod, Model, model_of, with_params
from calibrant.methods.program import Revision, digest, program
from calibrant.methods.protocol import Batch, Draws, Identity, Method, Result, Runner
from calibrant.methods.validation import Validated
from calibrant.study import Study

_OWN = ("padj", "called", "ci_low", "ci_high")

_LAPACK = re.compile(r"lapack_|blas_|stablehlo\.(triangular_solve|cholesky)")
_TURN = threading.Lock()


@dataclass(frozen=True)
class _InTurn:
    """One batch at a time: on a CPU, JAX deadlocks if every core is in a batched LAPACK call."""

    runner: Runner
    workers: None = None

    def __call__(self, draws: Draws, /) -> Batch:
        with _TURN:
            batch = self.runner(draws)
            jax.block_until_ready(batch.result)
        return batch


@dataclass(frozen=True, eq=False)
class JaxMethod:
    function: Callable[..., Any]
    params: Mapping[str, Any] = field(default_factory=dict)
    formula: str | None = None
    traced: str = ""
    """The hash of its program on one study, once `as_run_on` has found that."""

    def __call__(self, *arguments: Any, **params: Any) -> Any:
        return self.function(*arguments, **{**self.params, **params})

    def bind(self, **params: Any) -> "JaxMethod":
        """The same method with values for its parameters."""
        return JaxMethod(self.function, {**self.params, **params}, self.formula)

    def _test(self, y: jax.Array, model: Model, key: jax.Array) -> Result:
        returned = self(y.T, model, key)
        nothing = jnp.full(y.shape[1], jnp.nan)
        if not isinstance(returned, Mapping) and jnp.ndim(returned) == 0:
            return Result(nothing, nothing, auc=jnp.asarray(returned, float))
        columns = returned if isinstance(returned, Mapping) else {"pvalue": returned}
        columns = {name: jnp.asarray(column) for name, column in columns.items()}
        shapes = {name: column.shape for name, column in columns.items()}
        if "pvalue" not in columns or set(shapes.values()) != {y.shape[1:]}:
            raise ValueError(f"it must return {y.shape[1]} p-values, and returned shapes {shapes}")
        if strange := columns.keys() - {"pvalue", "estimate", *_OWN}:
            raise ValueError(f"it returned {sorted(strange)}, which the referee would not judge")
        p = columns["pvalue"]
        return Result(
            jnp.where(p < 0, jnp.inf, jnp.log(p)),
            columns.get("estimate", nothing),
            **{name: columns.get(name) for name in _OWN},
        )

    @cached_property
    def _batched(self) -> DeviceMethod:
        function = inspect.unwrap(self.function)
        try:
            source = inspect.getsource(function)
        except OSError:  # typed at a prompt
            source = marshal.dumps(function.__code__).hex()
        name = with_params(function.__name__, self.params)
        description = inspect.getdoc(function) or "The user's JAX function."
        source += self.traced
        return DeviceMethod(
            name,
            description,
            self._test,
            finds_groups=None,
            formula=self.formula,
            source=source,
            takes_gaps=True,
            as_given=True,
        )

    @property
    def identity(self) -> Identity:
        return self._batched.identity

    def program(self, study: Study, level: float) -> str:
        y = jax.ShapeDtypeStruct((len(study.sheet), int(study.varying.sum())), jnp.float32)
        model = model_of(study, level, self.formula)
        try:
            return program(self._test, y, model, jax.random.key(0))
        except Exception as error:
            raise InputError(f"JAX cannot run {self.identity.name}: {error}") from error

    @contextmanager
    def prepare(self, study: Study, level: float) -> Iterator[Runner]:
        text = self.program(study, level)
        current = replace(self._batched, test=Revision(self._test, digest(text)))
        with current.prepare(study, level) as unchecked:
            runner = Validated(unchecked)
            yield _InTurn(runner) if on_cpu() and _LAPACK.search(text) else runner


def as_run_on(method: Method, study: Study, level: float) -> Method:
    """The method, with an identity that covers all that it computes on this study."""
    if not isinstance(method, JaxMethod):
        return method
    return replace(method, traced=digest(method.program(study, level)))


def jax_method(function: Callable[..., Any]) -> JaxMethod:
    """Make `function(y, design, key, **params)` a method that is batched on the device.

    `y` is one replicate's features by samples, and `design` is its `Model`. It returns one p-value
    per feature, or a dict with `pvalue` and any of `estimate`, `padj`, `called`, `ci_low` and
    `ci_high`. A classifier returns its AUC.
    """
    return JaxMethod(function)
