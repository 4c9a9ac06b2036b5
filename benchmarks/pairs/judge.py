"""The referee's verdicts on one pair, beside its true rates."""

import argparse
import os
import warnings
from collections import Counter
from importlib import import_module
from itertools import product
from multiprocessing.queues import SimpleQueue
from typing import NamedTuple

import numpy as np

import calibrant
from benchmarks.pairs.pair import Rates, true_rates


class Row(NamedTuple):
    name: str
    rates: Rates
    measured: np.ndarray
    """The same two rates in the hardest null, averaged over the judged studies."""
    outcomes: Counter

    def __str__(self) -> str:
        rates = (", ".join(f"{rate:.3f}" for rate in each) for each in (self.rates, self.measured))
        said = "; ".join(f"{count} {outcome}" for outcome, count in self.outcomes.items())
        return f"| {self.name} | {self.rates.truth} | {' | '.join(rates)} | {said} |"


def take_cores(free: SimpleQueue) -> None:
    """Each job keeps to its own cores, or the threads of their linear algebra would fight."""
    os.sched_setaffinity(0, free.get())


def _hardest(verdict: calibrant.Verdict, name: str) -> float:
    return max((each.estimate for each in verdict.checks if each.name == name), default=np.nan)


def judge(given: argparse.Namespace, number: int) -> Row:
    warnings.simplefilter("ignore", RuntimeWarning)
    pair, outcomes, measured = import_module(given.module).PAIRS[number], Counter(), []
    for index, method in product(range(given.judged), filter(None, [pair.method, pair.built_in])):
        data, samples, _ = pair.study(np.random.default_rng([0, index]))
        workers = None if method is pair.built_in else 1
        options = {"method": method, "workers": workers, "quiet": True, **pair.options}
        try:
            verdict = calibrant.check(data, samples, **options)
        except calibrant.InputError as error:
            outcomes[f"REFUSED {error}"] += 1
            continue
        blocking = (finding.code for finding in verdict.findings if finding.blocking)
        form = [f"(`{method}`)"] if method is pair.built_in else []
        outcomes[" ".join([verdict.verdict, *blocking, *form])] += 1
        measured.append([_hardest(verdict, name) for name in ("pvalue", "fdr")])
    mean = np.nanmean(measured or [[np.nan, np.nan]], axis=0)
    return Row(pair.name, true_rates(pair, given.studies), mean, outcomes)
