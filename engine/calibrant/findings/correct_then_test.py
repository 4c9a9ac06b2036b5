"""The method removes a batch effect first, and then tests as if there had been no batches.

ComBat or removeBatchEffect with the groups protected leaves the error of the batch estimates in
the matrix. Where batches are uneven, that error passes for a difference between the groups, and
more samples do not help (Nygaard et al. 2016). The cause is shown by experiment: a shift added
along the batches does not sway the method, yet it finds more than a model with the batch in it,
and on balanced labels it finds what a corrected matrix would give.

Fix: test the uncorrected matrix, with the batch in the model.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.errors import some
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation, percent
from calibrant.methods.limma import linear_test
from calibrant.methods.protocol import Draws, Result
from calibrant.methods.questions import beyond
from calibrant.numerics.linear import Fit, least_squares
from calibrant.study import Study
from calibrant.study.covariates import Matrix, independent
from calibrant.study.logs import shifted, to_logs
from calibrant.study.study import RATIO_KINDS
from calibrant.study.units import units_of

FAULT = Fault("correct-then-test", "REVISE", turn=50)

_TESTS = 4000
"""How many p-values an experiment aims for."""
_RERUNS = 8


class _PValues(NamedTuple):
    """The method's p-values, and those of three ways to treat the adjustments, on the same data."""

    method: NDArray[np.float64]
    ignored: NDArray[np.float64]
    modelled: NDArray[np.float64]
    corrected: NDArray[np.float64]


