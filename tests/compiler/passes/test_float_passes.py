"""The shared passes that decide how floats are rounded."""

import pytest
from small_ir import body, kernel, op_names

from translate.compiler.ir import dtypes, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.exactness import require_exact_math
from translate.compiler.passes.flushing import spell_out_flushing
from translate.compiler.passes.tf32 import choose_dot_precision, erase_tf32

LOAD = "a = ct.load(x, (0, 0), (16, 16)).astype(ct.float32)\n"


@pytest.mark.parametrize(
    ("use", "is_exact"),
    [("ct.floor(q)", True), ("q.astype(ct.int32)", True), ("q > 1", True), ("q > 0", False), ("q * 2", False)],
)
def test_a_quotient_is_exact_where_a_step_function_follows(use, is_exact):
    (quotient,) = walk.ops(body(require_exact_math(kernel(f"{LOAD}q = a / 3\nresult = {use}"))), "truediv")
    assert bool(quotient.option("exact")) == is_exact


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("ct.add(a, a, flush_to_zero=True)", ["flushed", "flushed", "add", "flushed"]),
        ("ct.maximum(a, a, flush_to_zero=True)", ["max", "flushed"]),
        ("ct.add(a, a)", ["add"]),
    ],
)
def test_flushing_is_spelled_out_around_the_op(call, expected):
    assert op_names(body(spell_out_flushing(kernel(f"{LOAD}result = {call}")))[-1]) == expected


@pytest.mark.parametrize(("dtype", "is_tf32"), [("tfloat32", True), ("float32", False)])
def test_tfloat32_becomes_a_products_precision(dtype, is_tf32):
    before = kernel(f"{LOAD}b = a.astype(ct.{dtype})\nresult = ct.mma(b, b, a)")
    after = body(erase_tf32(choose_dot_precision(before)))
    (product,) = walk.ops(after, "dot")
    assert bool(product.option("tf32")) == is_tf32
    assert dtypes.named("tfloat32") not in walk.find(after, ir.Const)
