"""Rewrites for speed: each computes what the source does, in every form that tuning may pick."""

import contextlib
from pathlib import Path

import cuda.tile as ct
import numpy as np
import pytest
from harness import Pair, normal, zeros
from numpy.testing import assert_allclose, assert_array_equal

from translate.compiler.convert import convert
from translate.core.diagnostics import Refusal

ZERO = ct.PaddingMode.ZERO


@pytest.fixture(scope="module")
def text_of():
    text = convert(Path(__file__), "cutile", "triton").text
    return lambda name: next(part for part in text.split("\n\n\n") if f"def _{name}(" in part)


@ct.kernel
def triangular(a, b, out):
    row, batch = ct.bid(0), ct.bid(1)
    total = ct.zeros((16, 16), ct.float32)
    for k in range(row + 1):
        x = ct.load(a, (batch, row, k), (1, 16, 16), padding_mode=ZERO).reshape((16, 16))
        total = ct.mma(x, ct.load(b, (k, 0), (16, 16), padding_mode=ZERO), total)
    ct.store(out, (batch, row, 0), total.reshape((1, 16, 16)))


def test_blocks_with_long_loops_may_start_first(run, text_of):
    a, b, out = normal(5, 48, 48, dtype=np.float16), normal(48, 16, dtype=np.float16), zeros(5, 48, 16)
    run(triangular, (3, 5), a, b, out)
    assert_allclose(out, (a * np.kron(np.tri(3), np.ones((16, 16)))) @ b, atol=1e-4)
    assert "in_panels(GRID_ROWS, reverse=True)" in text_of("triangular")


@ct.kernel
def persistent(x, out):
    for row in range(ct.bid(0), x.shape[0], ct.num_blocks(0)):
        ct.store(out, (row, 0), 2 * ct.load(x, (row, 0), (1, 8)))


@ct.kernel
def persistent_with_total(x, out):
    total = ct.zeros((1, 8), ct.float32)
    for row in range(ct.bid(0), x.shape[0], ct.num_blocks(0)):
        total += ct.load(x, (row, 0), (1, 8)).astype(ct.float32)
        ct.store(out, (row, 0), total.astype(out.dtype))


@ct.kernel
def persistent_with_index(x, out):
    for row in range(ct.bid(0), x.shape[0], ct.num_blocks(0)):
        ct.store(out, (row, 0), ct.load(x, (row, 0), (1, 8)) + ct.bid(0))


def test_only_a_kernel_that_ignores_its_grid_may_get_a_larger_one(run, text_of):
    x, out = normal(8, 8), zeros(8, 8)
    for kernel, expected in [
        (persistent, 2 * x),
        (persistent_with_total, x.reshape(4, 2, 8).cumsum(0).reshape(8, 8)),
        (persistent_with_index, x + np.arange(8)[:, None] % 2),
    ]:
        run(kernel, 2, x, out)
        assert_allclose(out, expected, atol=1e-6)
        assert ("waves" in text_of(kernel._pyfunc.__name__)) == (kernel is persistent)


@pytest.mark.parametrize(
    ("kernel", "old", "new"),
    [
        ("triangular", "top + turn % height", "top + turn % rows"),
        ("product", "row * ROWS + (part_start + tl.arange", "row * ROWS + (tl.arange"),
        ("persistent", "tl.program_id(0)", "tl.program_id(0) + (waves > 1)"),
    ],
)
def test_a_fault_in_a_form_that_only_tuning_picks_is_caught(tmp_path, kernel, old, new):
    pair = Pair(Path(__file__), tmp_path, lambda text: text.replace(old, new))
    with contextlib.closing(pair), pytest.raises(Refusal, match="G202"):
        pair.validate(kernel)


@ct.kernel
def guarded(x, out, rows: int, EACH: ct.Constant[int]):
    total = ct.zeros((1, 8), ct.float32)
    for step in range(EACH):
        row = ct.bid(0) * EACH + step
        if row < rows:
            total += ct.load(x, (row, 0), (1, 8))
    ct.store(out, (ct.bid(0), 0), total)


def test_a_guard_on_the_last_iterations_becomes_the_end_of_the_loop(run, text_of):
    x, out = normal(7, 8), zeros(4, 8) + 1
    run(guarded, 4, x, out, 7, 3)
    assert_allclose(out, [x[:3].sum(0), x[3:6].sum(0), x[6], np.zeros(8)], atol=1e-6)
    assert "if " not in text_of("guarded").replace("if HINTS", "")


@ct.kernel
def approximate_tanh(x):
    ct.store(x, (0,), ct.tanh(ct.load(x, (0,), (8,)), rounding_mode=ct.RoundingMode.APPROX))


