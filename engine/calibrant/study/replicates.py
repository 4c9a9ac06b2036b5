"""Finding technical replicates in the data: samples that are copies of one source."""

import numpy as np
from numpy.typing import NDArray

from calibrant.study.residuals import UnitModel

_LARGEST_SET = 24
_GAP = 1.5
"""How much farther, in squared distance, the nearest outsider is than any member of a set. That is
a correlation of a third between the members."""
_FEWEST_FEATURES = 100


def _neighbours(model: UnitModel, count: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Each unit's nearest others, and their squared distances over those of independent units."""
    basis = np.linalg.qr(model.matrix)[0]
    residuals = model.fit.residuals / model.fit.deviation
    lengths, free = (residuals**2).sum(axis=1), 1 - (basis**2).sum(axis=1)
    places, distances = [], []
    for rows in np.array_split(np.arange(len(basis)), -(-len(basis) // 512)):
        seen = lengths[rows, None] + lengths - 2 * residuals[rows] @ residuals.T
        expected = free[rows, None] + free + 2 * basis[rows] @ basis.T
        ratio = np.divide(seen, expected, np.full(seen.shape, np.inf), where=expected > 1e-6)
        ratio[np.arange(len(rows)), rows] = np.inf
        near = np.argpartition(ratio, count - 1, axis=1)[:, :count]
        order = np.argsort(np.take_along_axis(ratio, near, axis=1), axis=1)
        places.append(np.take_along_axis(near, order, axis=1))
        distances.append(np.take_along_axis(ratio, places[-1], axis=1))
    return np.vstack(places), np.vstack(distances)


def tight_sets(model: UnitModel) -> list[list[int]]:
    """Sets of units with one value of the tested variable, far closer together than to any other.

    Empty unless such sets make up the study. A lone close pair, or a group less its outlier, is
    common among independent samples.
    """
    units = model.units
    if model.df < 2 or model.residuals.shape[1] < _FEWEST_FEATURES:
        return []
    places, distances = _neighbours(model, min(_LARGEST_SET, len(units) - 1))
    alike = (units.x[places] == units.x[:, None]) & units.compared[places]
    with np.errstate(invalid="ignore"):
        gaps = distances[:, 1:] / np.maximum(distances[:, :-1], 1e-9)
    inside = np.logical_and.accumulate(alike, axis=1)[:, :-1] & np.isfinite(gaps) & (gaps > _GAP)
    # The largest set wins, since two runs of one library are closer still than two libraries.
    named = {
        unit: frozenset([unit, *places[unit, : np.flatnonzero(inside[unit])[-1] + 1].tolist()])
        for unit in np.flatnonzero(units.compared & inside.any(axis=1)).tolist()
    }
    sets = sorted(
        sorted(members)
        for members in set(named.values())
        if all(named.get(unit) == members for unit in members)
    )
    covered = sum(map(len, sets)) / units.compared.sum()
    return sets if len(sets) >= 4 and covered >= 0.5 else []


def counting_noise_only(model: UnitModel) -> bool:
    """Whether features with many reads vary no more than counting makes them.

    Even cultures of one cell line differ by 5% or more, which at 300 reads adds three quarters to
    the variance.
    """
    if model.study.kind != "counts" or model.df < 2:
        return False
    counts = model.counts(model.well_measured)
    deep = counts.min(axis=0) >= 300
    if deep.sum() < _FEWEST_FEATURES // 2:
        return False
    free = 1 - (np.linalg.qr(model.matrix)[0] ** 2).sum(axis=1)
    ratios = (model.fit.residuals[:, deep] ** 2).sum(axis=0) / (free @ (1 / counts[:, deep]))
    return bool(np.mean(np.minimum(ratios, 10)) < 1.4)
