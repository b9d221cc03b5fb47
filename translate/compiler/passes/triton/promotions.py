"""Drops the promotions that Triton makes itself, and those of integers that change no value.

C's rules leave the latter in a source that takes any dtype.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import is_elementwise


def drop_promotions(program: ir.Program) -> ir.Program:
    return walk.rewrite_program(program, _drop)


def _drop(node: Any) -> Any:
    match node:
        case ir.Op(name="cast", args=(value, dtype), options=()):
            if narrow := _before_promotion(value) or _narrow_clamp(value):
                return build.cast(narrow, dtype)
        case ir.Op(name, (*first, a, ir.Op("cast", (b, ir.Op("promote", pair) as dtype)))) if dtype.option("widens"):
            if (name == "where" or is_elementwise(name)) and pair == (dtypes.of(a), dtypes.of(b)):
                return replace(node, args=(*first, a, b))
    return node


def _narrow_clamp(value: ir.Expr) -> ir.Expr | None:
    """`max(promoted x, 0)` has the value of `max(x, 0)`, and so has a minimum."""
    match value:
        case ir.Op(name="max" | "min", args=(operand, bound)) if repr(static.literal(bound)) == "0":
            if narrow := _before_promotion(operand):
                return build.elementwise(value.name, narrow, bound, **dict(value.options))
    return None


def _before_promotion(value: ir.Expr) -> ir.Expr | None:
    """The operand of a cast that at most widens an integer."""
    match value:
        case ir.Op(name="cast", args=(operand, ir.Op(name="promote") as dtype)):
            is_plain = all(name == "implicit" for name, _ in value.options)
            if is_plain and all(_holds(wide, narrow) for narrow, wide in dtypes.outcomes(dtypes.of(operand), dtype)):
                return operand
    return None


def _holds(wide: str, narrow: str) -> bool:
    if wide == narrow:
        return True
    if wide not in dtypes.INTEGERS or narrow not in ("bool", *dtypes.INTEGERS):
        return False
    return dtypes.bits(wide) > dtypes.bits(narrow) and (wide in dtypes.SIGNED or narrow not in dtypes.SIGNED)
