"""Are decision rules judged rightly?   python -m benchmarks.rules [cases] [worlds] [genes] [power]

`cases` sets sound analyses beside flawed ones. `worlds` does so where fresh simulated studies give
each analysis's true rate. `genes` gives each analysis many single genes, the hardest case for draws
that all share one study's residuals. `power` compares the planned power with how often a sound
analysis meets the rule in fresh simulated studies.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import rule_analyses as use
from benchmarks import rule_worlds as world
from benchmarks.rule_analyses import here
from benchmarks.rule_worlds import World
from benchmarks.studies import STUDIES, public
from calibrant import device
from calibrant.evidence.rule import Rule
from calibrant.nulls.boundary import OPPOSITE
from calibrant.nulls.replace import NULLS
from calibrant.referee.rule_power import planned_power
from calibrant.referee.rules import RuleVerdict, calibrate
from calibrant.referee.settings import Settings
from calibrant.simulate.bulk import bulk
from calibrant.study import Design, Study, load

PASILLA, FKBP5 = ("FBgn0261552",), ("ENSG00000096060",)


def beyond(boundary: float, genes: Any, direction: Any = ">") -> Rule:
    return Rule("effect", direction, boundary, boundary, boundary, genes)


def golub() -> Study:
    others = tuple(public("golub").sheet.columns.drop("ALL.AML"))
    return public("golub", replace(STUDIES["golub"][2], ignore=others))


def _cases() -> Iterator[tuple[str, Study, Any, Rule]]:
    study, sound = public("pasilla"), here(use.linear, genes=PASILLA)
    yield "pasilla: sound, boundary 0", study, sound, beyond(0, PASILLA, "<")
    yield "pasilla: sound, boundary -1", study, sound, (rule := beyond(-1, PASILLA, "<"))
    yield "pasilla: tests 0, boundary -1", study, sound, replace(rule, null_value=0)
    for fault, times in (("natural logs", np.log(2)), ("log10", np.log10(2))):
        yield f"pasilla: {fault}", study, here(use.linear, genes=PASILLA, times=times), rule
    study = public("airway")
    yield "airway: sound, boundary 1", study, here(use.linear, genes=FKBP5), beyond(1, FKBP5)
    yield "airway: no sign", study, here(use.linear, genes=FKBP5, unsigned=True), beyond(1, FKBP5)

    study, auc = golub(), Rule("auc", ">=", 0.7, 0.5, 0.5)
    yield "golub: selection in the folds", study, here(use.classifier), auc
    yield "golub: selection before them", study, here(use.classifier, leak=True), auc
    count = Rule("association", ">=", 10, 0)
    yield "golub: discoveries", study, here(use.discoveries), count
    yield "golub: uncorrected", study, here(use.discoveries, corrected=False), count
    genes = tuple(study.data.corrwith(study.data.iloc[1000], axis=1).nlargest(20).index)
    for analysis in (use.welch, use.genes_as_replicates, use.best_gene):
        name = f"golub, 20 correlated genes: {analysis.__name__}"
        yield name, study, here(analysis, genes=genes), beyond(0, genes)

    genes = ("g1",)
    study = load(*use.cells(), Design("condition", unit="donor"))
    yield "cells: per donor", study, here(use.welch, genes=genes, unit="donor"), beyond(0, genes)
    yield "cells: per cell", study, here(use.welch, genes=genes), beyond(0, genes)
    study = load(*use.cells(), Design("condition"))
    yield "cells: per cell, no unit declared", study, here(use.welch, genes=genes), beyond(0, genes)
    study = load(*bulk(features=400, depth=(1, 1.5))[:2], Design("condition"))
    yield "unequal depth: sound", study, here(use.linear, genes=genes), beyond(0, genes)
    raw = here(use.linear, genes=genes, unnormalised=True)
    yield "unequal depth: raw counts", study, raw, beyond(0, genes)


def _rates(verdict: RuleVerdict) -> list[float]:
    """How often the rule was met on its boundary: relabelled, and with the labels kept."""
    met = {c.null: c.estimate for c in verdict.checks if c.name == "rule" and c.signal != OPPOSITE}
    return [met.get(null, np.nan) for null in NULLS]


def cases() -> None:
    for name, study, method, rule in _cases():
        verdict = calibrate(study, method, rule, Settings(), device.choose())
        rates = np.round(_rates(verdict), 3)
        print(
            name, verdict.status, verdict.replicates, rates, verdict.reason, sep=" | ", flush=True
        )


_MODULE = tuple(f"g{index + 1}" for index in range(20))
_LINEAR, _HALF = (use.linear, {}), (use.linear, {"width": 0.5})
_WEIGHTED = [(use.weighted, {}), (use.weighted, {"width": 0.5})]
_FACTORS = [(use.with_factors, {}), (use.with_factors, {"of_residuals": True})]
WORLDS: dict[str, tuple[World, list[tuple[Any, dict[str, Any]]]]] = {
    "two noisy samples": (World((6, 6), world.noisy_samples), _WEIGHTED),
    "two noisy samples, counts": (World((6, 6), world.noisy_samples, True), _WEIGHTED),
    "latent factors": (World((12, 12), world.factors), _FACTORS),
    "latent factors, counts": (World((12, 12), world.factors, True), _FACTORS),
    "8 pairs, counts": (World((8, 8), world.paired(world.noisy_samples), True), _WEIGHTED),
    "4 pairs, a module": (
        World((4, 4), world.paired(world.module), genes=_MODULE),
        [_LINEAR, _HALF],
    ),
    "a curve": (World((12, 12), world.curve), [(use.with_curve, {}), _LINEAR]),
    "a small noisy group": (World((18, 6), world.noisy_group), [(use.welch, {}), _LINEAR]),
    "outliers": (World((12, 12), world.outliers), [(use.ranks, {})]),
    "skewed counts": (World((6, 6), world.skewed, True), [_LINEAR, (use.of_means, {}), _HALF]),
    "3 v 3, counts": (World((3, 3), world.plain, True), [_LINEAR, (use.moderated, {}), _HALF]),
    "3 v 3, a module": (
        World((3, 3), world.module, genes=_MODULE),
        [_LINEAR, (use.genes_as_replicates, {})],
    ),
}


def study_in(place: World, seed: int, effect: float = 2) -> Study:
    data, samples = place.study(np.random.default_rng(seed), effect)
    return load(data, samples, Design("condition", adjust=samples.attrs["adjust"]))


def worlds(studies: int = 10, fresh: int = 2000) -> None:
    """The judged studies have an effect of 2. The fresh ones have the boundary's, 1."""
    for name, (place, analyses) in WORLDS.items():
        rule, rng = beyond(1, place.genes), np.random.default_rng(studies)
        for analysis, options in analyses:
            tables = (analysis(*place.study(rng, 1), place.genes, **options) for _ in range(fresh))
            true = np.mean([rule.met(*table.iloc[0]) for table in tables])
            method = here(analysis, genes=place.genes, **options)
            verdicts = [
                calibrate(study_in(place, seed), method, rule, Settings(), device.choose())
                for seed in range(studies)
            ]
            rates = np.nanmean([_rates(each) for each in verdicts], axis=0).round(3)
            found = dict(Counter(each.status for each in verdicts))
            label = f"{name}: {analysis.__name__} {options or ''}"
            print(label, f"true rate {true:.1%}", rates, found, sep=" | ", flush=True)


