"""Reads and writes on-chip buffers, each of which is one tile.

A read that is not lane for lane takes the first way that serves: a part that was just written, a repeat, the tensor
that the buffer was loaded from, and last a selection.
"""

from dataclasses import replace

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import arithmetic, selections, tensors
from translate.compiler.frontends.tilelang.values import Buffer, Origin, Piece, Shape, Tensor, overlaid
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir


def declare(w: Writer, buffer: Buffer, wish: str) -> None:
    """A buffer starts as zeros. That statement is dropped later, if nothing reads them."""
    kind = ir.Tile(buffer.dtype, shape_of(w, buffer))
    buffer.name = ir.Name(w.namer.fresh(wish), kind)
    w.mutable.add(buffer.name.id)
    w.buffers.append(buffer)
    start = arithmetic.as_tile(static.ZERO if buffer.initial is None else buffer.initial, buffer.dtype)
    w.emit(ir.Assign(buffer.name, build.broadcast(start, kind.shape)))
    if buffer.is_doubled:
        buffer.other_name = ir.Name(w.namer.fresh(f"{wish}_second"), kind)
        w.mutable.add(buffer.other_name.id)
        w.emit(ir.Assign(buffer.other_name, build.broadcast(start, kind.shape)))


def shape_of(w: Writer, buffer: Buffer) -> Shape:
    return tuple(w.sizes.tile(buffer.shape[axis]) for axis in buffer.axes)


def whole(w: Writer, buffer: Buffer) -> ir.Expr:
    if buffer.spoilt:
        raise buffer.spoilt
    if buffer.base:
        return _as_dtype(build.reshape(whole(w, buffer.base), shape_of(w, buffer)), buffer.dtype)
    if buffer.name is None:
        raise Unsupported("a buffer has to be assigned to a name before it is used")
    return buffer.name


