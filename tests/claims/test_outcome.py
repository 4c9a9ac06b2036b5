import numpy as np
import pytest

from calibrant.claims import outcome
from calibrant.claims.outcome import implied_family, score
from calibrant.evidence.multiplicity import adjust
from calibrant.methods.protocol import Batch, Result

P = np.array([[1e-9, 1e-9, 0.04, 0.5, np.nan, 1e-9]])
EFFECTS = np.array([[1, 0, 0, 0, 0, 0]], np.float32)


def counts(lists=True, **own):
    batch = Batch(Result(np.log(P), P, **own))
    (seen,) = score(
        batch, EFFECTS, 0.05, "holm" if lists else "none", "list" if lists else "pvalues"
    )
    return [seen[name] for name in ("nulls", "positives", "discoveries", "false")]


def test_the_list_is_the_methods_own_and_missing_values_are_not_in_it():
    assert counts() == [4, 3, 3, 2]
    padj = np.array([[5e-9, 5e-9, 0.2, 1, np.nan, np.nan]])
    assert counts(padj=padj)[2:] == [2, 1]
    assert counts(padj=padj, called=P == 0.5)[2:] == [1, 1]
    assert counts(lists=False, padj=padj) == [4, 3, 4, 3]


@pytest.mark.parametrize("on_cpu", [True, False])
def test_the_positive_control_misses_what_does_not_stand_out(monkeypatch, on_cpu):
    monkeypatch.setattr(outcome, "on_cpu", lambda: on_cpu)
    effects = np.tile(np.float32([1, 1, 1, 1, -1, -1, 0, 0, np.nan]), (6, 1))
    tiny, nan = 1e-9, np.nan
    p = [
        [tiny, tiny, tiny, 0.2, tiny, 0.2, 0.5, 0.9, 0],  # the better direction counts
        [tiny, 0.01, 0.01, 0.01, 0.01, 0.01, 0.001, 0.9, 0.5],  # a null does better
        [tiny, 0.2, nan, nan, nan, nan, nan, 0.9, 0.5],  # only tested effects count
        [tiny, tiny, tiny, 0.01, tiny, tiny, 0.5, 0.9, 0.5],  # the list leaves all out
        [nan, nan, nan, nan, nan, nan, 0.5, 0.9, 0.5],
        [nan] * 9,
    ]
    log_p = np.log(np.maximum(p, 1e-300))
    called = np.ones((6, 9), bool) & (np.arange(6) != 3)[:, None]
    seen = score(Batch(Result(log_p, log_p, called=called)), effects, 0.05, "bh", strong=True)
    np.testing.assert_array_equal(seen["missed"], [0.25, 0.75, 0.5, 0.75, nan, 1])


@pytest.mark.parametrize("correction", ["bh", "holm", "bonferroni"])
def test_the_family_is_read_from_the_adjustment(correction):
    p = np.random.default_rng(0).random(1000) ** 4
    kept = np.where(p < 0.01, p, np.nan)
    assert implied_family(kept, adjust(p, correction) + 0 * kept, 5000) == pytest.approx(1000)
    assert implied_family(kept, adjust(kept, correction), 5000) == pytest.approx(np.sum(p < 0.01))
