"""A study's design as the columns that the posterior needs, and its features in blocks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.nulls.relabel import log_labellings
from calibrant.numerics.types import Floats
from calibrant.study import Study
from calibrant.study.covariates import covariates, encode, independent
from calibrant.study.sheet import is_factor
from calibrant.study.units import Units

T = TypeVar("T")

_MANY_ARRANGEMENTS = 900
_VALUES = 2**22
"""In one block of features, which bounds the memory."""


class Layout(NamedTuple):
    """Arrays have a row per unit."""

    fixed: Floats
    """The intercept, and the levels outside the contrast."""
    terms: tuple[Floats, ...]
    """The columns of each adjustment."""
    numbers: dict[str, Floats]
    """The values of each continuous adjustment."""
    x: Floats
    """The labels."""
    tested: Floats
    sides: Floats
    """The groups' membership; or ones and the centred tested variable."""
    classes: Floats
    """The groups again; or the inner and the outer half of the tested variable."""
    grouped: bool
    together: NDArray[np.intp]
    """Units with the same number here have errors that depend: a donor's groups, or a pair."""
    many_arrangements: bool
    """Whether mirroring and relabelling alone make replicates that differ enough."""
    curved: tuple[str, ...] = ()
    """The adjustments whose curves are among the terms."""

    @property
    def matrix(self) -> Floats:
        return np.column_stack([self.fixed, *self.terms, self.tested])

    @property
    def places(self) -> list[slice]:
        """Where each term is in `matrix`."""
        ends = np.cumsum([each.shape[1] for each in (self.fixed, *self.terms)])
        return [slice(*pair) for pair in pairwise(ends)]

    def with_term(self, columns: Floats) -> "Layout":
        """With those of the columns that the model does not determine yet."""
        matrix = self.matrix
        new = independent(np.column_stack([matrix, columns]))[:, matrix.shape[1] :]
        return self._replace(terms=(*self.terms, new)) if new.size else self


def together_of(study: Study, units: Units) -> NDArray[np.intp]:
    if study.design.unit:
        first = np.unique(units.of_sample, return_index=True)[1]
        return np.asarray(pd.factorize(study.sheet[study.design.unit])[0][first])
    sizes, first = np.bincount(units.block), np.unique(units.block, return_index=True)[1]
    paired = (sizes[units.block] == 2) & (np.count_nonzero(sizes == 2) > 2)
    return np.where(paired, first[units.block], np.arange(len(units)))


def layout_of(study: Study, units: Units) -> Layout:
    sheet, design, x = study.sheet, study.design, units.x.astype(np.float64)
    plain = covariates(replace(study, design=replace(design, adjust=())))
    if design.levels:
        sides = classes = 1.0 * (x[:, None] == range(len(design.levels))) * units.compared[:, None]
    else:
        sides = np.column_stack([np.ones_like(x), x - x.mean()])
        outer = np.abs(sides[:, 1]) > np.abs(sides[:, 1]).mean()
        classes = np.column_stack([1.0 - outer, outer]) * units.compared[:, None]
    columns = {name: units.mean(encode(sheet, [name])) for name in design.adjust}
    numbers = {name: each[:, 0] for name, each in columns.items() if not is_factor(sheet[name])}
    together, fixed = together_of(study, units), independent(units.mean(plain))
    signs = np.log(2) * len(np.unique(together[units.compared]))
    many = min(signs, log_labellings(units)) >= np.log(_MANY_ARRANGEMENTS)
    tested, grouped = units.tested.astype(np.float64), bool(design.levels)
    layout = Layout(fixed, (), numbers, x, tested, sides, classes, grouped, together, many)
    for term in (*columns.values(), units.covariates):  # the last adds units that are blocks
        layout = layout.with_term(term)
    return layout


def blocks_of_features(rows: int, features: int, width: int = 1) -> list[NDArray[np.intp]]:
    """Interleaved, so that each block is a fair sample for its own priors."""
    count = -(-features // max(_VALUES // max(rows, width**2 // 4), 500))
    return [np.arange(start, features, count) for start in range(count)]


def joined(parts: Sequence[T], blocks: Sequence[NDArray[np.intp]]) -> T:
    """The blocks' results as one. An array that does not end in the features is the same in all."""
    order = np.argsort(np.concatenate(blocks))

    def join(*arrays: Floats) -> Floats:
        by_feature = len(blocks) > 1 and arrays[0].shape[-1:] == blocks[0].shape
        return np.concatenate(arrays, axis=-1)[..., order] if by_feature else arrays[0]

    whole: T = jax.tree.map(join, *parts)
    return whole


def some_features(abundance: Floats, rows: int) -> NDArray[np.intp]:
    """Features from all levels of abundance: enough to show what they share."""
    count = min(len(abundance), int(np.clip(300_000 // rows, 200, 1500)))
    places = np.linspace(0, len(abundance) - 1, count).round().astype(int)
    return np.asarray(np.argsort(abundance)[places])
