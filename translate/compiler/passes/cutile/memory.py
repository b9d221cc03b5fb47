"""Lowers loads, stores and atomics to cuTile's three kinds of access.

An aligned box is a tile of `ct.load`, and any other a tile of a view that steps by single elements. Both can use TMA,
and both are undefined for a box that starts outside its array. So one that may is gathered, as are scattered elements,
unless the launcher finds that it does not.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.boxes import as_gather, in_array_order, placement
from translate.compiler.passes.cutile import tma
from translate.compiler.passes.cutile.ops import named
from translate.compiler.passes.cutile.ranges import FlaggedView
from translate.compiler.passes.cutile.refusals import is_of_floats
from translate.compiler.passes.statements import with_blocks
from translate.core.resources import rules

_EFFECT = ir.Static()
_OF_INTEGERS = ("max", "min", "and", "or", "xor")
Hints = dict[str, ir.Expr | None]  # `latency` and `allow_tma`


def lower_accesses(program: ir.Program) -> ir.Program:
    def lower(function: ir.Function) -> ir.Block:
        has_knob = function.launch and tma.KNOB.id in dict(function.launch.tuned)
        return _block(function.body, {"latency": None, "allow_tma": tma.KNOB if has_knob else None})

    return walk.map_bodies(program, lower)


def _block(block: ir.Block, hints: Hints) -> ir.Block:
    def lower(node: Any) -> Any:
        if isinstance(node, ir.Load):
            return _load(node, hints if static.squeezed(build.shape_of(node)) else {})
        if isinstance(node, ir.Store):
            store = _store(node.access, node.value, hints["allow_tma"])
            return ir.Evaluate(store, location=node.location, comment=node.comment)
        return _atomic(node) if isinstance(node, ir.Atomic) else node

    result = []
    for statement in block:
        stages = statement.stages if isinstance(statement, ir.For) else None
        inner_hints = hints | {"latency": stages or hints["latency"]}
        bodies = [_block(body, inner_hints) for body in walk.blocks(statement)]
        head = walk.rewrite(_in_bulk(walk.header(statement)), lower)
        result.append(with_blocks(head, bodies))
    return tuple(result)


def _check(access: ir.Access) -> ir.Expr | None:
    """The value of `check_bounds`, or None for its default."""
    return None if access.checked == static.TRUE else access.checked


def _method(name: str, owner: ir.Expr, args: tuple[ir.Expr, ...], kind: ir.Type, **options: Any) -> ir.Expr:
    op = "method" if name.startswith("load") else "writing_method"
    return build.op(op, (owner, static.const(name), *args), kind, **options)


def _order(view: ir.View) -> ir.Expr | None:
    return None if list(view.order) == sorted(view.order) else static.pack(map(static.const, view.order))


def _padding_mode(load: ir.Load) -> str | None:
    """The PaddingMode that gives the load's padding, if there is one."""
    value = 0 if load.padding is None else static.literal(build.number_in(load.padding))
    modes = {repr(each): name for name, each in rules("cutile")["enums"]["PaddingMode"].items()}
    mode = None if value is None else modes.get(repr(float(value)))
    return mode if mode == "ZERO" or dtypes.may_be(dtypes.of(load), *dtypes.FLOATS) else None


def _load(load: ir.Load, hints: Hints) -> ir.Expr:
    access = load.access
    shape = build.shape_of(load)
    mode = _padding_mode(load)
    if isinstance(access, ir.View) and mode and not access.may_miss:
        return _load_box(access, shape, mode, hints)
    if isinstance(access, FlaggedView) and mode == "ZERO":
        kind = ir.Tile(dtypes.of(load), in_array_order(access, access.shape))
        args = (*_corner(access), static.pack(kind.shape), access.inside)
        loaded = build.op("load_box", args, kind, latency=hints.get("latency"))
        return build.reshape(build.permute(loaded, access.order), shape)
    points = _points(access, shape)
    padding = None if mode == "ZERO" or load.padding is None else load.padding
    if padding and not (static.is_static(padding) and is_of_floats(load)):
        padding = build.cast(padding, dtypes.of(load))
    options = {"mask": points.mask, "padding_value": padding}
    if points.flat:
        return _method("load_offset", _raw(points), points.indices, load.type, **options)
    options |= {"check_bounds": _check(points), "latency": hints.get("latency")}
    return build.op("gather", _where(points), load.type, **options)


