"""Binds values to names. A constant stays one for as long as it can."""

from dataclasses import fields, is_dataclass, replace

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator import absence, merging, records
from translate.compiler.frontends.python.evaluator.frame import Frame
from translate.compiler.frontends.python.evaluator.operands import as_expression, as_items, as_operand
from translate.compiler.frontends.python.evaluator.records import Stored
from translate.compiler.frontends.python.evaluator.values import (
    Closure,
    DialectValue,
    Extents,
    HostValue,
    Record,
    Unusable,
    Value,
    describe,
)
from translate.compiler.frontends.python.variables import assignment_counts
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir


def assign(frame: Frame, target: cst.BaseExpression, value: Value, augmented: bool = False) -> None:
    if isinstance(value, ir.Call | ir.Op) and isinstance(value.type, ir.Tuple):
        _assign_whole(frame, target, value)
        return
    bound: dict[str, Value] = {}
    stored: Stored = []
    for name, item in _unpack(target, value):
        bound[name] = _bind(frame, name, frame.dialect.as_number(item), stored)
        frame.env.pop(absence.key(name), None)
    if len(stored) == 1:
        frame.emit(ir.Assign(*stored[0], augmented, location=frame.location))
    elif stored:  # all at once, since `a, b = b, a` reads before it writes
        names, values = zip(*stored, strict=True)
        frame.emit(ir.Assign(static.pack(names), static.pack(values), location=frame.location))
    frame.env.update(bound)
    forget_views_of(frame, {variable.id for variable, _ in stored if isinstance(variable, ir.Name)})


def _assign_whole(frame: Frame, target: cst.BaseExpression, value: ir.Expr) -> None:
    """For a call or an op that gives a tuple, which has to be evaluated once."""

    def pattern(node: cst.BaseExpression, kind: ir.Type) -> ir.Expr:
        if isinstance(node, cst.Name):
            variable = ir.Name(node.value, kind)
            frame.env[node.value] = merging.items_of(variable)
            return variable
        kinds = kind.items if isinstance(kind, ir.Tuple) else ()
        if not isinstance(node, cst.Tuple | cst.List) or len(node.elements) != len(kinds):
            raise Unsupported("the value does not unpack into these names", "T104")
        return static.pack(pattern(element.value, item) for element, item in zip(node.elements, kinds, strict=True))

    names = pattern(target, value.type)
    frame.emit(ir.Assign(names, value, location=frame.location))
    forget_views_of(frame, walk.names(names))


def _unpack(target: cst.BaseExpression, value: Value) -> list[tuple[str, Value]]:
    """Each name in the target, with its part of the value."""
    if isinstance(target, cst.Name):
        return [(target.value, value)]
    if not isinstance(target, cst.Tuple | cst.List) or any(isinstance(e, cst.StarredElement) for e in target.elements):
        raise Unsupported("only names, and tuples of names, can be assigned to")
    items = as_items(value, len(target.elements))
    if len(items) != len(target.elements):
        raise Unsupported(f"{describe(value)} does not unpack into {len(target.elements)} names", "T104")
    pairs = []
    for element, item in zip(target.elements, items, strict=True):
        pairs += _unpack(element.value, item)
    return pairs


def _bind(frame: Frame, name: str, value: Value, stored: Stored) -> Value:
    """What the name means from here on. Adds to `stored` what has to be kept in a variable."""
    is_run_time = name in frame.inferred.run_time
    if isinstance(value, Closure):
        return replace(value, name=value.name or name)
    if isinstance(value, Record):
        return records.bind(frame, name, value, stored)
    if isinstance(value, HostValue) and is_run_time:
        value = as_operand(value)
    if isinstance(value, tuple):
        return _bind_tuple(frame, name, value, stored)
    if not isinstance(value, ir.Expr) or isinstance(value.type, ir.Static | ir.ArrayList):
        return value
    if not static.is_static(value):
        variable = ir.Name(name, value.type)
        stored.append((variable, value))
        return variable
    if is_run_time and isinstance(value.type, ir.Number):
        stored.append((ir.Name(name, merging.run_time_type(value)), value))
    elif frame.assignments[name] == 1 and name not in frame.parameters:
        constant = ir.Name(name, value.type, static.resolve(value))
        frame.emit(ir.Assign(constant, value, location=frame.location))
        return constant
    # A target's constant cannot be assigned twice, so this one is written out where it is used.
    return static.resolve(value)


def _bind_tuple(frame: Frame, name: str, value: tuple[Value, ...], stored: Stored) -> Value:
    if not _can_be_stored(value):
        return value
    whole = as_expression(value)
    if static.is_static(whole) and name not in frame.inferred.run_time:
        return value
    variable = ir.Name(name, merging.run_time_type(whole))
    stored.append((variable, whole))
    items = zip(value, as_items(merging.items_of(variable)), strict=True)
    return tuple(given if static.is_static(as_expression(given)) else kept for given, kept in items)


def _can_be_stored(value: Value) -> bool:
    """Whether a variable can hold this as a tuple, or as an item of one."""
    if isinstance(value, tuple):
        return all(map(_can_be_stored, value))
    return isinstance(value, ir.Expr) and not isinstance(value.type, ir.Array | ir.ArrayList | ir.Static)


def store_changing_parameters(frame: Frame, node: cst.CSTNode) -> None:
    """A constant parameter that a branch or a loop turns into a variable has to be one before it.

    So have the parts of a record that it changes.
    """
    changing = assignment_counts(node).keys() & frame.parameters & frame.inferred.run_time
    for name in sorted(changing):
        value = frame.env[name]
        if isinstance(value, ir.Name) and value.id == name and isinstance(value.type, ir.Number):
            _rebind(frame, name, build.as_tile(value))
    for name in sorted(assignment_counts(node).keys() & frame.env.keys()):
        if isinstance(record := frame.env[name], Record):
            if name in frame.parameters:
                frame.inferred.parts.add((name, record.main))
            _rebind(frame, name, record)


def _rebind(frame: Frame, name: str, value: Value) -> None:
    """The name keeps its meaning, so it is None where it was."""
    is_none = absence.of(frame.env, name)
    assign(frame, cst.Name(name), value)
    absence.note(frame.env, name, is_none)


def forget_views_of(frame: Frame, changed: set[str]) -> None:
    """Views are not stored, so one goes stale when a variable that it was made from changes."""
    for name, value in frame.env.items():
        if isinstance(value, Record):
            frame.env[name] = records.if_stale(frame, name, value, changed)
            continue
        is_view = isinstance(value, Extents | DialectValue) or (isinstance(value, tuple) and not _can_be_stored(value))
        if is_view and (stale := _names_in(value) & changed):
            frame.env[name] = Unusable(f"`{name}` was made from `{min(stale)}`, which has changed since; make it again")


def _names_in(value: object) -> set[str]:
    if isinstance(value, ir.Node):
        return walk.names(value)
    if isinstance(value, tuple):
        return {name for item in value for name in _names_in(item)}
    if is_dataclass(value) and not isinstance(value, Closure | HostValue):
        return _names_in(tuple(getattr(value, each.name) for each in fields(value)))
    return set()
