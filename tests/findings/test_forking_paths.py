import numpy as np
import pandas as pd
import pytest
from scipy import stats

from calibrant.claims.outcome import THRESHOLDS
from calibrant.findings.forking_paths import tries
from calibrant.runners.resolve import resolve
from calibrant.study import Design, load
from tests.support import check, outcome, run_once, small


def test_the_best_path_is_convicted_and_max_t_over_the_same_paths_is_certified():
    assert outcome(check("best-path")) == ("REVISE", "forking-paths")
    verdict = check("max-t-paths")
    assert outcome(verdict) == ("CERTIFY",)
    assert verdict.discoveries > 0
    assert verdict.results["pvalue"].min() < 1e-4  # finer than the simulation can resolve


def test_without_freedoms_the_search_is_the_planned_test():
    data, samples = small(kind="continuous", confounder=np.repeat([0.0, 1, 0, 1], [1, 5, 5, 1]))
    study = load(data, samples, Design("condition", adjust=("confounder",)))
    one = resolve("best-path(outcomes=1, looks=1, covariate=False, subsets=False)")
    ours, planned = run_once(one, study), run_once("ols", study)
    np.testing.assert_allclose(ours.log_p, planned.log_p, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(ours.estimate, planned.estimate, atol=1e-5)


def peeks(data, samples):
    first, second = (data.loc[:, samples["condition"] == name] for name in ("control", "treated"))
    looks = [stats.ttest_ind(first.iloc[:, :n], second.iloc[:, :n], axis=1) for n in (2, 4, 6)]
    return pd.DataFrame({"pvalue": np.min([look.pvalue for look in looks], axis=0)}, data.index)


def test_a_plain_function_that_peeks_is_known_by_what_it_does():
    assert outcome(check(peeks)) == ("REVISE", "forking-paths")


def two_sided(z):
    return 2 * stats.norm.sf(np.abs(z))


def best_of(count, correlation):
    def p(z):
        return two_sided(correlation**0.5 * z[0] + (1 - correlation) ** 0.5 * z[1:][:count]).min(0)

    return p


SEARCHES = {"two": best_of(2, 0), "five alike": best_of(5, 0.8), "forty": best_of(40, 0.3)}
OTHERS = {
    "sound": lambda z: two_sided(z[0]),
    "halved": lambda z: two_sided(z[0]) / 2,
    "a twentieth": lambda z: two_sided(z[0]) / 20,
    "cubed": lambda z: two_sided(z[0]) ** 3,
    "pooled variances": lambda z: two_sided(1.2 * z[0]),
    "poisson": lambda z: two_sided(z[0] * np.sqrt(1 + np.exp(2 * z[1] + 1))),
    "confounded": lambda z: two_sided(z[0] + 2 * z[1]),
    "small bias": lambda z: two_sided(z[0] + 1),
    "large bias": lambda z: two_sided(z[0] + 4),
}


@pytest.mark.parametrize("name", SEARCHES | OTHERS)
def test_only_a_search_leaves_its_shape_in_the_p_values(name):
    p = (SEARCHES | OTHERS)[name](np.random.default_rng(0).standard_normal((41, 10_000)))
    found = tries(np.mean(p[:, None] <= THRESHOLDS, axis=0))
    assert (found is not None) == (name in SEARCHES)
