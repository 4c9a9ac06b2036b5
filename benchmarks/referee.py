"""How often is the referee right?   python -m benchmarks.referee [--jobs N] [--only TEXT]

Each pair's true rates come from running the method on fresh studies of its world, never from the
referee, and they alone make it sound (within a fifth of nominal) or flawed (over the bound).
"""

import argparse
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import calibrant
from benchmarks.cases import AGE, BATCH, per_million, unnormalised
from benchmarks.worlds import World, donors, real, simulated
from calibrant import device
from calibrant.claims import CLAIMS
from calibrant.methods import built_in
from calibrant.methods.batched import Model
from calibrant.referee.referee import Referee
from calibrant.referee.settings import Settings
from calibrant.runners.resolve import resolve


@calibrant.jax_method
def halved(y: jax.Array, design: Model, key: jax.Array, of: str) -> jax.Array:
    """A sound test's p-values over two: twice the nominal rate."""
    return jnp.exp(built_in()[of].test(y.T, design, key).log_p) / 2


class Pair(NamedTuple):
    method: Any
    code: str = "inflated-error"
    """The right finding, should it be flawed."""
    formula: str | None = None
    claim: str = "fdr"
    correction: Any = None


LOGS, UP = {"kind": "continuous"}, {"changed": 0.25, "rising": 1}
OMITS = "ignored-confounder", "~ condition"
CELLS = "pseudoreplication"
HALF_VOOM, HALF_LIMMA = halved.bind(of="voom"), halved.bind(of="limma")
WORLDS: dict[str, tuple[World, list[Any]]] = {
    "counts, 3 v 3": (simulated(3, 3), ["voom", "limma-trend", "poisson", HALF_VOOM]),
    "counts, 3 v 3, a quarter up": (simulated(3, 3, **UP), ["reference", per_million]),
    "counts, 8 v 24": (
        simulated(8, 24),
        ["voom", "wilcoxon", Pair("voom", "uncorrected-multiplicity", correction="none")],
    ),
    "counts, 8 v 24, half depth": (simulated(8, 24, depth=(1, 0.5)), ["voom", unnormalised]),
    "counts, 8 v 24, 90% depth": (simulated(8, 24, depth=(1, 0.9)), ["t", unnormalised]),
    "counts, 8 v 24, a quarter up": (simulated(8, 24, **UP), ["reference", "voom", per_million]),
    "counts, 8 v 24, ages differ": (
        simulated(8, 24, confounder=AGE),
        ["voom", Pair("voom", *OMITS)],
    ),
    "counts, 100 v 100": (
        simulated(100, 100, effect=0.2),
        ["voom", "wilcoxon", "poisson", HALF_VOOM],
    ),
    "logs, 8 v 24, the 8 twice as noisy": (
        simulated(8, 24, noise=(2, 1), **LOGS),
        ["welch", "t", "limma", "wilcoxon"],
    ),
    "logs, 8 v 24, the 8 1.4 times as noisy": (
        simulated(8, 24, noise=(1.4, 1), **LOGS),
        ["welch", "t"],
    ),
    "logs, 8 v 24, uneven batches": (
        simulated(8, 24, confounder=BATCH, **LOGS),
        ["limma", "ols", Pair("limma", *OMITS), Pair("combat", "correct-then-test")],
    ),
    "logs, 20 v 20": (
        simulated(20, 20, effect=0.3, **LOGS),
        [
            "t",
            "max-t-paths",
            Pair("best-path", "forking-paths"),
            Pair("t", claim="fwer"),
            Pair(HALF_LIMMA, claim="fwer"),
            Pair("limma", claim="coverage"),
        ],
    ),
    "logs, 20 v 20, no signal": (
        simulated(20, 20, changed=0, **LOGS),
        [
            Pair("classify", claim="auc"),
            Pair("classify-leaky", "selection-leak", claim="auc"),
            Pair("classify-leaky(features=1)", "selection-leak", claim="auc"),
        ],
    ),
    "logs, 200 v 200": (simulated(200, 200, effect=0.1, **LOGS), ["t", HALF_LIMMA]),
    "4 v 4 donors of 20 cells": (
        donors(4, 20, 0.15),
        ["pseudobulk", Pair("t", CELLS), Pair("wilcoxon", CELLS)],
    ),
    "4 v 4 donors that barely differ": (donors(4, 20, 0.04), ["pseudobulk", Pair("t", CELLS)]),
    "4 donors in both groups": (
        donors(4, 20, 0.15, crossed=True),
        ["pseudobulk", Pair("ols", CELLS)],
    ),
    "one population of 200 cells": (
        simulated(100, 100, test="", changed=0, depth=(0.05, 0.05), noise=(3, 3), features=500),
        ["count-split", Pair("cluster-test", "double-dipping")],
    ),
    "yeast48 wild type, 3 v 3": (real("yeast48", "WT", 3, 3), ["voom", "poisson"]),
    "yeast48 wild type, 12 v 12": (real("yeast48", "WT", 12, 12), ["voom", "wilcoxon", HALF_VOOM]),
    "yeast48 wild type, half depth": (
        real("yeast48", "WT", 12, 12, depth=0.5),
        ["limma-trend", unnormalised],
    ),
    "pickrell, 34 v 34": (
        real("pickrell", None, 34, 34, changed=0.01),
        ["voom", "wilcoxon", "deseq2", "poisson"],
    ),
    "bladderbatch cancers, 10 v 10": (
        real("bladderbatch", "Cancer", 10, 10),
        ["limma", HALF_LIMMA],
    ),
    "golub ALL, 20 v 20": (real("golub", "ALL", 20, 20), ["welch", "wilcoxon", HALF_LIMMA]),
}


