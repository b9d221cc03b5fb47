"""The passes that only TileLang needs."""

import numpy as np
import pytest
from small_ir import assert_same_results, body, kernel, op_names, program, through

from translate.compiler.ir import buffers, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang.bufferize import bufferize
from translate.compiler.passes.tilelang.factory import arrange
from translate.compiler.passes.tilelang.fusion import fuse_loops
from translate.compiler.passes.tilelang.helpers import inline_tile_helpers
from translate.compiler.passes.tilelang.identities import hide_identities
from translate.compiler.passes.tilelang.names import choose_names
from translate.compiler.passes.tilelang.ops import lower_tile_ops
from translate.compiler.passes.tilelang.pipelining import pipeline_loops
from translate.compiler.passes.tilelang.placement import place_buffers
from translate.compiler.passes.tilelang.wrapping import mark_wrapping

PRODUCT = """
    total = ct.zeros((TILE, TILE), ct.float32)
    for k in range(n):
        a = ct.load({}, (0, k), (TILE, TILE))
        b = ct.load(x, (k, 0), (TILE, TILE))
        total = ct.mma(a, b, total)
    ct.store(y, (0, 0), total)
"""
CHAIN = """
    a = ct.load(x, (0,), (TILE,)).astype(ct.float32)
    b = ct.exp(a)
    c = b * b
    ct.store(y, (0,), c + a)
"""


def lowered(last, text, **options):
    return through(last, kernel(text), "tilelang", **options)


def allocations(program):
    """The op that makes each buffer, by the source's name for it."""
    found = filter(buffers.is_allocation, walk.statements(body(program)))
    return {each.target.id.partition("#")[0]: each.value.name for each in found}


def test_only_an_elementwise_helper_stays_a_function():
    before = program("""
        def square(tile):
            return tile * tile

        def first(array, TILE):
            return ct.load(array, (0,), (TILE,))

        @ct.kernel
        def kernel(x, y, TILE: ct.Constant[int]):
            ct.store(y, (0,), square(first(x, TILE)))
    """)
    assert [each.name.partition("#")[0] for each in inline_tile_helpers(before).functions] == ["square", "kernel"]


@pytest.mark.parametrize("name", ["prod", "cumprod", "argmax"])
def test_a_reduction_that_tilelang_lacks_is_built_from_others(name):
    before = kernel(f"""
        a = ct.load(x, (0,), (TILE,)).astype(ct.int32)
        ct.store(y, (0,), ct.zeros((TILE,), ct.int32) + ct.{name}(a, 0))
    """)
    after = lower_tile_ops(before)
    assert name not in op_names(after)
    x = np.array([2, -1, 5, 3, 5, 1, -2, 4], np.int32)
    assert_same_results(before, after, x=x, y=np.zeros_like(x), TILE=8)


@pytest.mark.parametrize(("value", "wraps"), [("n + 1", True), ("(n & 15) + 1", False)])
def test_only_a_sum_that_may_overflow_is_marked(value, wraps):
    (total,) = walk.ops(body(lowered(mark_wrapping, f"ct.scatter(y, 0, {value})")), "add")
    assert bool(total.option("wrapping")) == wraps


def test_boxes_become_copies_and_other_tiles_loops_over_scalars():
    after = body(lowered(bufferize, CHAIN))
    assert len(walk.ops(after, "copy")) == 2
    assert not walk.accesses(after)
    assert [op.type.shape for op in walk.ops(after, "exp")] == [()]


def test_a_products_operands_are_shared_and_its_total_is_a_fragment():
    found = allocations(lowered(place_buffers, PRODUCT.format("x")))
    assert (found["a"], found["b"], found["total"]) == ("alloc_shared", "alloc_shared", "alloc_fragment")


def test_a_chain_of_elementwise_steps_is_one_loop():
    loops = walk.find(body(lowered(fuse_loops, CHAIN)), buffers.Parallel)
    assert sum({"exp", "mul", "add"} <= set(op_names(loop)) for loop in loops) == 1


@pytest.mark.parametrize(
    ("array", "choices", "is_pipelined", "bulk"),
    [
        ("x", {}, True, ("x",)),
        ("x", {"tma": False}, True, ()),
        ("x", {"pipeline": False}, False, ()),
        ("y", {}, False, ()),  # which the kernel writes
    ],
)
def test_a_products_operands_are_fetched_ahead(array, choices, is_pipelined, bulk):
    after = lowered(pipeline_loops, PRODUCT.format(array), **choices)
    assert any(loop.stages for loop in walk.find(body(after), ir.For)) == is_pipelined
    assert after.kernels[0].launch.bulk == bulk


@pytest.mark.parametrize(
    ("value", "helper"), [("a != a", "is_nan"), ("(a + b) - b", "subtract"), ("a * 0", "unfolded")]
)
def test_an_identity_of_integers_is_hidden_for_floats(value, helper):
    text = "a = ct.gather(x, 0).astype(ct.{0})\nb = ct.gather(x, 1).astype(ct.{0})\nct.scatter(y, 0, {1})"
    assert helper in op_names(lowered(hide_identities, text.format("float32", value)))
    assert helper not in op_names(lowered(hide_identities, text.format("int32", value)))


def test_constants_come_before_the_buffers_that_they_size():
    after = lowered(arrange, "HALF = TILE // 2\nct.store(y, (0,), ct.load(x, (0,), (HALF,)))").kernels[0]
    assert walk.assigned(after.body[: after.launch.setup]) == {"HALF"}
    assert buffers.is_allocation(after.body[after.launch.setup])


def test_variables_get_the_sources_names_back():
    names = walk.names(body(lowered(choose_names, PRODUCT.format("x"))))
    assert {"a", "b", "k", "total"} <= names
    assert all(name.isidentifier() for name in names)
