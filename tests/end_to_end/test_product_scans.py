"""Scans in a kernel with a matrix product. cuTile's own are wrong there on a GPU, which no simulator shows."""

import contextlib
import re
from pathlib import Path

import numpy as np
import pytest
import triton
import triton.language as tl
from harness import Pair, has_gpu, zeros
from numpy.testing import assert_allclose, assert_array_equal

SHAPES = [(16, 32), (16, 64), (64, 64), (32, 128)] if has_gpu() else [(16, 32)]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    found = Pair(Path(__file__), tmp_path_factory.mktemp("draft"), target="cutile", source="triton")
    with contextlib.closing(found):
        yield found


def operands(rows, columns):
    generator = np.random.default_rng(0)
    a, b = (generator.integers(-2, 3, shape).astype(np.float16) for shape in ((rows, 16), (16, columns)))
    return a, b, a.astype(np.float32) @ b.astype(np.float32)


@triton.jit
def product(a, b, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    inner = tl.arange(0, 16)
    left = tl.load(a + tl.arange(0, ROWS)[:, None] * 16 + inner[None, :])
    return tl.dot(left, tl.load(b + inner[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]))


@triton.jit
def running_sums(a, b, down, back, of_rows, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    x = product(a, b, ROWS, COLUMNS)
    offsets = tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tl.store(down + offsets, tl.cumsum(x, 0))
    tl.store(back + offsets, tl.cumsum(x, -1, reverse=True))
    tl.store(of_rows + tl.arange(0, ROWS), tl.cumprod(tl.where(tl.sum(x, 1) < 0, -1.0, 1.0)))


@pytest.mark.parametrize("shape", SHAPES)
def test_sums_along_each_axis(pair, shape):
    a, b, x = operands(*shape)
    down, back, of_rows = zeros(*shape), zeros(*shape), zeros(shape[0])
    pair.run("running_sums", 1, a, b, down, back, of_rows, *shape)
    assert_array_equal(down, x.cumsum(0))
    assert_array_equal(back, x[:, ::-1].cumsum(1)[:, ::-1])
    assert_array_equal(of_rows, np.where(x.sum(1) < 0, -1, 1).cumprod())
    assert not re.search(r"ct\.cumsum\(", pair.text)


@triton.jit
def chained(decay, state, next_decay, value):
    return decay * next_decay, state * next_decay + value


@triton.jit
def recurrence(a, b, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    x = product(a, b, ROWS, COLUMNS)
    _, states = tl.associative_scan((tl.where(x > 0, 0.5, 1.0), x), 0, chained, reverse=True)
    tl.store(out + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :], states)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_function_that_does_not_commute(pair, shape):
    a, b, x = operands(*shape)
    out, expected = zeros(*shape), x.copy()
    pair.run("recurrence", 1, a, b, out, *shape)
    for row in reversed(range(shape[0] - 1)):
        expected[row] += expected[row + 1] * np.where(x[row] > 0, 0.5, 1)
    assert_allclose(out, expected, atol=1e-4)
