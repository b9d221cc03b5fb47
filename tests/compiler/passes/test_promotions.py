"""A promotion is dropped only where it changes no value."""

import pytest

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.triton.promotions import drop_promotions

X = ir.Name("x", ir.Tile(ir.Name("dtype", ir.DType(dtypes.OF_ARRAYS))))


@pytest.mark.parametrize(
    ("other", "bound", "casts"),
    [(dtypes.INT32, 0, 1), (dtypes.INT32, 300, 2), (dtypes.FLOAT32, 0, 2)],
    ids=["exact", "the bound may not fit", "a float rounds integers"],
)
def test_a_clamp_is_computed_in_its_operands_dtype(other, bound, casts):
    promoted = build.cast(X, dtypes.mix(dtypes.of(X), other))
    clamped = build.cast(build.elementwise("max", promoted, static.const(bound)), dtypes.of(X))
    function = ir.Function("clamp", (ir.Parameter(X),), (ir.Return(clamped),), None, "clamp")
    (after,) = drop_promotions(ir.Program((function,))).functions
    assert len(walk.ops(after.body, "cast")) == casts
