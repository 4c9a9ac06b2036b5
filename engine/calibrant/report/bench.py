"""The wording of a benchmark, and its tables in the terminal."""

from collections.abc import Iterator
from math import isnan
from typing import Any

import pandas as pd
from rich.console import Group, RenderableType

from calibrant.core.gate import TOLERANCE
from calibrant.core.intervals import Estimate
from calibrant.grids.result import Bench
from calibrant.referee.hypothesis import null_hypothesis
from calibrant.report import power, terminal, words

AXES = {"size": "Size", "effect": "Effect", "level": "Level"}
_UNSET = {"size": "all", "effect": "matched"}
_PARTS = (
    " A family of contrasts promises its rate over all parts together, and a list for each stratum "
    "promises its own."
)


def measures(bench: Bench) -> dict[str, str]:
    error = words.loss(bench.claim)
    return {"error": error, "power": "Power", "bias": "Bias", "coverage": "Coverage"}


def value(axis: str, number: Any) -> str:
    return _UNSET[axis] if pd.isna(number) else f"{number:g}"


def inflated(table: pd.DataFrame) -> pd.Series:
    return table["error_low"] > TOLERANCE * table["level"]


def swept(rows: pd.DataFrame) -> list[str]:
    return [axis for axis in AXES if rows[axis].nunique(dropna=False) > 1]


def setting(rows: pd.DataFrame, axes: list[str]) -> str:
    """The values that the rows share on these axes."""
    return ", ".join(f"{axis} {value(axis, rows[axis].iloc[0])}" for axis in axes)


def sections(bench: Bench) -> Iterator[tuple[str, pd.DataFrame]]:
    """The title and the rows of each scenario under each of its nulls, and of each part."""
    table = bench.table.assign(part=bench.table.get("part", ""))
    divided = set(table.loc[table["part"] != "", "scenario"])
    for (scenario, null, part), rows in table.groupby(["scenario", "null", "part"], sort=False):
        where = f", {part or 'all parts together'}" * (scenario in divided)
        fixed = setting(rows, [axis for axis in AXES if axis not in swept(rows)])
        yield f"{scenario}, {words.null(null)}{where}" + (f" ({fixed})" if fixed else ""), rows


def _cells(bench: Bench) -> pd.DataFrame:
    """The rows of whole cells. A cell's is `marked` if it or any of its parts is inflated."""
    table = bench.table
    whole = table["part"] == "" if "part" in table else table["replicates"] > 0
    return table.assign(marked=inflated(table).groupby(whole.cumsum()).transform("any"))[whole]


def headline(bench: Bench) -> str:
    table = _cells(bench)
    methods, scenarios = (words.counted(table[n].nunique(), n) for n in ("method", "scenario"))
    cells, replicates = words.counted(len(table), "cell"), f"{bench.replicates:,} replicates"
    return f"{methods} in {scenarios}: {cells} of {replicates}."


def cautions(bench: Bench) -> Iterator[str]:
    for name, rows in _cells(bench).groupby("method", sort=False):
        if count := int(rows["marked"].sum()):
            yield (
                f"{name}: the {words.loss(bench.claim).lower()} is above {TOLERANCE:g} times the "
                f"level in {count:,} of {words.counted(len(rows), 'cell')}, marked *. Its power "
                "there is bought with false discoveries."
            )
        if failed := int(rows["failed"].sum()):
            runs = f"{failed:,} of {rows['replicates'].sum():,} replicates"
            yield f"{name}: {runs} failed, and found nothing.\n{bench.failures[name]}"
    skipped = ((each.method, each.scenario, each.reason) for each in bench.skipped)
    for method, scenario, reason in dict.fromkeys(skipped):
        yield f"{method} is left out of {scenario}: {reason}"


def draws(bench: Bench, scenario: str) -> str:
    """How a scenario's draws were made: each sentence once, and with its size if it needs one."""
    sizes = [each for each in bench.scenarios if each.scenario == scenario]
    lines = (
        line
        if all(line in other.draws for other in sizes)
        else f"Size {value('size', each.size)}: {line}"
        for each in sizes
        for line in each.draws
    )
    design = sizes[0].study.design
    judged = null_hypothesis(design)
    tested = f"Tested: {words.contrast(design)}."
    tested += judged and f" The null hypothesis is that {judged}."
    return " ".join([tested, *dict.fromkeys(lines)])


def _figure(row: Any, name: str, interval: bool) -> str:
    found = Estimate(*(getattr(row, name + end) for end in ("", "_low", "_high")))
    if name != "bias" or isnan(found.estimate):
        return power.rate(found) if interval else words.rate(found.estimate)
    return f"{found.estimate:+.3f}" + (f" ({found.low:.3f} to {found.high:.3f})" * interval)


def table(bench: Bench, rows: pd.DataFrame, brief: bool = False) -> list[list[str]]:
    """The headings, and then each cell. If `brief`, only the error rate has its interval."""
    axes, names = swept(rows), measures(bench) | ({"error": "Error rate"} if brief else {})
    lines = [["Method", *(AXES[axis] for axis in axes), *names.values()]]
    for row, marked in zip(rows.itertuples(), inflated(rows), strict=True):
        error, *others = (_figure(row, name, name == "error" or not brief) for name in names)
        places = (value(axis, getattr(row, axis)) for axis in axes)
        lines.append([row.method, *places, "* " * marked + error, *others])
    return lines


def legend(bench: Bench) -> str:
    return (
        f"The error rate is the {words.loss(bench.claim).lower()}, and power is the share of the "
        "planted effects found. Bias is how far estimates overstate the size of the planted "
        "effects, in log2 for counts. Coverage is the share of those effects that lie within the "
        "method's interval; a script gives the same interval at every level. Size is in units per "
        "group. The intervals shown are 95%, and cover Monte Carlo error only."
    ) + _PARTS * ("part" in bench.table)


def render(bench: Bench) -> RenderableType:
    parts: list[RenderableType] = [terminal.text(headline(bench), "bold")]
    for title, rows in sections(bench):
        headings, *lines = table(bench, rows, brief=True)
        grid = terminal.columns(headings[:1], headings[1:])
        for line in lines:
            grid.add_row(*map(terminal.text, line))
        parts += ["", terminal.text(title, "bold"), grid]
    parts += ["", *(terminal.text(f"Caution: {line}", "yellow") for line in cautions(bench))]
    reused = f" {words.counted(bench.reused, 'cell')} came from earlier runs." * bool(bench.reused)
    return Group(*parts, terminal.text(legend(bench) + reused, "dim"))
