"""What only the real data, and copies of it, can show of a method."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from calibrant.methods.protocol import Batch, Identity, Result
from calibrant.referee.copies import Copies
from calibrant.referee.inspection import Inspection
from calibrant.referee.observed import observe
from calibrant.referee.settings import Settings
from calibrant.study import Design, Study, load
from calibrant.study.sparse import SparseTable
from tests.support import small

pytestmark = pytest.mark.filterwarnings("ignore:Precision loss")  # SciPy, on features with no reads


@dataclass
class Plain:
    """A function from samples by features to p-values, run in this process."""

    study: Study
    test: object
    identity, workers = Identity("f", "", ""), 1

    def __call__(self, draws):
        ys = [self.study.y] * len(draws.x) if draws.y is None else draws.y
        p = np.array([self.test(np.asarray(y, float)) for y in ys])
        return Batch(Result(np.log(p), np.full(p.shape, np.nan)), (None,) * len(p))


def inspect(study, test):
    method, settings = Plain(study, test), Settings()
    real = observe(study, settings, method, 1).table
    return Inspection(Copies(study, settings, method, 1), method, real)


def made_sparse(study):
    counts = sparse.csc_array(study.data.T.to_numpy(np.float32))
    return replace(study, data=SparseTable(counts, study.data.index, study.data.columns))


def student(y):
    return stats.ttest_ind(*np.split(np.log(y + 1), 2)).pvalue


@pytest.mark.parametrize("form", [lambda study: study, made_sparse], ids=["dense", "sparse"])
def test_only_a_fixed_list_from_the_top_of_the_ranking_is_doubted(form):
    study = form(load(*small(effect=0.3), Design("condition")))
    rank = stats.rankdata(student(study.y))

    def among(kept):
        return lambda y: np.where(kept, student(y), np.nan)

    picked = among(rank <= 20)
    assert inspect(study, picked).picked_features().code == "picked-features"
    assert inspect(study, among((rank <= 10) | (rank % 40 == 0))).picked_features()
    dismissed = replace(study, design=replace(study.design, dismiss=("picked-features",)))
    prior = ((rank <= 24) & (rank % 3 == 0)) | (np.arange(len(rank)) % 30 == 0)
    for other, test in (
        (dismissed, picked),
        (study, among(prior)),
        (study, lambda y: among(y.mean(axis=0) > np.quantile(y.mean(axis=0), 0.7))(y)),
        (study, lambda y: among(stats.rankdata(student(y)) <= 20)(y)),  # draws convict this one
    ):
        assert not inspect(other, test).picked_features()


def test_a_list_that_needs_no_help_from_being_short_is_not_doubted():
    study = load(*small(), Design("condition"))
    top = stats.rankdata(student(study.y)) <= 10
    assert not inspect(study, lambda y: np.where(top, student(y), np.nan)).picked_features()


@pytest.mark.parametrize("form", [lambda study: study, made_sparse], ids=["dense", "sparse"])
def test_a_joint_test_is_told_from_a_contrast(form):
    data, samples = small(changed=0)
    samples["condition"] = np.repeat(list("abc"), 4)
    study = form(load(data, samples, Design("condition", ("a", "b"))))

    def joint(y):
        return stats.f_oneway(*np.split(np.log(y + 1), 3)).pvalue

    finding = inspect(study, joint).other_hypothesis()
    assert finding.verdict == "ESCALATE" and "--where condition=a,b" in finding.fix
    assert not inspect(study, lambda y: student(y[:8])).other_hypothesis()


def test_raw_intensities_are_noted_only_if_the_method_takes_no_logs():
    data, samples = small(kind="continuous")
    study = load(1e3 * np.exp(pd.DataFrame(data)), samples, Design("condition"))
    raw = inspect(study, lambda y: stats.ttest_ind(*np.split(y, 2)).pvalue).notes()[0]
    assert raw.code == "unlogged" and not raw.blocking
    assert not any(inspect(study, student).notes())
