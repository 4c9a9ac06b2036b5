"""The method takes the smallest of its pairwise p-values for a test of any difference.

Four levels make six pairs, and one of them has p below 0.05 in about a fifth of the null features.
The cause is shown on the draws: the method's p-values rank the features as the smallest pairwise
ones do, more than as an F-test does, and are as often significant.

Fix: test all the levels at once, by an F-test or a likelihood ratio test. To learn which pairs
differ, judge them as one family with --contrast.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation
from calibrant.methods.batched import Model
from calibrant.methods.protocol import Result
from calibrant.methods.pseudobulk import pseudobulk
from calibrant.methods.questions import every_pair

FAULT = Fault("smallest-pairwise", "REVISE", turn=65)

_ALIKE = 0.8
"""The least rank correlation with the smallest pairwise p-value."""


def _least(y: jax.Array, model: Model, key: jax.Array, pairs: int | None = None) -> Result:
    """Of the first `pairs`, which begin with those of the reference."""
    each = every_pair(partial(pseudobulk, y, key=key), model)
    return Result(jnp.nanmin(each.log_p[:pairs], axis=0), each.estimate[0])


def explain(inflation: Inflation) -> Finding | None:
    design = inflation.study.design
    if not design.joint or design.abundance or (levels := len(design.levels or ())) < 3:
        return None
    table = inflation.beside(pseudobulk, _least, partial(_least, pairs=levels - 1))
    # Among clear effects, p-values differ more by how the variance is estimated than by the test.
    table = table[:, table[1] > np.log(1e-3)]
    likeness = pd.DataFrame(table.T).corr("spearman").to_numpy()[0]
    best = 2 + int(likeness[3] > likeness[2])
    if not likeness[best] > max(likeness[1], _ALIKE):
        return None
    own, joint, smallest = np.mean(table[[0, 1, best]] <= np.log(inflation.level), axis=1)
    if not (joint + smallest) / 2 < own < 1.5 * smallest:
        return None
    pairs = f"{levels * (levels - 1) // 2} pairs of levels"
    return FAULT(
        f"{inflation.statement} Its p-values follow the smallest of those of the "
        f"{pairs if best == 2 else f'{levels - 1} comparisons with the reference'}.",
        "Test all the levels at once, by an F-test or a likelihood ratio test: try --method "
        f"{inflation.sound_method}.",
        Remedy(method=inflation.sound_method),
    )
