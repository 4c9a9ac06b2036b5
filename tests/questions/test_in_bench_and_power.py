"""The questions in `power` and `bench`, against theory and against fresh studies."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calibrant
from benchmarks.pairs.questions import sets

FEATURES, NOISE, SIZE = 300, 0.5, 6
PER_TEST = {"claim": "pvalue", "replicates": 32, "quiet": True}


def noise(samples):
    return pd.DataFrame(np.random.default_rng(0).normal(0, NOISE, (FEATURES, samples)))


THREE = noise(3 * SIZE), pd.DataFrame({"group": np.repeat(list("ABC"), SIZE)})


def two_sided(effect, df, null=0.0):
    """The power of the t-test of two groups, if effects up to `null` are null."""
    error, t = NOISE * np.sqrt(2 / SIZE), np.linspace(0, 20, 20001)
    cut = t[np.argmax(stats.t.sf(t - null / error, df) + stats.t.sf(t + null / error, df) <= 0.05)]
    return stats.nct.sf(cut - null / error, df, (effect - null) / error)


F_TEST = stats.ncf.sf(stats.f.isf(0.05, 2, 15), 2, 15, SIZE * 2 / 3 * (0.75 / NOISE) ** 2)


@pytest.mark.parametrize(
    ("asked", "effect", "expected"),
    [
        ({"joint": True}, 0.75, F_TEST),
        ({"levels": "A,B", "threshold": 0.5}, 1.2, two_sided(1.2, 10, 0.5)),
    ],
)
def test_power_is_that_of_theory(asked, effect, expected):
    terms = {"method": "ols", "sizes": [SIZE], "effect": effect, **PER_TEST}
    found = calibrant.power(*THREE, test="group", **asked, **terms).table.loc[SIZE]
    assert found["power"] == pytest.approx(expected, abs=0.06)
    assert found["error"] < 0.06 and found["detectable"] > effect


def outcomes(rng, risk):
    lifetime, limit = rng.exponential(1 / np.exp(risk)), rng.uniform(0, 3, risk.shape)
    return np.minimum(lifetime, limit), lifetime <= limit


def cox_power(log_ratio, size, rng):
    """Of the score test, in fresh studies of one normal feature."""
    x = rng.normal(size=(4000, size))
    time, event = outcomes(rng, log_ratio * x)
    x, event = (np.take_along_axis(each, np.argsort(-time), 1) for each in (x, event))
    mean, square = (np.cumsum(x**k, axis=1) / np.arange(1, size + 1) for k in (1, 2))
    z = (event * (x - mean)).sum(axis=1) / np.sqrt((event * (square - mean**2)).sum(axis=1))
    return np.mean(np.abs(z) > 1.96)


def test_power_for_survival_is_that_of_proportional_hazards():
    rng = np.random.default_rng(1)
    time, event = outcomes(rng, np.zeros(60))
    pilot = noise(60), pd.DataFrame({"time": time, "event": event.astype(int)})
    terms = {"method": "cox", "sizes": [60], "effect": 0.5, **PER_TEST}
    found = calibrant.power(*pilot, test="time", event="event", **terms).table.loc[60]
    assert found["power"] == pytest.approx(cox_power(0.5 * np.log(2), 60, rng), abs=0.06)
    assert cox_power(found["detectable"] * np.log(2), 60, rng) == pytest.approx(0.8, abs=0.06)


def bench(methods, data, samples, **scenario):
    scenarios = [{"data": data, "samples": samples, "null": "relabelled", **scenario}]
    grid = {"methods": [{"method": each} for each in methods], "scenarios": scenarios}
    return calibrant.bench({"claim": "pvalue", "replicates": 32, **grid}, quiet=True)


def test_bench_plants_in_a_family_of_contrasts_and_gives_each_its_rates():
    found = bench(["ols"], *THREE, test="group", contrast=["B-A", "C-B"], effect=0.75)
    table = found.table.set_index("part")
    assert list(table.index) == ["", "B-A", "C-B"]
    assert np.allclose(table["power"], two_sided(0.75, 15), atol=0.07)
    assert np.allclose(table[["error", "coverage"]], [0.05, 0.95], atol=0.025)
    false = found.losses.groupby("part")["false"].sum()
    assert false[""] == false["B-A"] + false["C-B"]
    assert "all parts together" in found._repr_html_()


def test_bench_holds_a_test_of_sets_to_its_own_null():
    data, samples, _ = sets.study(np.random.default_rng(0), scattered=0.1)
    table = bench(["rotation", "fisher"], data, samples, **sets.OPTIONS, effect=1).table
    assert list(table["scenario"]) == ["data (self-contained)", "data (competitive)"]
    assert list(table["method"]) == ["rotation", "fisher"]
    assert table["error"][0] < 0.08 and table["power"].min() > 0.3