@ct.kernel
def as_booleans(x):
    ct.store(x, (0,), ct.load(x, (0,), (8,)).astype(ct.bool_).astype(ct.float32))


@ct.kernel
def rounded_product(a, b, out):
    x, y = (ct.load(a, (0, 0), (16, 16)).astype(ct.tfloat32), ct.load(b, (0, 0), (16, 16)).astype(ct.tfloat32))
    ct.store(out, (0, 0), ct.mma(x, y, ct.zeros((16, 16), ct.float32)))


def test_tfloat32_operands_are_rounded_and_not_truncated(run):
    out = zeros(16, 16)
    run(rounded_product, 1, np.eye(16, dtype=np.float32), zeros(16, 16) + 1024.75, out)
    assert_array_equal(out, 1025)


def test_approximate_tanh(run):
    run(approximate_tanh, 1, x := normal(8), approximate=True)
    assert_allclose(x, np.tanh(normal(8)), rtol=1e-3)


def test_a_float_is_true_unless_it_is_zero(run):
    run(as_booleans, 1, x := np.array([0, 0.25, -0.0, 0.99, 1, 2, -0.5, np.nan], np.float32))
    assert_array_equal(x, [0, 1, 0, 1, 1, 1, 1, 1])


@ct.kernel
def product(a, b, bias, out, ROWS: ct.Constant[int], COLS: ct.Constant[int]):
    row, col = ct.bid(0), ct.bid(1)
    total = ct.zeros((ROWS, COLS), ct.float32)
    for k in range(ct.cdiv(a.shape[0], 16)):
        x = ct.load(a, (k, row), (16, ROWS), padding_mode=ZERO).transpose()
        total = ct.mma(x, ct.load(b, (k, col), (16, COLS), padding_mode=ZERO), total)
    rows = row * ROWS + ct.arange(ROWS, dtype=ct.int32)
    ct.store(out, (row, col), total + ct.gather(bias, rows)[:, None] + rows[:, None])


@ct.kernel
def centred_product(a, b, out, ROWS: ct.Constant[int]):
    total = ct.mma(ct.load(a, (0, 0), (ROWS, 16)), ct.load(b, (0, 0), (16, 16)), ct.zeros((ROWS, 16), ct.float32))
    ct.store(out, (0, 0), total - ct.max(total, 0, keepdims=True))


@ct.kernel
def square_product(a, out, SIZE: ct.Constant[int]):
    x = ct.load(a, (0, 0), (SIZE, SIZE))
    ct.store(out, (0, 0), ct.mma(x, x, ct.zeros((SIZE, SIZE), ct.float32)))


@ct.kernel
def overlapping_products(a, b, out, ROWS: ct.Constant[int]):
    total = ct.zeros((ROWS, 16), ct.float32)
    for step in range(2):
        total = ct.mma(ct.load(a, (0, 0), (ROWS, 16)), ct.load(b, (0, 0), (16, 16)), total)
        rows, cols = step + ct.arange(ROWS, dtype=ct.int32), ct.arange(16, dtype=ct.int32)
        ct.scatter(out, (rows[:, None], cols[None, :]), total)


@pytest.mark.parametrize(("rows", "height"), [(1, 3), (256, 296), (512, 136)])
def test_a_tile_too_large_for_a_block_is_split_by_rows(run, rows, height):
    a, b = normal(24, height, dtype=np.float16), normal(24, 264, dtype=np.float16)
    bias, out = normal(height), zeros(height, 264)
    run(product, (-(-height // rows), 2), a, b, bias, out, rows, 256)
    assert_allclose(out, a.T.astype(float) @ b + (bias + np.arange(height))[:, None], atol=1e-3)


def test_rows_that_meet_are_not_split(text_of):
    assert "PARTS" in text_of("product")
    for kernel in ("centred_product", "square_product", "overlapping_products"):
        assert "PARTS" not in text_of(kernel)


@ct.kernel
def either_way(x, ROWS: ct.Constant[int], BY_ROWS: ct.Constant[bool]):
    if BY_ROWS:  # noqa: SIM108
        tile = ct.load(x, (0, 0), (ROWS, 8))
    else:
        tile = ct.load(x, (0, 0), (8, ROWS), order="F")
    if BY_ROWS:
        ct.store(x, (0, 0), tile - ct.reshape(ct.max(tile, 1), (ROWS, 1)))


def test_a_vector_gains_an_axis_without_a_reshape(run, text_of):
    x = normal(4, 8)
    expected = x - x.max(1, keepdims=True)
    run(either_way, 1, x, 4, True)
    assert_array_equal(x, expected)
    assert "reshape" not in text_of("either_way")
