"""Turns a product of packed, block-scaled operands into a plain one of `scaled` operands."""

from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.library.writing import Helpers, bitcast, cast
from translate.core.diagnostics import refuse

_DTYPES = {"e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2", "bf16": "bfloat16", "fp16": "float16"}


def spell_out(helpers: Helpers, op: ir.Op) -> ir.Expr:
    formats = [static.literal(op.args[2]), static.literal(op.args[5])]
    operands = []
    for side, (values, scales) in enumerate((op.args[:2], op.args[3:5])):
        inner = -1 - side
        if formats[side] == "e2m1":
            is_along_inner = op.option(("lhs_k_pack", "rhs_k_pack")[side], True)
            values = _unpacked(values, inner if is_along_inner else -3 - inner)
        else:
            values = bitcast(values, _DTYPES[formats[side]])
        if scales != static.NONE:
            if formats[side] == "fp16":
                raise refuse("T110", "a float16 operand cannot have scales of its own", helpers.location)
            values = build.scaled(values, _transposed(scales) if side else scales, inner)
        operands.append(cast(values, "float16" if "fp16" in formats else "bfloat16"))
    return build.op("dot", (*operands, op.args[6]), op.type)


def _transposed(matrices: ir.Expr) -> ir.Expr:
    *batch, rows, columns = range(len(build.shape_of(matrices)))
    return build.permute(matrices, (*batch, columns, rows))


def _unpacked(pairs: ir.Expr, axis: int) -> ir.Expr:
    """Along the last axis, or the one before it."""
    if axis == -2:
        return _transposed(_unpacked(_transposed(pairs), -1))
    *others, size = build.shape_of(pairs)
    nibble = dtypes.named(dtypes.FP4)
    kind = ir.Tile(nibble, (*others, static.integer("mul", static.const(2), size)))
    return build.op("from_bytes", (bitcast(pairs, "uint8"), nibble), kind)
