"""Spells out the `flush` option, for targets that have no instructions for it.

An op with that option takes subnormal operands for zero, and gives zero for a subnormal result. It is of float32.
"""

from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

# Flushing keeps the order of values, so these need only their result flushed.
SELECTING = ("min", "max", "reduce_min", "reduce_max")


def spell_out_flushing(program: ir.Program) -> ir.Program:
    def spell(node: Any) -> Any:
        flushes = isinstance(node, ir.Op) and node.option("flush") and node.name != "directed"  # which flushes itself
        return with_flushing(node) if flushes else node

    return walk.rewrite_program(program, spell)


def may_flush(op: ir.Op) -> bool:
    is_fast_power = op.name == "exp2" and op.option("approximate") and dtypes.always(dtypes.of(op), "float32")
    return bool(op.option("flush") or is_fast_power)


def with_flushing(op: ir.Op) -> ir.Expr:
    ignores_tiny_operands = op.name in (*SELECTING, "exp2")
    args = op.args if ignores_tiny_operands else tuple(map(_flushed, op.args))
    options = tuple(each for each in op.options if each[0] != "flush")
    return _flushed(ir.Op(op.name, args, op.type, options))


def _flushed(value: ir.Expr) -> ir.Expr:
    number = static.literal(value)
    if value.type == ir.Number("int") or (number is not None and not 0 < abs(number) < static.LEAST_NORMAL):
        return value
    return build.elementwise("flushed", build.cast(value, dtypes.FLOAT32))
