"""A real study at a chosen size, with effects of a chosen size."""

from dataclasses import replace
from math import log

import numpy as np
import pandas as pd

from calibrant.errors import InputError
from calibrant.nulls import signal
from calibrant.nulls.replace import Replacement
from calibrant.simulate.plan import in_turn
from calibrant.simulate.pooled import Pooled
from calibrant.study import Study
from calibrant.study.sparse import SparseTable
from calibrant.study.units import units_of


def two_groups(study: Study) -> bool:
    design = study.design
    return (
        bool(design.levels)
        and not design.asked
        and not design.crossed
        and study.kind != "genotypes"
    )


def subsample(study: Study, size: int, seed: int) -> Study:
    """`size` random units of each group, keeping pairs and batches. Smaller sizes are nested."""
    units = units_of(study)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(units.compared))
    table = pd.DataFrame({"x": units.x[rows], "block": pd.factorize(units.block[rows])[0]}, rows)
    groups = in_turn(table)
    if size > (most := min(map(len, groups))):
        raise InputError(
            f"The smaller group has {most} units, so a size of {size} cannot be drawn. Give this "
            'scenario a size of its own, such as size = "all", or simulate with model = "fitted".'
        )
    kept = np.isin(units.of_sample, np.concatenate([group[:size] for group in groups]))
    sheet, annotated = study.sheet[kept].copy(), study.source.annotated
    for name in sheet.select_dtypes("category"):
        sheet[name] = sheet[name].cat.remove_unused_categories()
    if annotated is not None:
        annotated = annotated[annotated.obs_names.map(str).isin(sheet.index)]
    if isinstance(whole := study.data, SparseTable):
        data = SparseTable(whole.counts[kept], whole.index, sheet.index)
    else:
        data = whole[sheet.index]
    return replace(study, data=data, sheet=sheet, source=replace(study.source, annotated=annotated))


class Planted(Replacement):
    """The study's own nulls, which can also plant one size of effect as a simulation does."""

    def __init__(self, study: Study, changed: float) -> None:
        super().__init__(study)
        rows = np.asarray(self.source.y), np.asarray(self.source.of_sample)
        self.measured = Pooled(*rows, study.kind == "counts").measured
        self._changed = changed * self.measured
        self._per_effect = 1 if self.scale == "shifts" else log(2)

    def planted(self, name: signal.Name) -> signal.Signal:
        """Beside the usual signals, `name` may be an effect as `null_named` writes it."""
        if not (effect := name.partition("=")[2]):
            return super().planted(name)
        return signal.either_way(self._changed, float(effect) * self._per_effect / self.span)
