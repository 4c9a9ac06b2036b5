import jax
import numpy as np
import pytest
from scipy import stats

from calibrant.numerics.samplers import binomial_quantile, student_pair, thin

EVEN = ((np.arange(100_000) + 0.5) / 100_000).astype(np.float32)


@pytest.mark.parametrize("trials", [0, 1, 7, 19, 21, 100, 1000, 10_000_000])
def test_binomial_quantiles_are_within_their_stated_error(trials):
    for p in (1e-9, 0.0099, 0.0101, 0.1, 0.5, 0.52, 0.9, 0.98, 1):
        drawn = np.sort(jax.jit(binomial_quantile)(EVEN, np.float32(trials), np.log(np.float32(p))))
        values = np.unique(drawn)
        ours = np.searchsorted(drawn, values, "right") / len(drawn)
        assert np.abs(ours - stats.binom.cdf(values, trials, p)).max() < 3e-4


def test_thinning_never_adds_reads_and_keeps_the_mean():
    counts = np.tile(np.float32([0, 0.4, 3, 50.5, 1e6]), (20_000, 1))
    kept = np.asarray(thin(jax.random.key(0), counts, np.log(np.float32(0.7))), np.float64)
    assert ((kept >= 0) & (kept <= counts)).all()
    error = np.sqrt(counts[0] * 0.21 / len(counts))
    assert (np.abs(kept.mean(axis=0) - 0.7 * counts[0]) <= 4 * error).all()


def test_the_polar_pair_is_students():
    for drawn in student_pair(EVEN, np.random.default_rng(0).permutation(EVEN), np.float32(5)):
        assert stats.kstest(drawn, stats.t(5).cdf).pvalue > 1e-3
        assert stats.kstest(drawn, stats.norm.cdf).pvalue < 1e-9
