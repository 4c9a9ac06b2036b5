"""The method treats samples from one unit as independent.

Cells of one donor resemble each other, so a per-cell test takes differences between donors for an
effect, and more cells make it worse. The cause is shown by experiment: the excess of errors
vanishes when samples, rather than whole units, are independent, and the method looks at more than
each unit's sums. For the shares of cell types, its p-values shrink when every cell is counted four
times.

Fix: add up or average each unit's samples, or work out its shares, and test the units.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation, percent
from calibrant.methods.protocol import Draws
from calibrant.study import Study
from calibrant.study.units import units_of

FAULT = Fault("pseudoreplication", "REVISE", turn=40)


def _traded(study: Study, draws: Draws) -> Draws:
    """Within each unit, every second sample hands values to the next. The unit's sums stay."""
    y, unit = np.array(draws.y), units_of(study).of_sample
    order = np.argsort(unit, kind="stable")
    giver, taker = order[:-1:2], order[1::2]
    giver, taker = (each[unit[giver] == unit[taker]] for each in (giver, taker))
    amount = y[:, giver] if study.kind == "counts" else np.nanstd(y, axis=1, keepdims=True)
    # Only in every second feature, so that no sample is left empty.
    amount = amount * (np.arange(y.shape[2]) % 2)
    y[:, giver] -= amount
    y[:, taker] += amount
    return draws._replace(y=jax.device_put(y))


def _adds_up_units(inflation: Inflation) -> bool:
    """Whether its p-values depend on the units' sums alone."""
    study = inflation.study
    if inflation.by_unit or study.sparse or study.kind not in ("counts", "continuous"):
        return inflation.by_unit
    _, before, after = inflation.rerun(partial(_traded, study))
    gaps = np.abs(np.asarray(before.log_p) - np.asarray(after.log_p))
    gaps = gaps[np.isfinite(gaps)]
    return bool(len(gaps) and np.quantile(gaps, 0.9) < 0.01)


def _counts_cells(inflation: Inflation) -> Finding | None:
    """With the same shares of four times the cells, a test of the units is hardly surer."""
    _, *results = inflation.rerun(lambda draws: draws._replace(y=4 * jnp.asarray(draws.y)))
    before, after = (np.asarray(each.log_p) for each in results)
    telling = before < np.log(0.3)
    if 2 * np.sum(after[telling] <= 2 * before[telling]) <= telling.sum():
        return None
    unit, sound = inflation.study.design.unit, inflation.sound_method
    return FAULT(
        f"{inflation.statement} Its p-values shrink when every cell is counted four times, so it "
        f"takes cells for independent, and overlooks that they share a '{unit}'.",
        f"Work out the shares in each '{unit}', and test those: try --method {sound}.",
        Remedy(method=sound),
    )


def explain(inflation: Inflation) -> Finding | None:
    design = inflation.study.design
    if design.abundance and (finding := _counts_cells(inflation)):
        return finding
    if not units_of(inflation.study).pooled or _adds_up_units(inflation):
        return None
    rate = inflation.rate_if(unit=None)
    if not inflation.cured_at(rate):
        return None
    return FAULT(
        f"{inflation.statement} It would be {percent(rate)} if every sample were independent, so "
        f"the method overlooks that samples share a '{design.unit}'.",
        f"Add up the samples of each '{design.unit}' (a pseudobulk), and test those."
        if inflation.claim != "auc"
        else f"Keep all samples of a '{design.unit}' in one fold.",
        Remedy(method=inflation.sound_method),
    )
