import itertools
from collections import Counter

import jax
import numpy as np
import pytest
from scipy import stats

from calibrant.nulls.relabel import Blocks, blocks_of, labellings, log_labellings
from calibrant.permutation import halved, kernel
from calibrant.study.units import Units

BLOCK = np.array([1, 0, 1, 0, 2, 1, 0, 1])
LABELS = {True: [0, 1, 1, 0, 1, 1, 0, 0], False: [0.5, 1, 2, 3, 4, 2, 5, 6]}


def units_with(binary):
    x = np.float32(LABELS[binary])
    return Units(np.arange(8), x, x[:, None], np.ones(8, bool), BLOCK, np.ones((8, 1)), ())


def every_labelling(x):
    orders = np.array(list(itertools.permutations(range(8))))
    return set(map(tuple, x[orders[(BLOCK[orders] == BLOCK).all(axis=1)]]))


@pytest.mark.parametrize("binary", [True, False])
def test_enumeration_lists_each_labelling_once(binary):
    units = units_with(binary)
    listed = labellings(units, np.arange(round(np.exp(log_labellings(units)))))
    assert sorted(map(tuple, listed)) == sorted(every_labelling(units.x))


@pytest.mark.parametrize("binary", [True, False])
def test_draws_are_uniform_within_blocks(binary):
    units = units_with(binary)
    drawn = kernel.draw(np.uint32(0), np.uint32(0), units.x, blocks_of(units), 50_000, binary)
    seen = Counter(map(tuple, np.asarray(drawn)))
    assert set(seen) == every_labelling(units.x)
    assert stats.chisquare(list(seen.values())).pvalue > 1e-4


def in_two_parts(labels, tile):
    return halved.product(halved.doubled(labels), tile)


@pytest.mark.parametrize(
    ("product", "samples"), [(kernel.full_product, 63), (in_two_parts, 64), (in_two_parts, 1024)]
)
def test_products_are_within_the_tie_tolerance(product, samples):
    rng = np.random.default_rng(0)
    y = np.c_[rng.standard_normal((samples, 100)), rng.poisson(0.5, (samples, 100))]
    y = (y - y.mean(axis=0)) / (y.std(axis=0) * samples**0.5)
    labels = np.r_[rng.random((100, samples)) < 0.5, y.T > 0].astype(np.float32)
    error = np.abs(jax.jit(product)(labels, np.float32(y)) - labels @ y)
    assert (error < kernel.rounding(samples) * np.linalg.norm(labels, axis=1)[:, None]).all()


@pytest.mark.parametrize(("rows", "width", "ones"), [(512, 400, 32), (8, 496, 3)])
def test_an_accelerators_form_loses_no_tie_and_counts_nothing_far_from_one(rows, width, ones):
    rng, real = np.random.default_rng(0), np.arange(64) < ones
    y = np.c_[rng.standard_normal((64, width)), rng.poisson(0.5, (64, width - 2)), real, real]
    y = (y - y.mean(axis=0)) / (y.std(axis=0) * 8)
    labels = np.r_[[real], rng.permuted(np.tile(real, (rows - 1, 1)), axis=1)].astype(np.float32)
    size, error = np.abs(labels @ y), kernel.rounding(64) * ones**0.5
    thresholds = np.r_[size[0, :-1] - error, np.inf]
    tiles = np.float32(y).reshape(64, 2, -1).swapaxes(0, 1), np.float32(thresholds).reshape(2, -1)
    problem = kernel.Problem(*tiles, None, None, None, None)
    exceeded, maxima = jax.jit(kernel._sweep_halved)(labels, problem)
    assert (exceeded[:-1] >= (size >= size[0] - 1e-12).sum(axis=0)[:-1]).all()
    assert (exceeded <= (size >= thresholds - 2 * error).sum(axis=0)).all()
    excess = (maxima - size.max(axis=1)) / error
    assert excess.min() > -0.5 and excess.max() < 2.5


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("binary", [True, False])
def test_it_lowers_for_accelerators_without_tf32(platform, binary):
    def zeros(*shape):
        return np.zeros(shape, np.float32)

    def batch(problem, blocks):
        moved = kernel.draw(np.uint32(0), np.uint32(0), zeros(64), blocks, 32, binary)
        return kernel.tally(moved, 30, problem, binary)

    columns = None if binary else zeros(4, 64)
    fixed = zeros(64, 3), zeros(64, 1), columns, None
    problem = kernel.Problem(zeros(2, 64, 16), zeros(2, 16), *fixed)
    blocks = Blocks(np.zeros(64, np.int32), np.arange(64))
    text = jax.export.export(jax.jit(batch), platforms=[platform])(problem, blocks).mlir_module()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert all("bf16" in line or "HIGHEST" in line for line in products)
    assert sum("bf16" in line for line in products) == binary
