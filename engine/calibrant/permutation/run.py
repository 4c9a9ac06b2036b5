"""The permutation test: batches of relabellings in, p-values out."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import cycle
from math import ceil, exp, log
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.device import alike, current, memory, on_cpu
from calibrant.errors import InputError, unknown
from calibrant.evidence.multiplicity import adjust
from calibrant.nulls.relabel import blocks_of, labellings, log_labellings
from calibrant.permutation import gaps, kernel, ranks
from calibrant.permutation.observed import Observed, observe
from calibrant.permutation.scheme import Scheme, scheme_of
from calibrant.study import Study

LEVEL = 0.05
"""The level that the notes speak of. No p-value depends on it."""

MOST = 10**9

STATISTICS = {"t": (scheme_of, observe), "wilcoxon": (ranks.scheme_of, ranks.observe)}

_TILE = {"cpu": (1024, 1024), "accelerator": (2**17, 2048)}
"""Relabellings by features in one product: within a CPU's cache, or 1 GiB. An accelerator takes
many relabellings, since drawing them costs a step per unit however many there are."""


@dataclass(frozen=True, eq=False)
class Permuted:
    table: pd.DataFrame
    """By feature: estimate, statistic, pvalue, padj and pvalue_maxt. NaN means not tested."""
    permutations: int
    """How many were drawn; or, if `enumerated`, how many labellings exist, the real one too."""
    enumerated: bool
    smallest_pvalue: float
    """The p-value that a perfect effect would get."""
    notes: tuple[str, ...]
    provenance: dict[str, object] = field(default_factory=dict)
    """The study, seed, device and versions."""


def _require_whole(name: str, value: int, least: int, most: int) -> None:
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


def _tile(total: int, scheme: Scheme, features: int) -> tuple[int, int]:
    """Rows and columns of one product. Few shapes occur, so compiled programs are reused."""
    rows, columns = _TILE["cpu" if on_cpu() else "accelerator"]
    labels = 2**25 if on_cpu() or memory(current()) < 2**34 else 2**27
    each = len(scheme.units) if scheme.columns is None else scheme.columns.size
    rows = min(rows, 1 << (total - 1).bit_length(), max(labels >> (each - 1).bit_length(), 8))
    return rows, 16 * ceil(features / ceil(features / columns) / 16)


def _pose(
    observed: Observed, scheme: Scheme
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], kernel.Problem]:
    """Each feature's estimate, statistic and threshold, and what `kernel.tally` needs."""
    estimate, size, correlation, magnified = map(np.ravel, jax.device_get(observed[:4]))
    # A product within rounding error of the real one ties.
    error = scheme.size * (kernel.rounding(len(scheme.units)) + 2.0**-21 * magnified)
    thresholds = np.where(np.isnan(correlation), np.inf, scheme.scale * np.abs(correlation) - error)
    tiled = thresholds.reshape(observed.estimate.shape)
    fixed = tiled, scheme.basis, scheme.direction, scheme.columns, scheme.weights
    problem = kernel.Problem(observed.residuals, *jax.device_put(fixed))
    return estimate / scheme.length, size, thresholds, problem


def _batches(
    scheme: Scheme, problem: kernel.Problem | gaps.Problem, total: int, rows: int, seed: int | None
) -> Iterator[tuple[int, kernel.Tally]]:
    """Random relabellings; or, without a seed, each labelling once.

    They are dealt to the local devices in turn, and each works a batch ahead of the host.
    """
    starts, fixed = range(0, total, rows), (scheme.units.x, blocks_of(scheme.units), problem)
    copies = [jax.device_put(fixed, device) for device in alike(current())[: len(starts)]]
    ahead: deque[tuple[int, kernel.Tally]] = deque()
    tally = gaps.tally if isinstance(problem, gaps.Problem) else kernel.tally
    for start, (x, blocks, problem) in zip(starts, cycle(copies)):
        labels = (
            labellings(scheme.units, np.arange(start, start + rows))
            if seed is None
            else kernel.draw(np.uint32(seed), np.uint32(start), x, blocks, rows, scheme.binary)
        )
        used = min(rows, total - start)
        ahead.append((used, tally(labels, used, problem, scheme.binary)))
        if len(ahead) > len(copies):
            yield ahead.popleft()
    yield from ahead


