"""State that plain Python shares between replicates must never pass for randomness or for data."""

from functools import partial

import jax
import numpy as np
import pytest

import calibrant
from calibrant import InputError, Loss, Measure
from calibrant.core import edits

estimate = partial(calibrant.estimate, replicates=400, quiet=True)
VALUE = Measure("value", lambda result, truth: result)


def means(*study, **options):
    return estimate(*study, **options).table["mean"].tolist()


def zero(key):
    return 0 * jax.random.normal(key), None


@pytest.mark.parametrize("generator", [np.random.default_rng(0), None])
def test_a_coin_of_numpys_is_not_frozen_by_tracing(generator):
    def method(data):
        return data + ((generator or np.random.default_rng()).random() < 0.5)

    assert 0.3 < means(zero, method, VALUE)[0] < 0.7


def test_an_array_that_was_edited_in_place_clears_the_caches(monkeypatch):
    cleared, critical = [], np.ones(3)
    monkeypatch.setattr(jax, "clear_caches", lambda: cleared.append(True))
    helper = jax.jit(lambda data: data > critical)
    for value, times in ((1, 0), (1, 0), (2, 1), (2, 1)):
        critical[:] = value
        edits.forget_edited(lambda data: helper(data))
        assert len(cleared) == times


def test_parameters_and_results_can_be_changed_in_place_without_harm():
    def simulate(rng, start):
        start += 1 + 0 * rng.normal()
        return start, rng.normal()

    def doubled(result, truth):
        result *= 2
        return result[0]

    start, first = np.zeros(1), Measure("first", lambda result, truth: result[0])
    found = means(simulate, np.array, [Measure("doubled", doubled), first], params={"start": start})
    assert found == [2, 1] and not start.any()


def test_a_simulator_that_seeds_itself_is_refused():
    with pytest.raises(InputError, match="the same draw"):
        estimate(lambda rng: (np.random.default_rng(0).normal(), None), float, VALUE)


def test_a_masked_result_is_a_failure():
    rejects = Loss("rejects", lambda result, truth: bool(result <= 0.05), nominal=0.05)
    found = calibrant.certify(
        lambda rng: (rng.random(), None), lambda _: np.ma.masked, rejects, quiet=True
    )
    assert found.verdict == "REVISE"
