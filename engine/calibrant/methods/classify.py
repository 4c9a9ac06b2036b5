"""Cross-validated classifiers, which report one AUC."""

import jax
import jax.numpy as jnp

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.normalise import log_scale
from calibrant.methods.protocol import Result
from calibrant.numerics import order

_FOLDS = 5


def _folds(model: Model, key: jax.Array) -> jax.Array:
    """Each sample's fold. Units stay whole, and each group's are dealt out evenly."""
    slots = jnp.zeros(len(model.x))
    present = slots.at[model.unit].max(model.compared) > 0
    kind = slots.at[model.unit].max(model.x) + 2 * slots.at[model.unit].max(
        model.compared - model.x
    )
    turn = jnp.argsort(jnp.argsort(kind + jax.random.uniform(key, kind.shape) / 2))
    turn -= jnp.searchsorted(jnp.sort(kind), kind)
    sizes = jnp.stack([jnp.sum(present & (kind != 2)), jnp.sum(present & (kind != 1))])
    return (turn % jnp.clip(sizes.min(), 2, _FOLDS))[model.unit]


def _discriminant(y: jax.Array, x: jax.Array, used: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Per row of `used`: each feature's weight in a diagonal discriminant, and its strength."""
    first, second = used * (1 - x), used * x
    sizes = [part.sum(axis=1, keepdims=True) for part in (first, second)]
    low, high = first @ y / sizes[0], second @ y / sizes[1]
    squares = used @ y**2 - sizes[0] * low**2 - sizes[1] * high**2
    weight = jnp.where(squares > 1e-6 * (used @ y**2), (high - low) / squares, 0)
    return weight, weight * (high - low)


def _cross_validate(
    y: jax.Array, model: Model, key: jax.Array, features: int, leak: bool
) -> Result:
    y = log_scale(y, model)
    y -= model.basis @ (model.basis.T @ y)
    fold = _folds(model, key)
    training = 1.0 * (fold != jnp.arange(_FOLDS)[:, None]) * model.compared
    weight, strength = _discriminant(y, model.x, training)
    if leak:
        strength = _discriminant(y, model.x, 1.0 * model.compared[None])[1]
    rank = jnp.full((len(strength), 1), min(features, y.shape[1]) - 1)
    chosen = -strength <= order.select(-strength, rank).value
    score = ((weight * chosen) @ y.T)[fold, jnp.arange(len(y))]
    # Scores are compared within a fold only: each fold has its own classifier.
    pairs = (fold[:, None] == fold) * model.x[:, None] * (model.compared - model.x)
    auc = jnp.sum(pairs * (1 + jnp.sign(score[:, None] - score)) / 2) / pairs.sum()
    nothing = jnp.full(y.shape[1], jnp.nan)
    return Result(nothing, nothing, auc=auc)


def classify(y: jax.Array, model: Model, key: jax.Array, features: int = 20) -> Result:
    return _cross_validate(y, model, key, features, leak=False)


def classify_leaky(y: jax.Array, model: Model, key: jax.Array, features: int = 20) -> Result:
    return _cross_validate(y, model, key, features, leak=True)


METHODS = (
    DeviceMethod(
        "classify",
        """A diagonal discriminant on the best `features` (20), selected inside five folds of whole
        units. For --claim auc.""",
        classify,
        one_contrast=True,
        needs_groups=True,
    ),
    DeviceMethod(
        "classify-leaky",
        "Flawed: `classify` with its features selected on all samples, before the folds.",
        classify_leaky,
        one_contrast=True,
        needs_groups=True,
    ),
)
