"""How often does each doubt about a design fire?   python -m benchmarks.audit [--studies N]

The clean studies are random splits within one condition of a public data set, and simulations with
no fault. The method is a plain moderated t-test on the host, so that nothing is compiled.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from benchmarks.studies import SHARED, public
from calibrant.findings import audit, hidden_factor
from calibrant.simulate.bulk import bulk
from calibrant.study import Design, Study, load
from calibrant.study.residuals import least_squares, unit_model

FEATURES, LEVEL = 1500, 0.05
CODES = ("hidden-factor", "technical-replicates", "aliased-column", "no-unit")
Made = tuple[Study, np.ndarray, np.ndarray | None]
"""A study, the true effects if they are known, and any factors that the method adjusts for."""


def _study(values: np.ndarray, sizes: tuple[int, int], kind: str, columns=None) -> Study:
    ids = pd.Index([f"s{index}" for index in range(sum(sizes))])
    sheet = pd.DataFrame({"group": np.repeat(["control", "treated"], sizes)}, ids)
    if columns is not None:
        sheet = sheet.join(columns.set_axis(ids))
    data = pd.DataFrame(values, [f"g{index}" for index in range(len(values))], ids)
    return load(data, sheet, Design("group"), kind=kind)


def latent(
    seed: int,
    n: int = 12,
    factors: int = 1,
    correlation: float = 0,
    loaded: float = 1,
    adjusts: bool = False,
    kind: str = "continuous",
    gaps: float = 0,
) -> Made:
    """The first factor has this correlation with the groups, in the population."""
    rng, group = np.random.default_rng([seed, 1]), np.repeat([-1, 1], n)
    data, _, effects = bulk((n, n), FEATURES, kind="continuous", effect=0.6, seed=seed)
    scores = rng.normal(size=(factors, 2 * n))
    scores[:1] = correlation * group + np.sqrt(1 - correlation**2) * scores[:1]
    loadings = rng.normal(0, 0.25, (FEATURES, factors)) * (rng.random((FEATURES, factors)) < loaded)
    values = data.to_numpy() + loadings @ scores
    if kind == "counts":
        values = rng.poisson(np.exp(values))
    elif gaps:
        values = np.where(rng.random(values.shape) < gaps, np.nan, np.exp(values))
    return _study(values, (n, n), kind), effects, scores.T if adjusts else None


def with_controls(seed: int, **options) -> Made:
    """The method estimates the factors itself, from 300 features known to be null, as RUV does."""
    study, effects, truth = latent(seed, adjusts=True, **options)
    controls = study.y[:, effects == 0][:, :300]
    components = np.linalg.svd(controls - controls.mean(axis=0), full_matrices=False)[0]
    return study, effects, components[:, : truth.shape[1]]


def uneven_response(seed: int, changed: float, baseline: float = 0) -> Made:
    """A strong effect, of which each treated sample shows its own amount."""
    rng = np.random.default_rng([seed, 2])
    data, _, effects = bulk((12, 12), FEATURES, kind="continuous", changed=changed, seed=seed)
    more = np.r_[rng.normal(0, baseline, 12), rng.normal(0, 0.4, 12)]
    values = data.to_numpy() + np.outer(effects, more)
    return _study(values, (12, 12), "continuous"), effects, None


def copies(seed: int, sources: int, each: int, correlation: float) -> Made:
    """Technical replicates, of which those from one source have this correlation."""
    n, rng = sources * each, np.random.default_rng([seed, 3])
    data, _, effects = bulk((n, n), FEATURES, kind="continuous", seed=seed)
    deviation = 0.27 * np.sqrt(correlation / (1 - correlation))
    quirks = np.repeat(rng.normal(0, deviation, (FEATURES, 2 * sources)), each, axis=1)
    return _study(data.to_numpy() + quirks, (n, n), "continuous"), effects, None


def one_source(seed: int) -> Made:
    """Each group is three lanes of one library."""
    data, _, effects = bulk((1, 1), FEATURES, depth=(4, 4), seed=seed)
    lanes = np.random.default_rng([seed, 4]).poisson(np.repeat(data.to_numpy(), 3, axis=1))
    return _study(lanes, (3, 3), "counts"), effects, None


def two_labs(seed: int, strays: int) -> Made:
    data, _, effects = bulk((8, 8), FEATURES, kind="continuous", seed=seed)
    origin = pd.DataFrame({"origin": np.repeat(["Oslo", "Lima"], [8 + strays, 8 - strays])})
    return _study(data.to_numpy(), (8, 8), "continuous", origin), effects, None


@cache
def _condition(name: str, level: str | None) -> tuple[np.ndarray, pd.DataFrame, str]:
    study = public(name)
    test, values = study.design.test, study.data.to_numpy()[study.varying]
    inside = np.asarray(study.sheet[test] == level) if level else slice(None)
    if study.kind == "counts":
        values = values[values[:, inside].mean(axis=1) >= 1]
    values = values[np.linspace(0, len(values) - 1, FEATURES).astype(int)]
    return values[:, inside], study.sheet[inside].drop(columns=test), study.kind


def split(seed: int, name: str, level: str | None, n: int, changed: float) -> Made:
    """A random split of real samples, with the real sheet's other columns."""
    rng, (values, sheet, kind) = np.random.default_rng([seed, 5]), _condition(name, level)
    chosen = rng.permutation(values.shape[1])[: 2 * n]
    effects = bulk((1, 1), FEATURES, changed=changed, seed=seed).effects
    values, change = values[:, chosen], np.outer(effects, np.repeat([0, 1], n))
    if kind == "counts":
        values = rng.binomial(values, np.exp(change - change.max(axis=1, keepdims=True)))
    else:
        values = values + 2 * change * values.std(axis=1, keepdims=True)
    return _study(values, (n, n), kind, sheet.iloc[chosen]), effects, None


