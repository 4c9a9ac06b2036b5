"""Methods that split the samples into two clusters, and test between them."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import xlogy

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.classical import student
from calibrant.methods.protocol import Result
from calibrant.numerics.linear import total
from calibrant.numerics.samplers import gamma, thin
from calibrant.numerics.tails import log_p_of_t

_LEAST_READS = 20
"""Expected in the smaller cluster, for a likelihood ratio to follow its limit into the tail."""


def relative_depth(y: jax.Array) -> jax.Array:
    depth = jnp.maximum(y.sum(axis=1, keepdims=True), 1)
    return depth / depth.mean()


def moments(y: jax.Array, depth: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each feature's negative binomial mean and dispersion, as if there were one population."""
    mean = total(y) / len(y)
    excess = total((y - depth * mean) ** 2) - len(y) * mean
    return mean, jnp.clip(jnp.nan_to_num(excess / (jnp.sum(depth**2) * mean**2)), 1e-4, 1e2)


def _logs(y: jax.Array, counts: bool) -> jax.Array:
    return jnp.log2(y / relative_depth(y) + 1) if counts else y


def _two_means(logs: jax.Array, key: jax.Array) -> jax.Array:
    """Lloyd's algorithm, started from the first principal component."""
    centred = logs - total(logs) / len(logs)

    def towards_component(_: int, scores: jax.Array) -> jax.Array:
        scores = centred @ (scores @ centred)
        return jnp.asarray(scores / jnp.linalg.norm(scores))

    def reassign(_: int, member: jax.Array) -> jax.Array:
        both = jnp.stack([1 - member, member])
        first, second = both @ centred / jnp.maximum(both.sum(axis=1, keepdims=True), 1)
        return jnp.where(centred @ (second - first) > (second @ second - first @ first) / 2, 1.0, 0)

    scores = lax.fori_loop(0, 8, towards_component, jax.random.normal(key, (len(logs),)))
    return jnp.asarray(lax.fori_loop(0, 4, reassign, 1.0 * (scores > 0)))


def cluster_test(y: jax.Array, model: Model, key: jax.Array) -> Result:
    logs = _logs(y, model.counts)
    return student(logs, replace(model, x=_two_means(logs, key), counts=False), key)


def feature_split(y: jax.Array, model: Model, key: jax.Array) -> Result:
    """Sound only where features are independent given the clusters."""
    logs, training = _logs(y, model.counts), jnp.arange(y.shape[1]) % 2 == 0
    member = _two_means(logs * training, key)
    return student(logs * ~training, replace(model, x=member, counts=False), key)


def _likelihood_ratio(y: jax.Array, member: jax.Array, dispersion: jax.Array) -> Result:
    """Two negative binomial means against one, with depth as an offset.

    Normalised logs would not do: their mean depends on depth, and so do the clusters.
    """
    depth = relative_depth(y)

    def fit(groups: jax.Array) -> tuple[jax.Array, jax.Array]:
        def step(_: int, rate: jax.Array) -> jax.Array:
            weight = 1 / (1 + dispersion * depth * (groups.T @ rate))
            return groups @ (weight * y) / (groups @ (weight * depth))

        rate = lax.fori_loop(0, 3, step, groups @ y / (groups @ depth))
        return rate, depth * (groups.T @ rate)

    groups = jnp.stack([1 - member, member])
    (rate, apart), (common, together) = fit(groups), fit(jnp.ones((1, len(y))))
    shift = jnp.log1p(dispersion * (apart - together) / (1 + dispersion * together))
    gain = total(xlogy(y, apart / together) - (y + 1 / dispersion) * shift)
    tested = common[0] * (groups @ depth).min() >= _LEAST_READS
    # A dispersion that was estimated too low shows in the residuals, and is made up for.
    df = len(y) - 2
    scale = total((y - apart) ** 2 / (apart * (1 + dispersion * apart) + 1e-9)) / df
    root = jnp.where(tested, jnp.sqrt(2 * jnp.maximum(gain, 0) / jnp.maximum(scale, 1)), jnp.nan)
    return Result(log_p_of_t(root, df), jnp.log2(rate[1] / rate[0]))


def count_split(y: jax.Array, model: Model, key: jax.Array) -> Result:
    """Neufeld and others (2024): a beta-binomial split gives two independent negative binomials.

    A binomial split does so only for Poisson counts.
    """
    keys = jax.random.split(key, 4)
    dispersion = 2 * moments(y, relative_depth(y))[1]  # of either half
    first, second = (gamma(each, 1 / dispersion, y.shape, log=True) for each in keys[:2])
    training = thin(keys[2], y, -jax.nn.softplus(second - first))
    return _likelihood_ratio(y - training, _two_means(_logs(training, True), keys[3]), dispersion)


FEATURE_SPLIT = DeviceMethod(
    "feature-split",
    "Clusters half the features, and tests the rest.",
    feature_split,
    finds_groups=True,
)
"""The negative control where there are no counts to split. It is not offered to users, since real
features are correlated."""

METHODS = (
    DeviceMethod(
        "cluster-test",
        "Flawed: two-means clustering, then a t-test between the clusters. Takes no --test.",
        cluster_test,
        finds_groups=True,
    ),
    DeviceMethod(
        "count-split",
        """Splits each count in two, allowing for overdispersion; clusters one half and tests the
        other. Takes no --test.""",
        count_split,
        needs_counts=True,
        finds_groups=True,
    ),
)
