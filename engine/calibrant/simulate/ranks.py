"""Where the truth ranks among posterior draws, on data simulated from the model's own prior.

If the inference is right, the truth is one more posterior draw, so its rank is uniform (Talts and
others 2018). That also holds for inference that ignores the data, unless the likelihood is ranked
too (Modrák and others 2023).
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from calibrant.errors import InputError, some, unknown

Values: TypeAlias = Mapping[str, jax.Array]
Inference: TypeAlias = Callable[[jax.Array, Callable[[], Any], Values], Values]
"""From a key, the model conditioned on the data, and the data, to each latent site's draws."""

LIKELIHOOD = "log-likelihood"
_LISTED = 8
"""A site with more elements than this is judged on their average loss."""


def nuts(warmup: int = 300, draws: int = 100, thinning: int = 3, **options: Any) -> Inference:
    """One chain of NumPyro's NUTS, which takes the `options`."""

    def infer(key: jax.Array, model: Callable[[], Any], data: Values) -> Values:
        from numpyro.infer import MCMC, NUTS

        lengths = {"num_warmup": warmup, "num_samples": draws * thinning, "thinning": thinning}
        chain = MCMC(NUTS(model, **options), progress_bar=False, **lengths)
        chain.run(key)
        return dict(chain.get_samples())

    return infer


class Ranked(NamedTuple):
    ranks: dict[str, jax.Array]
    """Per quantity, the share of the draws below the truth: uniform on (0, 1) if all is well."""
    blind: jax.Array
    """How often a draw from the prior explains the data better than a posterior draw does."""
    failed: jax.Array


def _below(draws: jax.Array, truth: jax.Array, key: jax.Array) -> jax.Array:
    """Ties, and the truth's own place, are broken at random."""
    ties = jax.random.uniform(key, truth.shape) * (jnp.sum(draws == truth, axis=0) + 1)
    return (jnp.sum(draws < truth, axis=0) + ties) / (len(draws) + 1)


class Experiment:
    """One simulation and one fit per index, batched."""

    def __init__(
        self,
        model: Callable[[], Any],
        infer: Inference,
        observed: Sequence[str],
        parameters: Sequence[str],
    ) -> None:
        from numpyro import handlers

        self._model, self._infer = model, infer
        try:
            trace = handlers.trace(handlers.seed(model, 0)).get_trace()
        except Exception as error:
            raise InputError(f"Cannot run the model on these arguments: {error}") from error
        sites = {name: site for name, site in trace.items() if site["type"] == "sample"}
        if factors := [name for name, site in sites.items() if type(site["fn"]).__name__ == "Unit"]:
            raise InputError(f"The factor {some(factors)} cannot be simulated. Use a sample site.")
        for name in set(observed) - sites.keys():
            raise unknown("sample site", name, sites)
        self.observed = [name for name in sites if name in observed or sites[name]["is_observed"]]
        self.latent = [name for name in sites if name not in self.observed]
        if not self.observed or not self.latent:
            raise InputError(
                f"The model needs both data and parameters. Its sites are: {some(sites, 20)}. "
                "Name those that are data with observed=."
            )
        derived = [name for name, site in trace.items() if site["type"] == "deterministic"]
        for name in set(parameters) - {*self.latent, *derived}:
            raise unknown("parameter", name, [*self.latent, *derived])
        self._judged = list(parameters or self.latent)
        self._free = handlers.uncondition(model)

        def run(key: jax.Array, indices: jax.Array) -> Ranked:
            with jax.default_matmul_precision("highest"):
                ranked: Ranked = jax.vmap(partial(self._one, key))(indices)
            return ranked

        self._run = jax.jit(run)

    def _prior(self, key: jax.Array, names: Sequence[str]) -> Values:
        from numpyro import handlers

        trace = handlers.trace(handlers.seed(self._free, key)).get_trace()
        return {name: trace[name]["value"] for name in names}

    def _quantities(self, latent: Values, data: Values) -> Values:
        from numpyro import handlers

        trace = handlers.trace(handlers.condition(self._model, {**latent, **data})).get_trace()
        fit: Any = sum(trace[name]["fn"].log_prob(data[name]).sum() for name in self.observed)
        return {name: trace[name]["value"] for name in self._judged} | {LIKELIHOOD: fit}

    def _one(self, key: jax.Array, index: jax.Array) -> Ranked:
        from numpyro import handlers

        keys = jax.random.split(jax.random.fold_in(key, index), 4)
        data = dict(self._prior(keys[0], self.latent + self.observed))
        truth = {name: data.pop(name) for name in self.latent}
        found = self._infer(keys[1], handlers.condition(self._model, data), dict(data))
        for name, value in truth.items():
            shape = np.shape(found[name]) if isinstance(found, Mapping) and name in found else ()
            if not shape or not shape[0] or shape[1:] != value.shape:
                wanted = ", ".join(map(str, ("draws", *value.shape)))
                raise ValueError(f"it must return a dict with '{name}' of shape ({wanted})")
        draws = {name: found[name] for name in truth}
        measure = jax.vmap(partial(self._quantities, data=data))
        real, drawn = self._quantities(truth, data), measure(draws)

        others = jax.random.split(keys[2], len(drawn[LIKELIHOOD]))
        guessed = measure(jax.vmap(partial(self._prior, names=self.latent))(others))[LIKELIHOOD]
        blind = jnp.mean((guessed > drawn[LIKELIHOOD]) + (guessed == drawn[LIKELIHOOD]) / 2)
        ranks: dict[str, jax.Array] = {}
        for name, own in zip(real, jax.random.split(keys[3], len(real)), strict=True):
            rank = _below(drawn[name], jnp.asarray(real[name]), own)
            if 1 < rank.size <= _LISTED:
                ranks |= {f"{name}{list(at)}": rank[at][None] for at in np.ndindex(rank.shape)}
            else:
                ranks[name] = rank.ravel()
        broken = [~jnp.isfinite(each).all() for each in draws.values()]
        return Ranked(ranks, blind, jnp.array([*broken, jnp.isnan(drawn[LIKELIHOOD]).any()]).any())

    def shapes(self, key: jax.Array, count: int) -> Ranked:
        """Those of a batch. Raises InputError if the inference cannot be traced."""
        try:
            shapes: Ranked = self._run.eval_shape(key, np.arange(count, dtype=np.int32))
        except Exception as error:
            raise InputError(f"JAX cannot run the inference in a batch: {error}") from error
        return shapes

    def __call__(self, key: jax.Array, start: int, count: int) -> Ranked:
        indices = np.arange(start, start + count, dtype=np.int32)
        on_host: Ranked = jax.device_get(self._run(key, indices))
        return on_host