def strains(seed: int, n: int) -> Made:
    """Some replicates of each strain of yeast48: a real effect, which moves most genes."""
    rng, (values, sheet, kind) = np.random.default_rng([seed, 6]), _condition("yeast48", None)
    chosen = np.r_[rng.permutation(48)[:n], 48 + rng.permutation(48)[:n]]
    study = _study(values[:, chosen], (n, n), kind, sheet.iloc[chosen])
    return study, np.full(FEATURES, np.nan), None


SPLITS = {
    f"{name} {level or ''}".strip() + f", {n} v {n}, {'effects' if changed else 'no effects'}": (
        partial(split, name=name, level=level, n=n, changed=changed)
    )
    for name, level in (
        ("yeast48", "WT"),
        ("pickrell", None),
        ("bladderbatch", "Cancer"),
        ("golub", "ALL"),
    )
    for n in (3, 12)
    for changed in (0, 0.1)
} | {f"yeast48 WT v snf2, {n} v {n}": partial(strains, n=n) for n in (3, 12, 24)}
CLEAN = {
    "no factor": partial(latent, factors=0),
    "no factor, 3 v 3": partial(latent, factors=0, n=3),
    "1 factor": latent,
    "3 factors": partial(latent, factors=3),
    "3 factors, counts": partial(latent, factors=3, kind="counts"),
    "3 factors, 50 v 50": partial(latent, factors=3, n=50),
    "uneven response, 10% of features": partial(uneven_response, changed=0.1),
    "uneven response, 30% of features": partial(uneven_response, changed=0.3),
    "uneven response and baseline": partial(uneven_response, changed=0.1, baseline=0.2),
    "confounder at 0.7, adjusted for": partial(latent, correlation=0.7, adjusts=True),
    "confounder at 0.7 among 3 factors, estimated": partial(
        with_controls, correlation=0.7, factors=3
    ),
}
FAULTY = {
    **{f"confounder at {r}": partial(latent, correlation=r) for r in (0.5, 0.6, 0.7)},
    "confounder at 0.5, 50 v 50": partial(latent, correlation=0.5, n=50),
    "confounder at 0.7, 6 v 6": partial(latent, correlation=0.7, n=6),
    "confounder at 0.6, among 3 factors": partial(latent, correlation=0.6, factors=3),
    "confounder at 0.6, in 30% of features": partial(latent, correlation=0.6, loaded=0.3),
    "confounder at 0.6, counts": partial(latent, correlation=0.6, kind="counts"),
    "confounder at 0.6, intensities with gaps": partial(
        latent, correlation=0.6, kind="intensities", gaps=0.15
    ),
    "4 v 4 sources of 3 copies, correlated 0.5": partial(
        copies, sources=4, each=3, correlation=0.5
    ),
    "2 v 2 sources of 2 copies, correlated 0.8": partial(
        copies, sources=2, each=2, correlation=0.8
    ),
    "1 v 1 library of 3 lanes": one_source,
    "two labs": partial(two_labs, strays=0),
    "two labs, one stray sample": partial(two_labs, strays=1),
}


def examine(made: Made) -> tuple[set[str], float]:
    """The doubts that fire, and the share of the method's list that is false."""
    study, effects, adjustments = made
    model = unit_model(study)
    matrix = model.matrix if adjustments is None else np.column_stack([adjustments, model.matrix])
    p = least_squares(model.logs(np.arange(study.varying.sum())), matrix).p
    listed = false_discovery_control(p) <= LEVEL
    codes = {each.code for each in audit.doubts(study)}
    if found := hidden_factor.critique(study, "t", listed, LEVEL, corrected=True, p=p):
        codes.add(found[0].code)
    false = np.sum(listed & (effects[study.varying] == 0)) / max(listed.sum(), 1)
    return codes, np.nan if np.isnan(effects).any() else false


def table(title: str, worlds: dict[str, Callable[[int], Made]], seeds: range) -> None:
    columns = [title, *(f"`{code}`" for code in CODES), "Any", "FDR", "FDR if let through"]
    print(f"\n| {' | '.join(columns)} |\n| --- {'| --: ' * (len(columns) - 1)}|")
    for name, make in worlds.items():
        codes, false = zip(*(examine(make(seed)) for seed in seeds), strict=True)
        fired = Counter(code for each in codes for code in each)
        passed = [share for each, share in zip(codes, false, strict=True) if not each]
        cells = [*(fired[code] for code in CODES), len(seeds) - len(passed)]
        rates = [
            f"{np.mean(each):.0%}" if np.isfinite(each).any() else "" for each in (false, passed)
        ]
        print(f"| {' | '.join(map(str, [name, *cells, *rates]))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="That of the first study.")
    parser.add_argument("--only", default="")
    given = parser.parse_args()
    tables = {"Real splits": SPLITS if SHARED.is_dir() else {}, "Clean": CLEAN, "Faulty": FAULTY}
    for title, worlds in tables.items():
        if chosen := {name: make for name, make in worlds.items() if given.only in title + name}:
            table(title, chosen, range(given.seed, given.seed + given.studies))


if __name__ == "__main__":
    main()
