"""Boxes have to give the results of the gathers that they replace, and touch no element that those did not."""

import random

import box_kernels
import numpy as np
import pointer_ir
import pytest
from numpy.testing import assert_equal

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import ops, static, walk
from translate.compiler.ir.printer import show
from translate.compiler.ir.verify import verify
from translate.compiler.passes.flattening import flatten_strided, parts_of
from translate.compiler.passes.raising import raise_boxes
from translate.compiler.passes.raising.idle_blocks import skip_idle_blocks


def raised(program):
    result = raise_boxes(skip_idle_blocks(program))
    verify(result, ops.source_stage())
    return result


def loads(program, kind):
    found = (load for function in program.functions for load in walk.find(function.body, ir.Load))
    return [load.access for load in found if isinstance(load.access, kind) and load.type.shape]


@pytest.mark.parametrize("first_seed", range(0, 120, 40))
def test_random_boxes_are_their_gathers(first_seed):
    count = 0
    for seed in range(first_seed, first_seed + 40):
        rng = random.Random(seed)
        before = pointer_ir.program(box_kernels.kernel(rng))
        after = raised(before)
        count += bool(loads(after, ir.View))
        for _ in range(4):
            arguments = box_kernels.arguments(rng)
            expected = pointer_ir.run(before, (3, 1, 1), **arguments)
            assert_equal(pointer_ir.run(after, (3, 1, 1), **arguments), expected, f"seed {seed}")
            assert_equal(pointer_ir.run(flatten_strided(after), (3, 1, 1), **arguments), expected, f"seed {seed}")
    assert count >= 15


PRODUCT = """
@triton.jit
def finish(x):
    return tl.where(x > 0, x, x + 1)

@triton.jit
def kernel(a, b, c, M, N, K, across, GROUP: tl.constexpr, SIZE: tl.constexpr):
    pid = tl.program_id(0)
    row, column = pid // across * GROUP, pid % across
    rows, columns = row * SIZE + tl.arange(0, SIZE), column * SIZE + tl.arange(0, SIZE)
    inner = tl.arange(0, SIZE)
    a_ptrs = a + ({rows})[:, None] * K + inner[None, :]
    b_ptrs = b + inner[:, None] * N + (columns % N)[None, :]
    total = tl.zeros((SIZE, SIZE), tl.float32)
    for k in range(tl.cdiv(K, SIZE)):
        left = tl.load(a_ptrs, mask=inner[None, :] < K - k * SIZE, other=0.0)
        right = tl.load(b_ptrs, mask=inner[:, None] < K - k * SIZE, other=0.0)
        total = tl.dot(left, right, total, input_precision="ieee")
        a_ptrs += SIZE
        b_ptrs += SIZE * N
    tl.store(c + rows[:, None] * N + columns[None, :], {result}, mask=(rows[:, None] < {last}) & (columns[None, :] < N))
"""


def product(rows="rows % M", result="finish(total)", last="M"):
    before = pointer_ir.program(PRODUCT.format(rows=rows, result=result, last=last))
    after = raised(before)
    values = np.random.default_rng(0).integers(-4, 5, (2, 70)).astype(np.float32)
    arguments = {"a": values[0], "b": values[1], "c": np.zeros(56, np.float32), "M": 5, "N": 7, "K": 10}
    arguments |= {"across": 2, "GROUP": 1, "SIZE": 4}
    (expected, read), (found, touched) = (pointer_ir.run(each, (6, 1, 1), **arguments) for each in (before, after))
    assert_equal(found, expected)
    assert all(touched[name] <= read[name] for name in read)
    return after


@pytest.mark.parametrize("rows", ["rows % M", "tl.where(rows < M, rows, 0)", "tl.minimum(rows, M - 1)"])
def test_rows_that_no_store_takes_need_not_wrap(rows):
    after = product(rows)
    views = loads(after, ir.View)
    assert [parts_of(view.array)[1] for view in views] == [static.ZERO, static.ZERO]
    assert show(views[1].array) == "strided(b, 0, tuple(K, N), tuple(N, 1))"
    assert not any(view.may_miss for view in views)
    assert len(walk.ops(after.kernels[0].body, "assert")) == 1  # that `row` is not negative


@pytest.mark.parametrize(
    "change",
    [
        {"result": "total + tl.sum(total, 0)[None, :]"},
        {"result": "total + tl.trans(total)"},
        {"last": "M + 1"},
    ],
)
def test_wrapped_rows_that_reach_a_store_are_gathered(change):
    assert "a" in [gather.array.id for gather in loads(product(**change), ir.Gather)]


def copy(index="at", mask="at < n", parameters=""):
    return pointer_ir.program(f"""
        @triton.jit
        def kernel(x, y, table, n, SIZE: tl.constexpr{parameters}):
            at = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
            tl.store(y + at, tl.load(x + {index}, mask={mask}), mask=at < n)
    """)


@pytest.mark.parametrize(
    "change",
    [
        {"index": "at.to(tl.int8)"},
        {"index": "at.to(tl.int64).to(tl.int32)"},
        {"index": "at * at"},
        {"index": "at // 2"},
        {"index": "tl.load(table + at)"},
        {"mask": "(at < n) & (at % 2 == 0)"},
        {"mask": "(at < n) | (at > 9)"},
        {"mask": "at < limit", "parameters": ", limit: tl.float32"},
        {"mask": "at < limit", "parameters": ", limit: tl.uint32"},
    ],
)
def test_what_is_no_box_stays_a_gather(change):
    assert "x" in [gather.array.id for gather in loads(raised(copy(**change)), ir.Gather)]


def test_an_idle_block_returns_so_that_boxes_start_inside():
    (load,) = loads(raised(copy()), ir.View)
    assert not load.may_miss
    assert parts_of(load.array)[1] == static.ZERO
    (unguarded,) = loads(raise_boxes(copy()), ir.View)
    assert unguarded.may_miss


def test_a_block_that_stores_anything_else_goes_on():
    before = pointer_ir.program("""
        @triton.jit
        def kernel(x, y, n, SIZE: tl.constexpr):
            at = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
            tl.store(x + at, 1.0, mask=at < n)
            tl.store(y + tl.program_id(0), 2.0)
    """)
    assert skip_idle_blocks(before) == before
