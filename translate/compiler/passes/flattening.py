"""Turns the accesses of `strided` arrays into flat gathers of the memory that they lie in."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import size_word
from translate.compiler.passes.hoisting import hoisted


def flatten_strided(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, lambda function: flatten_where(function, lambda _: True))


def flatten_where(function: ir.Function, is_flattened: Callable[[Any], bool]) -> ir.Block:
    """Each run of indices gets a variable, since the offset and the mask both read it."""
    names: dict[ir.Expr, list[str]] = {}

    def rule(node: Any) -> Any:
        view = getattr(node, "access", None)
        if not (view and is_strided(view.array) and is_flattened(node)):
            return node
        for axis, (start, size) in enumerate(
            zip(view.offsets, view.shape, strict=True) if isinstance(view, ir.View) else ()
        ):
            word = f"offs_{size_word(size) or axis}"
            names[_run(start, size)] = [word, f"{min(walk.roots(view.array)).lower()}_{word}"]
        return flattened(node)

    body = walk.rewrite(function.body, rule)
    return hoisted(replace(function, body=body), lambda op: names.get(op, ())) if names else body


def _run(start: ir.Expr, size: ir.Expr) -> ir.Expr:
    return build.index("add", start, build.arange(size))


def is_strided(array: ir.Expr) -> bool:
    return isinstance(array, ir.Op) and array.name == "strided"


def parts_of(array: ir.Expr) -> tuple[ir.Expr, ir.Expr, build.Shape, build.Shape]:
    """The memory, offset, shape and strides of a `strided` array."""
    assert isinstance(array, ir.Op)
    memory, offset, shape, strides = array.args
    assert isinstance(shape, ir.Op) and isinstance(strides, ir.Op)
    return memory, offset, shape.args, strides.args


def flattened(node: Any) -> Any:
    """A load, store or atomic of a `strided` array as a flat gather. Any other node stays as it is."""
    if not (isinstance(node, ir.Load | ir.Store | ir.Atomic) and is_strided(node.access.array)):
        return node
    access = node.access
    if isinstance(access, ir.Gather):
        return replace(node, access=_of_points(access))
    shape = build.shape_of(node.value if isinstance(node, ir.Store) else node) or access.shape
    if not isinstance(node, ir.Store) and not build.shape_of(node):
        shape = ()
    return replace(node, access=_of_box(access, shape))


def _of_box(view: ir.View, shape: build.Shape) -> ir.Gather:
    _, _, sizes, _ = parts_of(view.array)
    positions = iter(axis for axis, size in enumerate(shape) if not static.is_one(size))
    if len(shape) == len(view.shape) and len(static.squeezed(shape)) != len(
        static.squeezed(view.shape)
    ):  # a size that one of them knows to be 1 may be open in the other
        positions = iter(axis for axis, size in enumerate(view.shape) if not static.is_one(size))
    indices = {}
    checks = []
    for box_axis, (axis, index, size) in enumerate(zip(view.order, view.offsets, view.shape, strict=True)):
        if not static.is_one(size):
            index = build.along(_run(index, size), next(positions), len(shape))
        indices[axis] = index
        if box_axis in view.may_miss - view.non_negative:
            checks.append(build.elementwise("ge", index, static.ZERO))
        if box_axis in view.may_miss or box_axis not in view.whole:
            checks.append(build.elementwise("lt", index, sizes[axis]))
    return _gather(view, indices, _mask(checks, view.checked), shape)


def _of_points(points: ir.Gather) -> ir.Gather:
    _, _, sizes, _ = parts_of(points.array)
    checks = []
    for axis, index in enumerate(points.indices):
        if axis not in points.inside | points.non_negative:
            checks.append(build.elementwise("ge", index, static.ZERO))
        if axis not in points.inside:
            checks.append(build.elementwise("lt", index, sizes[axis]))
    mask = build.all_of(filter(None, (points.mask, _mask(checks, points.checked))))
    return _gather(points, dict(enumerate(points.indices)), mask, ())


def _mask(checks: list[ir.Expr], checked: ir.Expr) -> ir.Expr | None:
    mask = build.all_of(map(build.as_tile, checks))
    if mask is None or static.literal(checked) is False:
        return None
    return mask if static.literal(checked) else build.elementwise("or", mask, build.negate(checked))


def _gather(access: ir.Access, indices: dict[int, ir.Expr], mask: ir.Expr | None, shape: build.Shape) -> ir.Gather:
    memory, offset, _, strides = parts_of(access.array)
    terms = [_scaled(index, strides[axis]) for axis, index in indices.items()]
    for term in sorted(terms, key=lambda term: bool(build.shape_of(term))):  # scalars first: they are added once
        offset = build.index("add", offset, term)
    offset = build.as_tile(offset)
    if len(static.squeezed(build.shape_of(offset))) < len(static.squeezed(shape)) or not build.shape_of(offset):
        offset = build.broadcast(offset, shape)
    return ir.Gather(memory, (offset,), mask, static.FALSE, flat=True)


def _scaled(index: ir.Expr, stride: ir.Expr) -> ir.Expr:
    """In 64 bits, as addresses are."""
    if static.is_static(index) and static.is_static(stride):
        return build.index("mul", index, stride)
    if static.is_static(index):
        index, stride = stride, index
    return build.index("mul", build.cast(index, dtypes.INT64), stride)
