"""Are decision rules judged rightly?   python -m benchmarks.rules [cases] [genes] [power]

`cases` sets sound analyses beside flawed ones. `genes` gives each analysis many single genes, the
hardest case for draws that all share one study's residuals. `power` compares the planned power
with how often a sound analysis meets the rule in fresh simulated studies.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import rule_analyses as use
from benchmarks.rule_analyses import here
from benchmarks.studies import STUDIES, public
from calibrant import device
from calibrant.evidence.rule import Rule
from calibrant.referee.rule_power import planned_power
from calibrant.referee.rules import calibrate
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


def cases() -> None:
    for name, study, method, rule in _cases():
        verdict = calibrate(study, method, rule, Settings(), device.choose())
        rates = [f"{c.null} {c.estimate:.3f}" for c in verdict.checks if c.name == "rule"][:2]
        print(
            name, verdict.status, verdict.replicates, rates, verdict.reason, sep=" | ", flush=True
        )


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
    for part in sys.argv[1:] or ("cases", "genes", "power"):
        {"cases": cases, "genes": genes, "power": power}[part]()
