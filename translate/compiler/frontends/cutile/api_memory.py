"""cuda.tile's loads, stores, atomics and views of arrays. Latency hints have no meaning in the IR, and are dropped."""

from dataclasses import replace
from typing import Any

from translate.compiler.frontends.cutile.values import DenseRange, RawMemory, TiledView
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import (
    as_array,
    as_axis,
    as_constant,
    as_items,
    as_literal,
    as_operand,
    as_shape,
    optional,
)
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

Shape = tuple[ir.Expr, ...]
_UPDATES = ("add", "max", "min", "and", "or", "xor")


def _axis_order(order: Any, rank: int) -> tuple[int, ...]:
    given = as_literal(order)
    if given in ("C", "F"):
        return tuple(range(rank))[:: 1 if given == "C" else -1]
    axes = tuple(as_axis(axis, rank) for axis in (given if isinstance(given, tuple) else (given,)))
    if sorted(axes) != list(range(rank)):
        raise Unsupported(f"{given} is not an order of {rank} axes", "T104")
    return axes


def _view(array: Value, index: Value, shape: Shape, order: Any, checked: Value, steps: Shape = ()) -> ir.View:
    target = as_array(array)
    assert isinstance(target.type, ir.Array)
    indices = [as_operand(item) for item in as_items(index)]
    box = shape or (static.ONE,) * len(indices)
    if len(box) != len(indices):
        raise Unsupported(f"the index has {len(indices)} entries, and the tile has {len(box)} dimensions", "T104")
    if target.type.index_dtype == "int64":
        indices = [build.cast(item, dtypes.INT64) for item in indices]
    offsets = tuple(build.index("mul", item, step) for item, step in zip(indices, steps or box, strict=True))
    aligned = static.same_shape(steps or box, box)
    # A box that is not aligned can reach past 2**31, where its indices wrap.
    may_miss = frozenset(axis for axis, size in enumerate(box) if not aligned and not static.is_one(size))
    return ir.View(target, _axis_order(order, len(box)), offsets, box, as_constant(checked), aligned, may_miss=may_miss)


def _gather(array: Value, indices: Value, mask: Any, checked: Value) -> ir.Gather:
    condition = None if optional(mask) is None else build.cast(as_operand(mask), dtypes.BOOL)
    return ir.Gather(as_array(array), tuple(map(as_operand, as_items(indices))), condition, as_constant(checked))


def _tile_of(access: ir.Access) -> ir.Tile:
    shape = access.shape if isinstance(access, ir.View) else build.broadcast_shape(*map(build.shape_of, access.indices))
    return ir.Tile(dtypes.of(access.array), shape)


def _padding(mode: Any) -> ir.Expr | None:
    return None if mode is None else as_operand(mode)


def _as_element(value: Value, access: ir.Access) -> ir.Expr:
    """cuTile converts what it stores, but never a float to an integer."""
    return build.cast(as_operand(value), dtypes.of(access.array), implicit="widening")


def _store(access: ir.Access, value: Value) -> ir.Store:
    return ir.Store(access, _as_element(value, access))


def _atomic(name: str, access: ir.Access, values: tuple[Value, ...], order: Any, scope: Any) -> ir.Atomic:
    operands = tuple(_as_element(value, access) for value in values)
    return ir.Atomic(name, access, operands, as_literal(order), as_literal(scope), _tile_of(access))


def load(
    array: Value,
    /,
    index: Value,
    shape: Value,
    *,
    order: Any = "C",
    padding_mode: Any = None,
    check_bounds: Value = static.TRUE,
    latency: Any = None,
    allow_tma: Any = None,
    memory_order: Any = "weak",
    memory_scope: Any = None,
) -> Value:
    sizes = as_shape(shape, len(as_items(index)))
    view = _view(array, index, sizes, order, check_bounds)
    if as_literal(memory_order) == "weak":
        return ir.Load(view, _padding(padding_mode), ir.Tile(dtypes.of(view.array), sizes))
    if padding_mode is not None and static.literal(padding_mode) != 0:
        raise Unsupported("an ordered load can pad with zero alone", "T102")
    return build.reshape(_atomic("load", view, (), memory_order, memory_scope), sizes)


def store(
    array: Value,
    /,
    index: Value,
    tile: Value,
    *,
    order: Any = "C",
    check_bounds: Value = static.TRUE,
    latency: Any = None,
    allow_tma: Any = None,
    memory_order: Any = "weak",
    memory_scope: Any = None,
) -> ir.Node:
    view = _view(array, index, build.shape_of(as_operand(tile)), order, check_bounds)
    if as_literal(memory_order) == "weak":
        return _store(view, tile)
    return _atomic("store", view, (tile,), memory_order, memory_scope)


def gather(
    array: Value,
    indices: Value,
    /,
    *,
    mask: Any = None,
    padding_value: Value = static.ZERO,
    check_bounds: Value = static.TRUE,
    latency: Any = None,
) -> Value:
    access = _gather(array, indices, mask, check_bounds)
    return ir.Load(access, as_operand(padding_value), _tile_of(access))


def scatter(
    array: Value,
    indices: Value,
    value: Value,
    /,
    *,
    mask: Any = None,
    check_bounds: Value = static.TRUE,
    latency: Any = None,
) -> ir.Node:
    return _store(_gather(array, indices, mask, check_bounds), value)


