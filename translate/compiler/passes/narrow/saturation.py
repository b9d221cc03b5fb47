"""Has a number that is too large for float8 become its largest value, as Triton converts it.

The card's own conversion saturates too. A target's compiler converts a constant itself, and gives NaN or infinity.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

_LARGEST = 448  # of e4m3, which has the smaller range


def saturate_constants(program: ir.Program) -> ir.Program:
    return walk.rewrite_program(program, _saturate) if program.takes_pointers else program


def unsaturated(number: ir.Expr) -> ir.Expr:
    return number.args[0] if isinstance(number, ir.Op) and number.name == "saturated" else number


def _saturate(node: Any) -> Any:
    match node:
        case ir.Load(padding=ir.Expr(type=ir.Number()) as number):
            return replace(node, padding=_saturated(number, dtypes.of(node)))
        case ir.Op("full", (shape, ir.Expr(type=ir.Number()) as number, dtype)) if not build.shape_of(node):
            return replace(node, args=(shape, _saturated(number, dtype), dtype))
    return node


def _saturated(number: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    known = static.literal(number)
    may_exceed = number.type != ir.Number("bool") and (known is None or abs(known) > _LARGEST)
    if may_exceed and dtypes.may_be(dtype, *dtypes.FP8):
        return build.op("saturated", (number, dtype), number.type)
    return number
