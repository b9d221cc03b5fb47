"""Reads and writes tensors of 4-bit elements. The launch passes their bytes, each a pair along the last axis."""

from dataclasses import replace

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

BYTE = dtypes.named("uint8")
TWO = static.const(2)


def half(w: Writer, value: ir.Expr) -> ir.Expr | None:
    """Half of a count or an offset, where it is even. The host checks that of a factor which it gives."""
    if (known := w.parameters.literal(value)) is not None:
        return None if known.value % 2 else static.const(known.value // 2)
    if static.is_static(value):
        w.parameters.require(static.integer("eq", static.integer("mod", value, TWO), static.ZERO))
        return static.integer("floordiv", value, TWO)
    if (proved := w.algebra.quotient(value, TWO)) is not None:
        return proved
    match value:
        case ir.Name(id=name) if name in w.algebra.meanings:
            return half(w, w.algebra.meanings[name])
        case ir.Op("add", (a, b)) if (first := half(w, a)) and (second := half(w, b)):
            return build.index("add", first, second)
        case ir.Op("mul", (a, b)) if static.is_static(a) or static.is_static(b):
            other, factor = sorted((a, b), key=static.is_static)
            halved = half(w, factor)
            return halved and build.index("mul", other, halved)
    return None


def in_bytes(w: Writer, view: ir.View, pairs: ir.Expr) -> ir.View | None:
    """The bytes of a box, if each of its rows starts and ends on one."""
    if static.is_one(view.shape[-1]) or not (offset := half(w, view.offsets[-1])):
        return None
    length = half(w, view.shape[-1])
    if length is None or static.is_one(length):
        return None
    return replace(view, array=pairs, offsets=(*view.offsets[:-1], offset), shape=(*view.shape[:-1], length))


def unpacked(pairs: ir.Expr, dtype: ir.Expr, length: ir.Expr) -> ir.Expr:
    return build.op("from_bytes", (pairs, dtype), ir.Tile(dtype, (*build.shape_of(pairs)[:-1], length)))


def packed(value: ir.Expr, axis: int, length: ir.Expr) -> ir.Expr:
    """`length` is that of the result along the axis."""
    rank = len(build.shape_of(value))
    order = [*(other for other in range(rank) if other != axis), axis]
    value = build.permute(value, order)
    pairs = build.op("to_bytes", (value,), ir.Tile(BYTE, (*build.shape_of(value)[:-1], length)))
    return build.permute(pairs, [order.index(other) for other in range(rank)])


def gathered(gather: ir.Gather, pairs: ir.Expr, kind: ir.Tile) -> ir.Expr:
    """Each element comes out of a load of its own byte."""
    *others, last = gather.indices
    place = static.fold(build.elementwise("rshift", last, static.ONE))
    loaded = ir.Load(replace(gather, array=pairs, indices=(*others, place)), static.ZERO, ir.Tile(BYTE, kind.shape))
    shift = build.elementwise("mul", build.elementwise("and", last, static.ONE), static.const(4))
    nibble = build.cast(build.elementwise("rshift", build.cast(loaded, dtypes.INT32), shift), BYTE)
    return build.op("bitcast", (nibble, kind.dtype), kind)


def scattered(
    w: Writer, gather: ir.Gather, pairs: ir.Expr, value: ir.Expr, mask: ir.Expr | None
) -> tuple[ir.Gather, ir.Expr]:
    """A store of whole bytes. `mask` is the gather's, without the test for padding along its rows."""
    *others, last = gather.indices
    offset, lane = w.split(last) or (last, None)
    is_apart = lane is not None and not any(lane in w.lanes_in(each) for each in (*others, mask))
    start = half(w, offset) if is_apart else None
    count = start and lane is not None and half(w, w.lanes[lane].extent)
    if lane is None or not start or not count:
        raise Unsupported(
            "4-bit elements have to be stored in whole bytes: a run that starts and ends on an even index"
        )
    length = static.integer("floordiv", w.lanes[lane].size, TWO)
    steps = build.along(build.arange(length), lane, len(w.lanes))
    inside = None if w.inside(lane) is None else build.elementwise("lt", steps, count)
    shape = build.broadcast_shape(*map(build.shape_of, gather.indices))
    indices = (*others, build.index("add", start, steps))
    access = replace(gather, array=pairs, indices=indices, mask=build.all_of(filter(None, (mask, inside))))
    return access, packed(build.broadcast(value, shape), lane, length)
