"""Latent values of the samples within a unit, such as the cells of a donor."""

from dataclasses import replace

import numpy as np

from calibrant.nulls.posterior.detection import Detection
from calibrant.nulls.posterior.layout import blocks_of_features, joined, some_features
from calibrant.nulls.posterior.observed import Counted, Incomplete
from calibrant.numerics.types import Floats
from calibrant.study.units import Units


def log_shares(counts: Floats, units: Units, rng: np.random.Generator) -> Floats:
    """A draw of each sample's share of its unit's rate, for each feature."""
    depth, sizes = counts.sum(axis=1, keepdims=True), np.bincount(units.of_sample)[:, None]
    relative = depth / units.mean(depth)[units.of_sample]
    found = np.empty(counts.shape, np.float32)
    for block in blocks_of_features(*counts.shape):
        values = counts[:, block].astype(np.float64)
        rate = relative * (units.mean(values) + 0.1 / sizes)[units.of_sample]
        free = (1 - 1 / sizes)[units.of_sample]
        dispersion = ((values - rate) ** 2 - free * rate).sum(axis=0) / (free * rate**2).sum(axis=0)
        drawn = Counted(values, np.zeros(1)).latent(rng, np.log(rate), dispersion)
        found[:, block] = drawn - np.log(units.mean(np.exp(drawn)) * sizes)[units.of_sample]
    return found


def _fit(observed: Incomplete, units: Units, learning: bool) -> tuple[Incomplete, Floats, Floats]:
    """Each sample's unit mean, and each feature's variance within units."""
    mean = units.mean(observed.start)[units.of_sample]
    variance = observed.start.var(axis=0)
    variance += 0.1 * np.mean(variance) + 1e-12
    for turn in range(8):
        if learning and turn % 2:
            observed = observed.refitted(mean, np.broadcast_to(variance, mean.shape))
        residual, square, _, presence = observed.working(
            mean, np.broadcast_to(variance, mean.shape)
        )
        assert isinstance(presence, np.ndarray)
        weight = units.mean(presence)
        mean = mean + (units.mean(presence * residual) / weight)[units.of_sample]
        df = np.maximum(weight * np.bincount(units.of_sample)[:, None] - 1, 0).sum(axis=0)
        variance = (square.sum(axis=0) + 2 * np.median(variance)) / (df + 2)
    return observed, mean, np.broadcast_to(variance, mean.shape)


def completed(
    values: Floats, own_limits: bool, units: Units, rng: np.random.Generator
) -> tuple[Floats, Detection | None]:
    """The values with a draw in each gap, and how to make gaps like the real ones."""
    some = some_features(Incomplete(values).abundance, len(values))
    learnt = _fit(Incomplete(values[:, some].astype(np.float64), None, own_limits), units, True)[0]
    found, detections = np.empty_like(values), []
    for block in (blocks := blocks_of_features(*values.shape)):
        observed = replace(learnt, values=values[:, block].astype(np.float64))
        _, mean, variance = _fit(observed, units, False)
        found[:, block] = observed.latent(rng, mean, variance)
        detections.append(observed.gaps_like(mean, variance))
    return found, joined(detections, blocks)
