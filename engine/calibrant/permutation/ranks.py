"""Wilcoxon's rank sum over samples, with whole units relabelled.

The ranks do not depend on the labels, so they are found once and added up by unit. Wilcoxon's z is
the correlation of ranks and labels over the samples, times the root of their number less one. With
each unit weighted by the root of its share of the samples, that is one product per relabelling.
For several levels, the same with the multiple correlation is the root of Kruskal and Wallis's H.
"""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.linalg import orth

from calibrant.errors import InputError
from calibrant.numerics.types import Floats
from calibrant.permutation import scheme as schemes
from calibrant.permutation.observed import Observed, one_size, unit_sums, values_of
from calibrant.permutation.scheme import Scheme
from calibrant.study import Study


def _sizes(scheme: Scheme) -> Floats:
    """Samples outside the contrast are not ranked."""
    return np.asarray(np.bincount(scheme.units.of_sample) * scheme.units.compared, np.float64)


def scheme_of(study: Study) -> Scheme:
    plain = schemes.scheme_of(study, "ranked")
    if not (plain.exact and study.design.levels) or plain.visits:
        raise InputError(
            "Wilcoxon's statistic compares groups, and allows only adjustments that are factors "
            "and constant within each unit. Use the t statistic."
        )
    units, sizes = plain.units, _sizes(plain)
    weights = np.sqrt(sizes / sizes.sum())
    basis = orth(weights[:, None] * units.covariates)
    directions, triangle = schemes.adjusted(weights[:, None] * units.tested, basis)
    return replace(
        plain,
        basis=basis.astype(np.float32),
        directions=directions.astype(np.float32),
        triangle=triangle,
        size=float(np.linalg.norm(1 / np.diag(triangle))),
        weights=(weights / triangle[0, 0]).astype(np.float32),
    )


def by_unit(study: Study, scheme: Scheme, count: float | Floats) -> tuple[Floats, Floats, Floats]:
    """Each unit's sum of values and of ranks, and the ranks' sum of squares about their mean."""
    if study.sparse:
        logs, _, ranks, ties = unit_sums(study, scheme, study.compared, ranked=True)
        assert ranks is not None and ties is not None
        return logs, ranks, (count**3 - count - ties[0]) / 12
    values = pd.DataFrame(np.asarray(values_of(study, scheme.samples[0]))[study.compared])
    unit, ranked = scheme.of_sample[study.compared], values.rank()
    logs, ranks = (
        each.groupby(unit).sum().reindex(range(len(scheme.units)), fill_value=0).to_numpy(float)
        for each in (values, ranked)
    )
    return logs, ranks, (count * ranked.var(ddof=0)).to_numpy()


def observe(study: Study, scheme: Scheme, width: int) -> Observed:
    """The statistic is z with the correction for ties, and none for continuity."""
    sizes = _sizes(scheme)[:, None]
    count, root = float(sizes.sum()), np.sqrt(np.maximum(sizes, 1))
    logs, ranks, squares = by_unit(study, scheme, count)
    spread = np.sqrt(np.where(squares > 0, squares, np.nan))
    scores = (ranks - sizes * (count + 1) / 2) / root / spread
    correlation = np.asarray(one_size(jnp.asarray(scheme.directions.T @ scores)))
    coefficients = np.where(squares > 0, scheme.directions.T @ (logs / root) / count**0.5, np.nan)
    rows = np.vstack([correlation * (count - 1) ** 0.5, correlation, coefficients, scores])
    rows = np.pad(rows, ((0, 0), (0, -len(spread) % width)), constant_values=np.nan)
    tiles = rows.astype(np.float32).reshape(len(rows), -1, width)
    coefficients, residuals = np.split(tiles[2:].swapaxes(0, 1), [len(coefficients)], axis=1)
    parts = coefficients, *tiles[:2], np.ones_like(tiles[0]), np.nan_to_num(residuals)
    return Observed(*map(jnp.asarray, parts))
