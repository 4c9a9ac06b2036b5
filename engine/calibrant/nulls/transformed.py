"""Counts in disguise: a matrix that is counts, scaled per sample and perhaps logged.

Sparse values of that kind, as scanpy and Seurat store them, have no scale on which their errors are
symmetric. So the counts are recovered, drawn as counts, and transformed again.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.methods.cluster import FEATURE_SPLIT
from calibrant.methods.protocol import Draws
from calibrant.nulls import signal
from calibrant.nulls.family import Family
from calibrant.nulls.relabel import Tie
from calibrant.study import Study

_LEAST_ZEROS = 0.05


class Transform(NamedTuple):
    """value = log(floor + per_read * count) / log_base, with one floor and step per sample."""

    floor: NDArray[np.float64]
    per_read: NDArray[np.float64]
    log_base: float
    """Zero if no log was taken."""
    total: float
    """What each sample was scaled to add up to. Zero if its scale does not follow its total."""


def _recovered(
    y: NDArray[np.float32], log_base: float
) -> tuple[NDArray[np.float64], Transform] | None:
    values = np.exp(y * log_base, dtype=np.float64) if log_base else y.astype(np.float64)
    floor = values.min(axis=1, keepdims=True)
    step = np.where(values > floor, values, np.inf).min(axis=1, keepdims=True) - floor
    if not np.isfinite(step).all():
        return None
    counts = (values - floor) / step
    few = counts[(counts > 1.5) & (counts < 30)]
    if len(few) < 20 or np.mean(np.abs(few - np.rint(few)) < 0.02) < 0.99:
        return None
    totals = (values - floor).sum(axis=1)
    total = float(totals.mean()) if np.ptp(totals) < 1e-3 * totals.mean() else 0.0
    return np.rint(counts), Transform(floor, step, log_base, total)


def counts_behind(study: Study) -> tuple[Study, Transform] | None:
    """The study as counts, if it is a transform of counts with many zeros."""
    if study.kind not in ("continuous", "intensities") or study.has_gaps or study.y.max() > 1e7:
        return None
    y = study.y
    if np.mean(y == y.min(axis=1, keepdims=True)) < max(_LEAST_ZEROS, 2 / y.shape[1]):
        return None
    bases = [0.0] if study.kind == "intensities" or y.max() > 45 else np.log([np.e, 2, 10])
    for log_base in bases:
        if _recovered(y[:8], log_base) and (found := _recovered(y, log_base)):
            data = study.data_with(found[0])
            data[~study.varying] = 0
            counted = replace(study, data=data, kind="counts")
            return (counted, found[1]) if (counted.varying == study.varying).all() else None
    return None


@jax.jit(static_argnums=(3, 4))
def _transformed(
    counts: jax.Array, floor: jax.Array, per_read: jax.Array, log_base: float, total: float
) -> jax.Array:
    if total:
        per_read = total / jnp.maximum(counts.sum(axis=-1, keepdims=True), 1)
    values = floor + per_read * counts
    return jnp.log(values) / log_base if log_base else values


class Transformed(Family):
    """The nulls of the counts. A planted effect has no one size on the matrix's scale."""

    def __init__(self, study: Study, counts: Family, transform: Transform) -> None:
        self.study, self._counts, self._transform = study, counts, transform
        self.claims = tuple(claim for claim in counts.claims if claim != "coverage")
        self.names, self.follows_sheet = counts.names, counts.follows_sheet
        self.reference = counts.reference if study.design.test else FEATURE_SPLIT
        self.noise_ratio, self.curved = counts.noise_ratio, counts.curved

    def operating(self, found: bool) -> signal.Name:
        return self._counts.operating(found)

    def correlated(self) -> Family | None:
        counts = self._counts.correlated()
        return counts and Transformed(self.study, counts, self._transform)

    def tie(self, tie: Tie) -> None:
        self._counts.tie(tie)

    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        draws, effects = self._counts.draw(null, planting, key, indices)
        return draws._replace(y=_transformed(draws.y, *self._transform)), effects

    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        how = "scaled and logged" if self._transform.log_base else "scaled"
        found = f"The matrix is counts that were {how}, so each draw is of counts, {how} alike."
        return [found, *self._counts.describe(names, planting)]
