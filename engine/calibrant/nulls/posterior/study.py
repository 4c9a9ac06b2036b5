"""The posterior of a whole study."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from calibrant.device import cores
from calibrant.nulls.posterior import within
from calibrant.nulls.posterior.adjustments import curves_of
from calibrant.nulls.posterior.centre import centres_of
from calibrant.nulls.posterior.features import Features, draw_features
from calibrant.nulls.posterior.fit import Fit, Shared, fit_features, learn
from calibrant.nulls.posterior.layout import (
    Layout,
    blocks_of_features,
    joined,
    layout_of,
    some_features,
)
from calibrant.nulls.posterior.observed import Counted, Incomplete, Measured, has_dropouts
from calibrant.numerics.types import Floats
from calibrant.study import Study
from calibrant.study.units import Units

_MOST_THREADS = 4
"""Each holds the arrays of one block of features."""


class Posterior(NamedTuple):
    layout: Layout
    shared: Shared
    features: Features
    within: Floats | None
    """Each sample's latent value less its unit's, if units have several."""
    shift: Floats
    """For each tested column, a change that nearly all features share: it is taken to be none."""


def _counted(counts: Floats, layout: Layout, units: Units) -> tuple[Counted, Floats]:
    """The counts with Jeffreys' half a read per class, and each unit's log depth."""
    depth = counts.sum(axis=1, keepdims=True, dtype=np.float64) + 1
    classes = layout.classes
    share = depth * (classes @ (0.5 / (classes.T @ depth + 1)) + 0.01 / depth.sum())
    some = counts[:, some_features(counts.sum(axis=0), len(counts))].astype(np.float64)
    groups = np.column_stack([classes, 1 - classes.sum(axis=1)])
    dropouts = not units.pooled and has_dropouts(some, groups)
    return Counted(counts, share, dropouts), np.log(depth / depth.mean())


def _learn(
    observed: Measured, offsets: Floats, layout: Layout, rng: np.random.Generator
) -> tuple[Fit, Layout]:
    """What the features share, and the layout with any curves that they show."""
    abundance, rows = observed.abundance, len(offsets)
    usable = np.arange(len(abundance))
    if isinstance(observed, Counted):
        usable = usable[abundance >= np.quantile(abundance, 0.75).clip(max=0)]
    some = observed.of(usable[some_features(abundance[usable], rows)])
    shared = Shared(layout.matrix, layout.classes, offsets, np.ones((rows, 1)), np.empty((rows, 0)))
    fit = learn(some, shared)
    for name, values in layout.numbers.items():
        if (curves := curves_of(fit, values, rng)).size:
            layout = layout.with_term(curves)._replace(curved=(*layout.curved, name))
            fit = learn(fit.observed, replace(shared, matrix=layout.matrix))
    return fit, layout


def posterior_of(
    study: Study, units: Units, values: Floats, own_limits: bool, relative: bool
) -> Posterior:
    """`values` are counts, or are on their symmetric scale with NaN in the gaps.

    They have a row per sample, or per unit if the study is sparse. `own_limits` says that each
    feature has a floor of its own, and `relative` that only the features' ratios mean anything.
    """
    rng, layout, counts = np.random.default_rng(0), layout_of(study, units), study.kind == "counts"
    offsets: Floats = np.zeros((len(units), 1))
    inside, detection = None, None
    if len(values) > len(units) and counts:
        inside = within.log_shares(values, units, rng)
        values = units.mean(values) * np.bincount(units.of_sample)[:, None]
        values = np.where(np.abs(values - np.rint(values)) < 1e-3, np.rint(values), values)
    elif len(values) > len(units):
        if np.isnan(values).any():
            values, detection = within.completed(values, own_limits, units, rng)
        means = units.mean(values)
        inside, values = values - means[units.of_sample], means
    observed = Incomplete(values, None, own_limits) if np.isnan(values).any() else Measured(values)
    if counts:
        observed, offsets = _counted(values, layout, units)

    learnt, layout = _learn(observed, offsets, layout, rng)
    shared, centres = learnt.shared, centres_of(learnt, relative)

    def of_block(block: NDArray[np.intp], rng: np.random.Generator) -> Features:
        fit = fit_features(replace(learnt.observed, values=values).of(block), shared)
        return draw_features(fit, layout, centres, rng)

    blocks = blocks_of_features(len(units), values.shape[1], shared.columns.shape[1])
    with ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool:
        parts = list(pool.map(of_block, blocks, [rng, *rng.spawn(len(blocks) - 1)]))
    features = joined(parts, blocks)
    features = features._replace(detection=detection or features.detection)
    return Posterior(layout, shared, features, inside, np.array([each.shift for each in centres]))
