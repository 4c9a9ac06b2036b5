"""Effects over several levels: whether a feature has any, and which of its levels are alike."""

import numpy as np
from scipy.special import chdtri, fdtrc, ndtri

from calibrant.nulls import signal
from calibrant.numerics.types import Floats

_APART = 2
"""Levels that are fewer standard errors apart count as alike, as small effects count as none."""
_NORMAL = 1e9


def _pattern(change: Floats, covariance: Floats) -> Floats:
    """The changes, with neighbouring levels merged unless they are apart. One gap always stays."""
    means = np.pad(change.T, ((0, 0), (1, 0)))
    covariance = np.pad(covariance, ((0, 0), (1, 0), (1, 0)))
    order, each = np.argsort(means, axis=1), np.arange(len(means))[:, None]
    low, high = order[:, :-1], order[:, 1:]
    variances = covariance[each, low, low] + covariance[each, high, high]
    gaps = (means[each, high] - means[each, low]) / np.sqrt(
        variances - 2 * covariance[each, low, high]
    )
    splits = gaps >= np.minimum(gaps.max(axis=1, keepdims=True), _APART)
    cluster = np.zeros(means.shape, int)
    cluster[each, high] = splits.cumsum(axis=1)
    member = cluster[:, :, None] == np.arange(means.shape[1])
    merged = (means[:, :, None] * member).sum(axis=1) / np.maximum(member.sum(axis=1), 1)
    merged = merged[each, cluster]
    return np.asarray(merged[:, 1:] - merged[:, :1]).T


def _chi_square(change: Floats, covariance: Floats) -> Floats:
    solved = np.linalg.solve(covariance, change.T[:, :, None])[:, :, 0]
    return np.asarray(np.maximum((change.T * solved).sum(axis=1), 1e-30))


def matched(
    change: Floats, covariance: Floats, df: Floats, abundance: Floats
) -> tuple[signal.Signal, Floats]:
    """As `signal.matched`, for estimates with a row per level but the reference.

    `covariance` is features by levels by levels. The F-test gives each feature a normal score,
    which under the null is as often negative as positive, and that is deconvolved.
    """
    count, statistic = len(change), _chi_square(change, covariance)
    p = fdtrc(count, df, statistic / count).clip(1e-23, 1 - 1e-9)
    side = np.where(change[0] < 0, -1, 1)
    score = -ndtri(p / 2)
    found, null = signal.matched(side * score, np.ones_like(p), np.full_like(p, _NORMAL), abundance)
    # The pattern is scaled so that planting the feature's own score gives its real effects, less
    # what noise adds to a statistic of several degrees of freedom.
    pattern, telling = _pattern(change, covariance), score > _APART
    noise = (count - 1) * np.where(telling, statistic / chdtri(count, p), 1)
    squared = np.where(telling, np.maximum((statistic - noise) / score**2, 1), 1)
    pattern *= side * np.sqrt(squared / _chi_square(pattern, covariance))
    return found._replace(pattern=pattern), null
