"""A simulation study with functions that JAX cannot trace, run a replicate at a time."""

import hashlib
import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import cache, lru_cache, partial
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from calibrant import device as devices
from calibrant.core.blocks import reduce_block
from calibrant.core.cache import ReplicateCache
from calibrant.core.functions import (
    KEY_KIND,
    Function,
    Params,
    SimulationStudy,
    outcome_type,
    replicate_keys,
    require_in_range,
)
from calibrant.core.host_guards import (
    arrays_in,
    holds_nan,
    own_generators,
    own_global_randomness,
    private,
)
from calibrant.core.on_device import UntraceableError, pure_program, require_keyed
from calibrant.core.program import Revision
from calibrant.core.replicates import Driver, Reader, Replicates, Scored
from calibrant.core.team import JOB_SECONDS, JobResult, Jobs, Team
from calibrant.errors import InputError
from calibrant.numerics.types import Floats

BLOCK = 32
"""Replicates in a block. A method that raises on all of the first block is taken to be broken."""
_TO_VARY = 1000
_KEEPS_STATE = (
    "The functions keep state between replicates, such as a generator or a list, so they need one "
    "process. Take random numbers from the argument `rng`."
)


Library = Literal["numpy", "jax"]


class _Style(NamedTuple):
    """Whose arrays a method is given, and whose source of random numbers."""

    data: Library
    key: Library


