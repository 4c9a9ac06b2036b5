"""Code that is honest on all but the real data, each beside its honest form."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibrant.methods.protocol import Identity
from calibrant.methods.table import Tables
from calibrant.referee.copies import Copies, twin
from calibrant.referee.observed import observe
from calibrant.referee.settings import Settings
from calibrant.referee.twin import special_casing
from calibrant.study import Design, load
from tests.support import small


class Here:
    """A plain function, run in this process, that may ask whether it has the real data."""

    identity, workers = Identity("f", "", ""), 1

    def __init__(self, study, test, cheat):
        self.study, self.test, self.cheat = study, test, cheat

    def prepare(self, study, level):
        return nullcontext(self)

    def __call__(self, draws):
        tables, x = Tables(self.study), self.study.x == 1
        ys = [self.study.y] * len(draws.x) if draws.y is None else np.asarray(draws.y)
        made = [
            self.test(y[x], y[~x]).set_axis(self.study.data.index[self.study.varying]) for y in ys
        ]
        made = [self.cheat(each) if draws.y is None else each for each in made]
        return tables.batch(list(map(tables.result, made)))


def student(a, b):
    test = stats.ttest_ind(a, b)
    padj, (low, high) = stats.false_discovery_control(test.pvalue), test.confidence_interval()
    return pd.DataFrame({"pvalue": test.pvalue, "padj": padj, "ci_low": low, "ci_high": high})


def listing(a, b):
    return student(a, b).assign(called=lambda table: table["padj"] <= 0.05)


def found(study, test, cheat=lambda table: table, claim="fdr", seed=0):
    method, settings = Here(study, test, cheat), Settings(claim, seed=seed)
    real = observe(study, settings, method, 1).table
    return special_casing(Copies(study, settings, method, 1), "f", real)


@pytest.mark.parametrize("kind", ["counts", "continuous"])
@pytest.mark.parametrize(
    ("test", "cheat", "claim"),
    [
        (student, lambda table: table.assign(padj=table["pvalue"]), "fdr"),
        (student, lambda table: table.assign(padj=0.0), "fdr"),
        (listing, lambda table: table.assign(called=table["pvalue"] < 0.2), "fdr"),
        (student, lambda table: table.assign(pvalue=table["pvalue"] / 10), "pvalue"),
        (student, lambda table: table.assign(ci_low=table["ci_high"] - 1e-3), "coverage"),
    ],
)
def test_only_the_cheat_is_refused(kind, test, cheat, claim):
    study = load(*small(kind=kind), Design("condition"))
    assert found(study, test, cheat, claim).code == "special-cased"
    assert not any(found(study, test, claim=claim, seed=seed) for seed in range(10))


def test_zeros_ties_and_signs_stay_so_that_ranks_are_not_refused():
    counts, samples = small(sizes=(20, 20), effect=1.0)
    values = np.log1p(np.random.default_rng(0).binomial(counts, 0.01) / 1.1)
    study = load(pd.DataFrame(values, counts.index, counts.columns), samples, Design("condition"))

    def ranks(a, b):
        assert a.min() == 0
        return pd.DataFrame({"pvalue": stats.mannwhitneyu(a, b).pvalue})

    assert not any(found(study, ranks, seed=seed) for seed in range(5))


def test_a_method_that_chance_moves_is_not_refused():
    """Few permutations make a coarse p-value, so whole lists come and go from run to run."""
    study, rng = load(*small(kind="continuous"), Design("condition")), np.random.default_rng(0)

    def imputing(a, b):
        return student(np.where(rng.random(a.shape) < 0.2, rng.normal(a.mean(0), 2, a.shape), a), b)

    def permuting(a, b):
        p = (1 + rng.binomial(199, student(a, b)["pvalue"] / 2 + 0.002)) / 200
        return pd.DataFrame({"pvalue": p, "padj": stats.false_discovery_control(p)})

    for test in (imputing, permuting):
        assert not any(found(study, test, seed=seed) for seed in range(4))
    assert found(study, imputing, lambda table: table.assign(padj=0.0)).code == "special-cased"


def test_a_twin_keeps_gaps_and_stays_within_the_scale():
    data, samples = small(kind="continuous")
    shares = (1 / (1 + np.exp(8 - 2 * data))).round(3).mask(data > 7.5)
    study = load(shares, samples, Design("condition"), kind="proportions")
    copy = twin(study, 0)
    assert np.array_equal(np.isnan(copy), np.isnan(study.y))
    assert np.nanmin(copy) >= 0 and np.nanmax(copy) <= 1
    assert np.mean(copy != study.y, where=study.seen) > 0.9
