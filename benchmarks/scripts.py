"""What refereeing a script costs, and whether R's packages and the built-ins measure alike.

python -m benchmarks.scripts runs [--seeds 20] [--method FILE]
python -m benchmarks.scripts agreement [--draws 16]
"""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.studies import public
from calibrant import device
from calibrant.claims.fdr import FDR
from calibrant.claims.pvalue import PER_TEST
from calibrant.nulls import family_of
from calibrant.referee.referee import Referee
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario, Stream
from calibrant.runners.resolve import resolve

EXAMPLES = Path(__file__).parents[1] / "examples"


def regression(data: pd.DataFrame, samples: pd.DataFrame, poisson: bool = False) -> pd.DataFrame:
    """Regression on log counts: sound, unless its variance is taken to be Poisson's."""
    data = data[data.min(axis=1) >= 10]
    logs = np.log(data.to_numpy())
    logs -= np.median(logs - logs.mean(axis=1, keepdims=True), axis=0)
    columns = pd.get_dummies(
        samples[[*samples.attrs["adjust"], samples.attrs["test"]]], drop_first=True
    )
    matrix = np.column_stack([np.ones(len(samples)), columns]).astype(float)
    coefficients, squares, *_ = np.linalg.lstsq(matrix, logs.T)
    df = len(matrix) - matrix.shape[1]
    variance = 1 / data.mean(axis=1) if poisson else squares / df
    t = coefficients[-1] / np.sqrt(variance * np.linalg.inv(matrix.T @ matrix)[-1, -1])
    return pd.DataFrame({"pvalue": 2 * stats.t.sf(np.abs(t), 1e9 if poisson else df)}, data.index)


def poisson_errors(data: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    return regression(data, samples, poisson=True)


def runs(seeds: int, studies: list[str], methods: list[Any]) -> None:
    print(
        "| Study | Script | Verdicts | Median runs | Most runs |\n| --- | --- | --- | --: | --: |"
    )
    for name in studies:
        study = public(name)
        for method in map(resolve, methods):
            referees = (
                Referee(study, Settings(seed=seed), device.choose()) for seed in range(seeds)
            )
            verdicts = [referee.judge(method) for referee in referees]
            counts = [1 + each.replicates for each in verdicts]
            got = ", ".join(
                f"{n} {v}" for v, n in Counter(each.verdict for each in verdicts).items()
            )
            row = name, method.identity.name, got, f"{np.median(counts):.0f}", str(max(counts))
            print(f"| {' | '.join(row)} |", flush=True)


def agreement(draws: int, studies: list[str]) -> None:
    print(
        "| Study | Method | Per-test rate: built-in | R | FDR: built-in | R |\n"
        + "| --- " * 6
        + "|"
    )
    for name in studies:
        stream = Stream(family_of(public(name)), Settings(), device.choose(), device.cores())
        for method in ("deseq2", "edger"):
            with (
                resolve(method).prepare(stream.study, 0.05) as ours,
                resolve(EXAMPLES / f"{method}.R").prepare(stream.study, 0.05) as theirs,
            ):
                batches = [
                    batch
                    for null in stream.names
                    for batch in stream.run(
                        Scenario(null, "matched"), [ours, theirs], 0, draws // 2
                    )
                ]
            assert not any(scored.error for batch in batches for scored in batch)
            both = [
                np.concatenate([each.outcomes for each in side])
                for side in zip(*batches, strict=True)
            ]
            losses = [loss.of(outcomes) for loss in (PER_TEST, FDR) for outcomes in both]
            cells = [f"{each.mean():.4f} ± {2 * stats.sem(each):.4f}" for each in losses]
            print(f"| {name} | `{method}` | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["runs", "agreement"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--draws", type=int, default=16)
    parser.add_argument("--studies", nargs="+")
    parser.add_argument("--method", nargs="+", default=[poisson_errors, regression])
    given = parser.parse_args()
    if given.what == "runs":
        runs(given.seeds, given.studies or ["pasilla", "airway"], given.method)
    else:
        agreement(given.draws, given.studies or ["pasilla", "airway", "pickrell"])


if __name__ == "__main__":
    main()
