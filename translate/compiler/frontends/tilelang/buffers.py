"""Reads and writes on-chip buffers, each of which is one tile.

A read that is not lane for lane takes the first way that serves: a part that was just written, a repeat, the tensor
that the buffer was loaded from, a sub-tile, and last a selection that compares every index with every position.
"""

from dataclasses import replace

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import arithmetic, tensors
from translate.compiler.frontends.tilelang.values import Buffer, Origin, Piece, Shape, Tensor, as_number, overlaid
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use

_REDUCTIONS = {"add": "sum", "max": "reduce_max", "min": "reduce_min"}


def declare(w: Writer, buffer: Buffer, wish: str) -> None:
    """A buffer starts as zeros. That statement is dropped later, if nothing reads them."""
    lane_sizes = w.shape(range(len(w.lanes))) if buffer.scope != "block" else ()
    if lane_sizes and buffer.axes:
        raise Unsupported("an array that each iteration of a parallel loop has to itself is thread-level code", "T109")
    kind = ir.Tile(buffer.dtype, lane_sizes or shape_of(w, buffer))
    buffer.name = ir.Name(w.namer.fresh(wish), kind)
    buffer.depth = len(lane_sizes)
    w.mutable.add(buffer.name.id)
    w.buffers.append(buffer)
    start = arithmetic.as_tile(static.ZERO if buffer.initial is None else buffer.initial, buffer.dtype)
    w.emit(ir.Assign(buffer.name, build.broadcast(start, kind.shape)))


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
    if w.lanes:
        w.read_in_lanes.add(buffer)
    if buffer.private or buffer.depth:
        return w.in_lanes(buffer.private or whole(w, buffer))
    value, indices = whole(w, buffer), _own_indices(w, buffer, indices)
    box = tensors.box_of(w, indices)
    if box is not None and _covers(w, buffer, box):
        return w.spread(value, tensors.lanes_of(box))
    offsets = [at for at, _ in box or ()]
    for piece in buffer.pieces:
        if box and piece.extents == _extents(w, box) and all(map(w.algebra.equal, piece.offsets, offsets)):
            return w.spread(piece.value, tensors.lanes_of(box))
    known = buffer.origin
    is_plain = all(_repeats(w, i) or (w.split(i) or [None])[0] == static.ZERO for i in indices) and any(
        _repeats(w, index) for index in indices
    )
    if known and not walk.roots(known.tensor.array) & w.lessons.written and not is_plain:
        w.read_again |= walk.roots(known.tensor.array)
        value = tensors.load(w, known.tensor, _in_tensor(known, indices))
        for dtype in known.casts:
            value = arithmetic.cast(value, dtype)
        return value
    return _select(w, value, indices)


def _repeats(w: Writer, index: ir.Expr) -> tuple[int, ir.Expr] | None:
    """The lane and the count in `counter // count`."""
    index = w.algebra.meanings.get(index.id, index) if isinstance(index, ir.Name) else index
    if not (isinstance(index, ir.Op) and index.name == "floordiv" and static.is_static(count := index.args[1])):
        return None
    offset, lane = w.split(index.args[0]) or (None, None)
    is_even = lane is not None and w.sizes.is_power(count) and w.lanes[lane].size == w.lanes[lane].extent
    return (lane, static.resolve(count)) if lane is not None and is_even and offset == static.ZERO else None


def _resized(shape: Shape, axis: int, *sizes: ir.Expr) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _extract(value: ir.Expr, axis: int, position: ir.Expr, size: ir.Expr) -> ir.Expr:
    old = build.shape_of(value)
    if static.same(old[axis], size):
        return value
    shape, where = _resized(old, axis, size), _resized((static.ZERO,) * len(old), axis, position)
    return build.op("extract", (value, static.pack(where), static.pack(shape)), ir.Tile(dtypes.of(value), shape))


def _repeated(value: ir.Expr, axis: int, count: ir.Expr, size: ir.Expr, elementwise: bool) -> ir.Expr:
    """Repeats each element along an axis, or else the whole run of them, until there are `size`."""
    old = build.shape_of(value)
    if static.same(old[axis], size):
        return value
    pair = (old[axis], count) if elementwise else (count, old[axis])
    wide = build.broadcast(build.expand(value, [axis + 1 if elementwise else axis]), _resized(old, axis, *pair))
    return build.reshape(wide, _resized(old, axis, size))


