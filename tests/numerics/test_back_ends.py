"""The forms that only an accelerator takes give what a CPU's do."""

from functools import partial

import jax
import numpy as np
import pytest

from calibrant.numerics import blocks, sums

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("form", [sums._by_products, sums._by_reduction])
def test_sums(form):
    terms = [(RANDOM.random((9, width), "f"), RANDOM.random((9, 50), "f")) for width in (1, 3)]
    with jax.default_matmul_precision("highest"):  # as in every batch
        totals = jax.jit(form)(*terms)
    for found, (columns, values) in zip(totals, terms, strict=True):
        np.testing.assert_allclose(found, columns.T @ values, rtol=1e-5)


@pytest.mark.parametrize("form", [blocks._at_once, partial(blocks._in_turn, 16)])
def test_blocks_over_rows_that_want_none_some_and_all(form):
    y = RANDOM.random((3, 4, 50), "f")
    wanted = RANDOM.random((3, 50)) < np.array([[0], [0.4], [1]])
    found = jax.vmap(partial(form, lambda part: 2 * part))((y,), wanted)
    np.testing.assert_array_equal(found, 2 * y * wanted[:, None])
