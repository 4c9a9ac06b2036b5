"""A user's own nulls and losses in check and bench, and the draws that a user can take out."""

from pathlib import Path

import numpy as np
import pytest

import calibrant
from calibrant import InputError, Loss
from calibrant.report import record
from tests.support import check, outcome, small

EXAMPLES = Path(__file__).parents[2] / "examples"
SHUFFLED, OVER_A_TENTH = f"{EXAMPLES}/own_null.py:shuffled", f"{EXAMPLES}/own_loss.py:loss"


def proportion(result, truth):
    return (result["called"] & (truth == 0)).sum() / max(result["called"].sum(), 1)


def noise(rng, data, samples):
    return rng.normal(size=data.shape), samples, 0


def test_a_certificate_says_that_it_rests_on_them(tmp_path):
    loss = Loss("mine", proportion, nominal=0.1)
    verdict = check("t", loss=loss, null=SHUFFLED, out=tmp_path)
    assert verdict.verdict == "CERTIFY"
    assert "your own null 'shuffled' and loss 'mine'" in record.read(tmp_path).reason
    rates = {(each.name, each.null): each for each in verdict.checks if each.signal != "none"}
    for null in ("relabelled", "labels-kept", "shuffled"):
        assert rates["mine", null].status == "pass" and rates["mine", null].gate
        assert rates["mine", null].estimate == pytest.approx(rates["fdr", null].estimate, abs=1e-4)
    assert verdict.origin["method"] is None


def test_a_loss_that_is_not_held_convicts_and_a_changed_one_is_not_resumed(tmp_path):
    def strict(cut):
        return Loss("over", lambda result, truth: proportion(result, truth) > cut, nominal=0.1)

    assert check("t", loss=strict(0.5), out=tmp_path).verdict == "CERTIFY"
    verdict = check("t", loss=strict(0), out=tmp_path, resume=True)
    assert outcome(verdict) == ("REVISE", "inflated-error") and "rate of 'over'" in verdict.reason


def test_an_own_null_convicts_only_where_the_reference_holds():
    def one_noisy_group(rng, data, samples):
        return np.exp(rng.normal(size=data.shape) / 2) * np.where(treated, 8, 1), samples, 0

    treated = np.arange(12) >= 6  # so the means differ, and the truth of 0 is a mistake
    assert outcome(check("t", null=one_noisy_group)) == ("ESCALATE", "untrusted-null")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"loss": Loss("nan", lambda result, truth: np.nan, 0.05)}, "gave nan"),
        ({"loss": Loss("each", lambda result, truth: truth == 0, 0.05)}, "must give one number"),
        ({"loss": Loss("fdr", proportion, 0.05)}, "is taken"),
        ({"loss": proportion}, "is no calibrant.Loss"),
        ({"null": [noise, noise]}, "is taken"),
        ({"null": lambda rng, data, samples: data}, r"return \(data, samples, truth\)"),
        ({"null": lambda rng, data, samples: (data[:5], samples, 0)}, "has the shape"),
        ({"null": lambda rng, data, samples: (data[::-1], samples, 0)}, "in their order"),
        ({"null": lambda rng, data, samples: (data, samples, np.nan)}, "nothing could be scored"),
        ({"null": lambda rng, d, s: (d, s.assign(condition="control"), 0)}, "and no more"),
    ],
)
def test_a_slip_is_named_and_never_blamed_on_the_method(options, said):
    with pytest.raises(InputError, match=said):
        check("t", **options)


def test_a_grid_takes_them_beside_the_built_in_ones(tmp_path):
    data, samples = small(kind="continuous")
    scenario = {
        "data": data,
        "samples": samples,
        "test": "condition",
        "null": ["relabelled", noise],
    }
    grid = {"replicates": 48, "methods": [{"method": "t"}], "scenarios": [scenario]}
    grid["loss"] = [OVER_A_TENTH]
    found = calibrant.bench(grid, out=tmp_path, quiet=True)
    assert list(found.table["null"]) == ["relabelled", "noise"]
    assert found.table["false_positives"][1] == pytest.approx(0.05, abs=0.007)
    assert (found.losses["over 10% false"] == (found.losses["error"] > 0.1)).all()
    assert calibrant.bench(grid, out=tmp_path, quiet=True).reused == 2
    grid["loss"] = [Loss("over 10% false", proportion, 0.05)]
    assert calibrant.bench(grid, out=tmp_path, quiet=True).reused == 0


def test_draws_are_those_that_a_check_judges():
    study, seen = small(kind="continuous"), []
    check("t", loss=Loss("noted", lambda result, truth: seen.append((result, truth)) or 0, 0.2))
    taken = list(calibrant.draws(*study, test="condition", count=17))
    data, samples, truth = taken[-1]
    result = next(result for result, planted in seen if planted.equals(truth))
    means = data.T.groupby(samples["condition"], observed=True).mean()
    assert len(taken) == 17 and truth.any()
    np.testing.assert_allclose(result["estimate"], means.iloc[1] - means.iloc[0], atol=1e-4)


def test_a_null_that_always_gives_one_draw_convicts_nobody():
    def seeded(rng, data, samples):
        labels = np.random.default_rng(0).permutation(samples["condition"])
        return data, samples.assign(condition=labels), 0

    with pytest.raises(calibrant.InputError, match="the same draw"):
        check("t", small(kind="continuous"), null=seeded)
