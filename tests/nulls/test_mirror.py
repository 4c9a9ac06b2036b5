"""The draws give a method's true error rates, where it does not look like the referee's model."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special

from benchmarks.pairs import unlike
from benchmarks.pairs.pair import errors
from calibrant.errors import InputError
from calibrant.nulls import family_of
from calibrant.nulls.replace import LABELS_KEPT, NULLS
from calibrant.study import Design, load
from tests.support import check, outcome, small

PAIRS = {pair.name: pair for pair in unlike.PAIRS}


def draws(study, null, count=16):
    drawn, effects = family_of(study).draw(null, "matched", jax.random.key(0), np.arange(count))
    return np.asarray(drawn.y), np.asarray(effects)


# The true false positive rates are from `python -m benchmarks.pairs unlike`.
@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("Three latent factors; adjusts for them", 0.04, 0.06),
        ("Age acts on a curve; fits the curve", 0.04, 0.06),
        ("Counts with dropouts; tests the non-zeros", 0.04, 0.06),
        ("Age acts on a curve; fits a line", 0.15, 0.5),
        ("Noise grows with the dose; pools the variance", 0.17, 0.22),
        ("35% of genes up; median-ratio limma", 0.5, 0.65),
    ],
)
def test_kept_labels_give_the_true_rate(name, low, high):
    pair = PAIRS[name]
    design = {key: value if key == "test" else (value,) for key, value in pair.options.items()}
    study = load(*pair.study(np.random.default_rng(0))[:2], Design(**design))
    rates = [
        errors(
            pair.method(study.data_with(y), study.sheet), pd.Series(truth != 0, study.data.index)
        )
        for y, truth in zip(*draws(study, LABELS_KEPT), strict=True)
    ]
    assert low < np.mean(rates, axis=0)[0] < high


def _some_missing(logs):
    return np.exp(logs + 10).mask(logs + np.random.default_rng(0).normal(0, 0.5, logs.shape) < 2)


KINDS = {
    "proportions": lambda logs: 100 * special.expit(logs - 4),
    "missing intensities": _some_missing,
    "zeros for missing": lambda logs: _some_missing(logs).fillna(0),
    "shares": lambda logs: np.exp(logs) / np.exp(logs).sum(),
    "a floor": lambda logs: np.maximum(logs, 3),
}


@pytest.mark.parametrize("null", NULLS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_draw_is_a_data_set_like_the_real_one(kind, null):
    logs, samples = small(kind="continuous")
    data = KINDS[kind](logs)
    data.iloc[:, [0, 6]] = data.iloc[:, [0, 6]].where(
        data.nunique(axis=1) > 1, [[3.1, 3.2]] * 400, axis=0
    )
    study = load(data, samples, Design("condition"))
    drawn, real = draws(study, null)[0], study.y
    least = 3 if kind == "a floor" else 0
    assert np.nanmin(drawn) >= least
    assert np.mean(~(drawn > least)) == pytest.approx(np.mean(~(real > least)), abs=0.02)
    assert np.isnan(drawn).any() == np.isnan(real).any()
    assert np.nanmedian(drawn) == pytest.approx(np.nanmedian(real), rel=0.1)
    if kind == "proportions":
        assert drawn.max() <= 100
    if kind == "shares":
        np.testing.assert_allclose(drawn.sum(axis=2), 1, rtol=1e-4)


def test_an_impossible_draw_is_not_blamed_on_the_method():
    nulls = family_of(load(*small(kind="continuous"), Design("condition")))
    nulls.source = nulls.source._replace(y=nulls.source.y.at[0, 0].set(np.inf))
    with pytest.raises(InputError, match="no fault of the method"):
        nulls.draw("relabelled", "none", jax.random.key(0), np.arange(16))


def test_two_samples_a_group_are_judged_if_the_features_are_many():
    data, samples = small(kind="continuous", sizes=(2, 2), effect=2.5)
    assert outcome(check("limma", (data, samples))) == ("CERTIFY",)
    assert outcome(check("limma", (data[:100], samples))) == ("ESCALATE", "too-few-units")


def test_a_line_through_a_curve_is_convicted_and_the_advice_cures_it():
    age = np.r_[np.linspace(42, 58, 6), 20, 26, 45, 55, 74, 80.5]
    data, samples = small(kind="continuous", confounder=((age - 50) / 15) ** 2)
    study = data, samples.drop(columns="confounder").assign(age=age)
    verdict = check("ols", study, adjust="age")
    assert outcome(verdict) == ("REVISE", "curved-adjustment")
    formula = verdict.findings[0].fix.split("'")[-2]
    assert check("ols", study, adjust="age", formula=formula).verdict == "CERTIFY"
