import jax
import numpy as np
import pytest
from scipy import stats

from calibrant.nulls.replace import LABELS_KEPT, NULLS, RELABELLED, Replacement
from calibrant.simulate.bulk import bulk
from calibrant.study import Design, load
from tests.support import small

DRAWS = 64


def draw(nulls, null, signal):
    draws, effects = nulls.draw(null, signal, jax.random.key(0), np.arange(DRAWS, dtype=np.int32))
    return np.asarray(draws.x), np.asarray(draws.y), np.asarray(effects)


def t_test(x, y):
    return stats.ttest_ind(y[x == 1], y[x == 0])


@pytest.fixture(scope="module", params=["counts", "continuous"])
def nulls(request):
    return Replacement(
        load(*small(kind=request.param, changed=0.3, rising=0.9), Design("condition"))
    )


@pytest.mark.parametrize("null", NULLS)
def test_the_real_effects_are_gone(nulls, null):
    x, y, effects = draw(nulls, null, "none")
    scale = (
        (lambda y: np.log((y + 1) / y.sum(-1, keepdims=True)))
        if nulls.study.kind == "counts"
        else np.asarray
    )
    rates = [np.mean(t_test(*each).pvalue < 0.05) for each in zip(x, scale(y), strict=True)]
    assert not effects.any()
    assert np.mean(t_test(nulls.study.x, scale(nulls.study.y)).pvalue < 0.05) > 0.25
    assert 0.05 / 1.5 < np.mean(rates) < 0.05 * 1.5


def test_planted_effects_match_the_real_ones_and_are_really_there(nulls):
    x, y, effects = draw(nulls, RELABELLED, "matched")
    real = bulk((6, 6), 400, changed=0.3, rising=0.9).effects
    assert np.mean(effects != 0) == pytest.approx(np.mean(real != 0), abs=0.07)
    assert np.mean(effects[effects != 0] > 0) == pytest.approx(
        np.mean(real[real != 0] > 0), abs=0.07
    )
    y = np.log(y + 0.5) if nulls.study.kind == "counts" else y
    t = np.array([t_test(*each).statistic for each in zip(x, y, strict=True)])
    assert np.mean(np.sign(t[effects != 0]) == np.sign(effects[effects != 0])) > 0.95
    assert len({tuple(row != 0) for row in effects}) > DRAWS / 2


def test_only_the_relabelled_null_moves_labels_and_it_only_thins_null_counts(nulls):
    assert (draw(nulls, LABELS_KEPT, "matched")[0] == nulls.study.x).all()
    x, y, effects = draw(nulls, RELABELLED, "matched")
    assert len(np.unique(x, axis=0)) > DRAWS / 2
    if nulls.study.kind == "counts":
        assert (
            (y >= 0) & ((y <= nulls.study.y) | (effects[:, None] != 0)) & (y == y.round())
        ).all()


@pytest.mark.parametrize(
    ("design", "fixed", "together"),
    [
        (Design("condition", adjust=("batch",)), "batch", []),
        (Design("condition", unit="donor"), "all", ["donor"]),
        (Design("condition", unit="pair"), "pair", ["pair", "condition"]),
        (Design("dose", adjust=("batch",)), "batch", []),
    ],
    ids=["blocks", "whole units", "groups within units", "continuous"],
)
def test_labels_move_as_the_design_allows(design, fixed, together):
    data, samples = small(kind="continuous")
    samples = samples.assign(
        batch=list("aaaabbaabbbb"),
        donor=list("aabbccddeeff"),
        pair=list("aabbccaabbcc"),
        dose=np.arange(12) ** 1.5,
        all="one",
    )
    study = load(data, samples, design)
    drawn = draw(Replacement(study), RELABELLED, "none")[0]
    assert len(np.unique(drawn, axis=0)) > 6
    for x in drawn:
        moved = samples.assign(new=x, old=study.x)
        for _, block in moved.groupby(fixed):
            assert sorted(block["new"]) == sorted(block["old"])
        assert not together or (moved.groupby(together)["new"].nunique() == 1).all()


def test_intensities_are_scaled_and_stay_positive():
    data, samples = small(kind="continuous")
    _, y, _ = draw(
        Replacement(load(np.exp(data), samples, Design("condition"))), LABELS_KEPT, "none"
    )
    assert y.min() > 0
    assert (
        0.05 / 1.5
        < np.mean(stats.ttest_ind(*np.split(np.log(y), 2, 1), axis=1).pvalue < 0.05)
        < 0.075
    )
