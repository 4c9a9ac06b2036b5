"""Sources of studies with known truth that share nothing with the referee's nulls.

A world turns a seed into a study. The real ones take a random set of samples from one condition of
a public data set, so that the groups differ by chance alone, and then plant effects with NumPy.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from benchmarks.studies import public
from calibrant.claims.outcome import score
from calibrant.core.cache import Outcomes
from calibrant.methods.protocol import Draws, Method
from calibrant.referee.stream import Stream, real_draws
from calibrant.simulate.bulk import Simulated, bulk
from calibrant.study import Design, Study, load

FEATURES = 2000


class World(NamedTuple):
    make: Callable[[int], Simulated]
    design: Design = Design("condition")

    def study(self, seed: int = 0) -> Study:
        data, samples, _ = self.make(seed)
        data.iloc[:, 0] += data.max(axis=1) == data.min(axis=1)  # one shape, so one compilation
        return load(data, samples, self.design)

    def outcomes(self, method: Method, stream: Stream, studies: int) -> Outcomes:
        """The method on fresh studies. `stream` lends only its study, settings and batch size."""
        settings, outcomes = stream.settings, []
        with method.prepare(stream.study, settings.level) as run:
            real = real_draws(stream.study, settings, stream.driver.batch)
            for start in range(1000, 1000 + studies, stream.driver.batch):
                made = [self.make(start + index) for index in range(stream.driver.batch)]
                y = np.stack([each.data.to_numpy(np.float32).T for each in made])
                effects = np.stack([each.effects for each in made])
                keys = jax.vmap(jax.random.fold_in, (0, None))(real.key, start)
                batch = run(Draws(real.x, y, keys))
                outcomes.append(
                    score(batch, effects, settings.level, settings.listing, settings.reports)
                )
        return np.concatenate(outcomes)


def simulated(*sizes: int, test: str = "condition", **options: Any) -> World:
    adjust = ("confounder",) if "confounder" in options else ()
    options = {"features": FEATURES, **options}
    return World(lambda seed: bulk(sizes, seed=seed, **options), Design(test, adjust=adjust))


def donors(count: int, cells: int, deviation: float, crossed: bool = False) -> World:
    """Log values of cells, with a shift per donor and group."""

    def make(seed: int) -> Simulated:
        sizes = count * cells, count * cells
        data, samples, effects = bulk(sizes, FEATURES, kind="continuous", seed=seed)
        shifts = np.random.default_rng([seed, 1]).normal(0, deviation, (FEATURES, 2 * count))
        donor = np.repeat(np.arange(2 * count) % (count if crossed else 2 * count), cells)
        return Simulated(
            data + np.repeat(shifts, cells, axis=1), samples.assign(donor=donor), effects
        )

    return World(make, Design("condition", unit="donor"))


@cache
def _alike(name: str, level: str | None) -> tuple[np.ndarray, bool]:
    study = public(name)
    values, counts = study.data.to_numpy()[study.varying], study.kind == "counts"
    if level:
        values = values[:, study.sheet[study.design.test] == level]
    if counts:
        values = values[values.mean(axis=1) >= 1]
    return values[np.linspace(0, len(values) - 1, FEATURES).astype(int)], counts


def real(
    name: str, level: str | None, *sizes: int, changed: float = 0.1, depth: float = 1
) -> World:
    def make(seed: int) -> Simulated:
        rng, (values, counts) = np.random.default_rng(seed), _alike(name, level)
        values = values[:, rng.permutation(values.shape[1])[: sum(sizes)]]
        template, samples, effects = bulk(
            sizes, FEATURES, kind="continuous", changed=changed, seed=seed
        )
        change = np.outer(effects, np.repeat([0, 1], sizes))
        if counts:
            kept = np.exp(change - change.max(axis=1, keepdims=True)) * np.repeat([1, depth], sizes)
            values = rng.binomial(values, kept)
        else:
            values = values + 2 * change * values.std(axis=1, keepdims=True)
        return Simulated(pd.DataFrame(values, template.index, template.columns), samples, effects)

    return World(make)
