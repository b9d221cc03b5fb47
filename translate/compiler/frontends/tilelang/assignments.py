"""Binds names. Only a buffer can be changed: a plain name that is bound again is a new one, until its block ends."""

from collections.abc import Iterator
from contextlib import contextmanager

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import api, buffers, private, scatters
from translate.compiler.frontends.tilelang.frame import Frame
from translate.compiler.frontends.tilelang.values import (
    Buffer,
    Either,
    Reference,
    Region,
    Tensor,
    Unusable,
    Value,
    as_sequence,
)
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static


def assign(frame: Frame, target: cst.BaseExpression, value: Value) -> None:
    w = frame.w
    if isinstance(target, cst.Tuple | cst.List):
        items = as_sequence(value)
        if len(items) != len(target.elements) or any(isinstance(each, cst.StarredElement) for each in target.elements):
            raise Unsupported(f"{len(items)} values are unpacked into {len(target.elements)} names", "T104")
        is_plain = all(
            isinstance(each.value, cst.Name) and not _holder(frame, each.value.value) for each in target.elements
        )
        items = items if is_plain else tuple(bound(frame, "value", each) for each in items)  # it may be a swap
        for element, item in zip(target.elements, items, strict=True):
            assign(frame, element.value, item)
    elif isinstance(target, cst.Name):
        is_new = isinstance(value, Buffer) and not (value.name or value.base)
        if (region := _holder(frame, target.value)) and not is_new:
            api.write(w, region, value)
        else:
            frame.variables[target.value] = bound(frame, target.value, value)
    elif isinstance(region := frame.evaluate(target), Region) and region.is_element:
        api.write(w, region, value)
    else:
        raise Unsupported("only a name or one element of a buffer can be assigned to")


def _holder(frame: Frame, name: str) -> Region | None:
    """What an assignment to this name writes, if that is no new binding."""
    old = frame.variables.get(name)
    if isinstance(old, Either) and not all(isinstance(each, ir.Expr | tuple) for each in (old.then, old.otherwise)):
        old = frame.reading.settled(old)
    if isinstance(old, Buffer) and old.scope == "variable" and not frame.is_python:
        return Region(old, (static.ZERO,), (None,))
    return old.region if isinstance(old, Reference) else None


def bound(frame: Frame, name: str, value: Value) -> Value:
    """What a name holds once it is given this value."""
    w = frame.w
    if isinstance(value, tuple):
        return tuple(bound(frame, name, each) for each in value)
    if isinstance(value, Buffer) and not (value.name or value.base):
        if value.scope != "block":
            private.declare(w, value, name)
        elif value.key in w.lessons.scratch:
            return scatters.as_scratch(w, value, name)
        else:
            buffers.declare(w, value, name)
        return value
    value = api.operand(w, value)
    if not isinstance(value, ir.Expr) or not isinstance(value.type, ir.Number | ir.Tile) or frame.on_host:
        return value
    if static.is_static(value) and (frame.depth or isinstance(value, ir.Name)):
        return value
    is_alias = frame.depth and isinstance(value, ir.Name) and value.id not in w.mutable
    return value if is_alias else w.bind(name if name.strip("_") else "value", value)


@contextmanager
def scoped(frame: Frame) -> Iterator[None]:
    before = dict(frame.variables)
    try:
        yield
    finally:
        end_scope(frame, before)


def end_scope(frame: Frame, before: dict[str, Value]) -> None:
    for name, value in frame.variables.items():
        lives_on = isinstance(value, Buffer | Unusable) or (isinstance(value, Tensor) and value.on_chip)
        if value is not before.get(name) and not lives_on:
            reason = Unsupported(f"`{name}` was bound in a loop or branch that has ended; use T.alloc_var", "T104")
            frame.variables[name] = Unusable(reason)
