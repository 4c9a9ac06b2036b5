"""A simulation study whose functions JAX can trace: batched, and reduced where it is computed."""

import re
from collections.abc import Callable, Iterator
from math import ceil, prod
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from calibrant import device as devices
from calibrant.core.blocks import pairs, reduce_block
from calibrant.core.cache import ReplicateCache
from calibrant.core.functions import (
    Column,
    Params,
    SimulationStudy,
    outcome_type,
    replicate_keys,
    require_in_range,
)
from calibrant.core.host_guards import watching_generators
from calibrant.core.intervals import Moments
from calibrant.core.program import Revision, calls_lapack, digest, program
from calibrant.core.replicates import Driver, Reader, Replicates, Scored
from calibrant.numerics.types import Floats

_BLOCK_VALUES, _LARGEST_BLOCK = 2**18, 1024
"""A block's largest array should stay in a core's cache."""
_CPU_BATCH, _ACCELERATOR_BATCH = 16, 1024
"""The most blocks in a batch."""


class UntraceableError(Exception):
    """The study must run on the host."""


def pure_program(function: Callable[..., Any], *arguments: Any) -> str:
    """The text of what `function` computes. Raises UntraceableError if JAX cannot stand in for it.

    Random numbers that are not JAX's would be traced as constants, the same in every replicate.
    """
    try:
        with watching_generators() as used:
            text, again = program(function, *arguments), program(function, *arguments)
            drew = used()
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise UntraceableError(f"{type(error).__name__}: {cause}") from error
    if text != again or drew:
        raise UntraceableError("it draws random numbers on the host, or calls back into Python")
    return text


def require_keyed(study: SimulationStudy, key: jax.Array, params: Params) -> None:
    """A simulator that JAX can trace, but that leaves its key unused, is no JAX simulator."""
    traced = jax.make_jaxpr(lambda key: study.draw(key, params)[0])(key).jaxpr
    if not any(traced.invars[0] is used for step in traced.eqns for used in step.invars):
        raise UntraceableError(f"'{study.simulator.name}' does not use its key")


def _holds_nan(tree: Any) -> jax.Array:
    leaves = [leaf for leaf in jax.tree.leaves(tree) if not isinstance(leaf, str)]
    return jnp.array([False, *(jnp.isnan(jnp.asarray(leaf)).any() for leaf in leaves)]).any()


def _largest_array(text: str) -> int:
    shapes = re.findall(r"tensor<((?:\d+x)+)", text)
    return max([1, *(prod(map(int, shape[:-1].split("x"))) for shape in set(shapes))])


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


