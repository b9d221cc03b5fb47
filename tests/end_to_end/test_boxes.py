"""Boxes of kernels that take pointers, in the targets. The gate runs cuTile's both as tiles and as gathers."""

import contextlib
import os
import random
import re
from pathlib import Path

import box_kernels
import numpy as np
import pointer_ir
import pytest
import torch
import triton
import triton.language as tl
from harness import Pair, normal, zeros
from numpy.testing import assert_allclose, assert_array_equal

from translate.compiler.convert import convert
from translate.workers import loading

TARGETS = [os.environ["TEST_TARGET"]] if "TEST_TARGET" in os.environ else ["cutile", "triton"]
FIRST_SEED = int(os.environ.get("TEST_SEED", "0"))


@pytest.fixture(scope="module", params=TARGETS)
def pair(request, tmp_path_factory):
    found = Pair(Path(__file__), tmp_path_factory.mktemp("draft"), target=request.param, source="triton")
    with contextlib.closing(found):
        yield found


@triton.jit
def product(a, b, c, M, N, K, row_stride, first, SIZE: tl.constexpr):
    row, column = tl.program_id(0), tl.program_id(1)
    left = tl.make_block_ptr(a + 1024, (M, K), (row_stride, 1), (row * SIZE, first), (SIZE, SIZE), (1, 0))
    right = tl.make_block_ptr(b, (K, N), (N, 1), (first, column * SIZE), (SIZE, SIZE), (1, 0))
    total = tl.zeros((SIZE, SIZE), tl.float32)
    for _ in range(3):
        total += tl.dot(tl.load(left, boundary_check=(0, 1)), tl.load(right, boundary_check=(0, 1)))
        left, right = tl.advance(left, (0, SIZE)), tl.advance(right, (SIZE, 0))
    out = tl.make_block_ptr(c, (M, N), (N, 1), (row * SIZE, column * SIZE), (SIZE, SIZE), (1, 0))
    tl.store(out, total, boundary_check=(0, 1))


@pytest.mark.parametrize(
    ("inner", "stride", "first"), [(48, 48, 0), (20, 20, 0), (40, 48, -5), (48, -48, 0), (48, 0, 0)]
)
def test_block_pointers_pad_on_every_side(pair, inner, stride, first):
    memory, b = normal(2048).astype(np.float16), normal(inner, 24, seed=1).astype(np.float16)
    c = zeros(20, 24)
    pair.run("product", (3, 2), memory, b, c, 20, 24, inner, stride, first, 16)
    a = memory[1024 + np.arange(20)[:, None] * stride + np.arange(inner)]
    assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), atol=1e-3)
    assert not re.search(r"make_block_ptr\(", pair.text)


@triton.jit
def wrapped_product(a, b, c, M, N, K, b_row, b_column, SIZE: tl.constexpr):
    across = tl.cdiv(N, SIZE)
    rows = tl.program_id(0) // across * SIZE + tl.arange(0, SIZE)
    columns = tl.program_id(0) % across * SIZE + tl.arange(0, SIZE)
    inner = tl.arange(0, SIZE)
    left = a + (rows % M)[:, None] * K + inner[None, :]
    right = b + inner[:, None] * b_row + (columns % N)[None, :] * b_column
    total = tl.zeros((SIZE, SIZE), tl.float32)
    for k in range(0, K, SIZE):
        total += tl.dot(tl.load(left, inner[None, :] < K - k, 0.0), tl.load(right, inner[:, None] < K - k, 0.0))
        left += SIZE
        right += SIZE * b_row
    tl.store(c + rows[:, None] * N + columns[None, :], total, (rows[:, None] < M) & (columns[None, :] < N))


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_product_of_pointers_can_use_tma(pair, order):
    a, b = normal(20, 40).astype(np.float16), normal(40, 24, seed=1).astype(np.float16)
    c = zeros(20, 24)
    strides = (24, 1) if order == "C" else (1, 40)
    pair.run("wrapped_product", 4, a, b.flatten(order), c, 20, 24, 40, *strides, 16)
    assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), atol=1e-3)
    kernel = re.search(r"def _wrapped_product\(.*?\n\n\n", pair.text, re.S)[0]
    assert len(re.findall(r"load_tile\(|load_matrix\(", kernel)) == 2


@triton.jit
def paged_sums(a, pages, table, weights, out, n, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)
    total = tl.zeros((SIZE, SIZE), tl.float32)
    for first in range(0, n, SIZE):
        mask = first + at < n
        rows = tl.load(table + first + at, mask, 0).to(tl.int64)
        left = tl.load(a + at[:, None] * n + first + at[None, :], mask[None, :], 0.0)
        right = tl.load(pages + rows[:, None] * SIZE + at[None, :], mask[:, None], 0.0)
        right = (right * tl.load(weights + first + at, mask, 0.0)[:, None]).to(tl.float16)
        total = tl.dot(left, right, total)
    tl.store(out + at[:, None] * SIZE + at[None, :], total)


