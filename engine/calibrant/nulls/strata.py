"""The nulls of a study whose strata, such as cell types, are all answered in one table.

Each stratum has its own posterior and its own planted effects. A donor is relabelled, or mirrored,
in all of them at once, and every sample stays in its stratum. So `labels-kept` keeps a real change
in the mix, which is no effect within any stratum.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.methods.protocol import Draws
from calibrant.methods.strata import PerStratum, Stacked, widened
from calibrant.nulls import signal
from calibrant.nulls.family import Family
from calibrant.nulls.posterior.layout import together_of
from calibrant.nulls.relabel import Tie, log_labellings
from calibrant.nulls.replace import RELABELLED
from calibrant.study import Study
from calibrant.study.units import Units, units_of


def _by_presence(study: Study) -> Units:
    """Only units that have the same strata exchange labels, so each keeps its groups' sizes."""
    units = units_of(study)
    present = pd.crosstab(units.of_sample, study.sheet[study.design.by].to_numpy()) > 0
    block = np.unique(np.column_stack([units.block, present]), axis=0, return_inverse=True)[1]
    return replace(units, block=block.ravel())


class Strata(Family):
    follows_sheet = True

    def __init__(self, study: Study, family_of: Callable[[Study], Family]) -> None:
        self.study = study
        self._families = families = [family_of(each.study) for each in study.strata]
        self.names = families[0].names
        self.claims = tuple(c for c in Family.claims if all(c in each.claims for each in families))
        self.reference = PerStratum(tuple(each.reference for each in families))
        self.noise_ratio = tuple(np.median([each.noise_ratio for each in families], axis=0))
        self.curved = tuple(dict.fromkeys(name for each in families for name in each.curved))
        self._real = None if study.sparse else jax.device_put(study.y)
        if study.design.unit:
            units = _by_presence(study)
            together = together_of(study, units)
            for number, (family, stratum) in enumerate(zip(families, study.strata, strict=True)):
                family.tie(Tie(number, units, together, units.of_sample[stratum.samples]))
            # Labels that can hardly move would leave in place what the fit missed of an effect.
            if log_labellings(units) < log_labellings(units_of(study)) / 2:
                self.names = tuple(name for name in self.names if name != RELABELLED)

    def _plantings(self, planting: signal.Name) -> list[signal.Name]:
        """A list that is judged on its own, and is empty, has no operating point."""
        hypotheses, table = self.study.hypotheses, self.study.one_table
        if planting != "matched" or not (table and hypotheses.apart):
            return [planting] * len(self._families)
        return ["matched" if part in table.listed else "standard" for part in hypotheses.parts]

    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        study, parts, truths = self.study, list[Any](), []
        x = np.empty((len(indices), len(study.sheet)), np.float32)
        each = zip(self._families, study.strata, self._plantings(planting), strict=True)
        for number, (family, stratum, planted) in enumerate(each):
            own_key = key if study.design.unit else jax.random.fold_in(key, number)
            draws, truth = family.draw(null, planted, own_key, indices)
            x[:, stratum.samples] = stratum.labels_in(study, np.asarray(draws.x))
            parts.append(draws.y)
            truths.append(widened(truth, stratum.features, jnp.nan))
        if self._real is None:
            assert study.sparse
            by_draw = zip(*parts, strict=True)
            cells = tuple(Stacked(study.sparse, study.strata, one) for one in by_draw)
            return Draws(jax.device_put(x), cells, draws.key), jnp.hstack(truths)
        y = jnp.broadcast_to(self._real, (len(indices), *self._real.shape))
        for stratum, part in zip(study.strata, parts, strict=True):
            y = y.at[:, *np.ix_(stratum.samples, stratum.features)].set(part)
        return Draws(jax.device_put(x), y, draws.key), jnp.hstack(truths)

    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        design = self.study.design
        lines = [
            f"Each level of '{design.by}' was drawn on its own, and every sample kept its level."
        ]
        lines += [f"A '{design.unit}' moved as one in all of them."] * bool(design.unit)
        each = zip(
            self.study.hypotheses.parts, self._families, self._plantings(planting), strict=True
        )
        said = {part: family.describe(names, planted) for part, family, planted in each}
        shared = [
            line for line in next(iter(said.values())) if all(line in s for s in said.values())
        ]
        own = (f"{part}: {line}" for part, s in said.items() for line in s if line not in shared)
        return [*lines, *shared, *own]
