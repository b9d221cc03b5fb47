"""Indexes a tile: with a sub-tile, a repeat, a gather, or a comparison of every index with every position."""

from translate.compiler.frontends.tilelang import arithmetic, reductions, tensors
from translate.compiler.frontends.tilelang.values import Shape
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


def fits(w: Writer, offset: ir.Expr, lane: int | None, size: ir.Expr) -> bool:
    """Whether a lane lies within an axis. The source sees to that, but for threads that a mask leaves out."""
    if lane is None or w.lanes[lane].kind != "thread" or lane not in w.lanes_in(w.mask):
        return True
    return w.algebra.non_negative(offset) and w.algebra.at_most(build.index("add", offset, w.lanes[lane].extent), size)


def repeats(w: Writer, index: ir.Expr) -> tuple[int, ir.Expr] | None:
    """The lane and the count in `counter // count`."""
    index = w.algebra.meanings.get(index.id, index) if isinstance(index, ir.Name) else index
    if not (isinstance(index, ir.Op) and index.name == "floordiv" and static.is_static(count := index.args[1])):
        return None
    offset, lane = w.split(index.args[0]) or (None, None)
    is_even = lane is not None and w.sizes.is_power(count) and w.lanes[lane].size == w.lanes[lane].extent
    return (lane, static.resolve(count)) if lane is not None and is_even and offset == static.ZERO else None


def _resized(shape: Shape, axis: int, *sizes: ir.Expr) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def extract(value: ir.Expr, axis: int, position: ir.Expr, size: ir.Expr) -> ir.Expr:
    old = build.shape_of(value)
    if static.same(old[axis], size):
        return value
    shape, where = _resized(old, axis, size), _resized((static.ZERO,) * len(old), axis, position)
    return build.op("extract", (value, static.pack(where), static.pack(shape)), ir.Tile(dtypes.of(value), shape))


def repeated(value: ir.Expr, axis: int, count: ir.Expr, size: ir.Expr, elementwise: bool) -> ir.Expr:
    """Repeats each element along an axis, or else the whole run of them, until there are `size`."""
    old = build.shape_of(value)
    if static.same(old[axis], size):
        return value
    pair = (old[axis], count) if elementwise else (count, old[axis])
    wide = build.broadcast(build.expand(value, [axis + 1 if elementwise else axis]), _resized(old, axis, *pair))
    return build.reshape(wide, _resized(old, axis, size))


def select(w: Writer, value: ir.Expr, indices: Shape) -> ir.Expr:
    """Indexes a tile, axis by axis: with a sub-tile or a repeat where one serves, and otherwise with `pick`."""
    kept: list[int] = []  # the axes whose index is no scalar
    lanes: list[int] = []  # of each of those; a picked axis is numbered past the open lanes
    picked: list[ir.Expr] = []
    for axis, index in enumerate(indices):
        offset, lane = w.split(index) or (None, None)
        repeat = repeats(w, index)
        if offset is not None and lane is None:
            value = extract(value, axis, offset, static.ONE)
            continue
        kept.append(axis)
        size = build.shape_of(value)[axis]
        is_run = offset is not None and lane not in lanes and fits(w, offset, lane, size)
        if (
            repeat
            and repeat[0] not in lanes
            and fits(w, static.ZERO, repeat[0], static.integer("mul", size, repeat[1]))
        ):
            lane, count = repeat
            size = w.lanes[lane].size
            part = extract(value, axis, static.ZERO, w.sizes.tile(static.integer("floordiv", size, count)))
            value = repeated(part, axis, count, size, elementwise=True)
        elif offset and lane is not None and is_run and (at := tensors.steps(w, offset, w.lanes[lane].size)):
            value = extract(value, axis, at, w.lanes[lane].size)
        else:
            lane = len(w.lanes) + len(picked)
            picked.append(index)
        lanes.append(lane)
    value = build.reshape(value, tuple(build.shape_of(value)[axis] for axis in kept))
    if not picked:
        return w.spread(value, lanes)
    if len(picked) == len(kept):
        return _gathered(value, picked)
    rank = len(w.lanes) + len(picked)
    value = build.permute(value, sorted(range(len(lanes)), key=lanes.__getitem__))
    value = build.expand(value, [axis for axis in range(rank) if axis not in lanes])
    for index in reversed(picked):
        value = pick(w, value, build.expand(index, range(len(w.lanes), len(build.shape_of(value)))), -1)
    return value


def pick(w: Writer, value: ir.Expr, index: ir.Expr, axis: int) -> ir.Expr:
    """The element at `index` along an axis, as a reduction in which all other terms are neutral."""
    dtype, shape = dtypes.of(value), build.shape_of(value)
    axis %= len(shape)
    wide = _widened(dtype)
    hit = build.elementwise("eq", index, build.along(build.arange(shape[axis]), axis, len(shape)))
    is_float = dtypes.may_be(dtype, *dtypes.FLOATS)  # a sum would lose the sign of a zero
    filler = build.cast(reductions.neutral(w, "max", dtype), wide) if is_float else static.ZERO
    terms = build.where(hit, build.cast(value, wide), filler)
    kind = ir.Tile(wide, build.reduced_shape(build.shape_of(terms), axis, False))
    picked = build.op("reduce_max" if is_float else "sum", (terms,), kind, axis=axis, propagate_nan=is_float)
    return build.cast(picked, dtype)


def _widened(dtype: ir.Expr) -> ir.Expr:
    """A dtype that holds this one's values, and that every op takes."""
    return dtypes.promote(dtypes.with_arithmetic(dtype), static.ZERO)


def take(value: ir.Expr, indices: ir.Expr, axis: int) -> ir.Expr:
    """For each index, that element along an axis. One that lies outside, as in a masked lane, gives some other."""
    dtype, wide = dtypes.of(value), _widened(dtypes.of(value))
    last = static.integer("sub", build.shape_of(value)[axis], static.ONE)
    inside = build.elementwise("and", build.cast(indices, dtypes.INT32), last)
    taken = build.op("take", (build.cast(value, wide), inside), ir.Tile(wide, build.shape_of(indices)), axis=axis)
    return build.cast(taken, dtype)


def _gathered(value: ir.Expr, indices: list[ir.Expr]) -> ir.Expr:
    """`value` has an axis for each of the indices, and no other."""
    position: ir.Expr = static.ZERO
    for index, size in zip(indices, build.shape_of(value), strict=True):
        position = build.index("add", build.index("mul", position, size), index)
    shape = build.shape_of(position)
    row = build.reshape(value, (static.product(build.shape_of(value)),))
    return build.reshape(take(row, build.reshape(position, (static.product(shape),)), axis=0), shape)


def one_of(w: Writer, value: ir.Expr, active: ir.Expr | None, lanes: list[int]) -> ir.Expr:
    """The largest of the active values along these lanes, which are left with one position."""
    dtype, wide = dtypes.of(value), _widened(dtypes.of(value))
    value = build.cast(value, wide)
    if active:
        value = arithmetic.choose(
            active, value, build.cast(reductions.neutral(w, "max", wide if static.literal(wide) else dtype), wide)
        )
    is_float = dtypes.may_be(dtype, *dtypes.FLOATS)
    for lane in (lane for lane in lanes if lane in w.lanes_in(value)):
        kind = ir.Tile(wide, build.reduced_shape(build.shape_of(value), lane, True))
        value = build.op("reduce_max", (value,), kind, axis=lane, keepdims=True, propagate_nan=is_float)
    return build.cast(value, dtype)
