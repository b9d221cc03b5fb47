"""cuTile rounds every float constant to float32, even one that meets a float64 tile or another constant."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

_FLOAT = ir.Number("float")
# These can turn an operand's last bit into much more: by cancelling, or at a step.
_MAGNIFYING = ("add", "sub", "to_int", "floor", "ceil", "floordiv", "mod")
_ARITHMETIC = ("mul", "truediv", "neg")


def round_constants(program: ir.Program) -> ir.Program:
    return walk.rewrite_program(walk.rewrite_program(program, _round_operands), _round)


def _round_operands(node: Any) -> Any:
    if isinstance(node, ir.Op) and node.name in _MAGNIFYING and static.is_static(node):
        return replace(node, args=tuple(map(_in_float32, node.args)))
    return node


def _in_float32(value: ir.Expr) -> ir.Expr:
    number = static.literal(value)
    if value.type != _FLOAT or (number is not None and static.to_float32(number) == number):
        return value
    if isinstance(value, ir.Op) and value.name in _ARITHMETIC:
        value = replace(value, args=tuple(map(_in_float32, value.args)))
    return build.op("to_float32", (value,), _FLOAT)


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
