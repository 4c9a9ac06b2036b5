"""What the posterior finds in a study, each beside a study in which there is nothing to find."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.pairs import unlike
from calibrant.nulls.posterior.variances import Squares, variances_of
from calibrant.nulls.replace import Replacement
from calibrant.nulls.scales import gaps_of
from calibrant.nulls.transformed import counts_behind
from calibrant.study import Design, load
from tests.support import small


def posterior(data, samples, **design):
    return Replacement(load(data, samples, Design("condition", **design))).posterior


def of_world(world, **design):
    return posterior(*world(np.random.default_rng(0))[:2], **design)


@pytest.mark.parametrize("features", [1, 4000])
def test_the_posterior_of_variances_covers_the_truth_whatever_their_prior(features):
    rng, ones, p = np.random.default_rng(0), np.ones(features), []
    for _ in range(max(600 // features, 1)):
        true = rng.choice([0.01, 1.0], features)
        found = variances_of(
            Squares(true * rng.chisquare(4, features) / 4, 4 * ones, 0 * ones, ones), ones
        )
        p.append(np.mean(found.draw(rng, 200) < true, axis=0))
    assert np.mean(np.abs(np.hstack(p) - 0.5) > 0.45) < 0.15
    assert np.mean(np.hstack(p)) == pytest.approx(0.5, abs=0.1)


def test_factors_and_a_noisy_sample_are_told_apart():
    latent, noisy = of_world(unlike.latent).shared, of_world(unlike.noisy_sample).shared
    assert (latent.factors.shape[1], noisy.factors.shape[1]) == (3, 0)
    assert latent.variances.max() < 1.3
    assert noisy.variances[-1, 0] / np.median(noisy.variances) == pytest.approx(16, rel=0.2)


def test_a_curve_is_fitted_only_where_there_is_one():
    assert of_world(unlike.curved_age, adjust=("age",)).layout.curved
    straight = small(kind="continuous", confounder=np.linspace(0, 3.3, 12) ** 1.5)
    assert not posterior(*straight, adjust=("confounder",)).layout.curved


@pytest.mark.parametrize("size", [0.0, 2.0])
def test_an_adjustment_keeps_the_effect_that_it_really_has(size):
    batch = np.array([0, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 1])
    data, samples = small(kind="continuous", confounder=size * batch)
    drawn = posterior(data, samples.assign(batch=batch), adjust=("batch",)).features.systematic
    assert np.std(drawn[-1] - drawn[0]) == pytest.approx(0.3 * size, abs=0.07)


def test_a_shift_of_all_features_is_no_effect_but_one_of_many_is():
    data, samples = small(kind="continuous")
    shifted = posterior(data + np.repeat([0, 0.5], 6), samples)
    assert shifted.shift == pytest.approx(0.5, abs=0.05)
    assert shifted.features.matched.odds.sum() < 60
    assert posterior(*small(kind="continuous", changed=0.35, rising=1, effect=0.3)).shift == 0


def test_losses_by_chance_are_told_from_those_below_a_limit():
    limit, width, chance = of_world(unlike.intensities).features.detection
    assert np.median(limit) / np.log(2) == pytest.approx(22, abs=0.2)
    assert width / np.log(2) == pytest.approx(1.7 / 1.5, rel=0.25)
    assert chance.mean() == pytest.approx(0.03, abs=0.02)
    assert of_world(unlike.dropouts).features.detection.chance.mean() == pytest.approx(
        0.2, abs=0.02
    )
    assert posterior(*small(noise=(5, 5), depth=(0.1, 0.1))).features.detection is None


def test_samples_that_lose_the_same_features_keep_doing_so():
    data, samples = small(kind="continuous")
    lost = np.repeat(np.random.default_rng(0).random((400, 4)) < 0.15, 3, axis=1)
    lost[lost.all(axis=1)] = False
    chance = posterior(data.mask(lost), samples).features.detection.chance
    assert stats.pearsonr(chance.ravel(), lost.T.ravel()).statistic > 0.9


@pytest.mark.parametrize("axis", [None, 0, 1], ids=["matrix", "samples", "features"])
def test_floors_are_found_and_rounding_is_none(axis):
    data, samples = small(kind="continuous")
    floor = np.quantile(data, 0.3, axis=axis, keepdims=True)
    gaps = gaps_of(
        load(np.maximum(data, floor + 0 * data.to_numpy()), samples, Design("condition"))
    )
    assert (
        gaps.where
        == (data.to_numpy() <= floor).T[:, np.ptp(np.maximum(data.to_numpy(), floor), 1) > 0]
    ).all()
    assert gaps_of(load(data.round(1), samples, Design("condition"))) is None


@pytest.mark.parametrize(
    "transform", [np.log1p, lambda y: np.log2(y / y.sum() * 1e4 + 1), lambda y: y / y.sum() * 1e6]
)
def test_counts_are_recovered_from_their_transforms(transform):
    counts, samples = small(depth=(0.02, 0.02))
    study, _ = counts_behind(load(transform(counts), samples, Design("condition")))
    assert (study.data == counts).all(axis=None)
    lengths = np.linspace(1, 3, 400)[:, None]
    assert counts_behind(load(transform(counts / lengths), samples, Design("condition"))) is None


def test_a_change_that_follows_abundance_is_no_effect():
    data, samples = small(kind="continuous")
    bend = 0.2 * np.tanh(data.mean(axis=1).to_numpy() - 4.5)
    found = posterior(data + np.outer(bend, np.repeat([0, 1], 6)), samples).features
    assert np.corrcoef(found.trend, bend)[0, 1] > 0.9 and found.matched.odds.sum() < 60
    assert not posterior(data, samples).features.trend.any()
