"""Splits of one population whose features are correlated.   python -m benchmarks.populations

The studies are simulated here, with none of the referee's code. A method's true error rate is how
often it lists anything, over fresh studies of one population.
"""

import argparse
from collections import Counter

import jax
import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from calibrant import device
from calibrant.methods import built_in
from calibrant.methods.cluster import FEATURE_SPLIT
from calibrant.methods.protocol import Draws
from calibrant.referee.referee import Referee
from calibrant.referee.settings import Settings
from calibrant.study import Design, load

CELLS, FEATURES = 200, 200
SETTINGS = {
    "Independent features": {},
    "The same, in two real clusters": {"apart": 1.0},
    "A gradient in all features, SD 0.1": {"gradient": 0.1},
    "A gradient in all features, SD 0.3": {"gradient": 0.3},
    "A gradient of SD 0.3, in two real clusters": {"gradient": 0.3, "apart": 1.0},
    "Modules of 20 features, SD 0.4": {"module": 20},
    "Modules of 2 features, SD 0.4": {"module": 2},
}


def cells(rng, gradient=0.0, module=0, apart=0.0):
    """Features by cells: Poisson counts around skewed rates."""
    logs = rng.normal(1.5, 0.7, (FEATURES, 1)) + rng.normal(0, 0.2, CELLS)
    logs += gradient * np.outer(rng.normal(size=FEATURES), rng.normal(size=CELLS))
    logs += apart * np.outer(rng.normal(size=FEATURES), np.arange(CELLS) < CELLS // 3)
    if module:
        logs += rng.normal(0, 0.4, (FEATURES // module, CELLS)).repeat(module, axis=0)
    return rng.poisson(np.exp(logs) * rng.gamma(5, 1 / 5, logs.shape))


def as_study(counts):
    data = pd.DataFrame(counts).rename(index="g{}".format, columns="c{}".format)
    return load(data, pd.DataFrame(index=data.columns), Design(""))


def true_rate(method, rng, setting, count):
    listed = []
    with method.prepare(as_study(cells(rng)), 0.05) as run:
        for index in range(count):
            y = jax.numpy.asarray(cells(rng, **{**setting, "apart": 0}).T[None], "float32")
            draws = Draws(jax.numpy.zeros((1, CELLS)), y, jax.random.key(index)[None])
            p = np.exp(np.asarray(run(draws).result.log_p[0], float))
            listed.append(false_discovery_control(p[~np.isnan(p)]).min() <= 0.05)
    return np.mean(listed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--judged", type=int, default=3)
    given, rng = parser.parse_args(), np.random.default_rng(0)
    print("| Study | Method | True FDR in one population | Verdicts |\n| --- | --- | --: | --- |")
    for name, setting in SETTINGS.items():
        for method in (built_in()["count-split"], FEATURE_SPLIT):
            rate, verdicts = true_rate(method, rng, setting, given.studies), Counter()
            for _ in range(given.judged):
                referee = Referee(as_study(cells(rng, **setting)), Settings(), device.choose())
                verdict = referee.judge(method)
                codes = (f"`{each.code}`" for each in verdict.findings if each.blocking)
                verdicts[" ".join([verdict.verdict, *codes])] += 1
            said = ", ".join(f"{count} {words}" for words, count in verdicts.items())
            print(f"| {name} | `{method.identity.name}` | {rate:.2f} | {said} |", flush=True)


if __name__ == "__main__":
    main()