def _select(w: Writer, value: ir.Expr, indices: Shape) -> ir.Expr:
    """Indexes a tile, axis by axis: with a sub-tile or a repeat where one serves, and otherwise with `_pick`."""
    kept: list[int] = []  # the axes whose index is no scalar
    lanes: list[int] = []  # of each of those; a picked axis is numbered past the open lanes
    picked: list[ir.Expr] = []
    for axis, index in enumerate(indices):
        offset, lane = w.split(index) or (None, None)
        repeat = _repeats(w, index)
        if offset is not None and lane is None:
            value = _extract(value, axis, offset, static.ONE)
            continue
        kept.append(axis)
        if repeat and repeat[0] not in lanes:
            lane, count = repeat
            size = w.lanes[lane].size
            part = _extract(value, axis, static.ZERO, w.sizes.tile(static.integer("floordiv", size, count)))
            value = _repeated(part, axis, count, size, elementwise=True)
        elif offset and lane is not None and lane not in lanes and (at := tensors.steps(w, offset, w.lanes[lane].size)):
            value = _extract(value, axis, at, w.lanes[lane].size)
        else:
            lane = len(w.lanes) + len(picked)
            picked.append(index)
        lanes.append(lane)
    value = build.reshape(value, tuple(build.shape_of(value)[axis] for axis in kept))
    if not picked:
        return w.spread(value, lanes)
    rank = len(w.lanes) + len(picked)
    value = build.permute(value, sorted(range(len(lanes)), key=lanes.__getitem__))
    value = build.expand(value, [axis for axis in range(rank) if axis not in lanes])
    for index in reversed(picked):
        value = _pick(w, value, build.expand(index, range(len(w.lanes), len(build.shape_of(value)))), -1)
    return value


def _pick(w: Writer, value: ir.Expr, index: ir.Expr, axis: int) -> ir.Expr:
    """The element at `index` along an axis, as a reduction in which all other terms are neutral."""
    dtype, shape = dtypes.of(value), build.shape_of(value)
    axis %= len(shape)
    wide = dtypes.FLOAT32 if dtypes.always(dtype, *dtypes.FP8) else dtypes.promote(dtype, static.ZERO)
    hit = build.elementwise("eq", index, build.along(build.arange(shape[axis]), axis, len(shape)))
    is_float = dtypes.may_be(dtype, *dtypes.FLOATS)  # a sum would lose the sign of a zero
    filler = build.cast(neutral(w, "max", dtype), wide) if is_float else static.ZERO
    terms = build.where(hit, build.cast(value, wide), filler)
    kind = ir.Tile(wide, build.reduced_shape(build.shape_of(terms), axis, False))
    picked = build.op("reduce_max" if is_float else "sum", (terms,), kind, axis=axis, propagate_nan=is_float)
    return build.cast(picked, dtype)


def reduce(w: Writer, name: str, value: ir.Expr, axis: int, extent: ir.Expr, keepdims: bool = False) -> ir.Expr:
    """`name` is add, max or min. Padding takes no part."""
    dtype, shape = dtypes.of(value), build.shape_of(value)
    value = masked(w, value, axis, extent, neutral(w, name, dtype)) if w.sizes.is_padded(extent) else value
    wide = dtypes.FLOAT32 if dtypes.always(dtype, *dtypes.FP8) else dtypes.promote(dtype, static.ZERO)
    kind = ir.Tile(wide, build.reduced_shape(shape, axis, keepdims))
    total = build.op(_REDUCTIONS[name], (build.cast(value, wide, implicit=True),), kind, axis=axis, keepdims=keepdims)
    return build.cast(total, dtype)


def neutral(w: Writer, name: str, dtype: ir.Expr) -> ir.Expr:
    """What leaves a sum, a maximum or a minimum as it is. The host gives it for a dtype that may be an integer."""
    if name == "add" or isinstance(dtype, ir.Const) or dtypes.always(dtype, *dtypes.FLOATS):
        return arithmetic.neutral(name, dtype)
    word = "lowest" if name == "max" else "highest"
    text = w.parameters.only_when_reached(f"{use(word)}({w.parameters.text(dtype)})", "0")
    return as_number(w.parameters.host(text, f"{word}_value"))


