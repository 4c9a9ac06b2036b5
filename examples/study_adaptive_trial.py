"""A trial that may stop at any of five looks: its chance of rejecting, and its mean length."""

import jax
import jax.numpy as jnp

import calibrant


def simulate(key, effect=0.0):
    return effect + jax.random.normal(key, (5,)), effect  # each stage's own z statistic


def trial(stages, critical):
    crossed = jnp.abs(stages.cumsum()) / jnp.sqrt(jnp.arange(1, 6)) > critical
    return {"rejects": crossed.any(), "looks": jnp.where(crossed.any(), crossed.argmax() + 1, 5)}


rejects = calibrant.Loss("rejects", lambda result, truth: result["rejects"], nominal=0.05)
looks = calibrant.Measure("looks", lambda result, truth: result["looks"])
over = {"critical": [1.96, 2.413], "effect": [0.0, 1.5]}  # 2.413 is Pocock's boundary
print(found := calibrant.estimate(simulate, trial, [rejects, looks], over=over, replicates=100_000))
print(naive := calibrant.certify(simulate, trial, [rejects], params={"critical": 1.96}))
print(pocock := calibrant.certify(simulate, trial, [rejects], params={"critical": 2.413}))