def _as_dtype(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    is_same = dtypes.equal(dtypes.of(value), dtype)
    return value if is_same else build.op("bitcast", (value, dtype), ir.Tile(dtype, build.shape_of(value)))


def _own_indices(w: Writer, buffer: Buffer, indices: Shape) -> Shape:
    """The indices of the axes that the tile has."""
    if len(indices) != len(buffer.shape):
        raise Unsupported(f"this buffer has {len(buffer.shape)} axes, and is given {len(indices)} indices", "T104")
    return tuple(indices[axis] for axis in buffer.axes)


def _extents(w: Writer, box: tensors.Split) -> Shape:
    return tuple(static.ONE if lane is None else w.lanes[lane].extent for _, lane in box)


def _covers(w: Writer, buffer: Buffer, box: tensors.Split | None) -> bool:
    sizes = tuple(buffer.shape[axis] for axis in buffer.axes)
    return box is not None and all(at == static.ZERO for at, _ in box) and _extents(w, box) == sizes


def _in_tensor(origin: Origin, indices: Shape) -> Shape:
    shifts = dict(zip(origin.axes, indices, strict=True))
    return tuple(build.index("add", at, shifts.get(axis, static.ZERO)) for axis, at in enumerate(origin.offsets))


def origin_of(w: Writer, source: Tensor | Buffer, indices: Shape, lanes: list[int]) -> Origin | None:
    """The box of a tensor that a read gives, if it is one."""
    if isinstance(source, Tensor):
        return tensors.origin(w, source, indices, lanes)
    known = source.origin
    if known is None:
        return None
    box = tensors.origin(w, known.tensor, _in_tensor(known, _own_indices(w, source, indices)), lanes)
    return replace(box, casts=known.casts) if box else None


def read(w: Writer, buffer: Buffer, indices: Shape) -> ir.Expr:
    if any(lane.kind == "parallel" for lane in w.lanes):
        w.read_in_lanes.add(buffer)
    value, indices = whole(w, buffer), _own_indices(w, buffer, indices)
    box = tensors.box_of(w, indices)
    if box is not None and _covers(w, buffer, box):
        return w.spread(value, tensors.lanes_of(box))
    offsets = [at for at, _ in box or ()]
    for piece in buffer.pieces:
        if box and piece.extents == _extents(w, box) and all(map(w.algebra.equal, piece.offsets, offsets)):
            return w.spread(piece.value, tensors.lanes_of(box))
    known = buffer.origin
    is_plain = all(selections.repeats(w, i) or (w.split(i) or [None])[0] == static.ZERO for i in indices) and any(
        selections.repeats(w, index) for index in indices
    )
    if known and not walk.roots(known.tensor.array) & w.lessons.written and not is_plain:
        w.read_again |= walk.roots(known.tensor.array)
        value = tensors.load(w, known.tensor, _in_tensor(known, indices))
        for dtype in known.casts:
            value = arithmetic.cast(value, dtype)
        return value
    return selections.select(w, value, indices)


def write(w: Writer, buffer: Buffer, indices: Shape, value: ir.Expr, origin: Origin | None = None) -> None:
    """The indices are a box, and neither the value nor the mask varies along other lanes."""
    box = tensors.box_of(w, _own_indices(w, buffer, indices))
    assert box is not None
    lanes = tensors.lanes_of(box)
    if w.mask:
        value = blend(w.mask, arithmetic.as_tile(value, buffer.dtype), read(w, buffer, indices))
    value = build.broadcast(w.gathered(arithmetic.as_tile(value, buffer.dtype), lanes), w.shape(lanes))
    if _covers(w, buffer, box):
        assign(w, buffer, value)
        is_copy = origin and not w.mask and not buffer.base
        buffer.origin = replace(origin, casts=(*origin.casts, buffer.dtype)) if origin and is_copy else None
        return None
    piece = Piece(tuple(at for at, _ in box), _extents(w, box), w.bind(f"{whole_name(buffer)}_part", value))
    apart = [other for other in buffer.pieces if _are_apart(w, piece, other)]
    assign(w, buffer, _inserted(w, whole(w, replace(buffer, spoilt=None)), piece))
    buffer.pieces = [*apart, piece] if w.is_steady(piece.offsets) and not buffer.base else apart
    return None


def combine(w: Writer, buffer: Buffer, indices: Shape, name: str, term: ir.Expr) -> None:
    """Applies an op to a box and a term, whose axes are the box's lanes in their own order. No mask applies."""
    box = tensors.box_of(w, _own_indices(w, buffer, indices))
    assert box is not None
    lanes = tensors.lanes_of(box)
    if _covers(w, buffer, box) and lanes == sorted(lanes):
        assign(w, buffer, arithmetic.cast(arithmetic.binary(name, whole(w, buffer), term), buffer.dtype))
        return
    with w.unmasked():
        write(w, buffer, indices, arithmetic.binary(name, read(w, buffer, indices), w.spread(term, sorted(lanes))))


def whole_name(buffer: Buffer) -> str:
    if buffer.base:
        return whole_name(buffer.base)
    return buffer.name.id if buffer.name else "tile"


def blend(mask: ir.Expr, new: ir.Expr, old: ir.Expr) -> ir.Expr:
    return arithmetic.cast(arithmetic.choose(mask, new, old), dtypes.of(old))


def assign(w: Writer, buffer: Buffer, value: ir.Expr) -> None:
    if buffer.base:
        return assign(w, buffer.base, build.reshape(_as_dtype(value, buffer.base.dtype), shape_of(w, buffer.base)))
    buffer.spoilt = None
    name = whole(w, buffer)
    is_update = isinstance(value, ir.Op) and value.name in ("add", "sub", "mul", "truediv") and value.args[0] == name
    w.emit(ir.Assign(name, value, augmented=is_update))
    w.forget(buffer)
    w.changed.append(buffer)
    for twin in buffer.twins:
        twin.spoilt = overlaid(buffer)
        w.changed.append(twin)
    return None


def _are_apart(w: Writer, a: Piece, b: Piece) -> bool:
    ends = [[build.index("add", *pair) for pair in zip(p.offsets, p.extents, strict=True)] for p in (a, b)]
    return any(map(w.algebra.at_most, ends[0] + ends[1], b.offsets + a.offsets))


def _inserted(w: Writer, tile: ir.Expr, piece: Piece) -> ir.Expr:
    """The tile with a part replaced. The piece is stretched to the whole shape, and selected where it belongs."""
    shape, inside = build.shape_of(tile), list[ir.Expr]()
    value = build.expand(piece.value, [axis for axis, extent in enumerate(piece.extents) if static.is_one(extent)])
    for axis, (offset, extent) in enumerate(zip(piece.offsets, piece.extents, strict=True)):
        position, size = build.along(build.arange(shape[axis]), axis, len(shape)), w.sizes.tile(extent)
        if static.is_one(extent):
            inside.append(build.elementwise("eq", position, offset))
            continue
        if tensors.steps(w, offset, size) is None:
            shift = build.along(build.elementwise("sub", build.arange(shape[axis]), offset), axis, len(shape))
            sizes = build.shape_of(value)
            value = selections.take(
                value, build.broadcast(shift, (*sizes[:axis], shape[axis], *sizes[axis + 1 :])), axis
            )
        else:
            value = selections.repeated(
                value, axis, static.integer("floordiv", shape[axis], size), shape[axis], elementwise=False
            )
        if offset != static.ZERO:
            inside.append(build.elementwise("ge", position, offset))
        if offset != static.ZERO or extent != shape[axis]:
            inside.append(build.elementwise("lt", position, build.index("add", offset, extent)))
    return blend(build.all_of(inside) or static.TRUE, value, tile)
