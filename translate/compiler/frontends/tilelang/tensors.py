"""Reads and writes global memory. In TileLang a read outside a tensor gives zero, and a write there is dropped."""

from collections.abc import Sequence

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import arithmetic, nibbles
from translate.compiler.frontends.tilelang.values import Origin, Shape, Tensor, as_number
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

Split = list[tuple[ir.Expr, int | None]]  # for each axis, an offset and the lane that runs along it


def extent(w: Writer, tensor: Tensor, axis: int) -> ir.Expr:
    if tensor.shape is None and tensor.pairs:
        raise Unsupported("the shape of a tensor of 4-bit elements has to be written out")
    return measured(w, tensor.text, tensor.array.id, axis) if tensor.shape is None else tensor.shape[axis]


def measured(w: Writer, text: str, name: str, axis: int) -> ir.Expr:
    """A size that the launch reads off the tensor."""
    size = as_number(w.parameters.host(f"{text}.shape[{axis}]", f"{name}_size_{axis}", kind="int"))
    w.parameters.note_count(size)
    return size


def _check_rank(tensor: Tensor, indices: Shape) -> None:
    if tensor.shape is not None and len(indices) != len(tensor.shape):
        raise Unsupported(f"`{tensor.text}` has {len(tensor.shape)} axes, and is given {len(indices)} indices", "T104")


def _located(w: Writer, tensor: Tensor, indices: Shape) -> tuple[Tensor, Shape]:
    _check_rank(tensor, indices)
    return (tensor.stored_as[0], tensor.stored_as[1](indices)) if tensor.stored_as else (tensor, indices)


def box_of(w: Writer, indices: Shape) -> Split | None:
    """The indices as a box, if each is a scalar plus at most one counter, and no counter comes twice."""
    parts = [w.split(index) for index in indices]
    lanes = [part[1] for part in parts if part and part[1] is not None]
    return list(filter(None, parts)) if all(parts) and len(lanes) == len(set(lanes)) else None


def lanes_of(box: Split) -> list[int]:
    return [lane for _, lane in box if lane is not None]


def steps(w: Writer, offset: ir.Expr, size: ir.Expr) -> ir.Expr | None:
    """How many tiles of this size lie before the offset, if that is a whole number."""
    found = w.algebra.quotient(offset, size)
    match offset, size:
        case ir.Op("floordiv", (a, divisor)), ir.Op("floordiv", (b, same)) if found is None and divisor == same:
            if w.sizes.is_power(size) and (found := w.algebra.quotient(a, b)):
                w.parameters.require(static.integer("eq", static.integer("mod", b, divisor), static.ZERO))
    return found


def _is_last(w: Writer, tensor: Tensor, axis: int, index: ir.Expr) -> bool:
    if tensor.shape is None or not static.is_static(index):
        return False
    return w.algebra.equal(build.index("add", index, static.ONE), tensor.shape[axis])


def _view(w: Writer, tensor: Tensor, box: Split) -> ir.View:
    sizes = tuple(static.ONE if lane is None else w.lanes[lane].size for _, lane in box)
    counts = [at if lane is None else steps(w, at, size) for (at, lane), size in zip(box, sizes, strict=True)]
    offsets = tuple(
        offset if count is None else build.index("mul", count, size)
        for (offset, _), count, size in zip(box, counts, sizes, strict=True)
    )
    # TileLang rejects a constant index into an empty axis, so the last element is there.
    last = frozenset(axis for axis, (offset, _) in enumerate(box) if _is_last(w, tensor, axis, offset))
    natural = last | frozenset(axis for axis, (offset, _) in enumerate(box) if w.algebra.non_negative(offset))
    may_miss = frozenset(
        axis
        for axis, (offset, _) in enumerate(box)
        if axis not in natural or not (offset == static.ZERO or w.algebra.below(offset, extent(w, tensor, axis)))
    )
    order = tuple(range(len(box)))
    return ir.View(tensor.array, order, offsets, sizes, static.TRUE, None not in counts, natural, may_miss)


def reaches_end(w: Writer, tensor: Tensor, axis: int, offset: ir.Expr, count: ir.Expr) -> bool:
    """Whether whatever follows these elements lies outside the tensor."""
    return w.algebra.at_most(extent(w, tensor, axis), build.index("add", offset, count))


def _gather(w: Writer, tensor: Tensor, indices: Shape, mask: ir.Expr | None, lanes: Sequence[int] = ()) -> ir.Gather:
    """It has a point for every position of `lanes`, even where the indices repeat."""
    padded = {lane.counter.id: (static.ZERO, lane.size) for lane in w.lanes if lane.size != lane.extent}
    with w.algebra.with_ranges(padded if mask is None else {}):  # a load is done in the padding too
        natural = frozenset(axis for axis, index in enumerate(indices) if w.algebra.non_negative(index))
    is_inside = len(natural) == len(indices) and not any(map(build.shape_of, indices))
    is_inside = is_inside and all(w.algebra.below(at, extent(w, tensor, axis)) for axis, at in enumerate(indices))
    if missing := set(lanes) - {lane for index in indices for lane in w.lanes_in(index)}:
        shape = tuple(lane.size if axis in missing else static.ONE for axis, lane in enumerate(w.lanes))
        last = build.as_tile(indices[-1])
        indices = (*indices[:-1], build.broadcast(last, build.broadcast_shape(shape, build.shape_of(last))))
    return ir.Gather(tensor.array, indices, mask, static.const(not is_inside), non_negative=natural)


