"""Triton's product of block-scaled matrices."""

from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import as_literal, optional
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.triton.api_math import as_tensor
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

_FORMATS = ("e2m1", "e4m3", "e5m2", "bf16", "fp16")


def _side(values: Value, scales: Value, format: Value) -> tuple[ir.Expr, ir.Expr, ir.Expr]:
    if as_literal(format) not in _FORMATS:
        raise Unsupported(f"an operand's format must be one of {', '.join(_FORMATS)}", "T104")
    tile = as_tensor(values)
    if len(build.shape_of(tile)) not in (2, 3):
        raise Unsupported("a matrix product takes tiles of two or three dimensions", "T104")
    return tile, static.NONE if scales == static.NONE else as_tensor(scales), static.const(as_literal(format))


def dot_scaled(
    lhs: Value,
    lhs_scale: Value,
    lhs_format: Value,
    rhs: Value,
    rhs_scale: Value,
    rhs_format: Value,
    acc: Any = None,
    fast_math: Any = False,
    lhs_k_pack: Any = True,
    rhs_k_pack: Any = True,
    out_dtype: Any = None,
) -> Value:
    """Triton's result is always float32."""
    left, right = _side(lhs, lhs_scale, lhs_format), _side(rhs, rhs_scale, rhs_format)
    shape = [*build.shape_of(left[0])[:-1], build.shape_of(right[0])[-1]]
    options = {}
    for axis, name, is_along_k in ((-2, "lhs_k_pack", lhs_k_pack), (-1, "rhs_k_pack", rhs_k_pack)):
        if not as_literal(is_along_k):
            shape[axis] = static.integer("mul", static.const(2), shape[axis])
            options[name] = static.FALSE
    total = build.full(tuple(shape), static.ZERO, dtypes.FLOAT32) if optional(acc) is None else as_tensor(acc)
    return build.op("packed_dot", (*left, *right, total), total.type, fast_math=as_literal(fast_math), **options)


API: dict[str, Handler] = {"dot_scaled": dot_scaled}
