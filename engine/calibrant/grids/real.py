"""A real study at a chosen size, with effects of a chosen size."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from calibrant.errors import InputError
from calibrant.simulate.plan import in_turn
from calibrant.study import Study
from calibrant.study.sets import read_sets
from calibrant.study.sparse import SparseTable
from calibrant.study.strata import stratified
from calibrant.study.units import Units, units_of


def has_sizes(study: Study) -> bool:
    """Whether its size and its effects can be chosen: it compares groups, or is of survival."""
    design = study.design
    return bool(design.levels or design.event) and not design.crossed and study.kind != "genotypes"


def _groups(study: Study, units: Units) -> pd.DataFrame:
    """Each unit's group `x` and its `block`. Survival has one, and keeps its events' share."""
    design, first = study.design, np.unique(units.of_sample, return_index=True)[1]
    group, block = list[Any]([units.x]), list[Any]([units.block])
    if design.event:
        group, block = [np.zeros(len(units))], [units.block, study.events[first]]
    if design.by and not design.unit:
        group.append(study.sheet[design.by].to_numpy()[first])
    codes = (pd.MultiIndex.from_arrays(each).factorize()[0] for each in (group, block))
    return pd.DataFrame(dict(zip(("x", "block"), codes, strict=True)))


def subsample(study: Study, size: int, seed: int) -> Study:
    """`size` random units of each group, keeping pairs and batches. Smaller sizes are nested."""
    units = units_of(study)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(units.compared))
    table = _groups(study, units).loc[rows]
    groups = in_turn(table.assign(block=pd.factorize(table["block"])[0]))
    if size > (most := min(map(len, groups))):
        raise InputError(
            f"{'The study' if study.design.event else 'The smaller group'} has {most} units, so a "
            f"size of {size} cannot be drawn. Give this scenario a size of its own, such as "
            'size = "all", or simulate with model = "fitted".'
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
    part = replace(study, data=data, sheet=sheet, source=replace(study.source, annotated=annotated))
    if study.source.sets:  # fewer features may vary
        part = replace(part, sets=read_sets(study.source.sets, data.index, part.varying)[0])
    return stratified(part, by) if (by := study.design.by) else part
