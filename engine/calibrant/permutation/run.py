"""The permutation test: batches of relabellings in, p-values out."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import cycle
from math import ceil, exp, log
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.core.functions import name_of
from calibrant.device import alike, current, memory, on_cpu
from calibrant.errors import InputError, unknown
from calibrant.evidence.multiplicity import adjust
from calibrant.nulls.relabel import blocks_of, labellings, log_labellings
from calibrant.permutation import custom, gaps, kernel, ranks
from calibrant.permutation.observed import Posed, observe, posed
from calibrant.permutation.scheme import Scheme, scheme_of
from calibrant.study import Study

LEVEL = 0.05
"""The level that the notes speak of. No p-value depends on it."""

MOST = 10**9

STATISTICS = {"t": (scheme_of, observe), "wilcoxon": (ranks.scheme_of, ranks.observe)}

_NAMES = {
    ("t", True): "F",
    ("wilcoxon", False): "Wilcoxon's z",
    ("wilcoxon", True): "Kruskal and Wallis's H",
}
"""By the statistic that was asked for, and whether the test is joint."""

_INEXACT = {
    "threshold": "its null allows small effects, under which labels are not exchangeable",
    "sets": "a relabelling removes every gene's effect, and a competitive null keeps them",
    "event": "a relabelling also unties the features from censoring, which its null does not",
}
"""The questions that no relabelling answers exactly, and why."""

_TILE = {"cpu": (1024, 1024), "accelerator": (2**17, 2048)}
"""Relabellings by features in one product: within a CPU's cache, or 1 GiB. An accelerator takes
many relabellings, since drawing them costs a step per unit however many there are."""


@dataclass(frozen=True, eq=False)
class Permuted:
    """What `permute` found: each feature's permutation p-values."""

    table: pd.DataFrame
    """By feature, or by part and feature for several contrasts: estimate, statistic, pvalue, padj
    and pvalue_maxt. NaN means not tested."""
    permutations: int
    """How many were drawn; or, if `enumerated`, how many labellings exist, the real one too.
    For several contrasts, the most that any has."""
    enumerated: bool
    smallest_pvalue: float
    """The p-value that a perfect effect would get."""
    notes: tuple[str, ...]
    provenance: dict[str, object] = field(default_factory=dict)
    """The study, seed, device and versions."""


def _require_whole(name: str, value: int, least: int, most: int) -> None:
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


class _Counted(NamedTuple):
    """The test of one contrast, or of one joint hypothesis."""

    columns: NDArray[np.float64]
    """Varying features by estimate, statistic, p-value and max-T."""
    total: int
    enumerated: bool
    smallest: float


def _extent(scheme: Scheme, permutations: int) -> tuple[int, bool]:
    """How many relabellings are used, and whether those are all that there are."""
    existing = log_labellings(scheme.movers)
    enumerated = existing < log(permutations + 1.5)
    return round(exp(existing)) if enumerated else int(permutations), enumerated


def _tile(total: int, scheme: Scheme, features: int, products: int) -> tuple[int, int]:
    """Rows and columns of one product, of which a batch holds `products` at once.

    Few shapes occur, so compiled programs are reused.
    """
    rows, columns = _TILE["cpu" if on_cpu() else "accelerator"]
    labels = 2**25 if on_cpu() or memory(current()) < 2**34 else 2**27
    each = len(scheme.units) if scheme.columns is None else scheme.columns.size
    rows = min(rows, max(labels >> (each - 1).bit_length(), 8)) >> (products - 1).bit_length()
    rows = min(max(rows, 1), 1 << (total - 1).bit_length())
    return rows, 16 * ceil(features / ceil(features / columns) / 16)


def _batches(
    scheme: Scheme, test: Posed, total: int, rows: int, seed: int | None
) -> Iterator[tuple[int, kernel.Tally]]:
    """Random relabellings; or, without a seed, each labelling once.

    They are dealt to the local devices in turn, and each works a batch ahead of the host.
    """
    movers = scheme.movers
    starts, fixed = range(0, total, rows), (movers.x, blocks_of(movers), test.problem)
    copies = [jax.device_put(fixed, device) for device in alike(current())[: len(starts)]]
    ahead: deque[tuple[int, kernel.Tally]] = deque()
    for start, (x, blocks, problem) in zip(starts, cycle(copies)):
        labels = (
            labellings(movers, np.arange(start, start + rows))
            if seed is None
            else kernel.draw(np.uint32(seed), np.uint32(start), x, blocks, rows, scheme.binary)
        )
        used = min(rows, total - start)
        ahead.append((used, test.tally(labels, used, problem, scheme.binary)))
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


def _test(
    study: Study,
    scheme: Scheme,
    statistic: str | custom.Statistic,
    extent: tuple[int, bool],
    seed: int,
    report: Callable[[int], object],
) -> _Counted:
    (total, enumerated), features = extent, int(study.varying.sum())
    products = len(scheme.triangle) ** 2 if study.has_gaps else 1
    if callable(statistic):  # it is given all the features at once
        products = ceil(features / _TILE["cpu" if on_cpu() else "accelerator"][1])
    rows, width = _tile(total, scheme, features, products)
    fit = STATISTICS["t" if callable(statistic) else statistic][1]
    test = (
        gaps.pose(study, scheme, width)
        if study.has_gaps
        else posed(fit(study, scheme, width), scheme)
    )
    if study.design.joint:
        test = test._replace(estimate=np.abs(test.estimate), statistic=test.statistic**2)
    if callable(statistic):
        test = custom.pose(statistic, study, scheme, test.estimate)
    if (untested := np.isinf(test.thresholds)).all():
        raise InputError("The design explains every feature in full, so there is nothing to test.")
    own, anywhere, perfect = _count(
        _batches(scheme, test, total, rows, None if enumerated else seed),
        test.thresholds,
        scheme.scale - scheme.size * kernel.rounding(len(scheme.units)),
        report,
    )

    real = 0 if enumerated else 1  # the real labelling counts once, whether or not it was listed
    reached = np.maximum(np.stack([own, anywhere]) + real, 1)
    pvalue, maxt = np.where(untested, np.nan, reached / (total + real))
    smallest = min((perfect + real) / (total + real), float(np.nanmin(pvalue)))
    columns = np.c_[test.estimate, test.statistic, pvalue, maxt][:features]
    return _Counted(columns, total, enumerated, smallest)


