"""Running a method on altered copies of the real study, to see what its result depends on."""

from dataclasses import dataclass, replace
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.methods.protocol import Draws, Result, Runner
from calibrant.methods.sparse_draws import Thinned
from calibrant.referee.settings import Settings
from calibrant.referee.stream import real_draws
from calibrant.study import Study
from calibrant.study.covariates import Matrix
from calibrant.study.logs import shifted
from calibrant.study.sparse import SparseTable

CHANGE = 0.01
"""By how much a twin differs from the real study."""

Copy = NDArray[np.float32] | Thinned
"""A matrix in the form of one draw. For genotypes, whose draws are traits, a trait."""


def _thinned(table: SparseTable, part: NDArray[np.intp], log_kept: Matrix, seed: int) -> Thinned:
    sums = jnp.asarray(table.sums(table.counts, part))
    kept = jnp.asarray(np.broadcast_to(log_kept, sums.shape), jnp.float32)
    return Thinned(table, part, sums, kept, jax.random.key(seed))


def twin(study: Study, seed: int) -> Copy:
    """The study, changed by so little that no honest result changes much."""
    random = np.random.default_rng(seed)
    if study.kind == "genotypes":
        return study.x + random.normal(0, CHANGE * study.x.std(), len(study.x)).astype(np.float32)
    if study.sparse:
        whole = np.zeros(len(study.sheet), np.intp)
        return _thinned(study.sparse, whole, np.log1p([[-CHANGE]]), seed)
    y = study.y.astype(np.float64)
    if study.kind == "counts":
        return (y - random.binomial(y.astype(np.int64), CHANGE)).astype(np.float32)
    # A factor that depends on the value alone, so that zeros, signs and ties stay.
    spread, size = np.nanstd(y, axis=0) + 1e-30, np.sqrt(np.nanmean(y**2, axis=0))
    factor = CHANGE * spread / size * np.sin(1e3 * y / spread + random.uniform(0, 7, len(size)))
    ends = np.nanmin(y), np.nanmax(y)  # a floor or a ceiling, which a method may look for
    return np.where(np.isin(y, ends), y, np.clip(y * (1 + factor), *ends)).astype(np.float32)


def with_features_moved(study: Study, order: NDArray[np.intp]) -> Copy:
    """Each varying feature keeps its id, and gets the values of the one that `order` names."""
    if not (table := study.sparse):
        return study.y[:, order]
    columns = np.arange(len(table))
    columns[table.varying] = columns[table.varying][order]
    moved = replace(table, counts=table.counts[:, columns])
    return _thinned(moved, np.zeros(len(study.sheet), np.intp), np.zeros((1, 1)), 0)


def with_samples_lowered(study: Study, samples: NDArray[np.bool_], by: Matrix) -> Copy:
    """In these samples, each feature falls by its own amount, in logs."""
    if study.sparse:
        return _thinned(study.sparse, samples.astype(np.intp), np.outer([0, -1], by), 0)
    return shifted(study, study.y, -np.outer(samples, by))


@dataclass(frozen=True)
class Copies:
    """A prepared method, run with the labels and the random key of its run on the real data."""

    study: Study
    settings: Settings
    runner: Runner
    batch: int
    """The size that a method on the device was compiled for."""

    def runs(self, copy: Copy, count: int = 1) -> list[Result | str]:
        """Its results, or the texts of its failures."""
        size = count if self.runner.workers else self.batch
        real = real_draws(self.study, self.settings, size)
        key = real.key[np.zeros(size, int)]
        if isinstance(copy, Thinned):
            draws = Draws(real.x, (copy,) * size, key)
        elif self.study.kind == "genotypes":
            draws = Draws(jax.device_put(np.tile(copy, (size, 1))), None, key)
        else:
            draws = Draws(real.x, jnp.broadcast_to(copy, (size, *copy.shape)), key)
        batch = self.runner(draws)
        results, errors = jax.device_get(batch.result), batch.errors or [None] * size
        return [
            error or jax.tree.map(itemgetter(index), results)
            for index, error in enumerate(errors[:count])
        ]

    def result(self, copy: Copy) -> Result | None:
        (run,) = self.runs(copy)
        return None if isinstance(run, str) else run