class Row(NamedTuple):
    world: str
    method: str
    rates: str
    truth: str
    verdict: str
    code: str
    right_code: str


def judge(name: str, studies: int, seed: int) -> list[Row]:
    world, pairs = WORLDS[name]
    study, rows = world.study(seed), []
    for pair in (each if isinstance(each, Pair) else Pair(each) for each in pairs):
        method, claim = resolve(pair.method, pair.formula), CLAIMS[pair.claim]
        settings = Settings(pair.claim, seed=seed, correction=pair.correction)
        referee = Referee(study, settings, device.choose())
        # A loss of 0 or 1 needs many more studies to be placed.
        coarse = pair.claim == "fwer" or not study.design.test
        outcomes = world.outcomes(method, referee.stream, studies * (5 if coarse else 1))
        losses = dict.fromkeys(claim.with_signal + claim.without_signal)
        rates = [float(np.nanmean(loss.of(outcomes))) for loss in losses]
        nominal, bound = claim.loss.limits(0.05)
        excess = (max(rates) - nominal) / (bound - nominal)
        verdict = referee.judge(method)
        rows.append(
            Row(
                name,
                " ".join(
                    filter(
                        None,
                        [method.identity.name, pair.formula, pair.correction and "uncorrected"],
                    )
                )
                + (f", {pair.claim}" if pair.claim != "fdr" else ""),
                ", ".join(f"{rate:.3f}" for rate in rates),
                "flawed" if excess > 1 else "sound" if excess <= 0.4 else "between",
                verdict.verdict,
                next((finding.code for finding in verdict.findings if finding.blocking), ""),
                pair.code,
            )
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="")
    given = parser.parse_args()
    names, rows = [name for name in WORLDS if given.only in name], []
    print("| World | Method | True rates | Truth | Verdict | Finding |\n" + "| --- " * 6 + "|")
    with ProcessPoolExecutor(given.jobs, get_context("spawn")) as pool:
        runs = [pool.submit(judge, name, given.studies, given.seed) for name in reversed(names)]
        for run in as_completed(runs):
            rows += run.result()
            print(*(f"| {' | '.join(row[:-1])} |" for row in run.result()), sep="\n", flush=True)
    sound, flawed = ([row for row in rows if row.truth == kind] for kind in ("sound", "flawed"))
    for words, among, right in (
        ("Flawed and not certified", flawed, lambda row: row.verdict != "CERTIFY"),
        ("Sound and certified", sound, lambda row: row.verdict == "CERTIFY"),
        ("Flawed, with the right finding", flawed, lambda row: row.code == row.right_code),
    ):
        print(f"\n{words}: {sum(map(right, among))} of {len(among)}")
        for row in (row for row in among if not right(row)):
            print(f"- Missed: {row.world}, {row.method} ({row.rates}): {row.verdict} {row.code}")


if __name__ == "__main__":
    main()