def _count(
    batches: Iterator[tuple[int, kernel.Tally]],
    thresholds: NDArray[np.float32],
    perfect: float,
    report: Callable[[int], object],
) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
    """How many relabellings reach each feature's threshold there, or anywhere; and `perfect`."""
    order = np.argsort(thresholds)
    ascending = thresholds[order]
    own, anywhere = np.zeros((2, 2, len(order)), np.int64)
    done = like_real = 0
    for used, pending in batches:
        tally = jax.device_get(pending)
        for row, maxima in enumerate(tally.maxima):
            own[row] += np.minimum(tally.exceeded[row].astype(np.int64), used)
            anywhere[row] += used - np.searchsorted(np.sort(maxima[:used]), ascending)
        like_real += int((tally.likeness[:used] >= perfect).sum())
        done += used
        report(done)
    return own.max(axis=0), anywhere.max(axis=0)[np.argsort(order)], like_real


def _notes(pvalue: pd.Series, total: int, enumerated: bool, smallest: float) -> Iterator[str]:
    if untested := int(pvalue.isna().sum()):
        yield (
            "Not tested, being constant, seldom seen or fixed by the design: "
            f"{untested:,} of the features."
        )
    if enumerated:
        yield f"The design allows {total:,} labellings, and each was used once."
    repeating = enumerated or smallest * total > 5
    cure = "more independent units" if repeating else "more permutations"
    if smallest > LEVEL:
        yield (
            f"No p-value can be below {smallest:.3g}, so the level {LEVEL} cannot be reached. "
            f"That needs {cure}."
        )
    elif (needed := ceil(smallest * pvalue.count() / LEVEL)) > max(1, (pvalue <= smallest).sum()):
        yield (
            f"No p-value can be below {smallest:.3g}, so padj reaches {LEVEL} only for a list of "
            f"at least {needed:,} features. A shorter list needs pvalue_maxt, or {cure}."
        )


def permute(
    study: Study,
    permutations: int = 9999,
    seed: int = 0,
    progress: Callable[[int, int], object] | None = None,
    *,
    statistic: str = "t",
) -> Permuted:
    """Two-sided permutation p-values of each feature's `statistic`, alone and against the maximum.

    `progress(done, total)` is called after each batch.
    """
    _require_whole("The number of permutations", permutations, 1, MOST)
    _require_whole("The seed", seed, 0, 2**32 - 1)
    if statistic not in STATISTICS:
        raise unknown("statistic", statistic, STATISTICS)
    plan, fit = STATISTICS[statistic]
    scheme = plan(study)
    units, features = scheme.units, int(study.varying.sum())
    existing = log_labellings(units)
    enumerated = existing < log(permutations + 1.5)
    total = round(exp(existing)) if enumerated else int(permutations)
    rows, width = _tile(total, scheme, features)
    posed = (
        gaps.pose(study, scheme, width)
        if study.has_gaps
        else _pose(fit(study, scheme, width), scheme)
    )
    estimate, size, thresholds, problem = posed
    if (untested := np.isinf(thresholds)).all():
        raise InputError("The design explains every feature in full, so there is nothing to test.")
    own, anywhere, perfect = _count(
        _batches(scheme, problem, total, rows, None if enumerated else seed),
        thresholds,
        scheme.scale - scheme.size * kernel.rounding(len(units)),
        lambda done: progress and progress(done, total),
    )

    real = 0 if enumerated else 1  # the real labelling counts once, whether or not it was listed
    pvalue, maxt = np.where(untested, np.nan, (np.stack([own, anywhere]) + real) / (total + real))
    columns = np.full((len(study.data), 5), np.nan)
    results = np.c_[estimate, size, pvalue, adjust(pvalue), maxt]
    columns[study.varying] = results[:features]
    names = ["estimate", "statistic", "pvalue", "padj", "pvalue_maxt"]
    table = pd.DataFrame(columns, index=study.data.index.rename("feature"), columns=names)
    smallest = min((perfect + real) / (total + real), float(np.nanmin(pvalue)))
    notes = (*scheme.notes, *_notes(table["pvalue"], total, enumerated, smallest))
    return Permuted(table, total, enumerated, smallest, notes)
