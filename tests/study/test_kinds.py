"""Telling the kind of a matrix, and reading one with gaps."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from calibrant.errors import InputError
from calibrant.referee.summary import summarise
from calibrant.study import Design, load
from calibrant.study.kinds import kind_of
from calibrant.toolkit.studies import as_judged, register, reload
from tests.support import SHARED, public


def counts(random, level=4.0, spread=2.0, dispersion=0.1, shape=(400, 8)):
    mean = np.exp(random.normal(level, spread, (shape[0], 1)) + random.normal(0, 0.2, shape[1]))
    return random.poisson(mean * random.gamma(1 / dispersion, dispersion, shape))


def logs(random, level=8.0, spread=1.5, noise=0.4):
    return random.normal(level, spread, (400, 1)) + random.normal(0, noise, (400, 8))


def holed(random, values, fill=0.0):
    return np.where(random.random(values.shape) < 0.1, fill, values)


def shares(values):
    return values / values.sum(axis=0)


MATRICES = {
    "counts": {
        "bulk": counts,
        "with dropouts": lambda r: holed(r, counts(r, 6, 1)),
        "deep": lambda r: counts(r, 11, 1.5),
        "deep with dropouts": lambda r: holed(r, counts(r, 9, 1.5)),
        "shallow": lambda r: counts(r, 0, 1, 0.01),
        "microbiome": lambda r: counts(r, 1, 2.5, 3),
        "rarefied": lambda r: r.multinomial(10**6, shares(counts(r)).T).T,
    },
    "intensities": {
        "cpm": lambda r: 1e6 * shares(counts(r)),
        "rounded cpm": lambda r: np.rint(1e6 * shares(counts(r))),
        "fpkm": lambda r: 1e4 * shares(counts(r)) / r.lognormal(0.5, 0.7, (400, 1)),
        "shares": lambda r: shares(counts(r, 1, 2.5, 3)),
        "percent shares": lambda r: 100 * shares(counts(r, 1, 2.5, 3)),
        "tiny": lambda r: np.exp(logs(r, -9)),
        "small": lambda r: np.exp(logs(r, 0, 0.7)),
        "middling": lambda r: np.exp(logs(r, 3, 1)),
        "whole": lambda r: np.rint(np.exp(logs(r, 17))),
        "whole with gaps": lambda r: holed(r, np.rint(np.exp(logs(r, 10))), np.nan),
    },
    "proportions": {
        "betas": lambda r: expit(logs(r, 0, 2.5)),
        "middling": lambda r: expit(logs(r, 0, 0.3, 0.2)),
        "with gaps": lambda r: holed(r, expit(logs(r, 0, 2.5)), np.nan),
        "percent": lambda r: 100 * expit(logs(r, 0, 2.5)),
        "whole percent": lambda r: np.rint(100 * expit(logs(r, 0, 2.5))),
    },
    "continuous": {
        "positive logs": logs,
        "centred": lambda r: logs(r, 0),
        "rounded logs": lambda r: np.rint(logs(r)),
        "log counts": lambda r: np.log2(counts(r) + 1),
        "log shallow counts": lambda r: np.log2(counts(r, 0) + 1),
        "log cells": lambda r: np.log1p(counts(r, -2, 1.5, 1, (400, 100))),
        "with gaps": lambda r: holed(r, logs(r, 25), np.nan),
        "large": lambda r: logs(r, 500, 50, 10),
    },
}


def loaded(values, **options):
    data = pd.DataFrame(values).rename(index="g{}".format, columns="s{}".format)
    sheet = pd.DataFrame({"condition": ["control", "treated"] * (data.shape[1] // 2)}, data.columns)
    return load(data, sheet, Design("condition"), **options)


@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in MATRICES for name in MATRICES[k]])
def test_ordinary_matrices_need_no_option(kind, name):
    for seed in range(3):
        study = loaded(MATRICES[kind][name](np.random.default_rng(seed)))
        assert (study.kind, study.zeros_missing) == (kind, False)
        if kind == "proportions":
            assert study.ceiling == (100 if "percent" in name else 1)


@pytest.mark.parametrize(
    ("kind", "make"),
    [
        ("intensities", lambda r: np.rint(np.exp(logs(r, 17)))),
        ("intensities", lambda r: np.rint(np.exp(logs(r, 13)))),
        ("intensities", lambda r: np.exp(logs(r, 0))),
        ("continuous", lambda r: logs(r, 25)),
    ],
)
def test_zeros_far_below_the_rest_mean_missing(kind, make):
    random = np.random.default_rng(0)
    values = holed(random, make(random))
    study = loaded(values)
    assert study.kind == kind and study.zeros_missing and study.has_gaps
    assert "taken to mean missing" in study.notes[-1]
    np.testing.assert_array_equal(study.y, np.float32(values.T))
    np.testing.assert_array_equal(study.seen, values.T > 0)


def test_a_verdict_is_reloaded_as_it_was_read_whatever_the_defaults_are_now(tmp_path):
    study = loaded(np.exp(logs(np.random.default_rng(0))))
    study.data.to_csv(data := tmp_path / "data.csv")
    study.sheet.assign(round=[4, 6, 7, 7] * 2).to_csv(sheet := tmp_path / "sheet.csv")
    options = {"test": "condition", "adjust": ["round"]}
    earlier = {"kind": "continuous", "levels": ("treated", "control"), "numeric": ["round"]}
    stored = summarise(register(data, sheet, options | earlier)[0])
    now, entry = register(data, sheet, options)
    assert summarise(now) != stored == summarise(reload(as_judged(entry, stored)))


def test_an_ambiguous_matrix_names_the_option():
    random = np.random.default_rng(0)
    values = holed(random, counts(random, 10, 0.7))
    with pytest.raises(InputError, match="--kind counts or --kind intensities"):
        loaded(values)
    assert loaded(values, kind="counts").kind == "counts"
    assert loaded(values, kind="intensities").zeros_missing


def array(random, noise, features=2000):
    """Unlogged intensities above a background of 15, whose noise is a share of the value."""
    level = 15 + random.lognormal(4.5, 1.6, (features, 1))
    return level * random.lognormal(0, noise, (features, 8))


def quantile_normalised(values):
    return np.sort(values, axis=0).mean(axis=1)[values.argsort(axis=0).argsort(axis=0)]


@pytest.mark.parametrize(
    ("make", "sign"),
    [
        (lambda r: array(r, 0.13), "vary less than counting"),
        (lambda r: array(r, 0.22), "lack the noise"),
        (lambda r: np.maximum(array(r, 0.6), 50), "floor of 50"),
        (lambda r: quantile_normalised(array(r, 0.6)), "the same values"),
    ],
)
def test_rounded_array_intensities_are_not_taken_for_counts(make, sign):
    values = np.rint(make(np.random.default_rng(0)))
    with pytest.raises(InputError, match=f"{sign}.*--kind intensities or --kind counts"):
        loaded(values)
    assert loaded(values, kind="intensities").kind == "intensities"


@pytest.mark.parametrize(
    "name", ["poisson", "dispersed", "pasilla", "airway", "pickrell", "yeast48"]
)
def test_well_expressed_counts_are_counts(name):
    random = np.random.default_rng(0)
    if name in ("poisson", "dispersed"):
        dispersion = 1e-6 if name == "poisson" else random.lognormal(-2.5, 1, (8000, 1))
        level = random.lognormal(4, 2, (8000, 1))
        values = random.poisson(level * random.gamma(1 / dispersion, dispersion, (8000, 8)))
    elif SHARED.is_dir():
        values = public(name).data.to_numpy()
    else:
        pytest.skip("../shared/data is not there")
    mean, least = values.mean(axis=1), values.min(axis=1)
    per_million = 1e6 * shares(values).min(axis=1)
    for kept in (least >= 1, least >= 10, least >= 100, mean >= 50, per_million > 10):
        assert kind_of(pd.DataFrame(values[kept])) == "counts"
    deepest = values[np.argsort(-mean)[:1000]]
    deepest[0, :2] = 0  # a gene of the Y chromosome
    assert kind_of(pd.DataFrame(deepest)) == "counts"


def test_gaps_are_kept():
    random = np.random.default_rng(0)
    values = holed(random, logs(random), np.nan)
    values[0], values[1, 1:] = np.nan, np.nan
    study = loaded(values)
    assert not study.varying[:2].any() and study.varying[2:].all()
    assert np.isfinite(study.depth).all()
    np.testing.assert_allclose(study.data_with(study.y), values, rtol=1e-6)
    as_text = np.where(np.isnan(values), "NA", values.astype(object))
    assert loaded(as_text).hashes == study.hashes != loaded(np.nan_to_num(values)).hashes


@pytest.mark.parametrize(
    ("value", "kind", "message"),
    [
        ("high", None, "not usable numbers"),
        (1e300, None, "not usable numbers"),
        (1e20, None, "not usable numbers"),
        (-np.inf, None, "not usable numbers"),
        (np.nan, "counts", "are missing"),
        (-0.5, "intensities", "negative"),
        (101, "proportions", "above 100"),
    ],
)
def test_an_impossible_value_is_named(value, kind, message):
    values = logs(np.random.default_rng(0)).astype(object)
    values[5, 3] = value
    with pytest.raises(InputError, match=f"{message}.* 'g5' in sample 's3'"):
        loaded(values, kind=kind)
