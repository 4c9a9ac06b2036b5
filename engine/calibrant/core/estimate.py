"""The mean of each measure of each method in one cell, over a fixed number of shared draws."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from calibrant.core.blocks import RunningMoments, pairs
from calibrant.core.cells import Runnable
from calibrant.core.intervals import Moments


class Mean(NamedTuple):
    method: str
    versus: str | None
    """For a paired difference, the method whose value is subtracted."""
    measure: str
    mean: float
    se: float
    low: float
    high: float
    failed: int
    """How many replicates gave no value, and are left out."""


def estimate_cell(
    cell: Runnable,
    methods: Sequence[str],
    replicates: int,
    saving: tuple[Path, object] | None,
    watch: Callable[[int], None],
) -> list[Mean]:
    """`watch` is told how many replicates are done."""
    running = RunningMoments()
    for done, blocks in cell.blocks(replicates, saving):
        running.add(blocks)
        watch(done)

    def mean(method: str, versus: str | None, name: str, moments: Moments, rate: bool) -> Mean:
        interval, failed = (
            moments.wilson() if rate else moments.student(),
            replicates - moments.size,
        )
        ends = interval.low, interval.high
        return Mean(method, versus, name, moments.mean, moments.standard_error, *ends, failed)

    series: list[tuple[str, str | None]] = [(name, None) for name in methods]
    series += [(methods[a], methods[b]) for a, b in pairs(len(methods))]
    return [
        mean(method, versus, column.name, running.moments(row, at), column.is_rate and not versus)
        for row, (method, versus) in enumerate(series)
        for at, column in enumerate(cell.columns)
    ]
