import jax
import numpy as np
import pytest
from scipy import stats

from benchmarks import guarantee
from calibrant.core import sequential
from calibrant.evidence import betting, histogram, log_e_process, log_e_value, log_growth

ALARM = 1e-4
"""The chance that one Monte Carlo check here fails on sound code."""


@pytest.mark.parametrize("side", guarantee.SIDES)
@pytest.mark.parametrize("name", [*guarantee.STREAMS, "adversary"])
def test_wrong_decisions_are_no_more_frequent_than_the_risk(name, side):
    wrong = guarantee.wrong(name, 0.075, side, risk=0.05, shape=(2000, 500))
    assert wrong <= stats.binom.isf(ALARM, 2000, 0.05)


def test_the_measurement_catches_a_gate_that_keeps_its_best_bet(monkeypatch):
    monkeypatch.setattr(sequential, "log_e_value", lambda wealth: wealth.max(axis=-1))
    wrong = guarantee.wrong("Bernoulli", 0.075, "below", risk=0.05, shape=(2000, 500))
    assert wrong > stats.binom.isf(ALARM, 2000, 0.05)


def test_sound_streams_pass_and_inflated_ones_fail():
    def when(name, mean, side):
        return guarantee.decisions(guarantee.STREAMS[name], mean, 0.075, side, 0.01, (100, 1000))

    assert when("nearly constant", 0.05, "below").max() <= 220
    assert np.median(when("Bernoulli", 0.3, "above")) < 50


@pytest.mark.parametrize("side", guarantee.SIDES)
def test_each_bet_is_fair_at_the_bound_and_the_weights_sum_to_one(side):
    np.testing.assert_allclose([0.925, 0.075] @ np.exp(log_growth([0, 1], 0.075, side)), 1)
    assert log_e_value([0] * len(betting.FRACTIONS)) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("side", guarantee.SIDES)
def test_the_e_process_is_the_gate(side):
    losses = np.random.default_rng(0).beta(1, 12, (2, 3000))
    gate = log_e_value(np.cumsum(log_growth(losses, 0.075, side), axis=1))
    np.testing.assert_allclose(log_e_process(losses.tolist(), 0.075, side), gate, atol=1e-9)
    traced = jax.jit(jax.vmap(lambda row, bound: log_e_process(row, bound, side)))
    np.testing.assert_allclose(traced(losses, np.full(2, 0.075)), gate, atol=1e-3)


@pytest.mark.parametrize("side", guarantee.SIDES)
def test_a_summary_keeps_the_mean_and_claims_no_more_than_the_losses_do(side):
    losses = np.r_[0, 1, np.random.default_rng(0).beta(1, 12, 500)]
    summary = histogram.summarise(losses[:100]) + histogram.summarise(losses[100:])
    assert summary @ histogram.GRID / summary.sum() == pytest.approx(losses.mean())
    evidence = log_e_process(losses, histogram.limit(summary, side, 0.01), side)[-1]
    assert np.log(100) <= evidence < np.log(105)
