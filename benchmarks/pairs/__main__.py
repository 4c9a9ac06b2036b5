"""Is the referee right where nothing looks like its own model?   python -m benchmarks.pairs SET

`unlike` was written alongside the nulls, and `first` to `third` by models that had not seen them.
A pair's true rates come from fresh studies, and `calibrant.check` then judges other ones.
"""

import argparse
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context

from benchmarks.pairs.judge import judge, take_cores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set")
    parser.add_argument("--judged", type=int, default=1, help="studies to judge per pair")
    parser.add_argument("--studies", type=int, help="studies for the true rates")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the pairs' names")
    given = parser.parse_args()
    given.module = f"benchmarks.pairs.{given.set}"
    names = [pair.name for pair in import_module(given.module).PAIRS]
    numbers = [at for at, name in enumerate(names) if any(part in name for part in given.only)]
    print("| Study and method | Truth | True rates | Measured | Verdicts |\n" + "| --- " * 5 + "|")
    tally = {truth: Counter() for truth in ("sound", "flawed", "between")}
    context = get_context("spawn")
    free, cores = context.SimpleQueue(), sorted(os.sched_getaffinity(0))
    for job in range(given.jobs):
        free.put(cores[job :: given.jobs] or cores)
    with ProcessPoolExecutor(given.jobs, context, take_cores, (free,)) as pool:
        for row in pool.map(partial(judge, given), numbers):
            print(row, flush=True)
            tally[row.rates.truth].update(each.split()[0] for each in row.outcomes.elements())
    for truth, verdicts in tally.items():
        print(f"\n{truth.capitalize()}: {dict(verdicts)}")


if __name__ == "__main__":
    main()