class Compiled:
    """The study with its `static` parameters fixed. The others are arguments of its programs."""

    def __init__(
        self, study: SimulationStudy, static: Params, traced: Params, key: jax.Array
    ) -> None:
        """Raises UntraceableError."""
        self.study, self._static = study, static
        self.columns: tuple[Column, ...] = ()
        """Found by tracing."""
        text = pure_program(self._one, key, np.uint32(0), traced)
        require_keyed(study, key, {**static, **traced})
        self.identity, self.calls_lapack = digest(text), calls_lapack(text)
        self.largest_array = _largest_array(text)
        self.replicates, self.blocks = (
            devices.batch_program()(Revision(each, self.identity).__call__)
            for each in (self._replicates, self._blocks)
        )

    def _one(self, key: jax.Array, index: jax.Array, traced: Params) -> tuple[jax.Array, jax.Array]:
        """Each method's values, which are NaN if its result holds one, and if the truth does."""
        study, params, rows = self.study, {**self._static, **traced}, list[jax.Array]()
        keys = replicate_keys(key, index)
        data, truth = study.draw(keys[0], params)
        for method in study.methods:
            # Arrays cannot be changed, but a list or a dict of them can: each method gets its own.
            result = method(params, jax.tree.map(lambda leaf: leaf, data), key=keys[1])
            if result is None:
                raise TypeError(f"'{method.name}' returned None")
            measured = [jnp.asarray(score(params, result, truth)) for score in study.scorers]
            columns = study.columns(measured)
            if rows and [each.name for each in columns] != [each.name for each in self.columns]:
                raise TypeError("a measure's shape differs between the methods")
            self.columns = columns
            row = jnp.concatenate([value.ravel().astype(float) for value in measured])
            rows.append(jnp.where(_holds_nan(result), jnp.nan, row))
        return jnp.stack(rows), _holds_nan(truth)

    def _replicates(self, key: jax.Array, indices: jax.Array, traced: Params) -> Any:
        """The replicates lie along the last axis, where a CPU sums fastest."""
        with jax.default_matmul_precision("highest"):
            return jax.vmap(self._one, (None, 0, None), -1)(key, indices, traced)

    def _blocks(self, key: jax.Array, indices: jax.Array, total: jax.Array, traced: Params) -> Any:
        def block(indices: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
            values, no_truth = self._replicates(key, indices, traced)
            values = jnp.where(indices < total, values, jnp.nan)
            ends = jnp.stack([jnp.nanmin(values, axis=-1), jnp.nanmax(values, axis=-1)])
            return reduce_block(values), ends, (no_truth & (indices < total)).any()

        return devices.over_rows(block, indices)


class OnDevice:
    """One cell of a study: a compiled program, with the values of its other parameters."""

    def __init__(self, compiled: Compiled, traced: Params, key: jax.Array, device: Any) -> None:
        self._compiled, self._traced, self._key, self._device = compiled, traced, key, device
        self.columns, self.place = compiled.columns, devices.describe(device)
        self.errors: dict[str, str] = {}
        """Always empty: a traced method cannot raise."""
        fitting = max(_BLOCK_VALUES // compiled.largest_array, 1)
        self._block = min(_power_of_two(fitting), _LARGEST_BLOCK)

    def _reader(
        self,
        work: Callable[[int, int], Scored],
        dtype: np.dtype[Any],
        batch: int,
        block: int,
        saving: tuple[Path, object] | None,
    ) -> Reader:
        """Its outcomes are of `block` replicates each."""
        compiled, cache = self._compiled, None
        room = devices.memory(self._device) // (64 * compiled.largest_array * block)
        alone = compiled.calls_lapack and self._device.platform == "cpu"
        driver = Driver(self._device, max(min(batch, room), 1), 0 if alone else room)
        if saving:
            values = {name: np.asarray(value).tobytes() for name, value in self._traced.items()}
            key = jax.random.key_data(self._key).tolist()
            terms = saving[1], compiled.identity, sorted(values.items()), key, block
            cache = ReplicateCache(saving[0], terms, dtype)
        return Reader(Replicates(driver, work, dtype), cache)

    def _require_sound(self, values: Floats, no_truth: Any) -> None:
        if no_truth.any():
            raise self._compiled.study.no_truth()
        require_in_range(self.columns, values)

    def replicates(self, saving: tuple[Path, object] | None) -> Reader:
        """Each replicate's values. `saving` is a folder for them, and what else they depend on."""
        dtype = outcome_type(len(self._compiled.study.methods), len(self.columns))

        def work(first: int, size: int) -> Scored:
            indices, seen = np.arange(first, first + size, dtype=np.uint32), np.zeros(size, dtype)
            done = self._compiled.replicates(self._key, indices, self._traced)
            values, no_truth = jax.device_get(done)
            seen["values"] = np.moveaxis(values, -1, 0)
            seen["failed"] = np.isnan(values).any(axis=(0, 1))
            self._require_sound(seen["values"], no_truth)
            return Scored(seen, None)

        return self._reader(work, dtype, min(self._block, 256), 1, saving)

    def blocks(
        self, total: int, saving: tuple[Path, object] | None
    ) -> Iterator[tuple[int, Floats]]:
        """The first `total` replicates, in pieces: how many are done, and the new blocks."""
        block, methods = min(self._block, _power_of_two(total)), len(self._compiled.study.methods)
        shape = len(Moments._fields), methods + len(pairs(methods)), len(self.columns)
        # A traced method fails alike on every try, so no block is marked to be run again.
        dtype = np.dtype([("failed", "<f8"), ("moments", "<f8", shape)])

        def work(first: int, size: int) -> Scored:
            indices = np.arange(first * block, (first + size) * block, dtype=np.uint32)
            arguments = self._key, indices.reshape(size, block), np.uint32(total), self._traced
            seen = np.zeros(size, dtype)
            seen["moments"], ends, no_truth = jax.device_get(self._compiled.blocks(*arguments))
            self._require_sound(ends, no_truth)
            return Scored(seen, None)

        count, on_cpu = ceil(total / block), self._device.platform == "cpu"
        shares = 8 * devices.cores() if on_cpu else len(devices.alike(self._device))
        batch = min(ceil(count / shares), _CPU_BATCH if on_cpu else _ACCELERATOR_BATCH)
        # The last block is cut at `total`, so another total must not find it in the cache.
        reader = self._reader(work, dtype, batch, block, saving and (saving[0], (saving[1], total)))
        for piece in reader.pieces(count):
            yield min(reader.taken * block, total), piece["moments"]
