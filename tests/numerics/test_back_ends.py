"""The forms that only an accelerator takes give what a CPU's do."""

from functools import partial

import jax
import numpy as np
import pytest

from calibrant.numerics import blocks, linear, order, sums

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("form", [sums._by_products, sums._by_reduction])
@pytest.mark.parametrize("samples", [1, 9, 65])
def test_sums(form, samples):
    terms = [(RANDOM.random((samples, n), "f"), RANDOM.random((samples, 50), "f")) for n in (1, 3)]
    with jax.default_matmul_precision("highest"):  # as in every batch
        totals = jax.jit(form)(*terms)
    for found, (columns, values) in zip(totals, terms, strict=True):
        np.testing.assert_allclose(found, columns.T @ values, rtol=1e-5)


@pytest.mark.parametrize("form", [order._by_histograms, order._by_counting])
def test_selection_at_every_rank_with_ties_near_ties_and_the_extremes(form):
    keys = RANDOM.integers(0, 2**32, 40, np.uint32)
    keys = np.r_[keys, keys[:9], keys[:9] ^ 1, keys[:9] ^ 4, np.uint32([0, 0, 2**32 - 1])]
    ranks = np.arange(len(keys)).reshape(2, -1).T
    found, wanted = jax.jit(jax.vmap(form, (None, 0)))(keys, ranks), np.sort(keys)[ranks]
    np.testing.assert_array_equal(found.value, wanted)
    np.testing.assert_array_equal(found.below, (keys < wanted[..., None]).sum(axis=-1))
    np.testing.assert_array_equal(found.equal, (keys == wanted[..., None]).sum(axis=-1))


@pytest.mark.parametrize("form", [blocks._at_once, partial(blocks._in_turn, 16)])
def test_blocks_over_rows_that_want_none_some_and_all(form):
    y = RANDOM.random((3, 4, 50), "f")
    wanted = RANDOM.random((3, 50)) < np.array([[0], [0.4], [1]])
    found = jax.vmap(partial(form, lambda part: 2 * part))((y,), wanted)
    np.testing.assert_array_equal(found, 2 * y * wanted[:, None])


@pytest.mark.parametrize("form", [linear._by_elimination, linear._by_cholesky, linear._one_by_one])
def test_wide_systems(form):
    tall, right = RANDOM.standard_normal((5, 60, 14), "f"), RANDOM.random((5, 14, 2), "f")
    system = tall.mT @ tall
    value, pivots = jax.jit(form)(*(np.moveaxis(each, 0, -1) for each in (system, right)))
    np.testing.assert_allclose(np.moveaxis(value, -1, 0), np.linalg.solve(system, right), atol=1e-5)
    np.testing.assert_allclose(np.log(pivots).sum(axis=0), np.linalg.slogdet(system)[1], rtol=1e-5)


def test_a_cpu_solves_wide_systems_without_lapack_which_can_deadlock():
    traced = jax.jit(linear.solve).trace(np.ones((14, 14, 5), "f"), np.ones((14, 5), "f"))
    assert "lapack" not in traced.lower(lowering_platforms=("cpu",)).as_text()
