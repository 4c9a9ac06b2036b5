"""Units for a sparse study that declares none."""

from dataclasses import replace

import numpy as np
import pandas as pd

from calibrant.study.covariates import encode
from calibrant.study.study import Study
from calibrant.study.units import Units, units_of

_POOLS = 256
"""Enough that a variance between pools is nearly that between cells."""
_BINS = 32
_POOL = "\0pool"


def pools_of(study: Study, formula: str | None = None) -> Units:
    """The study's units; or, if it is sparse and has none, random pools of like cells.

    Pools of independent cells are independent, so whatever holds for units holds for them. The
    cells of a pool share their label and block, and are close in each continuous adjustment.
    """
    units, design = units_of(study, formula), study.design
    if study.sparse is None or design.unit:
        return units
    numbers = pd.DataFrame(encode(study.sheet, units.continuous))
    bins = max(round(_BINS ** (1 / max(numbers.shape[1], 1))), 2)
    keys = np.ceil(numbers.rank(pct=True) * bins).assign(
        block=units.block,
        x=units.x,
        cell=study.sheet.groupby([design.test, *design.crossed], observed=True).ngroup().to_numpy(),
    )
    stratum = keys.groupby(list(keys)).ngroup()
    place = stratum.sample(frac=1, random_state=0).groupby(stratum).cumcount().sort_index()
    size = stratum.groupby(stratum).transform("size")
    pools = np.maximum(size * _POOLS // len(stratum), 4)
    pool = pd.Categorical(stratum * (_POOLS + 1) + place % pools)
    sheet = study.sheet.assign(**{_POOL: pool})
    return units_of(replace(study, sheet=sheet, design=replace(design, unit=_POOL)), formula)