def test_a_product_of_gathered_and_scaled_rows(pair):
    a, pages = normal(32, 40).astype(np.float16), normal(50, 32, seed=1).astype(np.float16)
    table, weights, out = (np.arange(40, dtype=np.int32) * 7) % 50, normal(40, seed=2), zeros(32, 32)
    pair.run("paged_sums", 1, a, pages, table, weights, out, 40, 32)
    right = (pages[table] * weights[:, None]).astype(np.float16)
    assert_allclose(out, a.astype(np.float32) @ right.astype(np.float32), atol=1e-3)


@triton.jit
def resumed_sum(x, starts, out, n: tl.int64, IS_RESUMED: tl.constexpr):
    if IS_RESUMED:  # noqa: SIM108
        step = tl.load(starts).to(tl.int64)
    else:
        step = 0
    total = tl.load(x + step)
    for step in range(n):
        total += tl.load(x + step)
    tl.store(out, total)


@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_counter_may_take_the_name_of_a_variable(pair, is_resumed):
    x, out = normal(8), zeros(1)
    pair.run("resumed_sum", 1, x, np.array([5], np.int32), out, 3, is_resumed)
    assert_allclose(out, x[5 * is_resumed] + x[:3].sum(), atol=1e-5)


@triton.jit
def with_unit_axes(x, scale, y, sums, n, SIZE: tl.constexpr):
    rows, columns = tl.arange(0, SIZE)[:, None], tl.arange(0, SIZE)[None, :]
    tile = tl.load(x + rows * SIZE + columns, rows < n) * tl.load(scale + rows, rows < n)
    tl.store(y + (rows * SIZE + columns)[:, None, :], tile[:, None, :], (rows < n)[:, None, :])
    tl.store(sums + rows, tl.sum(tile, 1, keep_dims=True), rows < n)


def test_tiles_may_have_axes_of_one_element(pair):
    x, scale, y, sums = normal(6, 8), normal(6, seed=1), zeros(6, 8), zeros(6)
    pair.run("with_unit_axes", 1, x, scale, y, sums, 6, 8)
    assert_array_equal(y, x * scale[:, None])
    assert_allclose(sums, y.sum(1), atol=1e-5)


@triton.jit
def through_descriptors(x, y, rows, top):
    source = tl.make_tensor_descriptor(x, (rows, 16), (16, 1), (8, 16))
    target = tl.make_tensor_descriptor(y, (rows, 16), (16, 1), (8, 16))
    for row in range(0, rows, 8):
        target.store([row, 0], source.load([top + row, 0]) + 1)


def test_descriptors_pad_and_clip(pair):
    x, y = normal(20, 16), zeros(20, 16)
    pair.run("through_descriptors", 1, x, y, 19, 6)
    assert_array_equal(y, np.concatenate([x[6:19] + 1, np.ones((6, 16)), np.zeros((1, 16))]))


@pytest.mark.parametrize("target", TARGETS)
def test_random_boxes(target, tmp_path):
    generators = [random.Random(seed) for seed in range(FIRST_SEED, FIRST_SEED + 5)]
    texts = [box_kernels.kernel(rng).replace("fetch", f"fetch{n}") for n, rng in enumerate(generators)]
    path = tmp_path / "source" / "boxes.py"
    path.parent.mkdir()
    path.write_text(pointer_ir.HEADER + "".join(text.replace("kernel", f"copy{n}") for n, text in enumerate(texts)))
    with contextlib.closing(Pair(path, tmp_path, target=target, source="triton")) as pair:
        for n, rng in enumerate(generators):
            arguments = box_kernels.arguments(rng)
            expected, _ = pointer_ir.run(pointer_ir.program(texts[n]), (3, 1, 1), **arguments)
            pair.run(f"copy{n}", 3, *arguments.values())
            assert_array_equal(arguments["y"], expected["y"])


@triton.jit
def add_one(x, first, n, stride, SIZE: tl.constexpr):
    at = (first + tl.program_id(0)).to(tl.int64) * SIZE + tl.arange(0, SIZE)
    tl.store(x + at * stride, tl.load(x + at * stride, mask=at < n) + 1, mask=at < n)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("target", TARGETS)
def test_memory_past_32_bits(target, tmp_path):
    draft = tmp_path / "draft.py"
    draft.write_text(convert(Path(__file__), "triton", target).text)
    module = loading.load_on_demand(loading.Subject(target, draft, Path(__file__), (), beside="triton"))
    x = torch.zeros(2**31 + 2**12, dtype=torch.int8, device="cuda")
    module.add_one[(2,)](x, 2**22 - 1, 2**30 + 100, 2, 256)
    assert x.nonzero().flatten().tolist() == list(range(2**31 - 512, 2**31 + 200, 2))
