"""The method treats related samples as independent.

Relatives resemble each other in a heritable trait and at every variant, so a test of one variant at
a time finds associations on chromosomes that hold no cause. Population structure does the same. The
cause is shown by experiment: the excess of errors vanishes when the trait, less its covariates'
effects, is shuffled across the samples.

Fix: fit a linear mixed model, with a kinship matrix estimated from the genotypes.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np

from calibrant.core.gate import TOLERANCE
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation, percent
from calibrant.methods.protocol import Draws
from calibrant.study.covariates import Matrix, covariates

FAULT = Fault("relatedness", "REVISE", turn=25)

_SHUFFLES = 8


def _shuffled(basis: Matrix, rng: np.random.Generator, draws: Draws) -> Draws:
    """The covariates keep their effects, so that a method which ignores them is not cured."""
    traits = np.asarray(draws.x)
    fitted = traits @ basis @ basis.T
    return draws._replace(x=jnp.asarray(fitted + rng.permuted(traits - fitted, axis=1), "float32"))


def explain(inflation: Inflation) -> Finding | None:
    study, level = inflation.study, inflation.level
    if study.kind != "genotypes" or (before := inflation.per_test[inflation.null]) <= TOLERANCE:
        return None
    shuffle = partial(_shuffled, np.linalg.qr(covariates(study))[0], np.random.default_rng(0))
    log_p = np.asarray(inflation.rerun(shuffle)[2].log_p)
    while len(log_p) < _SHUFFLES:
        log_p = np.concatenate([log_p, inflation.rerun(shuffle)[2].log_p])
    tested = log_p[~np.isnan(log_p)]
    if not len(tested):
        return None
    after = float(np.mean(tested <= np.log(level)))
    if after - level >= (before * level - level) / 3:
        return None
    return FAULT(
        f"{inflation.statement} Of the variants unlinked to any cause, {percent(before * level)} "
        f"have p below {level:g}; with '{study.design.test}' shuffled across the samples, "
        f"{percent(after)} do. So the method overlooks that the samples are related.",
        "Fit a linear mixed model with a kinship matrix: try --method lmm.",
        Remedy(method="lmm"),
    )
