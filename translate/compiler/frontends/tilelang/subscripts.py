"""Reads subscripts: regions of buffers, and items of sequences."""

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.expression_walk import slice_of
from translate.compiler.frontends.python.names import Symbol
from translate.compiler.frontends.tilelang import (
    api,
    arithmetic,
    buffers,
    calls,
    host_text,
    lookup,
    negative_indices,
    tensors,
)
from translate.compiler.frontends.tilelang.frame import Frame
from translate.compiler.frontends.tilelang.values import (
    Barrier,
    Buffer,
    Region,
    Tensor,
    Unusable,
    Value,
    as_literal,
    as_number,
    as_sequence,
    describe,
    meaning_of,
)
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static


def subscript(frame: Frame, node: cst.Subscript) -> Value:
    owner = frame.evaluate(node.value)
    parts = [each.slice for each in node.slice]
    if isinstance(owner, Tensor | Buffer):
        return _region(frame, owner, parts)
    indices = [each.value for each in parts if isinstance(each, cst.Index)]
    if isinstance(owner, Barrier) and len(indices) == 1:
        return Barrier(owner.counts, owner, as_number(api.operand(frame.w, frame.evaluate(indices[0]))))
    if isinstance(owner, Symbol) and len(indices) == len(parts):  # T.Tensor[shape, dtype]
        return calls.apply(frame, owner, [frame.evaluate(each) for each in indices], {})
    if isinstance(owner, Symbol) or len(parts) != 1:
        raise Unsupported(f"{describe(owner)} cannot be subscripted like this")
    if isinstance(parts[0], cst.Slice):
        return _sliced(frame, owner, parts[0])
    return _indexed(frame, owner, api.operand(frame.w, frame.evaluate(indices[0])))


def _sliced(frame: Frame, owner: Value, node: cst.Slice) -> Value:
    part = slice_of(node, lambda end: as_literal(frame.evaluate(end), "this slice"))
    return as_sequence(owner)[part]


def _indexed(frame: Frame, owner: Value, index: Value) -> Value:
    """An item of a sequence. The host looks it up, unless the file shows it or the index is a run-time value."""
    items = meaning_of(owner)
    if isinstance(items, tuple) and items and isinstance(index, ir.Expr):
        if not static.is_static(index):
            return _chosen(frame, items, index)
        position = static.literal(index)
        is_inside = type(position) is int and -len(items) <= position < len(items)
        if is_inside and not isinstance(items[position], Unusable):
            return items[position]
    text = frame.w.parameters.text
    return calls.on_host(frame, f"{host_text.operand(text(owner))}[{text(index)}]")


def _chosen(frame: Frame, items: tuple[Value, ...], index: ir.Expr) -> Value:
    """The item at a run-time index, as a chain of choices."""
    options = [api.operand(frame.w, lookup.usable(each)) for each in items]
    tests = [arithmetic.binary("eq", index, static.const(n)) for n in range(len(items))]
    result = options[-1]
    for test, option in zip(tests, options[:-1], strict=False):
        result = arithmetic.choose(test, option, result)
    return result


def _region(frame: Frame, buffer: Tensor | Buffer, parts: list[cst.BaseSlice]) -> Region:
    w = frame.w
    starts: list[ir.Expr] = []
    extents: list[ir.Expr | None] = []

    def index(value: Value) -> ir.Expr:
        return w.index(as_number(api.operand(w, value)))

    def size() -> ir.Expr:
        if buffer.shape is not None and len(starts) >= len(buffer.shape):
            raise Unsupported(f"this buffer has only {len(buffer.shape)} axes", "T104")
        return tensors.extent(w, buffer, len(starts)) if isinstance(buffer, Tensor) else buffer.shape[len(starts)]

    def add(start: ir.Expr, extent: ir.Expr | None) -> None:
        has_axis = buffer.shape is None or len(starts) < len(buffer.shape)
        if has_axis and not negative_indices.is_natural(w, start):
            name = buffer.array.id if isinstance(buffer, Tensor) else buffers.whole_name(buffer)
            start = negative_indices.from_start(w, start, size(), name)
        starts.append(start)
        extents.append(extent)

    for part in parts:
        if isinstance(part, cst.Index):
            value = frame.evaluate(part.value)
            for each in meaning_of(value) if isinstance(meaning_of(value), tuple) else (value,):
                add(index(each), None)
            continue
        assert isinstance(part, cst.Slice)
        if part.step and as_literal(frame.evaluate(part.step), "a slice's step") != 1:
            raise Unsupported("a slice with a step has no translation")
        start = index(frame.evaluate(part.lower)) if part.lower else static.ZERO
        stop = index(frame.evaluate(part.upper)) if part.upper else size()
        add(start, w.algebra.difference(stop, start))
    return Region(buffer, tuple(starts), tuple(extents))
