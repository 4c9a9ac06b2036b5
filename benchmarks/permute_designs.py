"""Measures the error rates of `permute` for F, several contrasts and group by time.

    python -m benchmarks.permute_designs [--studies 200]

Each study is simulated afresh in NumPy. Beside some stands a scheme that people use and that fails.
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.stats import binomtest

from calibrant.permutation import permute
from calibrant.study import Design, load

FEATURES, PERMUTATIONS = 200, 499


class Simulated(NamedTuple):
    y: Any
    sheet: pd.DataFrame
    design: Design
    null_part: str = ""
    """For several contrasts, the one that has no effect."""


def _dummies(*columns: Any) -> Any:
    return np.hstack([pd.get_dummies(column).to_numpy(float) for column in columns])


def _effects(rng: np.random.Generator, column: Any) -> Any:
    levels = _dummies(column)
    return 2 * rng.standard_normal((FEATURES, levels.shape[1])) @ levels.T


def over_time(
    rng: np.random.Generator, groups: str, times: int, gaps: float = 0, dose: bool = False
) -> Simulated:
    """Subjects, groups and times all differ. Errors are a skewed random walk from each subject."""
    rows = [(f"p{at}", each, f"t{time}") for at, each in enumerate(groups) for time in range(times)]
    sheet = pd.DataFrame(rows, columns=["subject", "group", "time"])
    y = rng.exponential(size=(FEATURES, len(groups), times)).cumsum(axis=2).reshape(FEATURES, -1)
    y += sum(_effects(rng, sheet[name]) for name in sheet)
    if dose:
        late = (sheet["group"] == "b") & (sheet["time"] != "t0")
        sheet["dose"] = 2 * late + rng.standard_normal(len(sheet))
        y += 3 * sheet["dose"].to_numpy()
    y[rng.random(y.shape) < gaps] = np.nan
    adjust, joint = ("dose",) * dose, times > 2
    return Simulated(y, sheet, Design("group:time", unit="subject", adjust=adjust, joint=joint))


def in_batches(rng: np.random.Generator) -> Simulated:
    sheet = pd.DataFrame({"group": list("aaabbcabbccc"), "batch": list("uuuuuuvvvvvv")})
    y = rng.lognormal(size=(FEATURES, len(sheet))) + _effects(rng, sheet["batch"])
    return Simulated(y, sheet, Design("group", adjust=("batch",), joint=True))


def unlike_third(rng: np.random.Generator) -> Simulated:
    """Levels a and b are alike. Level c has another mean, and a third of their spread."""
    sheet = pd.DataFrame({"group": list("a" * 6 + "b" * 6 + "c" * 12)})
    third = (sheet["group"] == "c").to_numpy()
    y = rng.standard_normal((FEATURES, len(sheet))) * np.where(third, 1, 3) + 2 * third
    return Simulated(y, sheet, Design("group", contrast=("b-a", "c-a")), "b-a")


def two_way(rng: np.random.Generator) -> Simulated:
    sheet = pd.DataFrame(list(product("abc", "uv")) * 3, columns=["group", "diet"])
    y = rng.lognormal(size=(FEATURES, len(sheet))) + sum(_effects(rng, sheet[n]) for n in sheet)
    return Simulated(y, sheet, Design("group:diet", joint=True))


def ours(study: Simulated, seed: int) -> Any:
    """The null features' p-values, alone and by max-T."""
    loaded = load(pd.DataFrame(study.y), study.sheet, study.design, kind="continuous")
    table = permute(loaded, PERMUTATIONS, seed).table
    table = table.loc[study.null_part] if study.null_part else table
    return table[["pvalue", "pvalue_maxt"]].dropna().to_numpy()


def _shuffled(y: Any, fixed: Any, tested: Any, block: Any, seed: int) -> Any:
    """The residuals from `fixed` move within blocks, and F is found anew."""
    rng, known = np.random.default_rng(seed), orth(fixed)
    left, added = y - y @ known @ known.T, orth(tested - known @ (known.T @ tested), 1e-9)
    orders = [np.lexsort((rng.random(len(block)), block)) for _ in range(PERMUTATIONS)]
    moved = left.T[np.array([np.arange(len(block)), *orders])]
    share = ((added.T @ moved) ** 2).sum(1) / ((left**2).sum(1) - ((known.T @ moved) ** 2).sum(1))
    real = share[0] - 1e-12
    return np.c_[(share >= real).mean(0), (share.max(1, keepdims=True) >= real).mean(0)]


def within_subjects(study: Simulated, seed: int) -> Any:
    sheet = study.sheet
    fixed, cells = _dummies(sheet["subject"], sheet["time"]), sheet["group"] + sheet["time"]
    return _shuffled(study.y, fixed, _dummies(cells), sheet["subject"].factorize()[0], seed)


def across_all_levels(study: Simulated, seed: int) -> Any:
    a, b, c = _dummies(study.sheet["group"]).T
    return _shuffled(study.y, np.c_[a + b, c], b[:, None], np.zeros(len(a)), seed)


Simulate = Callable[[np.random.Generator], Simulated]
Test = Callable[[Simulated, int], Any]
FOUR_TIMES = partial(over_time, groups="a" * 6 + "b" * 6, times=4)
ROWS: list[tuple[str, Simulate, dict[str, Test]]] = [
    ("5 + 5 subjects at 2 times", partial(over_time, groups="aaaaabbbbb", times=2), {}),
    ("6 + 6 subjects at 4 times", FOUR_TIMES, {"Times shuffled in each subject": within_subjects}),
    (
        "3 + 4 + 5 subjects at 3 times, 10% missing",
        partial(over_time, groups="aaabbbbccccc", times=3, gaps=0.1),
        {},
    ),
    ("6 + 6 subjects at 4 times, with a confounder", partial(FOUR_TIMES, dose=True), {}),
    ("F of 3 groups in 2 uneven batches", in_batches, {}),
    ("F of a 3 by 2 interaction, without subjects", two_way, {}),
    (
        "A null contrast beside an unlike level",
        unlike_third,
        {"All levels shuffled": across_all_levels},
    ),
]


def errors(simulate: Simulate, test: Test, studies: int) -> tuple[Any, int]:
    """Each study's share of p-values at most 0.05, and how many studies have a max-T discovery."""
    found = [test(simulate(np.random.default_rng([1, at])), at) <= 0.05 for at in range(studies)]
    return np.array([each[:, 0].mean() for each in found]), sum(each[:, 1].any() for each in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    studies = parser.parse_args().studies
    print("| Design | Scheme | Per feature | Max-T (95% interval) |\n| --- | --- | --: | --: |")
    for name, simulate, others in ROWS:
        for scheme, test in {"`permute`": ours, **others}.items():
            rates, families = errors(simulate, test, studies)
            low, high = binomtest(families, studies).proportion_ci()
            family = f"{families / studies:.3f} ({low:.3f} to {high:.3f})"
            print(f"| {name} | {scheme} | {rates.mean():.3f} | {family} |", flush=True)


if __name__ == "__main__":
    main()
