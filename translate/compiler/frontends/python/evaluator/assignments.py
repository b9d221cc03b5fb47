"""Binds values to names. A constant stays one for as long as it can."""

from dataclasses import fields, is_dataclass, replace

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator import merging
from translate.compiler.frontends.python.evaluator.frame import Frame
from translate.compiler.frontends.python.evaluator.operands import as_expression, as_items, as_operand
from translate.compiler.frontends.python.evaluator.values import (
    Closure,
    DenseRange,
    Extents,
    HostValue,
    RawMemory,
    TiledView,
    Unusable,
    Value,
    describe,
)
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static, walk


def assign(frame: Frame, target: cst.BaseExpression, value: Value, augmented: bool = False) -> None:
    if isinstance(value, ir.Call | ir.Op) and isinstance(value.type, ir.Tuple):
        _assign_whole(frame, target, value)
        return
    pairs = _match(target, value)
    bound: dict[str, Value] = {}
    stored: list[tuple[ir.Expr, ir.Expr]] = []
    for name, item in pairs:
        bound[name] = _bind(frame, name, item, stored)
    if len(stored) == 1:
        frame.emit(ir.Assign(*stored[0], augmented, location=frame.location))
    elif stored:  # all at once, since `a, b = b, a` reads before it writes
        names, values = zip(*stored, strict=True)
        frame.emit(ir.Assign(static.pack(names), static.pack(values), location=frame.location))
    frame.env.update(bound)
    forget_views_of(frame, {name for name, _ in pairs if any(name in walk.names(t) for t, _ in stored)})


def _assign_whole(frame: Frame, target: cst.BaseExpression, value: ir.Expr) -> None:
    def pattern(node: cst.BaseExpression, kind: ir.Type) -> ir.Expr:
        if isinstance(node, cst.Name):
            variable = ir.Name(node.value, kind)
            frame.env[node.value] = merging.items_of(variable)
            return variable
        if not isinstance(node, cst.Tuple | cst.List) or len(node.elements) != len(getattr(kind, "items", ())):
            raise Unsupported("the value does not unpack into these names", "T104")
        assert isinstance(kind, ir.Tuple)
        return static.pack(pattern(e.value, item) for e, item in zip(node.elements, kind.items, strict=True))

    names = pattern(target, value.type)
    frame.emit(ir.Assign(names, value, location=frame.location))
    forget_views_of(frame, walk.names(names))


def _match(target: cst.BaseExpression, value: Value) -> list[tuple[str, Value]]:
    if isinstance(target, cst.Name):
        return [(target.value, value)]
    if not isinstance(target, cst.Tuple | cst.List) or any(isinstance(e, cst.StarredElement) for e in target.elements):
        raise Unsupported("only names, and tuples of names, can be assigned to")
    items = as_items(value, len(target.elements))
    if len(items) != len(target.elements):
        raise Unsupported(f"{describe(value)} does not unpack into {len(target.elements)} names", "T104")
    return [pair for e, item in zip(target.elements, items, strict=True) for pair in _match(e.value, item)]


def _bind(frame: Frame, name: str, value: Value, stored: list[tuple[ir.Expr, ir.Expr]]) -> Value:
    """What the name means from here on. Adds to `stored` what has to be kept in a variable."""
    if isinstance(value, Closure):
        return replace(value, name=value.name or name)
    if isinstance(value, HostValue) and name in frame.lessons.run_time:
        value = as_operand(value)
    if isinstance(value, tuple):
        return _bind_tuple(frame, name, value, stored)
    if not isinstance(value, ir.Expr) or isinstance(value.type, ir.Static | ir.ArrayList):
        return value
    if not static.is_static(value):
        stored.append((ir.Name(name, value.type), value))
        return stored[-1][0]
    if name in frame.lessons.run_time and isinstance(value.type, ir.Number):
        stored.append((ir.Name(name, merging.run_time_type(value)), value))
    elif frame.assignments[name] == 1 and name not in frame.parameters:
        constant = ir.Name(name, value.type, static.resolve(value))
        frame.emit(ir.Assign(constant, value, location=frame.location))
        return constant
    # A target's constant cannot be assigned twice, so this one is written out where it is used.
    return static.resolve(value)


def _bind_tuple(frame: Frame, name: str, value: tuple[Value, ...], stored: list[tuple[ir.Expr, ir.Expr]]) -> Value:
    if not all(isinstance(item, ir.Expr | tuple) for item in value) or _holds_array(value):
        return value
    whole = as_expression(value)
    if static.is_static(whole) and name not in frame.lessons.run_time:
        return value
    variable = ir.Name(name, merging.run_time_type(whole))
    stored.append((variable, whole))
    kept = as_items(merging.items_of(variable))
    return tuple(old if static.is_static(as_expression(old)) else new for old, new in zip(value, kept, strict=True))


def _holds_array(value: Value) -> bool:
    if isinstance(value, tuple):
        return any(map(_holds_array, value))
    return not isinstance(value, ir.Expr) or isinstance(value.type, ir.Array | ir.ArrayList | ir.Static)


def forget_views_of(frame: Frame, changed: set[str]) -> None:
    """Views are not stored, so one goes stale when a variable that it was made from changes."""
    for name, value in frame.env.items():
        is_view = isinstance(value, Extents | TiledView | RawMemory | DenseRange)
        if (is_view or (isinstance(value, tuple) and _holds_array(value))) and (stale := _names_in(value) & changed):
            frame.env[name] = Unusable(f"`{name}` was made from `{min(stale)}`, which has changed since; make it again")


def _names_in(value: object) -> set[str]:
    if isinstance(value, ir.Node):
        return walk.names(value)
    if isinstance(value, tuple):
        return {name for item in value for name in _names_in(item)}
    if is_dataclass(value) and not isinstance(value, Closure | HostValue):
        return _names_in(tuple(getattr(value, f.name) for f in fields(value)))
    return set()
