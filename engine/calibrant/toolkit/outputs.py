"""Showing results, and writing them to a folder. `calibrant.report.record` reads them back."""

from rich.console import RenderableType

from calibrant.findings import hidden_factor
from calibrant.grids.result import Bench
from calibrant.permutation import Permuted
from calibrant.referee.comparison import Comparison
from calibrant.referee.power import Power
from calibrant.referee.verdict import Verdict
from calibrant.report import bench, power, record, terminal
from calibrant.report.progress import progress_bar
from calibrant.report.terminal import text
from calibrant.report.writer import EVIDENCE, PAGE, RECORDS, encoded, out_of, publish, write

__all__ = [
    "EVIDENCE",
    "PAGE",
    "RECORDS",
    "TABLES",
    "encoded",
    "out_of",
    "progress_bar",
    "publish",
    "render",
    "text",
    "write",
]

TABLES = (record.RESULTS, hidden_factor.FILE)
"""The tables that can stand beside a verdict."""


def render(result: Verdict | Comparison | Permuted | Power | Bench) -> RenderableType:
    """A result as the command shows it, for a `rich` console."""
    if isinstance(result, Power):
        return power.render(result)
    return bench.render(result) if isinstance(result, Bench) else terminal.render(result)
