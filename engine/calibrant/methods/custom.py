"""A user's own JAX function as a method."""

import inspect
import marshal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp

from calibrant.core.edits import forget_edited
from calibrant.core.program import Revision, calls_lapack, constants, digest, program
from calibrant.device import on_cpu
from calibrant.errors import InputError
from calibrant.methods.batched import DeviceMethod, DeviceRunner, Model, model_of, with_params
from calibrant.methods.circular import require_no_results
from calibrant.methods.columns import result_of
from calibrant.methods.parameters import Annotation, Arrays, parameter
from calibrant.methods.protocol import Batch, Draws, Identity, Method, Result, Runner
from calibrant.methods.strata import PerStratum
from calibrant.methods.validation import Validated
from calibrant.study import Study
from calibrant.study.design import QUESTIONS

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


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _WithArrays(Model):
    """The model is the one argument that a batch shares, so the parameters travel in it."""

    arrays: dict[str, Any] = field(default_factory=dict)
    hypotheses: int = field(default=0, metadata={"static": True})
    """The length of a result."""


@dataclass(frozen=True, eq=False)
class JaxMethod:
    function: Callable[..., Any]
    params: Mapping[str, Any] = field(default_factory=dict)
    formula: str | None = None
    traced: str = ""
    """The hash of its program on one study, once `as_run_on` has found that."""

    def __call__(self, *arguments: Any, **params: Any) -> Any:
        """The function itself, as when another method calls it."""
        for name in self._arrays.keys() - params.keys():
            if isinstance(value := self.params[name], Annotation):
                raise InputError(
                    f"'{name}' is matched to the features only when Calibrant runs this method. "
                    f"Bind it to the method that calls this one, and pass it on as {name}=."
                )
            params[name] = jax.tree.map(jnp.asarray, value.values)
        return self.function(*arguments, **{**self.params, **params})

    def bind(self, **params: Any) -> "JaxMethod":
        """The same method with values for its parameters.

        A pandas Series or DataFrame is an annotation: the function gets an array, or a dict of
        them, in the order of the rows of `y`. An array is passed as it is. Both are copied now and
        are part of the method's hash, and other values of the same shape compile nothing. Any
        other value is a constant of the compiled program.
        """
        given = {name: parameter(name, value) for name, value in params.items()}
        return JaxMethod(self.function, {**self.params, **given}, self.formula)

    @property
    def _arrays(self) -> dict[str, Arrays]:
        return {name: each for name, each in self.params.items() if isinstance(each, Arrays)}

    def _test(self, y: jax.Array, model: _WithArrays, key: jax.Array) -> Result:
        return result_of(self(y.T, model, key, **model.arrays), model.hypotheses)

    @cached_property
    def _batched(self) -> DeviceMethod:
        function = inspect.unwrap(self.function)
        try:
            source = inspect.getsource(function)
        except OSError:  # typed at a prompt
            source = marshal.dumps(function.__code__).hex()
        name = with_params(function.__name__, self.params)
        description = inspect.getdoc(function) or "The user's JAX function."
        source += self.traced + "".join(each.sha256 for _, each in sorted(self._arrays.items()))
        return DeviceMethod(
            name,
            description,
            self._test,
            finds_groups=None,
            formula=self.formula,
            source=source,
            takes_gaps=True,
            as_given=True,
            answers=QUESTIONS,
        )

    @property
    def identity(self) -> Identity:
        return self._batched.identity

    def model(self, study: Study, level: float) -> Model:
        arrays = {name: jax.device_put(each.on(study)) for name, each in self._arrays.items()}
        plain = vars(model_of(study, level, self.formula))
        return _WithArrays(**plain, arrays=arrays, hypotheses=study.hypotheses.count)

    def program(self, study: Study, model: Model) -> str:
        y = jax.ShapeDtypeStruct((len(study.sheet), int(study.varying.sum())), jnp.float32)
        forget_edited(self.function, dict(self.params))
        try:
            return program(self._test, y, model, jax.random.key(0))
        except Exception as error:
            raise InputError(f"JAX cannot run {self.identity.name}: {error}") from error

    @contextmanager
    def prepare(self, study: Study, level: float) -> Iterator[Runner]:
        if study.strata:
            with PerStratum([self] * len(study.strata)).prepare(study, level) as each:
                yield each
            return
        model = self.model(study, level)
        text = self.program(study, model)
        require_no_results("An array that the method's code refers to", constants(text), study)
        current = replace(self._batched, test=Revision(self._test, digest(text)))
        with current.prepare(study, level) as unchecked:
            assert isinstance(unchecked, DeviceRunner)
            runner = Validated(replace(unchecked, model=model))
            yield _InTurn(runner) if on_cpu() and calls_lapack(text) else runner


def as_run_on(method: Method, study: Study, level: float) -> Method:
    """The method, with an identity that covers all that it computes on this study."""
    if not isinstance(method, JaxMethod):
        return method
    study = study.strata[0].study if study.strata else study
    return replace(method, traced=digest(method.program(study, method.model(study, level))))


def jax_method(function: Callable[..., Any]) -> JaxMethod:
    """Make `function(y, design, key, **params)` a method that is batched on the device.

    Args:
        function: `y` is one replicate's features by samples, and `design` is its `Model`. It
            returns one p-value per feature, or a dict with `pvalue` or `log_pvalue` and any of
            `estimate`, `padj`, `called`, `kept`, `ci_low` and `ci_high`, or `standard_error` and
            `df`. A classifier returns its AUC.

    `calibrant.steps` holds the steps of the built-in methods. The result's `bind` gives values
    to the parameters, which may be arrays or per-feature annotations.

    >>> import calibrant
    >>> from calibrant import steps
    >>> @calibrant.jax_method
    ... def ols(y, design, key):
    ...     fit = steps.linear_fit(steps.log_scale(y, design), design)
    ...     return steps.t_test(fit.estimate, fit.standard_error, fit.df)
    >>> sorted(ols(*steps.example(), None))
    ['df', 'estimate', 'log_pvalue', 'standard_error']
    """
    return JaxMethod(function)