def genes(count: int = 20) -> None:
    whole = public("pasilla")
    data = whole.data[whole.data.mean(axis=1) > 20].sample(600, random_state=0)
    study = load(data, whole.sheet[list(whole.design.columns)], whole.design)
    for analysis, options in ((use.linear, {}), (use.moderated, {}), (use.linear, {"width": 0.25})):
        for gene in zip(data.index[:count]):
            method, rule = here(analysis, genes=gene, **options), beyond(0.5, gene)
            verdict = calibrate(study, method, rule, Settings(), device.choose())
            print(analysis.__name__, options, *gene, verdict.status, verdict.replicates, flush=True)


def power(studies: int = 400) -> None:
    """Gene g0 is added to each study, with a known effect and noise."""
    rule, rng = beyond(0.5, ("g0",)), np.random.default_rng(0)
    data, samples, _ = bulk(features=400, changed=0)
    for effect in (0.5, 1.0, 1.5):
        met, plans = [], []
        for index in range(studies):
            data.loc["g0"] = rng.poisson(rng.gamma(16, 300 / 16 * 2 ** np.repeat([0, effect], 6)))
            study = load(data, samples, Design("condition"))
            sheet = study.sheet.copy()
            sheet.attrs = {"test": "condition"}
            met.append(rule.met(*use.welch(data, sheet, rule.features).iloc[0]))
            if index < 50:
                plan = planned_power(study, rule, effect, index, device.choose())
                plans.append((plan.power, plan.low, plan.high))
        planned, low, high = np.transpose(plans)
        covered = float(np.mean((low <= np.mean(met)) & (np.mean(met) <= high)))
        print(f"effect {effect}: met {np.mean(met):.2f}, planned {planned.mean():.2f}, {covered=}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("cases", "worlds", "genes", "power"):
        {"cases": cases, "worlds": worlds, "genes": genes, "power": power}[part]()
