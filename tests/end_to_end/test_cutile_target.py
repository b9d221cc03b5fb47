"""The cuTile back end, on kernels read from cuTile itself. `TEST_TARGET=cutile` gives it the other tests too."""

import contextlib
from pathlib import Path

import cuda.tile as ct
import numpy as np
import pytest
from harness import Pair, normal, zeros
from numpy.testing import assert_allclose, assert_array_equal

from translate.core.diagnostics import Refusal

ZERO = ct.PaddingMode.ZERO


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with contextlib.closing(Pair(Path(__file__), tmp_path_factory.mktemp("draft"), target="cutile")) as pair:
        yield pair


@ct.kernel
def triangular(a, b, out):
    row, batch = ct.bid(0), ct.bid(1)
    total = ct.zeros((16, 16), ct.float32)
    for k in range(row + 1):
        x = ct.load(a, (batch, row, k), (1, 16, 16), padding_mode=ZERO).reshape((16, 16))
        total = ct.mma(x, ct.load(b, (k, 0), (16, 16), order=(1, 0), padding_mode=ZERO), total)
    ct.store(out, (batch, row, 0), total.reshape((1, 16, 16)))


def test_a_ragged_product_in_every_order_of_blocks(pair):
    a, b, out = normal(3, 40, 40, dtype=np.float16), normal(12, 40, dtype=np.float16), zeros(3, 40, 12)
    pair.run(triangular, (3, 3), a, b, out)
    assert_allclose(out, (a * np.kron(np.tri(3), np.ones((16, 16)))[:40, :40]) @ b.T, atol=1e-4)
    assert "in_panels(GRID_ROWS, reverse=True)" in pair.text


@ct.kernel
def histogram(table, ids, counts):
    at = ct.load(ids, 0, 8)
    ct.atomic_add(counts, at, ct.gather(table, at + 1, padding_value=7.0))


def test_tuning_leaves_the_caller_one_launch_of_atomics(pair):
    table, counts = np.arange(4, dtype=np.float32), np.ones(4, np.float32)
    pair.run(histogram, 2, table, np.array([0, 3, 3, -1, 4, 1, 0, 9], np.int32), counts)
    assert_array_equal(counts, [5, 5, 1, 29])


@ct.kernel
def windows(x, out):
    view = x.tiled_view(4, traversal_steps=3, padding_mode=ct.PaddingMode.NEG_INF)
    best = ct.reduce(view.load(ct.bid(0)), 0, lambda a, b: ct.maximum(a, b), -float("inf"))
    ct.store(out, ct.bid(0), best)


def test_boxes_that_overlap_and_a_reduction_of_its_own(pair):
    x, out = -np.abs(normal(11)), zeros(4)
    pair.run(windows, 4, x, out)
    assert_array_equal(out, [x[start : start + 4].max() for start in range(0, 11, 3)])


def test_a_load_with_the_wrong_padding_is_caught(tmp_path):
    def edit(text):
        return text.replace('ct.full((), float("-inf")', "ct.full((), 0.0")

    with (
        contextlib.closing(Pair(Path(__file__), tmp_path, edit, "cutile")) as pair,
        pytest.raises(Refusal, match="G202"),
    ):
        pair.run(windows, 4, -np.abs(normal(11)), zeros(4))
