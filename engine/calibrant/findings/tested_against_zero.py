"""The method tests against zero, and the list claims effects beyond a threshold.

Cutting the discoveries on their estimates does not mend that: an effect just under the threshold is
significant, and its estimate lands beyond the threshold nearly half of the time. The cause is shown
on the draws: where a test against zero finds a feature and one against the threshold does not, the
method sides with the first.

Fix: test against the threshold itself (McCarthy and Smyth 2009): `treat` in limma, `glmTreat` with
null="worst.case" in edgeR, or `lfcThreshold` in DESeq2.
"""

from dataclasses import replace

import jax
import numpy as np

from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation
from calibrant.methods.batched import Model
from calibrant.methods.protocol import Result
from calibrant.methods.pseudobulk import pseudobulk

FAULT = Fault("tested-against-zero", "REVISE", turn=45)

_FEWEST = 5
_CLEAR = np.log(50)
"""This far below the level, tests of one hypothesis differ by how they estimate the variance."""


def _against_zero(y: jax.Array, model: Model, key: jax.Array) -> Result:
    return pseudobulk(y, replace(model, threshold=0.0), key)


def explain(inflation: Inflation) -> Finding | None:
    if not (threshold := inflation.study.design.threshold):
        return None
    table, level = inflation.beside(_against_zero, pseudobulk), np.log(inflation.level)
    # A p-value of one is that of a feature that was cut.
    table = table[:, (table[1] <= level) & (table[2] > level) & (table[0] < 0)]
    own, zero, sound = np.sqrt(-np.maximum(table, level - _CLEAR))
    if len(own) < _FEWEST or np.median((own - sound) / (zero - sound)) < 0.75:
        return None
    return FAULT(
        f"{inflation.statement} Its p-values are those of a test against zero, so an effect of up "
        f"to {threshold:g} is listed whenever its estimate happens to lie beyond that.",
        "Test against the threshold itself, as limma's treat does, and do not cut on the estimate: "
        f"try --method {inflation.sound_method}.",
        Remedy(method=inflation.sound_method),
    )
