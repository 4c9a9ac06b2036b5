import numpy as np
import pytest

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


@pytest.mark.parametrize("correction", ["bh", "holm", "bonferroni"])
def test_the_family_is_read_from_the_adjustment(correction):
    p = np.random.default_rng(0).random(1000) ** 4
    kept = np.where(p < 0.01, p, np.nan)
    assert implied_family(kept, adjust(p, correction) + 0 * kept, 5000) == pytest.approx(1000)
    assert implied_family(kept, adjust(kept, correction), 5000) == pytest.approx(np.sum(p < 0.01))
