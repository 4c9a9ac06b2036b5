"""One result for all the strata of a study: from a method run on each, or on all of them pooled."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from calibrant.methods.batched import DeviceMethod
from calibrant.methods.condense import unit_sums
from calibrant.methods.protocol import Batch, Draws, Identity, Method, Result, Runner
from calibrant.methods.pseudobulk import pseudobulk
from calibrant.methods.sparse_draws import SparseDraw
from calibrant.study import Study
from calibrant.study.study import Stratum

_UNTESTED = {"log_p": np.nan, "estimate": np.nan, "kept": False, "padj": np.nan, "called": False}
"""What a result holds for a feature that is constant in a stratum."""


@dataclass(frozen=True, eq=False)
class Stacked(SparseDraw):
    """A draw of each stratum's cells."""

    strata: Sequence[Stratum]
    parts: Sequence[SparseDraw]

    def matrix(self) -> sparse.csc_array:
        order = np.argsort(np.concatenate([each.samples for each in self.strata]))
        rows = sparse.vstack([each.matrix().tocsr() for each in self.parts], format="csr")
        return rows[order].tocsc()


def widened(values: Any, features: NDArray[np.bool_], fill: float) -> jax.Array:
    """From a stratum's varying features to the whole study's."""
    return jnp.full((len(values), len(features)), fill).at[:, np.flatnonzero(features)].set(values)


@dataclass(frozen=True, eq=False)
class _Cut(SparseDraw):
    """Some cells of a draw of the whole study."""

    whole: SparseDraw
    samples: NDArray[np.intp]

    def matrix(self) -> sparse.csc_array:
        return self.whole.matrix()[self.samples].sorted_indices()


def _cells_in(draw: SparseDraw, stratum: Stratum, number: int) -> SparseDraw:
    if isinstance(draw, Stacked):
        return draw.parts[number]
    assert stratum.study.sparse
    return _Cut(stratum.study.sparse, draw, stratum.samples)


def _of_stratum(draws: Draws, study: Study, number: int) -> Draws:
    stratum, y = study.strata[number], draws.y
    if isinstance(y, tuple):
        y = tuple(_cells_in(each, stratum, number) for each in y)
    elif y is not None:
        y = y[:, *np.ix_(stratum.samples, stratum.features)]
    x = stratum.own_labels(study, np.asarray(draws.x)[:, stratum.samples])
    return Draws(jax.device_put(x), y, draws.key)


@dataclass(frozen=True)
class _Each:
    study: Study
    runners: Sequence[Runner]
    workers: None = None

    def __call__(self, draws: Draws, /) -> Batch:
        study, columns = self.study, {}
        batches = [run(_of_stratum(draws, study, at)) for at, run in enumerate(self.runners)]
        for name, fill in _UNTESTED.items():
            found = [getattr(each.result, name) for each in batches]
            if all(each is not None for each in found):
                parts = zip(found, study.strata, strict=True)
                columns[name] = jnp.hstack([widened(part, s.features, fill) for part, s in parts])
        errors = zip(*(each.errors for each in batches if each.errors), strict=True)
        return Batch(Result(**columns), tuple(next(filter(None, each), None) for each in errors))


@dataclass(frozen=True)
class PerStratum:
    """A method on the device for each stratum. Each makes its own list."""

    methods: Sequence[Method]

    @property
    def identity(self) -> Identity:
        return self.methods[0].identity

    @contextmanager
    def prepare(self, study: Study, level: float) -> Iterator[Runner]:
        with ExitStack() as stack:
            pairs = zip(self.methods, study.strata, strict=True)
            yield _Each(study, [stack.enter_context(m.prepare(s.study, level)) for m, s in pairs])


@dataclass(frozen=True)
class _Repeated:
    runner: Runner
    times: int
    workers: None = None

    def __call__(self, draws: Draws, /) -> Batch:
        result = self.runner(draws).result
        return Batch(jax.tree.map(lambda each: jnp.tile(each, self.times), result))


@dataclass(frozen=True)
class _Pooled(DeviceMethod):
    @contextmanager
    def prepare(self, study: Study, level: float) -> Iterator[Runner]:
        with super().prepare(study, level) as runner:
            yield _Repeated(runner, len(study.strata))


METHODS = (
    _Pooled(
        "pseudobulk-pooled",
        """Flawed: one pseudobulk over all the strata, whose result is reported for each. A change
        in their mix passes for a change within them.""",
        pseudobulk,
        by_unit=True,
        condenser=unit_sums,
        takes_gaps=True,
        needs="by",
    ),
)
