"""cuTile rounds every float constant to float32, even one that meets a float64 tile."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir


def round_constants(program: ir.Program) -> ir.Program:
    return walk.rewrite_program(program, _round)


def _round(node: Any) -> Any:
    if isinstance(node, ir.Load) and node.padding is not None:
        return replace(node, padding=_rounded(node.padding, dtypes.of(node)))
    dtype = build.dtype_of_numbers(node) if isinstance(node, ir.Op) else None
    if dtype is None:
        return node
    return replace(node, args=tuple(_rounded(arg, dtype) for arg in node.args))


def _rounded(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    if value.type not in (ir.Number("float"), ir.Number("any")):
        return value
    number = static.literal(value)
    if number is not None:
        single = static.to_float32(number)
        if single == number or number != number:
            return value
        if single == 0 or abs(single) == float("inf"):
            return static.const(single)
    return build.op("to_float32", (value,), value.type) if dtypes.may_be(dtype, "float64") else value
