"""Spells out packing and block scaling as plain tile ops, for a target that has no helpers for them."""

from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

_BYTE = dtypes.named("uint8")
_TWO = static.const(2)


def spell_out_packing(program: ir.Program) -> ir.Program:
    lowerings = {"pack_nibbles": _pack, "unpack_nibbles": _unpack, "scaled": _scaled}

    def lower(node: Any) -> Any:
        return lowerings[node.name](node) if isinstance(node, ir.Op) and node.name in lowerings else node

    return walk.rewrite_program(program, lower)


def _shifts() -> ir.Expr:
    return build.elementwise("mul", build.arange(_TWO), static.const(4))


def _pack(op: ir.Op) -> ir.Expr:
    shape = build.shape_of(op)
    pairs = build.cast(build.reshape(op.args[0], (*shape, _TWO)), dtypes.INT32)
    halves = build.elementwise("lshift", build.elementwise("and", pairs, static.const(15)), _shifts())
    return build.cast(build.op("sum", (halves,), ir.Tile(dtypes.INT32, shape), axis=len(shape)), _BYTE)


def _unpack(op: ir.Op) -> ir.Expr:
    (pairs,) = op.args
    wide = build.expand(build.cast(pairs, dtypes.INT32), [len(build.shape_of(pairs))])
    halves = build.elementwise("and", build.elementwise("rshift", wide, _shifts()), static.const(15))
    return build.reshape(build.cast(halves, _BYTE), build.shape_of(op))


def _scaled(op: ir.Op) -> ir.Expr:
    values, scales = op.args
    shape = build.shape_of(op)
    axis = op.option("axis") % len(shape)
    runs = build.shape_of(scales)[axis]
    in_runs = (*shape[:axis], runs, static.integer("floordiv", shape[axis], runs), *shape[axis + 1 :])
    factors = build.broadcast(build.expand(_as_float32(scales, "from_e8m0"), [axis + 1]), in_runs)
    product = build.elementwise("mul", _as_float32(values, "from_e2m1"), build.reshape(factors, shape))
    return build.cast(product, dtypes.of(op))


def _as_float32(value: ir.Expr, decoder: str) -> ir.Expr:
    """A byte goes through the decoder."""
    dtype = dtypes.of(value)
    plain = build.cast(value, dtypes.FLOAT32)
    decoded = build.op(decoder, (value,), plain.type)
    if dtypes.always(dtype, "uint8") or not dtypes.may_be(dtype, "uint8"):
        return decoded if dtypes.may_be(dtype, "uint8") else plain
    return ir.Op("select", (build.elementwise("eq", dtype, _BYTE), decoded, plain), plain.type)