def load(w: Writer, tensor: Tensor, indices: Shape) -> ir.Expr:
    tensor, indices = _located(w, tensor, indices)
    dtype = dtypes.of(tensor.array)
    box = box_of(w, indices)
    if tensor.pairs:
        return _load_nibbles(w, tensor, tensor.pairs, indices, box or [])
    if box and (lanes := lanes_of(box)):
        return w.spread(ir.Load(_view(w, tensor, box), static.ZERO, ir.Tile(dtype, w.shape(lanes))), lanes)
    shape = build.broadcast_shape(*map(build.shape_of, indices))
    return ir.Load(_gather(w, tensor, indices, None), static.ZERO, ir.Tile(dtype, shape))


def _load_nibbles(w: Writer, tensor: Tensor, pairs: ir.Expr, indices: Shape, box: Split) -> ir.Expr:
    dtype, lanes = dtypes.of(tensor.array), lanes_of(box)
    if lanes and (view := nibbles.in_bytes(w, _view(w, tensor, box), pairs)):
        *others, length = w.shape(lanes)
        loaded = ir.Load(view, static.ZERO, ir.Tile(nibbles.BYTE, (*others, view.shape[-1])))
        return w.spread(nibbles.unpacked(loaded, dtype, length), lanes)
    kind = ir.Tile(dtype, build.broadcast_shape(*map(build.shape_of, indices)))
    return nibbles.gathered(_gather(w, tensor, indices, None), pairs, kind)


def origin(w: Writer, tensor: Tensor, indices: Shape, lanes: Sequence[int]) -> Origin | None:
    """Where a tile along these lanes comes from, if it is a box."""
    _check_rank(tensor, indices)
    box = box_of(w, indices)
    if not box or sorted(lanes_of(box)) != sorted(lanes):
        return None
    offsets = tuple(at for at, _ in box)
    if not w.is_steady(offsets):
        return None
    axes = [lane for _, lane in box]
    return Origin(tensor, offsets, tuple(axes.index(lane) for lane in lanes), ())


def _target(w: Writer, tensor: Tensor, indices: Shape, value: ir.Expr, lanes: set[int]) -> tuple[ir.Access, ir.Expr]:
    """The access that writes every position of the lanes, and the value in its shape."""
    tensor, indices = _located(w, tensor, indices)
    dtype = dtypes.of(tensor.array)
    w.lessons.written |= walk.roots(tensor.array)
    lanes = lanes | {lane for each in (*indices, value, w.mask) for lane in w.lanes_in(each)}
    box = box_of(w, indices) or []
    clipped = {
        lane
        for axis, (offset, lane) in enumerate(box)
        if lane is not None and reaches_end(w, tensor, axis, offset, w.lanes[lane].extent)
    }
    mask = build.all_of(filter(None, [w.mask, *(w.inside(lane) for lane in sorted(lanes - clipped))]))
    is_box = mask is None and bool(lanes) and set(lanes_of(box)) == lanes
    if tensor.pairs:
        value = arithmetic.as_tile(value, dtype)
        if is_box and (view := nibbles.in_bytes(w, _view(w, tensor, box), tensor.pairs)):
            value = build.broadcast(w.gathered(value, lanes_of(box)), w.shape(lanes_of(box)))
            return view, nibbles.packed(value, len(lanes) - 1, view.shape[-1])
        across = sorted(lanes - clipped - set(w.lanes_in(indices[-1])))
        mask = build.all_of(filter(None, [w.mask, *map(w.inside, across)]))
        return nibbles.scattered(w, _gather(w, tensor, indices, mask, sorted(lanes)), tensor.pairs, value, mask)
    if is_box:
        value = build.broadcast(w.gathered(build.as_tile(value), lanes_of(box)), w.shape(lanes_of(box)))
        return _view(w, tensor, box), arithmetic.cast(value, dtype, implicit=True)
    return _gather(w, tensor, indices, mask, sorted(lanes)), arithmetic.cast(value, dtype, implicit=True)


def store(w: Writer, tensor: Tensor, indices: Shape, value: ir.Expr) -> None:
    value = build.cast(value, dtypes.of(tensor.array)) if static.is_static(value) else value
    w.emit(ir.Store(*_target(w, tensor, indices, value, set())))


def atomic(w: Writer, name: str, tensor: Tensor, indices: Shape, value: ir.Expr, order: str) -> ir.Expr:
    if dtypes.may_be(dtypes.of(tensor.array), *dtypes.NARROW):
        raise Unsupported("no atomic takes this dtype", "T104")
    value = build.cast(value, dtypes.of(tensor.array)) if static.is_static(value) else value
    access, value = _target(w, tensor, indices, value, set(range(len(w.lanes))))
    box = box_of(w, _located(w, tensor, indices)[1]) or []
    lanes = lanes_of(box) if isinstance(access, ir.View) else list(range(len(w.lanes)))
    result = ir.Atomic(name, access, (value,), order, "device", ir.Tile(dtypes.of(tensor.array), w.shape(lanes)))
    return w.spread(result, lanes)
