"""A measure's standard error does not depend on its units."""

import jax
import numpy as np
import pytest

import calibrant
from calibrant.core.blocks import RunningMoments, reduce_block
from calibrant.core.intervals import Moments


def test_tiny_and_huge_measures_on_the_device_keep_their_errors():
    units = np.float32([1, 1e-25, 1e-33, 1e25, 1e36])
    scaled = calibrant.Measure("scaled", lambda result, truth: result * units)
    methods = {"same": lambda data: data, "twice": lambda data: 2 * data}
    found = calibrant.estimate(
        lambda key: (3 + jax.random.uniform(key), None), methods, scaled, quiet=True
    )
    for table in found.table[:5], found.differences:
        for column in "mean", "se":
            values = table[column].to_numpy()
            np.testing.assert_allclose(values / units, values[0], rtol=1e-5)
    assert found.table["se"][0] == pytest.approx(12**-0.5 / 100, rel=0.05)


@pytest.mark.parametrize("unit", [1e-300, 1e-170, 1e-78, 1e128, 1e300])
def test_so_do_those_on_the_host_when_blocks_differ_in_scale(unit):
    values = np.random.default_rng(0).normal(size=(4, 32)) * [[0], [1], [1e3], [1e-3]]
    running = RunningMoments()
    for block in unit * values:
        running.add(reduce_block(block[None, None])[None])
    for found in running.moments(0, 0), Moments.of(unit * values.ravel()):
        assert found.mean / unit == pytest.approx(values.mean())
        assert found.standard_error / unit == pytest.approx(values.std(ddof=1) / 128**0.5)