def _said(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


class OnHost:
    """One cell of a study. Which library each function wants is found by trying it."""

    def __init__(
        self,
        study: SimulationStudy,
        params: Params,
        key: jax.Array,
        device: Any,
        fingerprint: Callable[[object], str],
    ) -> None:
        """`fingerprint` hashes a function or a value, with all the code that it reaches."""
        self._study, self._params, self._key, self._device = study, params, key, device
        self._fingerprint, self._words = fingerprint, jax.random.key_data(key).tolist()
        self._jobs: Jobs | None = None
        self.place = "the host"
        self.errors: dict[str, str] = {}
        """By method, the text of the first exception that it raised."""
        self.broken: list[str] = []
        """The methods that raised on every one of the first replicates."""
        self.columns = study.columns([np.zeros(())] * len(study.measures))
        with own_global_randomness() as self._seed:
            self._draws = self._simulator()
            first = cache(lambda index: self._draws(index, 1)[0])
            self._styles = [self._style_of(method, first) for method in study.methods]
            self._witness = self._unrounded(first(0)[0])
        self._first = self.piece(range(1)).outcomes.tobytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self._study, self._params, self._words, self._fingerprint)

    def _unrounded(self, data: Any) -> str:
        """A hash of the first replicate's data and results, which show more than a loss does."""
        seen, digest = [data], hashlib.sha256()
        for method, style in zip(self._study.methods, self._styles, strict=True):
            with suppress(Exception):  # as it does in every process, and `piece` records it
                seen.append(self._result(method, style, data, 0))
        for each in seen:
            with suppress(TypeError):
                for array in (array for array in arrays_in(each) if not array.dtype.hasobject):
                    digest.update(np.asarray(array).tobytes())
        return digest.hexdigest()

    def _state(self) -> object:
        """Hashes of the functions and the parameters, and of all that they reach."""
        code = [self._fingerprint(each.function) for each in self._study.functions]
        return code, [(n, self._fingerprint(self._params[n])) for n in sorted(self._params)]

    def opener(self, exact: bool) -> Callable[[], Callable[[range], JobResult]]:
        """For another process to call. If `exact`, it must get the numbers that this one does."""
        expected = (self._witness, self._first) if exact else None
        return partial(self._opened, expected, np.geterr(), warnings.filters[:] if exact else [])

    def _opened(
        self, expected: object, floating: Any, filters: Any
    ) -> Callable[[range], JobResult]:
        generators = own_generators()
        unused = generators()

        def piece(indices: range) -> JobResult:
            # A warning that is an error fails a run, so it must be one here too.
            with np.errstate(**floating), warnings.catch_warnings():
                warnings.filters = [*filters, *warnings.filters]
                done = self.piece(indices)
            # A rare branch may first use one at any time. The caller then does the jobs itself.
            if generators() != unused:
                raise InputError(_KEEPS_STATE)
            return done

        # Each copy of a generator gives the same numbers, so replicates would not be independent.
        before = self._state()
        if piece(range(1)).seconds < JOB_SECONDS:
            piece(range(BLOCK))
        if self._state() != before:
            raise InputError(_KEEPS_STATE)
        if expected not in (None, (self._witness, self._first)):
            raise InputError("The first replicate has other values in another process.")
        return piece

    @contextmanager
    def served_by(self, team: Team) -> Iterator[None]:
        self._jobs = Jobs(self.piece, team, BLOCK)
        try:
            yield
        finally:
            self._jobs.close()

    def _own_params(self) -> Params:
        return {name: private(value) for name, value in self._params.items()}

    def _source(self, library: Library, index: int, stage: int) -> Any:
        """The random numbers of a replicate's simulator (stage 0), or of its methods (1)."""
        if library == "jax":
            return replicate_keys(self._key, index)[stage]
        return np.random.default_rng([*self._words, index, stage])

    def _draw_each(self, library: Library, first: int, size: int) -> list[Any]:
        draws = []
        for index in range(first, first + size):
            self._seed([*self._words, index, 2])
            drawn = self._study.draw(self._source(library, index, 0), self._own_params())
            draws.append(tuple(map(private, drawn)))  # it may fill the same array again
        return draws

    def _batched_simulator(self) -> Callable[[int, int], list[Any]]:
        """Raises UntraceableError unless the simulator is JAX's."""

        def draw(key: jax.Array, index: jax.Array) -> Any:
            return self._study.draw(replicate_keys(key, index)[0], self._params)

        pure_program(draw, self._key, np.uint32(0))
        require_keyed(self._study, self._key, self._params)
        batched = jax.jit(Revision(jax.vmap(draw, (None, 0))))

        @lru_cache(maxsize=1)
        def block(number: int) -> Any:
            indices = np.arange(number * BLOCK, (number + 1) * BLOCK, dtype=np.uint32)
            return jax.device_get(batched(self._key, indices))

        def draws(first: int, size: int) -> list[Any]:
            places = (divmod(index, BLOCK) for index in range(first, first + size))
            return [jax.tree.map(itemgetter(at), block(number)) for number, at in places]

        return draws

    def _simulator(self) -> Callable[[int, int], list[Any]]:
        with suppress(UntraceableError):
            return self._batched_simulator()
        name, causes = self._study.simulator.name, {}
        for library, given in (("numpy", "a NumPy generator"), ("jax", "a JAX key")):
            draws = partial(self._draw_each, library)  # type: ignore[arg-type]
            try:
                once, again = draws(0, 2), draws(0, 2)
            except InputError:
                raise
            except Exception as error:
                causes[given] = error
                continue
            if pickle.dumps(once) != pickle.dumps(again):
                raise InputError(
                    f"'{name}' gives other draws each time, so no result could be reproduced. Keep "
                    "no state in it, and change no outside array. In Python, take its random "
                    "numbers from its first argument, which is a NumPy generator."
                )
            if all(pickle.dumps(draws(at, 1)) == pickle.dumps(once[:1]) for at in range(_TO_VARY)):
                raise InputError(
                    f"'{name}' gives the same draw in each of {_TO_VARY:,} replicates. Set no "
                    "seed inside it. In Python, take its random numbers from its first argument."
                )
            return draws
        tries = "".join(f"\nGiven {given}: {_said(error)}" for given, error in causes.items())
        raise InputError(f"The simulator '{name}' cannot be run.{tries}") from causes["a JAX key"]

    def _result(self, method: Function, style: _Style, data: Any, index: int) -> Any:
        data = jax.device_put(data) if style.data == "jax" else deepcopy(data)
        self._seed([*self._words, index, 3])
        key = self._source(style.key, index, 1) if method.random else None
        result = method(self._own_params(), data, key=key)
        if result is None:
            raise TypeError("it returned None")
        return result

    def _style_of(self, method: Function, draw: Callable[[int], Any]) -> _Style:
        """The first style in which it runs on any of the first replicates. Sets `columns` too."""
        styles = [_Style("numpy", "numpy"), _Style("numpy", "jax"), _Style("jax", "jax")]
        said: dict[_Style, str] = {}
        for style in styles if method.random else styles[::2]:
            for index in range(BLOCK):
                data, truth = draw(index)
                try:
                    result = self._result(method, style, data, index)
                except Exception as error:
                    said.setdefault(style, _said(error))
                    continue
                if not self._failed(method, result):
                    self.columns = self._study.columns(self._measured(result, truth))
                    return style
            if style not in said:  # it runs, and gives NaN
                return style
        self.broken.append(method.name)
        self.errors[method.name] = "\n".join(dict.fromkeys(said.values()))
        return styles[0]

    def _failed(self, method: Function, result: Any) -> bool:
        try:
            return holds_nan(result)
        except TypeError as error:
            raise InputError(
                f"'{method.name}' returned {error}, in which a NaN could hide. Return the numbers "
                "that the measures need: alone, or in a tuple, a dict or an array."
            ) from error

    def _measured(self, result: Any, truth: Any) -> list[Any]:
        measured = []
        for score in self._study.scorers:
            try:
                found = score(self._own_params(), private(result), private(truth))
                # A labelled measure is averaged label by label, in whatever order they come.
                value = np.asarray(found.sort_index() if hasattr(found, "sort_index") else found)
                if value.dtype.kind not in "biuf":
                    raise TypeError(f"it must give numbers, not {value!r}")
            except Exception as error:
                raise InputError(f"The measure '{score.name}' fails: {_said(error)}") from error
            measured.append(value)
        return measured

    def _row(self, method: Function, style: _Style, drawn: Any, index: int) -> Floats | float:
        try:
            result = self._result(method, style, drawn[0], index)
        except Exception as error:
            self.errors.setdefault(method.name, _said(error))
            return np.nan
        if self._failed(method, result):
            return np.nan
        row = np.concatenate([value.ravel() for value in self._measured(result, drawn[1])])
        if len(row) != len(self.columns):
            raise InputError("A measure's shape differs between runs. Give it one fixed shape.")
        return row

    def piece(self, indices: range) -> JobResult:
        first, size, began = indices.start, len(indices), time.perf_counter()
        methods = list(zip(self._study.methods, self._styles, strict=True))
        seen = np.zeros(size, outcome_type(len(methods), len(self.columns)))
        with own_global_randomness() as self._seed:
            for at, drawn in enumerate(self._draws(first, size)):
                with suppress(TypeError):  # a truth may be any object, such as a distribution
                    if holds_nan(drawn[1]):
                        raise self._study.no_truth()
                for place, (method, style) in enumerate(methods):
                    seen["values"][at, place] = self._row(method, style, drawn, first + at)
        seen["failed"] = np.isnan(seen["values"]).any(axis=(1, 2))
        require_in_range(self.columns, seen["values"])
        return JobResult(seen, dict(self.errors), time.perf_counter() - began)

    def _work(self, total: int, first: int, _: int) -> Scored:
        assert self._jobs
        pieces = list(self._jobs.pieces(first, total))
        for piece in pieces:
            self.errors = piece.errors | self.errors
        return Scored(np.concatenate([piece.outcomes for piece in pieces]), None)

    def replicates(self, saving: tuple[Path, object] | None, total: int = 2**32) -> Reader:
        """Each replicate's values. `saving` is a folder for them, and what else they depend on."""
        dtype, saved = outcome_type(len(self._study.methods), len(self.columns)), None
        if saving:
            # The first replicate vouches for what a hash cannot see, such as the files they load.
            terms = saving[1], self._state(), self._words, self._first
            saved = ReplicateCache(saving[0], terms, dtype)
        driver, work = Driver(self._device, BLOCK, BLOCK), partial(self._work, total)
        return Reader(Replicates(driver, work, dtype, BLOCK), saved)

    def blocks(
        self, total: int, saving: tuple[Path, object] | None
    ) -> Iterator[tuple[int, Floats]]:
        """The first `total` replicates, in pieces: how many are done, and the new blocks."""
        for name in self.broken:
            raise InputError(
                f"'{name}' fails on each of the first {BLOCK} replicates.\n{self.errors[name]}"
            )
        reader = self.replicates(saving, total)
        for piece in reader.pieces(total):
            values = np.moveaxis(piece["values"], 0, -1)
            with np.errstate(invalid="ignore"):
                blocks = [
                    reduce_block(values[..., at : at + BLOCK]) for at in range(0, len(piece), BLOCK)
                ]
            yield reader.taken, np.stack(blocks)


def _arrived(
    study: SimulationStudy, params: Params, words: list[int], fingerprint: Callable[[object], str]
) -> OnHost:
    """A cell, in another process."""
    device = devices.choose("cpu")
    key = jax.random.wrap_key_data(jax.device_put(np.array(words, np.uint32)), impl=KEY_KIND)
    return OnHost(study, params, key, device, fingerprint)
