"""Measures the error rates of `permute` with a continuous confounder, where it is not exact.

python benchmarks/permute_size.py [--studies 1000]
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from calibrant.permutation import permute
from calibrant.study import Design, Study, load


def confounded(
    seed: int, samples: int = 40, outlier: float = 0, adjust: tuple[str, ...] = ("age",)
) -> Study:
    """No effect, skewed errors, and an age that is tied to the groups and drives every feature."""
    rng, group = np.random.default_rng(seed), np.arange(samples) % 2
    age = 2 * group + rng.standard_normal(samples)
    age[1] += outlier
    data = pd.DataFrame(rng.lognormal(size=(500, samples)) + 3 * age)
    sheet = pd.DataFrame({"group": group, "age": age})
    return load(data, sheet, Design("group", adjust=adjust), kind="continuous")


def errors(studies: int, samples: int, outlier: float) -> tuple[Any, int]:
    """Each study's share of p-values at most 0.05, and how many studies have a max-T discovery."""
    rates, families = [], 0
    for seed in range(studies):
        table = permute(confounded(seed, samples, outlier), 999, seed).table
        rates.append((table["pvalue"] <= 0.05).mean())
        families += int(table["pvalue_maxt"].min() <= 0.05)
    return np.array(rates), families


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    studies = parser.parse_args().studies
    print(
        "| Samples | Confounder | Per feature | Max-T (95% interval) |\n| --: | --- | --: | --: |"
    )
    for samples in (12, 40):
        for name, outlier in (("normal", 0), ("one outlier", 15)):
            rates, families = errors(studies, samples, outlier)
            low, high = binomtest(families, studies).proportion_ci()
            family = f"{families / studies:.3f} ({low:.3f} to {high:.3f})"
            print(f"| {samples} | {name} | {rates.mean():.3f} | {family} |", flush=True)


if __name__ == "__main__":
    main()
