"""A sound analysis for each kind of decision rule: the negative control of its calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtri

from calibrant.evidence.multiplicity import discoveries
from calibrant.evidence.rule import Rule
from calibrant.methods.batched import DeviceMethod, DeviceRunner, Model
from calibrant.methods.classify import classify
from calibrant.methods.condense import unit_sums
from calibrant.methods.moderation import fit_prior
from calibrant.methods.protocol import Result, Runner
from calibrant.methods.reference import Adjusted, reference
from calibrant.methods.wald import half_width
from calibrant.nulls.boundary import Boundary
from calibrant.nulls.scales import Scale, scale_of
from calibrant.nulls.score import Logs, contrast_of, logs_of, places_of
from calibrant.numerics.linear import total
from calibrant.study import Study


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class _Scored(Model):
    """The features are data here, so that all rules on a study share one compiled program."""

    logs: Logs
    shares: jax.Array
    scale: Scale = field(metadata={"static": True})


def _row(numbers: jax.Array) -> Result:
    return Result(jnp.full(1, jnp.nan), numbers[:1], rule=numbers)


def _effect(y: jax.Array, model: _Scored, key: jax.Array) -> Result:
    """The narrower of the plain and the moderated interval, so its rule errs if either does.

    Both are sound over fresh studies. But all draws share one study's residuals, and a feature
    whose variance is far from its peers' is unfair to one of the two.
    """
    contrast = contrast_of(model.pooling.basis, model.x[model.pooling.first])
    logs, shares = model.logs.of(y, model.scale), model.shares
    score, df = logs @ shares, len(logs) - contrast.matrix.shape[1]
    own = total(contrast.residuals(logs) ** 2) / df
    prior = fit_prior(jnp.where(own > 0, own, jnp.nan), df, total(logs) / len(logs))
    # The more features a score has, the less its peers say of its variance.
    trust = prior.df * (shares @ shares) / df
    ratio = (1 + trust * (jnp.nan_to_num(prior.variance) @ shares) / (own @ shares)) / (1 + trust)
    errors = contrast.error(score) * jnp.sqrt(jnp.array([1, ratio]))
    half = jnp.nanmin(half_width(errors, contrast.df * jnp.array([1, 1 + trust]), model.level))
    return _row(contrast.estimate(score) + half * jnp.array([0, -1, 1]))


def auc_margin(first: jax.Array | int, second: jax.Array | int, level: float) -> jax.Array:
    """Mann and Whitney's null variance, doubled: each unit also trains the other folds."""
    return float(ndtri(1 - level / 2)) * jnp.sqrt((first + second + 1) / (6 * first * second))


def _auc(y: jax.Array, model: Model, key: jax.Array) -> Result:
    units = model.pooling
    x, unit = model.x[units.first], model.unit[units.first]
    unit = jnp.argmax(unit[:, None] == unit, axis=1)
    pooled = replace(
        model, x=x, compared=units.compared, basis=units.basis, unit=unit, single_cell=False
    )
    auc = classify(units.pool(y, model.counts), pooled, key).auc
    margin = auc_margin(x.sum(), units.compared.sum() - x.sum(), model.level)
    return _row(jnp.asarray(auc) + margin * jnp.array([0, -1, 1]))


def _association(y: jax.Array, model: Model, key: jax.Array) -> Result:
    found = discoveries(jnp.asarray(reference(y, model, key).log_p), model.level, "bh").sum()
    return _row(jnp.full(3, found, jnp.float32))


@dataclass(frozen=True)
class _OfFeatures(Adjusted):
    features: Sequence[str] = ()

    def runner(self, study: Study, model: Model) -> Runner:
        plain = super().runner(study, model)
        assert isinstance(plain, DeviceRunner)
        shares = np.zeros(study.varying.sum(), np.float32)
        shares[places_of(study, self.features)] = 1 / len(self.features)
        scored = _Scored(
            **vars(plain.model),
            logs=logs_of(study),
            shares=jax.device_put(shares),
            scale=scale_of(study),
        )
        return replace(plain, model=scored)


def sound_analysis(nulls: Boundary) -> tuple[DeviceMethod, Rule]:
    """An analysis, and a rule for it that is known to hold on these draws."""
    rule = nulls.rule
    if rule.estimand == "association":
        method = DeviceMethod(
            "reference", "Discoveries.", _association, condenser=unit_sums, takes_gaps=True
        )
        return method, Rule("association", ">", 0, 0)
    sound = replace(rule, threshold=rule.boundary, null_value=rule.boundary)
    if rule.estimand == "auc":
        return DeviceMethod("reference", "A classifier of units.", _auc, condenser=unit_sums), sound
    about = "The effect on the units' mean of the features."
    method = _OfFeatures(
        "reference",
        about,
        _effect,
        condenser=unit_sums,
        as_given=True,
        columns=nulls.posterior.layout.matrix[:, :-1] if nulls.curved else None,
        features=rule.features,
    )
    return method, sound
