"""cuda.tile's functions that rearrange a tile."""

from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import (
    as_axis,
    as_dtype,
    as_items,
    as_literal,
    as_operand,
    as_shape,
    as_tile,
)
from translate.compiler.frontends.python.evaluator.tile_calls import permute, reshape
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


def item(x: Value, /) -> ir.Expr:
    return build.reshape(as_tile(x), ())


def expand_dims(x: Value, /, axis: Value) -> Value:
    value = as_tile(x)
    return build.expand(value, [as_axis(axis, len(build.shape_of(value)) + 1)])


def broadcast_to(x: Value, /, shape: Value) -> Value:
    return build.broadcast(as_operand(x), as_shape(shape))


def transpose(x: Value, /, axis0: Any = None, axis1: Any = None) -> Value:
    value = as_tile(x)
    order = list(range(len(build.shape_of(value))))
    a, b = (as_axis(axis, len(order)) for axis in ((0, 1) if as_literal(axis0) is None else (axis0, axis1)))
    order[a], order[b] = order[b], order[a]
    return build.permute(value, order)


def cat(tiles: Value, /, axis: Any) -> ir.Expr:
    parts = [as_tile(part) for part in as_items(tiles)]
    if len(parts) == 1:
        return parts[0]
    if len(parts) != 2:
        raise Unsupported("cat takes two tiles", "T104")
    shape = list(build.shape_of(parts[0]))
    along = as_axis(axis, len(shape))
    shape[along] = static.integer("mul", static.const(2), shape[along])
    return build.op("cat", parts, ir.Tile(dtypes.of(parts[0]), tuple(shape)), axis=along)


def astile(value: Value, /, *, dtype: Value) -> ir.Expr:
    if not isinstance(value, tuple):
        return build.cast(as_operand(value), as_dtype(dtype))
    if len(value) <= 1:
        return build.expand(astile(value[0] if value else static.NONE, dtype=dtype), [0])
    half = len(value) // 2
    return cat((astile(value[:half], dtype=dtype), astile(value[half:], dtype=dtype)), 0)


def extract(x: Value, /, index: Value, shape: Value) -> Value:
    value, sizes = as_tile(x), as_shape(shape)
    box = sizes or (static.ONE,) * len(build.shape_of(value))
    args = (value, _position(index, value), static.pack(box))
    return build.reshape(build.op("extract", args, ir.Tile(dtypes.of(value), box)), sizes)


def insert(x: Value, /, index: Value, value: Value) -> Value:
    whole = as_tile(x)
    part = build.cast(as_operand(value), dtypes.of(whole))
    part = part if build.shape_of(part) else build.broadcast(part, (static.ONE,) * len(build.shape_of(whole)))
    return build.op("insert", (whole, _position(index, whole), part), whole.type)


def _position(index: Value, tile: ir.Expr) -> ir.Expr:
    items = as_items(index)
    if len(items) != len(build.shape_of(tile)):
        raise Unsupported(f"a tile of {len(build.shape_of(tile))} dimensions takes as many indices", "T104")
    return static.pack(map(as_operand, items))


def _bytes_in(dtype: ir.Expr) -> ir.Expr:
    if isinstance(name := static.literal(dtype), str):
        return static.const(max(dtypes.bits(name) // 8, 1))
    return build.op("attribute", (dtype,), ir.Number("int"), attribute="itemsize")


def _by_width(dtype: ir.Expr, count: ir.Expr, by_bytes: str, by_two: str) -> ir.Expr:
    """Applies one op to the count and the bytes of the dtype; or for 4 bits, the other to the count and 2."""
    resolved = static.resolve(dtype)
    if not dtypes.may_be(dtype, dtypes.FP4):
        return static.integer(by_bytes, count, _bytes_in(dtype))
    if dtypes.always(dtype, dtypes.FP4):
        return static.integer(by_two, count, static.const(2))
    if not (isinstance(resolved, ir.Op) and resolved.name == "select"):
        raise Unsupported("a helper that packs or unpacks float4_e2m1fn needs that one dtype in each call")
    return static.choose(resolved.args[0], *(_by_width(each, count, by_bytes, by_two) for each in resolved.args[1:]))


def pack_to_bytes(x: Value, /) -> Value:
    value = reshape(x, static.const(-1))
    size = _by_width(dtypes.of(value), build.shape_of(value)[0], "mul", "floordiv")
    return build.op("to_bytes", (value,), ir.Tile(dtypes.named("uint8"), (size,)))


def unpack_from_bytes(x: Value, /, dtype: Value) -> Value:
    value, target = as_tile(x), as_dtype(dtype)
    size = _by_width(target, static.product(build.shape_of(value)), "floordiv", "mul")
    return build.op("from_bytes", (value, target), ir.Tile(target, (size,)))


_FUNCTIONS: tuple[Handler, ...] = (
    reshape,
    expand_dims,
    broadcast_to,
    permute,
    transpose,
    cat,
    astile,
    extract,
    insert,
    pack_to_bytes,
    unpack_from_bytes,
)
API = {function.__name__: function for function in _FUNCTIONS}
