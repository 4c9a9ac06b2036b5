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


def _of_stratum(draws: Draws, study: Study, number: int) -> Draws:
    stratum, y = study.strata[number], draws.y
    if isinstance(y, tuple):
        y = tuple(each.parts[number] for each in y if isinstance(each, Stacked))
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
        columns = []
        for number, (stratum, run) in enumerate(zip(self.study.strata, self.runners, strict=True)):
            found = run(_of_stratum(draws, self.study, number)).result
            columns.append([widened(each, stratum.features, jnp.nan) for each in found[:2]])
        log_p, estimate = (jnp.hstack(each) for each in zip(*columns, strict=True))
        return Batch(Result(log_p, estimate))


@dataclass(frozen=True)
class PerStratum:
    """The p-values of a built-in for each stratum, on the draws of a `Strata`."""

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
        """A fault: one pseudobulk over all the strata, whose result is reported for each. A change
        in their mix passes for a change within them.""",
        pseudobulk,
        by_unit=True,
        condenser=unit_sums,
        takes_gaps=True,
        needs="by",
    ),
)