def _load_box(view: ir.View, shape: build.Shape, mode: str, hints: Hints) -> ir.Expr:
    index, steps = placement(view)
    dtype = dtypes.of(view.array)
    can_overhang = len(static.squeezed(view.shape)) > len(view.whole) and static.literal(view.checked) is not False
    padding = named(f"ct.PaddingMode.{mode}") if can_overhang else None
    options = {"check_bounds": _check(view), **hints}
    if steps == view.shape:
        box = view.shape if shape else ()
        place = {"index": static.pack(index), "shape": static.pack(box), "order": _order(view)}
        tile = build.op("tile_load", (view.array,), ir.Tile(dtype, box), **place, padding_mode=padding, **options)
        return build.reshape(tile, shape)
    kind = ir.Tile(dtype, in_array_order(view, view.shape))
    position = static.pack(in_array_order(view, index))
    loaded = _method("load", _tiled(view, steps, padding), (position,), kind, **options)
    return build.reshape(build.permute(loaded, view.order), shape)


def _tiled(view: ir.View, steps: build.Shape, padding: ir.Expr | None = None) -> ir.Expr:
    stride = None if steps == view.shape else static.pack(in_array_order(view, steps))
    args = (view.array, static.pack(in_array_order(view, view.shape)))
    return build.op("tiled_view", args, ir.Handle(), traversal_steps=stride, padding_mode=padding)


def _as_box(view: ir.View, value: ir.Expr) -> ir.Expr:
    return build.reshape(value, view.shape) if build.shape_of(value) else build.broadcast(value, view.shape)


def _laid_out(view: ir.View, value: ir.Expr) -> ir.Expr:
    return build.permute(_as_box(view, value), [view.order.index(axis) for axis in range(len(view.order))])


def _corner(view: ir.View) -> tuple[ir.Expr, ir.Expr]:
    return view.array, static.pack(in_array_order(view, view.offsets))


def _through_view(name: str, view: ir.View, value: ir.Expr, **options: Any) -> ir.Expr:
    index, steps = placement(view)
    args = (static.pack(in_array_order(view, index)), _laid_out(view, value))
    return _method(name, _tiled(view, steps), args, _EFFECT, **options)


def _store(access: ir.Access, value: ir.Expr, allow_tma: ir.Expr | None) -> ir.Expr:
    if isinstance(access, ir.View) and not access.may_miss:
        index, steps = placement(access)
        is_tile = static.squeezed(access.shape)
        options = {"check_bounds": _check(access), "allow_tma": allow_tma if is_tile else None}
        if steps != access.shape:
            return _through_view("store", access, value, **options)
        tile = _as_box(access, value) if is_tile or build.shape_of(value) else value
        place = {"index": static.pack(index), "tile": tile, "order": _order(access)}
        return build.op("tile_store", (access.array,), _EFFECT, **place, **options)
    if isinstance(access, FlaggedView):
        return build.op("store_box", (*_corner(access), _laid_out(access, value), access.inside), _EFFECT)
    shape = build.shape_of(value)
    if isinstance(access, ir.View) and not shape:  # one value fills the box
        shape = access.shape
    points = _points(access, shape)
    if points.flat:
        return _method("store_offset", _raw(points), (*points.indices, value), _EFFECT, mask=points.mask)
    return build.op("scatter", (*_where(points), value), _EFFECT, mask=points.mask, check_bounds=_check(points))


