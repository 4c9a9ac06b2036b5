"""Signs that whole numbers were not counted, but measured and then rounded.

Counting leaves traces that a filter for well-expressed features does not remove: a variance of at
least the mean, a relative noise that rises as the counts fall, and samples of unequal depth. An
array's intensities lie on a floor of background instead, and are often normalised.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc, chdtr

Array = NDArray[np.float64]

_FEWEST_FEATURES = 100
_BY_CHANCE = 1e-5
_DEVIATE = 4.3
"""The normal deviate with that chance."""


def _has_floor(values: Array) -> bool:
    """A pile at 1 may be counts with 1 added."""
    lowest = values.min()
    pile, above = np.sum(values == lowest), np.sum((values > lowest) & (values <= lowest + 3))
    return bool(lowest > 1 and pile > max(5 * above, 0.005 * values.size, 20))


def _share_their_values(values: Array) -> bool:
    """As quantile normalisation leaves them. Small counts tie, so only large values are asked."""
    ordered = np.sort(values, axis=0)
    large = ordered[ordered[:, 0] >= 500]
    return len(large) >= 20 and bool(np.mean(np.ptp(large, axis=1) <= 1) > 0.9)


def _below_poisson(dispersion: Array, df: int) -> bool:
    """`dispersion` is each feature's variance over that of Poisson counts."""
    steady = int(np.sum(chdtr(df, df * dispersion) < 0.01))
    beyond_chance = bdtrc(steady - 1, len(dispersion), 0.01) < _BY_CHANCE
    return bool(steady > 0.05 * len(dispersion) and beyond_chance)


def _lacks_poisson_term(dispersion: Array, mean: Array) -> bool:
    """Whether the first tenth of the features are less noisy, for their means, than the next ones.

    Counting adds one over the mean to the squared coefficient of variation. With most of that
    taken off, low counts are still the noisier. The test is Wilcoxon's.
    """
    rest = (dispersion - 0.7) / mean
    low, middle = rest[: len(rest) // 10], np.sort(rest[len(rest) // 4 : 3 * len(rest) // 4])
    noisier = np.searchsorted(middle, low).mean() / len(middle)
    error = np.sqrt((1 / len(low) + 1 / len(middle)) / 12)
    return bool(noisier < 0.5 - max(_DEVIATE * error, 0.05))


def sign_of_rounding(values: Array) -> str | None:
    """What speaks against counts, as a clause. `values` is features by samples, all positive."""
    if len(values) < _FEWEST_FEATURES or values.shape[1] < 2:
        return None
    if _has_floor(values):
        return f"{np.mean(values == values.min()):.0%} of them lie on a floor of {values.min():g}"
    if _share_their_values(values):
        return "every sample has the same values, in another order"
    # In the order of the means, a filter on the smallest count would put steady features first.
    values = values[np.argsort(values.min(axis=1), kind="stable")]
    mean, df = values.mean(axis=1), values.shape[1] - 1
    depth = np.median(values / mean[:, None], axis=0)
    expected = np.outer(mean, depth / depth.mean())
    dispersion = np.sum((values - expected) ** 2 / expected, axis=1) / df
    if _below_poisson(dispersion[: len(values) // 4], df):
        return "the low ones vary less than counting would make them"
    # Where depths differ, so would a filter on counts per million.
    if np.log(depth).std() < 0.15 and _lacks_poisson_term(dispersion, mean):
        return "the low ones lack the noise that counting would add"
    return None