def masked(w: Writer, value: ir.Expr, axis: int, extent: ir.Expr, filler: ir.Expr) -> ir.Expr:
    """Fills the padding along an axis. That costs nothing for a size that needs none."""
    if not w.sizes.is_padded(extent):
        return value
    size, shape = w.sizes.tile(extent), build.shape_of(value)
    inside = build.elementwise("lt", build.along(build.arange(size), axis, len(shape)), extent)
    value = value if isinstance(value, ir.Name) else w.bind("padded", value)
    filled = arithmetic.cast(arithmetic.choose(inside, value, build.cast(filler, dtypes.of(value))), dtypes.of(value))
    return arithmetic.choose(static.integer("eq", extent, size), value, filled)


def write(w: Writer, buffer: Buffer, indices: Shape, value: ir.Expr, origin: Origin | None = None) -> None:
    if buffer.scope != "block" and w.lanes:
        return _write_private(w, buffer, value)
    own = _own_indices(w, buffer, indices)
    box = tensors.box_of(w, own)
    if box is None:
        raise Unsupported("each index of an on-chip buffer that is written has to be one loop counter plus an offset")
    lanes = tensors.lanes_of(box)
    if others := [lane for lane in w.lanes_in(value) + w.lanes_in(w.mask) if lane not in lanes]:
        value = _reduced(w, buffer, read(w, buffer, indices), value, sorted(set(others)))
    elif w.mask:
        value = _blend(w, w.mask, arithmetic.as_tile(value, buffer.dtype), read(w, buffer, indices))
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


def whole_name(buffer: Buffer) -> str:
    if buffer.base:
        return whole_name(buffer.base)
    return buffer.name.id if buffer.name else "tile"


def _blend(w: Writer, mask: ir.Expr, new: ir.Expr, old: ir.Expr) -> ir.Expr:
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
            shift = build.along(build.elementwise("sub", build.arange(shape[axis]), offset), axis, len(shape) + 1)
            value = _pick(w, build.expand(value, [axis]), shift, axis + 1)
        else:
            value = _repeated(
                value, axis, static.integer("floordiv", shape[axis], size), shape[axis], elementwise=False
            )
        if offset != static.ZERO:
            inside.append(build.elementwise("ge", position, offset))
        if offset != static.ZERO or extent != shape[axis]:
            inside.append(build.elementwise("lt", position, build.index("add", offset, extent)))
    return _blend(w, build.all_of(inside) or static.TRUE, value, tile)


def _reduced(w: Writer, buffer: Buffer, old: ir.Expr, value: ir.Expr, lanes: list[int]) -> ir.Expr:
    """A reducer takes in what all iterations give it. With any other buffer they would race."""
    update = value.args[0] if isinstance(value, ir.Op) and value.name == "cast" else value
    if not (isinstance(update, ir.Op) and update.name == buffer.reduction and old in update.args):
        raise Unsupported("several iterations of this parallel loop write one element; use T.reduce_* or a reducer")
    term = arithmetic.as_tile(update.args[1] if update.args[0] == old else update.args[0], buffer.dtype)
    if w.mask:
        term = _blend(w, w.mask, term, build.cast(neutral(w, update.name, buffer.dtype), buffer.dtype))
    term = build.broadcast(term, w.shape(range(len(w.lanes))))
    for lane in (lane for lane in range(len(w.lanes)) if lane not in w.lanes_in(old) or lane in lanes):
        term = reduce(w, update.name, term, lane, w.lanes[lane].extent, keepdims=True)
    return arithmetic.binary(update.name, old, term)


def _write_private(w: Writer, buffer: Buffer, value: ir.Expr) -> None:
    """A variable belongs to a thread. A parallel loop can use it only as a temporary of each iteration."""
    is_fresh = not buffer.private and not buffer.depth
    if buffer.axes or (is_fresh and (w.mask or buffer in w.read_in_lanes)):
        raise Unsupported("a thread's own variable carries a value from one parallel iteration to the next", "T109")
    if is_fresh:
        kind = ir.Tile(buffer.dtype, w.shape(range(len(w.lanes))))
        buffer.private = ir.Name(w.namer.fresh(f"{whole_name(buffer)}_tile"), kind)
        w.mutable.add(buffer.private.id)
    name = buffer.private or whole(w, buffer)
    if len(build.shape_of(name)) != len(w.lanes):
        raise Unsupported("a thread's own variable is written by an inner parallel loop", "T109")
    value = arithmetic.as_tile(value, buffer.dtype)
    w.emit(ir.Assign(name, build.broadcast(_blend(w, w.mask, value, name) if w.mask else value, build.shape_of(name))))