def _atomic_function(name: str) -> Handler:
    def handler(
        array: Value,
        indices: Value,
        /,
        *values: Value,
        check_bounds: Value = static.TRUE,
        memory_order: Any = "acq_rel",
        memory_scope: Any = "device",
    ) -> Value:
        if len(values) != (2 if name == "cas" else 1):
            raise Unsupported(f"atomic_{name} has the wrong number of operands", "T104")
        return _atomic(name, _gather(array, indices, None, check_bounds), values, memory_order, memory_scope)

    return handler


def _advanced(array: Value, indices: Value) -> ir.Gather:
    items = as_items(indices)
    vectors = [
        build.index("add", item.start, build.arange(item.length)) if isinstance(item, DenseRange) else as_operand(item)
        for item in items
    ]
    laid_out = tuple(build.along(vector, axis, len(items)) for axis, vector in enumerate(vectors))
    return ir.Gather(as_array(array), laid_out, None, static.TRUE)


def load_advanced_indexing(
    array: Value, indices: Value, /, *, padding_mode: Any = None, latency: Any = None, allow_tma: Any = None
) -> Value:
    access = _advanced(array, indices)
    return ir.Load(access, _padding(padding_mode), _tile_of(access))


def store_advanced_indexing(
    array: Value, indices: Value, tile: Value, /, *, latency: Any = None, allow_tma: Any = None
) -> ir.Node:
    return _store(_advanced(array, indices), tile)


def dense_range(start: Value, length: Value, /) -> Value:
    return DenseRange(as_operand(start), as_constant(length))


def num_tiles(array: Value, /, axis: Value, shape: Value, order: Any = "C") -> Value:
    sizes = as_shape(shape)
    along = as_axis(axis, len(sizes))
    extent = build.extent(as_array(array), "shape", static.const(_axis_order(order, len(sizes))[along]))
    count = extent if static.is_one(sizes[along]) else build.elementwise("cdiv", extent, sizes[along])
    return build.cast(count, dtypes.INT32)


def _slice(array: Value, /, axis: Value, start: Value, stop: Value) -> Value:
    whole = as_array(array)
    return build.op("slice", (whole, as_operand(start), as_operand(stop)), whole.type, axis=as_literal(axis))


def _tiled_view(array: Value, /, tile_shape: Value, *, padding_mode: Any = None, traversal_steps: Any = None) -> Value:
    shape = as_shape(tile_shape)
    steps = shape if optional(traversal_steps) is None else as_shape(traversal_steps)
    if len(steps) != len(shape):
        raise Unsupported("there must be one traversal step for each axis", "T104")
    return TiledView(as_array(array), shape, steps, _padding(padding_mode))


def _at(view: TiledView, index: Value, check_bounds: Value = static.TRUE, allow_tma: Any = None) -> ir.View:
    return _view(view.array, index, view.shape, "C", check_bounds, view.steps)


def _view_load(view: TiledView, /, index: Value, *, latency: Any = None, **options: Any) -> Value:
    return ir.Load(_at(view, index, **options), view.padding, ir.Tile(dtypes.of(view.array), view.shape))


def _view_store(view: TiledView, /, index: Value, tile: Value, *, latency: Any = None, **options: Any) -> ir.Node:
    return _store(_at(view, index, **options), build.broadcast(as_operand(tile), view.shape))


def _view_atomic(name: str) -> Handler:
    return lambda view, index, update, /: _atomic(name, _at(view, index), (update,), "relaxed", "device")


def _raw(memory: RawMemory, offset: Value, mask: Any) -> ir.Gather:
    return replace(_gather(memory.array, offset, mask, static.FALSE), flat=True)


def _raw_load(
    memory: RawMemory, offset: Value, /, *, mask: Any = None, padding_value: Value = static.ZERO, latency: Any = None
) -> Value:
    access = _raw(memory, offset, mask)
    return ir.Load(access, as_operand(padding_value), _tile_of(access))


def _raw_store(memory: RawMemory, offset: Value, value: Value, /, *, mask: Any = None, latency: Any = None) -> ir.Node:
    return _store(_raw(memory, offset, mask), value)


def _raw_atomic(name: str) -> Handler:
    def handler(
        memory: RawMemory,
        offset: Value,
        /,
        *values: Value,
        mask: Any = None,
        memory_order: Any = "acq_rel",
        memory_scope: Any = "device",
    ) -> Value:
        return _atomic(name, _raw(memory, offset, mask), values, memory_order, memory_scope)

    return handler


API: dict[str, Handler] = {
    "load": load,
    "store": store,
    "gather": gather,
    "scatter": scatter,
    "load_advanced_indexing": load_advanced_indexing,
    "store_advanced_indexing": store_advanced_indexing,
    "num_tiles": num_tiles,
    "Slice": dense_range,
    **{f"atomic_{name}": _atomic_function(name) for name in (*_UPDATES, "xchg", "cas")},
}
ARRAY_METHODS: dict[str, Handler] = {"slice": _slice, "tiled_view": _tiled_view, "get_raw_memory": RawMemory}
VIEW_METHODS: dict[str, Handler] = {
    "load": _view_load,
    "store": _view_store,
    "num_tiles": lambda view, /, axis: num_tiles(view.array, axis, view.steps),
    **{f"atomic_store_{name}": _view_atomic(name) for name in _UPDATES},
}
RAW_METHODS: dict[str, Handler] = {
    "load_offset": _raw_load,
    "store_offset": _raw_store,
    **{f"atomic_{name}_offset": _raw_atomic(name) for name in (*_UPDATES, "xchg", "cas")},
}
