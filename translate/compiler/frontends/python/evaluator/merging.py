"""What a value is when it can come from either of two paths."""

from dataclasses import replace

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.frame import Frame, Restart
from translate.compiler.frontends.python.evaluator.operands import as_expression
from translate.compiler.frontends.python.evaluator.values import Unusable, Value
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


def run_time_type(value: ir.Expr) -> ir.Type:
    """The type that a value has once it is stored in a variable."""
    if isinstance(value, ir.Op) and value.name == "tuple":
        return ir.Tuple(tuple(map(run_time_type, value.args)))
    return ir.Tile(dtypes.of(value)) if isinstance(value.type, ir.Number) else value.type


def items_of(value: ir.Expr) -> Value:
    if not isinstance(value.type, ir.Tuple):
        return value
    return tuple(items_of(build.item(value, position, kind)) for position, kind in enumerate(value.type.items))


def join_types(test: ir.Expr | None, a: ir.Type, b: ir.Type) -> ir.Type | None:
    """`test` is the compile-time condition under which `a` holds. Without one, the two must agree."""

    def either(x: ir.Expr, y: ir.Expr) -> ir.Expr:
        return static.resolve(x) if test is None else static.choose(test, x, y)

    match a, b:
        case ir.Tile(), ir.Tile() if len(a.shape) == len(b.shape):
            if test is None and not dtypes.choices(a.dtype) & dtypes.choices(b.dtype):
                return None
            shape = tuple(x if x == y and test else either(x, y) for x, y in zip(a.shape, b.shape, strict=True))
            return ir.Tile(a.dtype if a.dtype == b.dtype else either(a.dtype, b.dtype), shape)
        case ir.Array(), ir.Array():
            return replace(a, dtype=either(a.dtype, b.dtype), roots=a.roots | b.roots)
        case ir.Tuple(), ir.Tuple() if len(a.items) == len(b.items):
            items = [kind for x, y in zip(a.items, b.items, strict=True) if (kind := join_types(test, x, y))]
            return ir.Tuple(tuple(items)) if len(items) == len(a.items) else None
    return None


def select(test: ir.Expr, a: Value, b: Value) -> Value:
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(select(test, x, y) for x, y in zip(a, b, strict=True))
    x, y = as_expression(a), as_expression(b)
    is_static = static.is_static(test)
    if is_static and static.is_static(x) and static.is_static(y):
        return ir.Op("select", (test, x, y), static.choose(test, x, y).type)
    if not is_static and all(isinstance(side.type, ir.Tile | ir.Number) for side in (x, y)):
        dtype = build.operand_dtype(x, y)
        x, y = (side if run_time_type(side) == ir.Tile(dtype) else build.cast(side, dtype) for side in (x, y))
    kind = join_types(test if is_static else None, run_time_type(x), run_time_type(y))
    if kind is None:
        raise Unsupported("the two sides of this conditional have different types; use an `if` statement")
    return ir.Op("select", (test, x, y), kind)


def as_variable(frame: Frame, name: str, value: Value) -> Value:
    """The value as a run-time variable. A constant has to have been stored in one all along."""
    if not _is_data(value):
        return Unusable(f"`{name}` is not a tile, so run-time control flow cannot change it")
    expression = as_expression(value)
    if static.is_static(expression) and name not in frame.lessons.run_time:
        frame.lessons.run_time.add(name)
        raise Restart
    if isinstance(value, ir.Name) and not static.is_static(value):
        return value
    return items_of(ir.Name(name, run_time_type(expression)))


def _is_data(value: Value) -> bool:
    if isinstance(value, tuple):
        return all(_is_data(item) and not isinstance(getattr(item, "type", None), ir.Array) for item in value)
    return isinstance(value, ir.Expr) and isinstance(value.type, ir.Tile | ir.Number | ir.Array)


def merge(
    frame: Frame, node: cst.If | None, test: ir.Expr, then: dict[str, Value], other: dict[str, Value]
) -> dict[str, Value]:
    merged: dict[str, Value] = {}
    for name in {**then, **other}:
        if name in then and name in other:
            merged[name] = _merge_value(frame, node, test, name, then[name], other[name])
        elif static.is_static(test):  # valid wherever the source may use it
            merged[name] = then[name] if name in then else other[name]
    return merged


def _merge_value(frame: Frame, node: cst.If | None, test: ir.Expr, name: str, a: Value, b: Value) -> Value:
    if a is b or isinstance(a, Unusable):
        return a
    if isinstance(b, Unusable):
        return b
    is_static = static.is_static(test)
    if is_static and (chosen := _merge_constants(test, name, a, b)) is not None:
        return chosen
    if not _is_data(a) and a == b:
        return a
    conflict = Unusable(f"`{name}` has a different type after each arm of the `if`", node if is_static else None)
    if not (_is_data(a) and _is_data(b)):
        return conflict
    kinds = [run_time_type(as_expression(value)) for value in (a, b)]
    kind = join_types(test if is_static else None, *kinds)
    if kind is None:
        return conflict
    for value in (a, b):
        as_variable(frame, name, value)
    return items_of(ir.Name(name, kind))


def _merge_constants(test: ir.Expr, name: str, a: Value, b: Value) -> "Value | None":
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        items = [_merge_constants(test, "", x, y) for x, y in zip(a, b, strict=True)]
        return None if None in items else tuple(item for item in items if item is not None)
    if not (isinstance(a, ir.Expr) and isinstance(b, ir.Expr) and static.is_static(a) and static.is_static(b)):
        return None
    if isinstance(a.type, ir.Static) or isinstance(b.type, ir.Static):
        return a if a == b else None
    chosen = static.choose(test, a, b)
    declared_in_both = all(isinstance(side, ir.Name) and side.id == name and side.definition for side in (a, b))
    return ir.Name(name, chosen.type, chosen) if declared_in_both else chosen
