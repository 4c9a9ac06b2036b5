"""Measures every speed target, and prints a Markdown table for the CPU and one for a GPU.

    python -m benchmarks.speed [--device cpu|gpu] [--rows voom permute-128] [--limit SECONDS]

Each row runs in a fresh process with no compiled programs, and its peers right after it.
"""

import argparse
import json
import platform
import re
import sys
from collections.abc import Iterator
from importlib import import_module, metadata
from pathlib import Path

import psutil

from benchmarks import process
from benchmarks.targets import SECONDS, Goal, Row, rows

_MARK = "figures: "
_COLD = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
_DESCRIBE = "import sys; from calibrant.device import *; print(describe(choose(sys.argv[1])))"


def measure(trial: str, kind: str, terms: str) -> None:
    """In the child."""
    import jax

    from calibrant import device

    module, function = trial.split(".")
    jax.config.update("jax_default_device", device.choose(kind))
    figures = getattr(import_module(f"benchmarks.{module}"), function)(**json.loads(terms))
    print(f"\n{_MARK}{json.dumps(figures)}", flush=True)


def _number(value: float) -> str:
    if value >= 1e5:
        return re.sub(r"e\+0?", "e", f"{value:.1e}")
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _amount(value: float, unit: str) -> str:
    return f"{_number(value)}{unit if unit.startswith('/') else f' {unit}'}"


def cells(row: Row, goal: Goal, figures: dict[str, float]) -> list[str]:
    """A ratio above one is always in Calibrant's favour."""
    ours, sign = figures[f"{goal.part}ours"], -1 if row.unit == SECONDS else 1
    peer = ratio = target = outcome = ""
    if goal.peer and goal.target:
        peer, target, outcome = f"{goal.peer}: not installed", f"{goal.target:.3g}", "unknown"
        if theirs := figures.get(goal.peer):
            times = (ours / theirs) ** sign
            peer, ratio = f"{goal.peer}: {_amount(theirs, row.unit)}", _number(times)
            outcome = "met" if times >= goal.target else "**missed**"
    elif goal.target:
        target = _amount(goal.target, row.unit)
        outcome = "met" if (ours / goal.target) ** sign >= 1 else "**missed**"
    costs = f"{figures[f'{goal.part}compiling']:.1f}", f"{figures[f'{goal.part}peak']:.2f}"
    work = f"{row.work}: {goal.note}" if goal.note else row.work
    return [work, _amount(ours, row.unit), peer, ratio, target, outcome, *costs]


def lines(row: Row, kind: str, limit: float) -> Iterator[list[str]]:
    child = "import sys; from benchmarks.speed import measure; measure(*sys.argv[1:])"
    command = sys.executable, "-c", child, row.trial, kind, json.dumps(row.terms)
    ran = process.run(command, limit, _COLD)
    if found := re.search(f"^{_MARK}(.*)$", ran.output, re.MULTILINE):
        yield from (cells(row, goal, json.loads(found[1])) for goal in row.goals)
        return
    print(f"{row.name}:\n{ran.output[-3000:]}", file=sys.stderr)
    why = f"stopped at {limit:g} s" if ran.status is None else "failed"
    yield [row.work, why, "", "", "", "**not measured**", "", ""]


def machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    present = {each.name.lower(): each.version for each in metadata.distributions()}
    wanted = "jax", "numpy", "nilearn", "edgepython", "illico", "torch"
    versions = ", ".join(f"{name} {present[name]}" for name in wanted if name in present)
    memory = psutil.virtual_memory().total / 2**30
    host = f"{named[1] if named else platform.machine()} with {memory:.0f} GiB"
    return f"{host}; Python {platform.python_version()}, {versions}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], help="default: each that is present")
    parser.add_argument("--rows", nargs="+", default=[""], help="the starts of rows' names")
    parser.add_argument("--limit", type=float, default=300, help="seconds for each row")
    parser.add_argument("--toy", action="store_true", help="tiny sizes, GPU rows on a CPU too")
    given = parser.parse_args()
    names = dict.fromkeys(row.name for gpu in (False, True) for row in rows(gpu, False))
    if not all(any(name.startswith(start) for name in names) for start in given.rows):
        parser.error(f"the rows are: {' '.join(names)}")
    unmeasured = False
    for column in [given.device] if given.device else ["cpu", "gpu"]:
        for kind in [column, "cpu"][: 1 + given.toy]:
            if not (probe := process.run([sys.executable, "-c", _DESCRIBE, kind], 120)).status:
                break
        if probe.status != 0:
            print(f"JAX finds no {column.upper()} here, so its targets are not measured.")
            unmeasured |= given.device is not None
            continue
        print(f"{column.upper()} targets, on {probe.last_line}. {machine()}.")
        print("Toy sizes: the figures mean nothing.\n" if given.toy else "")
        print("| Work | Calibrant | Peer | Ratio | Target | Outcome | Compiling, s | Peak GiB |")
        print("| --- | --: | --- | --: | --: | --- | --: | --: |", flush=True)
        for row in rows(column == "gpu", given.toy):
            if row.name.startswith(tuple(given.rows)):
                for line in lines(row, kind, given.limit):
                    print(f"| {' | '.join(line)} |", flush=True)
                    unmeasured |= "**not measured**" in line
        print()
    sys.exit(int(unmeasured))


if __name__ == "__main__":
    main()
