"""Correct, then test: parametric ComBat (Johnson, Li and Rabinovic 2007), then a plain test.

The test takes the corrected matrix for data. It overlooks that the batch effects were estimated,
and that their error falls on the groups wherever batches are uneven (Nygaard et al. 2016).
"""

from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrant.methods.batched import DeviceMethod, Model, model_of
from calibrant.methods.classical import ols
from calibrant.methods.normalise import log_scale
from calibrant.methods.protocol import Result, Runner
from calibrant.methods.questions import all_contrasts
from calibrant.numerics.linear import total
from calibrant.study import Study
from calibrant.study.covariates import independent
from calibrant.study.sheet import is_factor

_ITERATIONS = 20


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class _BatchModel(Model):
    """A model that leaves the batch out, and what the correction needs beside it."""

    member: jax.Array
    """Batches by samples: 1 where a sample belongs."""
    protected: jax.Array
    """The covariates that the batches do not determine."""


def _moments(values: jax.Array, used: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each batch's mean and variance across features."""
    mean = jnp.mean(values, axis=1, keepdims=True, where=used)
    return mean, jnp.var(values, axis=1, keepdims=True, where=used, ddof=1)


def _shrink(
    means: jax.Array, squares: jax.Array, sizes: jax.Array, used: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Each batch's location and variance, under a normal and an inverse gamma prior.

    A batch of one sample has no variance, and then only locations are corrected.
    """
    centre, spread = _moments(means, used)
    mean, variance = _moments(squares / (sizes - 1), used)
    shape = 2 + mean**2 / variance

    def location(scale: jax.Array) -> jax.Array:
        return (sizes * spread * means + scale * centre) / (sizes * spread + scale)

    def improve(step: int, scale: jax.Array) -> jax.Array:
        about = squares + sizes * (means - location(scale)) ** 2
        return (mean * (shape - 1) + about / 2) / (sizes / 2 + shape - 1)

    scale = lax.fori_loop(0, _ITERATIONS, improve, jnp.ones_like(means))
    scale = jnp.where(jnp.isfinite(shape).all(), scale, 1)
    return location(scale), scale


def correct(y: jax.Array, member: jax.Array, protected: jax.Array) -> jax.Array:
    """Remove the batches' locations and scales, but keep what the `protected` columns explain.

    A feature that is constant within a batch is left as it is.
    """
    sizes = member.sum(axis=1, keepdims=True)

    def within(values: jax.Array) -> jax.Array:
        return values - member.T @ (member @ values / sizes)

    centred, columns = y - y[0], within(protected)
    slopes = jnp.linalg.inv(columns.T @ columns) @ (columns.T @ centred)
    rest = centred - protected @ slopes
    rest -= total(rest) / len(y)
    squares = member @ within(rest) ** 2
    variance = total(squares) / len(y)
    differs = member @ (y != member.T @ y[jnp.argmax(member, axis=1)]) > 0
    used = (total(~differs & (sizes > 1)) == 0) & (variance > 0)
    deviation = jnp.sqrt(variance)
    location, scale = _shrink(member @ rest / sizes / deviation, squares / variance, sizes, used)
    cleaned = (rest - deviation * (member.T @ location)) * (member.T @ lax.rsqrt(scale))
    return jnp.where(used, y - rest + cleaned, y)


def combat(y: jax.Array, model: Model, key: jax.Array) -> Result:
    assert isinstance(model, _BatchModel)
    protected = jnp.column_stack([model.protected, model.tested])
    corrected = correct(log_scale(y, model), model.member, protected)
    test, model = partial(ols, corrected, key=key), replace(model, counts=False)
    return all_contrasts(test, model) if model.contrasts else test(model)


def _batch_of(study: Study) -> str | None:
    design = study.design
    names = (name for name in design.adjust if name not in design.interaction)
    return next((name for name in names if is_factor(study.sheet[name])), None)


class _ComBat(DeviceMethod):
    @property
    def follows_design(self) -> bool:
        return False

    def _misfit(self, study: Study) -> str | None:
        if self.formula:
            return "takes no formula. Use 'ols' or 'limma'"
        if study.design.test and _batch_of(study) is None:
            return "needs the column of batches: give --adjust, and --factor if they are numbered"
        return super()._misfit(study)

    def runner(self, study: Study, model: Model) -> Runner:
        batch = _batch_of(study)
        others = tuple(name for name in study.design.adjust if name != batch)
        plain = model_of(replace(study, design=replace(study.design, adjust=others)), model.level)
        codes = study.sheet[batch].factorize()[0]
        member = np.eye(codes.max() + 1)[codes]
        columns = independent(np.column_stack([member, np.asarray(plain.covariates)]))
        protected = columns[:, member.shape[1] :]
        parts = jax.device_put((member.T, protected / np.linalg.norm(protected, axis=0)))
        return super().runner(
            study, _BatchModel(**vars(plain), member=parts[0], protected=parts[1])
        )


METHODS = (
    _ComBat(
        "combat",
        """Flawed: parametric ComBat on the first factor of --adjust, with the tested variable
        protected, then `ols` without that factor; on log CPM for counts.""",
        combat,
        answers=("joint", "contrast", "threshold"),
        also_in_r=True,
    ),
)
