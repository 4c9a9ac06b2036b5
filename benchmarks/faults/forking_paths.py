"""Table 1 of Simmons, Nelson and Simonsohn (2011): false positives from an analyst's freedoms.

The paper's note does not say how gender is coded beside its interaction. `best-path` uses 0 and 1,
as R does. With -1 and 1, gender alone gives 0.107 and all four freedoms give 0.580.
"""

import numpy as np

from benchmarks.faults.measure import false_positive_rate
from calibrant.runners.resolve import resolve
from calibrant.simulate.bulk import bulk
from calibrant.study import Design, load

PLANNED = {"outcomes": 1, "looks": 1, "covariate": False, "subsets": False}
A, B, C, D = {"outcomes": 2}, {"looks": 2}, {"covariate": True}, {"subsets": True}
SETTINGS = {
    "two outcomes": (A, "0.095"),
    "10 more per cell": (B, "0.077"),
    "gender or its interaction": (C, "0.117"),
    "dropping one of three conditions": (D, "0.126"),
    "outcomes and sample size": (A | B, "0.144"),
    "outcomes, sample size and gender": (A | B | C, "0.309"),
    "all four freedoms": (A | B | C | D, "0.607"),
}
REPLICATES, FEATURES = 200, 500


def measure(method, freedoms, device):
    """Each feature is one experiment. Those of a replicate share genders, so it is the unit."""
    # Two groups of 45 make three conditions of 30, and a first look at 20.
    size = (30 if freedoms["looks"] > 1 else 20) * (3 if freedoms["subsets"] else 2) // 2
    study = load(*bulk((size, size), FEATURES, kind="continuous")[:2], Design("condition"))
    y = np.random.default_rng(0).standard_normal((REPLICATES, *study.y.shape), np.float32)
    return false_positive_rate(method, study, y, device)


def rows(device) -> list[tuple[str, str, float, float, float, str]]:
    table = []
    for setting, (chosen, published) in SETTINGS.items():
        freedoms = PLANNED | chosen
        rate = measure(resolve("best-path").bind(**freedoms), freedoms, device)
        table.append((setting, "best-path", *rate, f"Simmons 2011: {published}"))
    for setting, name, freedoms in (
        ("all four freedoms", "max-t-paths", A | B | C | D),
        ("one planned test", "t", PLANNED),
    ):
        table.append((setting, name, *measure(resolve(name), freedoms, device), ""))
    return table
