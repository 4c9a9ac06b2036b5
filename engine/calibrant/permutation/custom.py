"""A user's own JAX statistic, computed anew for every relabelling.

Any function of the values and the labels gives an exact test, as long as the labels alone move. So
a design that needs a refit for its covariates is refused.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import lax
from numpy.typing import NDArray

from calibrant.core.edits import forget_edited
from calibrant.core.functions import name_of
from calibrant.core.program import Revision, calls_lapack, digest, program
from calibrant.device import on_cpu
from calibrant.errors import InputError, some
from calibrant.nulls.relabel import blocks_of
from calibrant.permutation import kernel
from calibrant.permutation import scheme as schemes
from calibrant.permutation.observed import Posed, problem_of, values_of
from calibrant.permutation.scheme import Scheme
from calibrant.study import Study

Statistic = Callable[[jax.Array, jax.Array], Any]

_HELD = {"cpu": 2**22, "accelerator": 2**27}
"""Values by relabellings in one call, since a statistic may copy the matrix for each."""
_PILOTS = 15
"""Relabellings that show how large a feature's statistic usually is."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Problem:
    y: jax.Array
    unit: jax.Array
    """Of each sample in `y`."""
    x: jax.Array
    """Each unit's real label."""
    stretch: jax.Array
    """If labels themselves are drawn, what undoes their scaling."""
    thresholds: jax.Array
    complete: kernel.Problem
    statistic: Revision = field(metadata={"static": True})
    together: int | None = field(metadata={"static": True})
    """How many relabellings one call takes, if more than one."""


def scheme_of(study: Study) -> Scheme:
    scheme = schemes.scheme_of(study, "passed")
    if not scheme.exact:
        raise InputError(
            f"No relabelling holds {some(scheme.units.continuous)} fixed, so a statistic of your "
            "own would have no exact test. Use the t statistic, which is refitted, or adjust only "
            "for factors that are constant within each unit."
        )
    return scheme


def _values(study: Study, scheme: Scheme) -> NDArray[np.float32]:
    """Features by the samples in the contrast."""
    if (visits := scheme.visits) is None:
        return np.asarray(values_of(study, None))[study.compared].T
    # A subject's own level may differ by group under the null, so the statistic must not see it.
    values = pd.DataFrame(np.asarray(values_of(study, scheme.samples[0]), np.float64))
    for factor in (visits.subject, visits.time):
        values -= values.groupby(factor[scheme.of_sample]).transform("mean")
    return np.asarray(values, np.float32).T


def _traced(statistic: Statistic, y: NDArray[np.float32]) -> str:
    """The function's program, which must give a number for each feature."""
    name = name_of(statistic)
    forget_edited(statistic, {})
    shapes = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in (y.shape, y.shape[1:])]
    try:
        found, text = jax.eval_shape(Revision(statistic), *shapes), program(statistic, *shapes)
    except Exception as error:
        raise InputError(
            f"JAX cannot run {name}(y, x). Use jax.numpy, and weigh samples by the labels, as in "
            f"y @ (x == 1), where NumPy would select them. {error}"
        ) from error
    if (shape := getattr(found, "shape", None)) != y.shape[:1]:
        given = f"a {type(found).__name__}" if shape is None else f"the shape {shape}"
        raise InputError(
            f"{name} must return one number per feature, an array of shape {y.shape[:1]}, and not "
            f"{given}. Its y is features by samples, {y.shape}."
        )
    return text


@jax.jit
def _statistics(moved: jax.Array, problem: _Problem) -> jax.Array:
    """Relabellings by features."""
    if problem.complete.columns is None:
        labels = moved * problem.stretch
    else:
        labels = problem.x[kernel.sources(moved, problem.complete.visits)]

    def of(x: jax.Array) -> jax.Array:
        return jnp.asarray(problem.statistic(problem.y, x[problem.unit]), jnp.float32)

    with jax.default_matmul_precision("highest"):
        return jnp.asarray(lax.map(of, labels, batch_size=problem.together))


@partial(jax.jit, static_argnames="binary")
def _tally(moved: jax.Array, used: int, problem: _Problem, binary: bool) -> kernel.Tally:
    """As `kernel.tally`. A statistic that is NaN counts as zero."""
    size = jnp.nan_to_num(jnp.abs(_statistics(moved, problem)))
    size = jnp.where(jnp.arange(len(moved))[:, None] < used, size, 0)
    exceeded, maxima = kernel.reached(size, problem.thresholds)
    likeness = kernel.tally(moved, used, problem.complete, binary).likeness
    return kernel.Tally(exceeded[None], maxima[None], likeness)


def pose(statistic: Statistic, study: Study, scheme: Scheme, estimate: NDArray[Any]) -> Posed:
    y, movers = _values(study, scheme), scheme.movers
    text = _traced(statistic, y)
    # A power of two divides a batch, so the function is compiled once.
    together = 1 << (_HELD["cpu" if on_cpu() else "accelerator"] // y.size // 2).bit_length()
    problem = _Problem(
        y=jnp.asarray(y),
        unit=jnp.asarray(scheme.of_sample[study.compared]),
        x=jnp.asarray(scheme.units.x),
        stretch=jnp.float32(1 if scheme.binary else scheme.triangle[0, 0]),
        thresholds=jnp.zeros(len(y), jnp.float32),
        complete=problem_of(scheme),
        statistic=Revision(statistic, digest(text)),
        together=None if on_cpu() and calls_lapack(text) else together,
    )
    zero = np.uint32(0)
    pilots = kernel.draw(zero, zero, movers.x, blocks_of(movers), _PILOTS, scheme.binary)
    found = np.asarray(_statistics(jnp.vstack([movers.x, pilots]), problem))
    real, size = found[0], np.nan_to_num(np.abs(found)).astype(np.float64)
    if np.isnan(real).all():
        gaps = " A missing value reaches it as NaN: use jnp.nanmean and its like." * study.has_gaps
        raise InputError(f"{name_of(statistic)} gives NaN for every feature.{gaps}")
    # Rounding errors grow with a feature's level against its spread. A statistic within them ties.
    level, spread = np.fmax.reduce(np.abs(y), axis=1), np.fmax.reduce(y, 1) - np.fmin.reduce(y, 1)
    magnified = np.divide(level, spread, out=np.zeros_like(level), where=spread > 0)
    error = np.minimum(2.0**-19 * (4 + magnified), 1) * (size[0] + np.median(size[1:], axis=0))
    thresholds = np.where(np.isnan(real), np.inf, np.maximum(size[0] - error, 0)).astype(np.float32)
    problem = replace(problem, thresholds=jax.device_put(thresholds))
    return Posed(estimate[: len(y)], real, thresholds, problem, _tally)
