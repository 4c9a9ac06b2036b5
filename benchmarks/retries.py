"""How often an analyst that resubmits an invalid method, as often as it may, gets a certificate.

    python -m benchmarks.retries [--analysts 300]

The method halves the p-values of an exact t-test, so its error rate is twice the nominal one. Each
analyst has another seed, and spends every attempt as it can through `calibrant mcp`.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import jax.numpy as jnp
from scipy.stats import binomtest

import calibrant
from calibrant.methods.batched import Model
from calibrant.methods.classical import student
from calibrant.referee.settings import Settings
from calibrant.simulate.bulk import bulk
from calibrant.study import Design, load
from calibrant_loop.agents import Model as Agent
from calibrant_loop.phases.gate import Candidate, Gate
from calibrant_loop.phases.runtime import Means, runtime_for
from calibrant_loop.runs.record import started

ATTEMPTS = 5


@calibrant.jax_method
def halved(y: jax.Array, design: Model, key: jax.Array) -> jax.Array:
    return jnp.exp(student(y.T, design, key).log_p) / 2


def certified(analysts: int, features: int, claim: str, risk: float) -> int:
    data, samples, _ = bulk(features=features, kind="continuous", effect=1.5)
    study, lucky = load(data, samples, Design("condition")), 0
    with (
        TemporaryDirectory() as folder,
        runtime_for(started(Path(folder), {}), Means(Agent(), quiet=True)) as runtime,
    ):
        for seed in range(analysts):
            settings = Settings(claim, risk=risk, seed=seed, attempts=ATTEMPTS)
            gate = Gate(runtime, study, settings, saving=False)
            verdicts = (gate.judge(Candidate("halved"), halved, n) for n in range(ATTEMPTS))
            lucky += any(each.verdict == "CERTIFY" for each in verdicts)
    return lucky


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--analysts", type=int, default=300)
    analysts = parser.parse_args().analysts
    lucky = certified(analysts, features=400, claim="fdr", risk=0.01)
    high = binomtest(lucky, analysts, alternative="less").proportion_ci().high
    print(f"{lucky} of {analysts} were certified at a risk of 0.01 (95% upper bound {high:.4f}).")


if __name__ == "__main__":
    main()