def _scheme_notes(study: Study, schemes: list[Scheme], tests: list[_Counted]) -> Iterator[str]:
    """A note that holds for only some of the contrasts names them."""
    holders: dict[str, list[str]] = {}
    for name, scheme, test in zip(study.design.contrast or [""], schemes, tests, strict=True):
        listed = f"The design allows {test.total:,} labellings, and each was used once."
        for note in (*scheme.notes, *[listed] * test.enumerated):
            holders.setdefault(note, []).append(name)
    for note, names in holders.items():
        yield note if len(names) == len(tests) else f"For {', '.join(names)}: {note}"


def _notes(pvalue: pd.Series, best: _Counted, contrasts: int) -> Iterator[str]:
    if untested := int(pvalue.isna().sum()):
        yield (
            "Not tested, being constant, seldom seen or fixed by the design: "
            f"{untested:,} of the {'rows' if contrasts > 1 else 'features'}."
        )
    smallest = best.smallest
    repeating = best.enumerated or smallest * best.total > 5
    cure = "more independent units" if repeating else "more permutations"
    if contrasts > 1:
        yield (
            "Each contrast is tested by moving its own two levels. padj is over all contrasts, and "
            f"pvalue_maxt is each one's max-T times {contrasts}."
        )
    if smallest <= LEVEL < contrasts * smallest:
        yield f"So pvalue_maxt cannot be below {contrasts * smallest:.3g}. That needs {cure}."
    if smallest > LEVEL:
        yield (
            f"No p-value can be below {smallest:.3g}, so the level {LEVEL} cannot be reached. "
            f"That needs {cure}."
        )
    elif (needed := ceil(smallest * pvalue.count() / LEVEL)) > max(1, (pvalue <= smallest).sum()):
        yield (
            f"No p-value can be below {smallest:.3g}, so padj reaches {LEVEL} only for a list of "
            f"at least {needed:,} features. A shorter list needs "
            f"{'pvalue_maxt, or ' * (contrasts * smallest <= LEVEL)}{cure}."
        )


def permute(
    study: Study,
    permutations: int = 9999,
    seed: int = 0,
    progress: Callable[[int, int], object] | None = None,
    *,
    statistic: str | custom.Statistic = "t",
) -> Permuted:
    """Two-sided permutation p-values of each feature's `statistic`, alone and against the maximum.

    Each of several contrasts is relabelled on its own, since its null says nothing of the other
    levels, and Bonferroni's bound joins their maxima. `progress(done, total)` is called after each
    batch.
    """
    _require_whole("The number of permutations", permutations, 1, MOST)
    _require_whole("The seed", seed, 0, 2**32 - 1)
    design = study.design
    for question in _INEXACT.keys() & design.questions:
        raise InputError(
            f"Permuting cannot answer --{question} exactly: {_INEXACT[question]}. "
            "Run `calibrant check` on a method that does."
        )
    if callable(statistic):
        plan, name = custom.scheme_of, f"the absolute value of {name_of(statistic)}"
    elif isinstance(statistic, str) and statistic in STATISTICS:
        plan, name = STATISTICS[statistic][0], _NAMES.get((statistic, design.joint), "")
    elif statistic in ("f", "F"):
        raise InputError("F is the default statistic of --joint. Give that, and no --statistic.")
    else:
        raise unknown("statistic", str(statistic), [*STATISTICS, "FILE.py:NAME"])
    parts = study.pairwise if design.contrast else (study,)
    schemes = [plan(part) for part in parts]
    extents = [_extent(scheme, permutations) for scheme in schemes]
    tests: list[_Counted] = []

    def report(done: int) -> None:
        if progress:
            progress(done + sum(test.total for test in tests), sum(n for n, _ in extents))

    for part, scheme, extent in zip(parts, schemes, extents, strict=True):
        tests.append(_test(part, scheme, statistic, extent, seed, report))

    estimate, size, pvalue, maxt = np.vstack([test.columns for test in tests]).T
    hypotheses, names = study.hypotheses, ["estimate", "statistic", "pvalue", "padj", "pvalue_maxt"]
    columns = np.full((len(hypotheses.index), 5), np.nan)
    maxt = np.minimum(len(tests) * maxt, 1)
    columns[hypotheses.testable] = np.c_[estimate, size, pvalue, adjust(pvalue), maxt]
    table = pd.DataFrame(columns, index=hypotheses.index, columns=names)
    best = min(tests, key=lambda test: test.smallest)
    notes = (
        *[f"The statistic is {name}."] * bool(name),
        *_scheme_notes(study, schemes, tests),
        *_notes(table["pvalue"], best, len(tests)),
    )
    most, enumerated = max(test.total for test in tests), all(test.enumerated for test in tests)
    return Permuted(table, most, enumerated, best.smallest, notes)