def _points(access: ir.Access, shape: build.Shape) -> ir.Gather:
    """cuTile spreads a value and a mask over the indices, and not the indices over them."""
    points = as_gather(access, shape) if isinstance(access, ir.View) else access
    indexed = build.broadcast_shape(*map(build.shape_of, points.indices))
    whole = build.broadcast_shape(indexed, shape, build.shape_of(points.mask or static.TRUE))
    if static.same_shape(indexed, whole) or not points.indices:
        return points
    return replace(points, indices=(*points.indices[:-1], build.broadcast(points.indices[-1], whole)))


def _where(points: ir.Gather) -> tuple[ir.Expr, ir.Expr]:
    return points.array, points.indices[0] if len(points.indices) == 1 else static.pack(points.indices)


def _raw(points: ir.Gather) -> ir.Expr:
    return build.op("raw_memory", (points.array,), ir.Handle())


def _in_bulk(statement: ir.Stmt) -> ir.Stmt:
    """An atomic on a box whose result goes unused can be one instruction for the whole tile."""
    match statement:
        case ir.Evaluate(value=ir.Atomic(access=ir.View() as view, order="relaxed", scope="device") as atomic):
            is_offered = atomic.name == "add" or (atomic.name in _OF_INTEGERS and not _may_compare_floats(atomic))
            if is_offered and static.squeezed(view.shape) and not view.may_miss:
                return replace(statement, value=_through_view(f"atomic_store_{atomic.name}", view, atomic.values[0]))
            if atomic.name == "add" and isinstance(view, FlaggedView):
                args = (*_corner(view), _laid_out(view, atomic.values[0]), view.inside)
                return replace(statement, value=build.op("atomic_add_box", args, _EFFECT))
    return statement


def _may_compare_floats(atomic: ir.Atomic) -> bool:
    return atomic.name in ("max", "min") and dtypes.may_be(dtypes.of(atomic), *dtypes.FLOATS)


def _ordered(atomic: ir.Atomic) -> ir.Expr:
    view = atomic.access
    assert isinstance(view, ir.View)
    access = _store(view, atomic.values[0], None) if atomic.values else _load_box(view, view.shape, "ZERO", {})
    assert isinstance(access, ir.Op)
    order = ("memory_order", named(f"ct.MemoryOrder.{atomic.order.upper()}"))
    scope = ("memory_scope", named(f"ct.MemoryScope.{atomic.scope.upper()}"))
    return replace(access, name=f"atomic_{atomic.name}", options=(*access.options, order, scope))


def _atomic(atomic: ir.Atomic) -> ir.Expr:
    points = _points(atomic.access, build.shape_of(atomic))
    if atomic.name in ("load", "store"):
        return _ordered(atomic)
    values = atomic.values
    if isinstance(atomic.access, ir.View):
        shape = build.shape_of(atomic)
        values = tuple(build.reshape(value, shape) if build.shape_of(value) else value for value in values)
    options: dict[str, Any] = {
        "memory_order": named(f"ct.MemoryOrder.{atomic.order.upper()}") if atomic.order != "acq_rel" else None,
        "memory_scope": named(f"ct.MemoryScope.{atomic.scope.upper()}") if atomic.scope != "device" else None,
    }
    if points.flat and _may_compare_floats(atomic):
        args = (points.array, *points.indices, *values, static.const(atomic.name == "max"))
        return build.op("flat_extreme", args, atomic.type, mask=points.mask, **options)
    if points.flat:
        args = (*points.indices, *values)
        return _method(f"atomic_{atomic.name}_offset", _raw(points), args, atomic.type, mask=points.mask, **options)
    if points.mask:  # atomics take none, and skip what is out of bounds
        first = points.indices[0]
        first = first if dtypes.always(dtypes.of(first), *dtypes.SIGNED) else build.cast(first, dtypes.INT64)
        masked = build.where(points.mask, first, static.const(-1))
        points = replace(points, indices=(masked, *points.indices[1:]), checked=static.TRUE)
    if _may_compare_floats(atomic):
        args = (*_where(points), *values, static.const(atomic.name == "max"))
        return build.op("atomic_extreme", args, atomic.type, **options)
    args = (*_where(points), *values)
    return build.op(f"atomic_{atomic.name}", args, atomic.type, check_bounds=_check(points), **options)