class _Experiments:
    """Changes to draws of one study, and the plain analyses to set a method's results beside."""

    def __init__(self, study: Study) -> None:
        self.study, self.units = study, units_of(study)
        plain = units_of(replace(study, design=replace(study.design, adjust=())))
        self.plain, self.full = (np.linalg.qr(each.covariates)[0] for each in (plain, self.units))
        self.first = np.unique(self.units.of_sample, return_index=True)[1]
        self.replicates = -(-_TESTS // study.y.shape[1])
        self.rng = np.random.default_rng(0)
        unit = np.log(2) if study.kind in RATIO_KINDS else 1
        self.threshold = float((study.design.threshold or 0) * unit)

    def _columns(self, x: Matrix) -> tuple[Matrix, Matrix]:
        """Those of the labels' other levels, and the tested ones. Of contrasts, it is the first."""
        design = self.study.design
        levels = np.arange(len(design.levels or ()))
        columns = 1.0 * (x[..., None] == levels[1:]) if design.levels else x[..., None]
        # The first contrast is level 1 against level 0.
        tested = 1 if design.contrast else columns.shape[-1]
        return columns[..., tested:], columns[..., :tested]

    def _logs(self, y: NDArray[np.floating]) -> Matrix:
        """A gap takes its feature's mean, which serves these rough comparisons."""
        logs = to_logs(self.study, y)
        gaps = np.isnan(logs)
        return np.where(gaps, np.nansum(logs, axis=0) / np.maximum((~gaps).sum(axis=0), 1), logs)

    def shift(self, draws: Draws) -> Draws:
        """Move each feature by its own amount, along what the adjustments share with the labels."""
        y = np.array(draws.y)
        for values, x in zip(y[: self.replicates], np.asarray(draws.x), strict=False):
            leaning = x[self.first] + self.rng.normal(0, 0.01 * x.std(), len(self.first))
            along = _rest(self.full @ (leaning @ self.full), self.plain)[self.units.of_sample]
            sizes = self.rng.normal(0, 2, y.shape[2]) * self._logs(values).std(axis=0)
            values[:] = shifted(self.study, values, np.outer(along / along.std(), sizes))
        return draws._replace(y=jax.device_put(y))

    def balance(self, draws: Draws) -> Draws:
        """Of many shuffles, the labels least related to the adjustments and to the old labels."""
        x, inside = np.array(draws.x), self.units.compared
        for labels in x[: self.replicates]:
            old = labels[self.first]
            shuffles = np.tile(old, (1000, 1))
            shuffles[:, inside] = self.rng.permuted(shuffles[:, inside], axis=1)
            known = np.linalg.qr(np.column_stack([self.full, *self._columns(old)]))[0]
            free = _rest(np.concatenate(self._columns(shuffles), axis=-1), known)
            labels[:] = shuffles[np.argmax((free**2).sum(axis=(1, 2)))][self.units.of_sample]
        return draws._replace(x=jax.device_put(x))

    def beside(self, draws: Draws, result: Result) -> Matrix:
        """The rows of `_PValues`, over the features that all of them test."""
        parts = []
        fields = (np.asarray(each)[: self.replicates] for each in (draws.x, draws.y, result.log_p))
        for labels, values, log_p in zip(*fields, strict=True):
            y = self.units.mean(self._logs(values))
            others, x = self._columns(labels[self.first])
            bases = (
                np.linalg.qr(independent(np.c_[each, others]))[0]
                for each in (self.plain, self.full)
            )
            plain = _plain_analyses(self.threshold, y - y[0], x, *bases)
            parts.append(np.exp(np.vstack([log_p[: y.shape[1]], plain]), dtype=np.float64))
        table = np.hstack(parts)
        return table[:, np.isfinite(table).all(axis=0)]


def _rest(values: Matrix, basis: Matrix) -> Matrix:
    return values - basis @ (basis.T @ values)


@jax.jit(static_argnums=0)
def _plain_analyses(
    threshold: float, y: jax.Array, x: jax.Array, plain: jax.Array, full: jax.Array
) -> jax.Array:
    """Log p with the adjustments ignored, modelled, and removed from the matrix beforehand."""
    with jax.default_matmul_precision("highest"):
        ignored, modelled = (least_squares(y, basis, x) for basis in (plain, full))
    df, fewer = (len(x) - basis.shape[1] - x.shape[1] for basis in (plain, full))
    corrected = modelled._replace(
        covariance=ignored.covariance, variance=modelled.variance * fewer / df
    )

    def log_p(fit: Fit, df: int) -> jax.Array:
        fit = fit._replace(variance=jnp.where(fit.variance > 0, fit.variance, jnp.nan))
        return jnp.asarray(beyond(linear_test(fit, df), threshold).log_p)

    return jnp.stack([log_p(ignored, df), log_p(modelled, fewer), log_p(corrected, df)])


def _observe(
    inflation: Inflation, lab: _Experiments, change: Callable[[Draws], Draws]
) -> tuple[Matrix, Matrix]:
    """The p-values before and after a change."""
    changed: list[Draws] = []

    def keep(draws: Draws) -> Draws:
        changed.append(change(draws))
        return changed[0]

    draws, before, after = inflation.rerun(keep)
    return lab.beside(draws, before), lab.beside(changed[0], after)


def _removes_shift(moved: _PValues) -> bool:
    """Whether the method follows the analysis that a shift cannot move, and not the one it does."""
    sizes = np.sqrt(-np.log(np.clip(moved[:3], 1e-10, 1)))
    if not sizes.shape[1] or not sizes.std(axis=1).all():
        return False
    _, swayed, unmoved = np.corrcoef(sizes)[0]
    return bool(unmoved > max(swayed, 0.5))


def explain(inflation: Inflation) -> Finding | None:
    design, level = inflation.study.design, inflation.level
    if inflation.follows_design or inflation.claim == "auc" or design.interaction:
        return None
    if not design.adjust or inflation.study.kind == "genotypes" or inflation.study.sparse:
        return None
    if design.sets:  # its experiments set the method beside tests of single features
        return None
    lab = _Experiments(inflation.study)
    if lab.full.shape == lab.plain.shape:
        return None
    before, moved = _observe(inflation, lab, lab.shift)
    if not before.size or not _removes_shift(_PValues(*moved)):
        return None
    found, _, modelled, corrected = np.mean(before <= level, axis=1)
    if corrected - modelled < level / 4 or found - modelled < (corrected - modelled) / 4:
        return None

    reruns = min(-(-_TESTS // before.shape[1]), _RERUNS)
    balanced = np.hstack([_observe(inflation, lab, lab.balance)[1] for _ in range(reruns)])
    # Against a threshold, balanced labels leave next to nothing below the level.
    cut = np.quantile(balanced[-1], level) if design.threshold else level
    even, _, _, expected = np.sum(balanced <= cut, axis=1)
    if not 0.6 * expected < even < 1.35 * expected:
        return None
    names = some(f"'{name}'" for name in design.adjust)
    return FAULT(
        f"{inflation.statement} It removes a shift added along {names}, but its test does not "
        f"allow for the error of that correction: {percent(found)} of its p-values on these draws "
        f"are below {level:g}, against {percent(modelled)} with {names} in the model.",
        "Do not correct the matrix before testing. Fit the model "
        f"{design.formula} to the uncorrected one.",
        Remedy(method=inflation.sound_method),
    )
