"""What a value is when it can come from either of two paths."""

from dataclasses import replace

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator import absence, records
from translate.compiler.frontends.python.evaluator.frame import Frame, Restart
from translate.compiler.frontends.python.evaluator.operands import as_expression
from translate.compiler.frontends.python.evaluator.values import Record, Unusable, Value, has_type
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
            dtype = a.dtype if a.dtype == b.dtype else either(a.dtype, b.dtype)
            return ir.Tile(dtype, shape)
        case ir.Array(), ir.Array():
            return replace(a, dtype=either(a.dtype, b.dtype), roots=a.roots | b.roots)
        case ir.Tuple(), ir.Tuple() if len(a.items) == len(b.items):
            joined = [join_types(test, x, y) for x, y in zip(a.items, b.items, strict=True)]
            items = tuple(kind for kind in joined if kind is not None)
            return ir.Tuple(items) if len(items) == len(joined) else None
    return None


def select(test: ir.Expr, a: Value, b: Value) -> Value:
    """`a if test else b`."""
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(select(test, x, y) for x, y in zip(a, b, strict=True))
    is_static = static.is_static(test)
    if isinstance(a, Record) or isinstance(b, Record):
        return _select_record(test, a, b)
    x, y = as_expression(a), as_expression(b)
    if is_static and static.NONE in (x, y) and not (static.is_static(x) and static.is_static(y)):
        return ir.Op("select", (test, x, y), (y if x == static.NONE else x).type)
    if is_static and static.is_static(x) and static.is_static(y):
        return ir.Op("select", (test, x, y), static.choose(test, x, y).type)
    if is_static and static.ZERO in (x, y) and build.shape_of(tile := y if x == static.ZERO else x):
        zeros = build.full(build.shape_of(tile), static.ZERO, dtypes.of(tile))  # a term that a flag leaves out
        x, y = (zeros if side == static.ZERO else side for side in (x, y))
    if not is_static and has_type(x, ir.Tile, ir.Number) and has_type(y, ir.Tile, ir.Number):
        dtype = build.operand_dtype(x, y)
        x, y = _in_dtype(x, dtype), _in_dtype(y, dtype)
    kind = join_types(test if is_static else None, run_time_type(x), run_time_type(y))
    if kind is None:
        raise Unsupported("the two sides of this conditional have different types; use an `if` statement")
    return ir.Op("select", (test, x, y), kind)


def _select_record(test: ir.Expr, a: Value, b: Value) -> Value:
    if static.is_static(test) and (isinstance(a, ir.Const) or isinstance(b, ir.Const)):  # it stands for nothing
        return b if isinstance(a, ir.Const) else a
    if isinstance(a, Record) and not static.is_static(test) and (either := a.or_else(test, b)):
        return either
    if not (isinstance(a, Record) and isinstance(b, Record) and a.is_like(b)):
        raise Unsupported("the two sides of this conditional have different types; use an `if` statement")
    parts = {}
    for word, x in a.parts.items():
        y, dtype = b.parts[word], a.stored_as(word)
        if x == y:
            continue
        if not (dtype or static.is_static(test)):
            raise Unsupported(f"a run-time condition cannot choose the {word} of {a.title}")
        if dtype and not all(map(static.is_static, (test, x, y))):
            x, y = build.cast(x, dtype), build.cast(y, dtype)
        parts[word] = as_expression(select(test, x, y))
    return a.with_parts(parts)


def _in_dtype(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    return value if run_time_type(value) == ir.Tile(dtype) else build.cast(value, dtype)


def as_variable(frame: Frame, name: str, value: Value) -> Value:
    """The value as a run-time variable. A constant has to have been stored in one all along."""
    if not _is_data(value):
        return Unusable(f"`{name}` is not a tile, so run-time control flow cannot change it")
    expression = as_expression(value)
    if static.is_static(expression) and name not in frame.inferred.run_time:
        frame.inferred.run_time.add(name)
        raise Restart
    if isinstance(value, ir.Name) and not static.is_static(value):
        return value
    return items_of(ir.Name(name, run_time_type(expression)))


def _is_data(value: Value) -> bool:
    """Whether a variable can store it."""
    if isinstance(value, tuple):
        return all(_is_data(item) and not has_type(item, ir.Array) for item in value)
    return has_type(value, ir.Tile, ir.Number, ir.Array)


def merge(
    frame: Frame, node: cst.If | None, test: ir.Expr, then: dict[str, Value], otherwise: dict[str, Value]
) -> dict[str, Value]:
    """The variables after an `if`, from those at the end of each branch."""
    merged: dict[str, Value] = {}
    for name, value in (then | otherwise).items():
        if absence.name_in(name):
            continue
        if name in then and name in otherwise:
            merged[name] = _merge_value(frame, node, test, name, then[name], otherwise[name])
        elif static.is_static(test):  # valid wherever the source may use it
            merged[name] = _after_branch(frame, node, value) if isinstance(value, Unusable) else value
    if frame.dialect.has_optional_arguments:
        absence.merge(test, then, otherwise, merged)
    return merged


def _after_branch(frame: Frame, node: cst.If | None, value: Unusable) -> Unusable:
    """Where an inner `if` has taken a copy of what follows it, and that did not reach the use, this one has to."""
    return replace(value, split=node) if value.split in frame.inferred.splits else value


def _merge_value(frame: Frame, node: cst.If | None, test: ir.Expr, name: str, a: Value, b: Value) -> Value:
    if a is b:
        return a
    if unusable := next((each for each in (a, b) if isinstance(each, Unusable)), None):
        return _after_branch(frame, node, unusable)
    is_static = static.is_static(test)
    if is_static and frame.dialect.has_optional_arguments and static.NONE in (a, b):
        return b if a == static.NONE else a
    if isinstance(a, Record) and isinstance(b, Record):
        if record := records.merge(frame, name, test, a, b, join_types):
            return record
        return Unusable(f"`{name}` is {a.title} into other memory after each branch", node)
    if is_static and (chosen := _merge_constants(test, name, a, b)) is not None:
        return chosen
    if not _is_data(a) and a == b:
        return a
    kind = None
    if _is_data(a) and _is_data(b):
        types = run_time_type(as_expression(a)), run_time_type(as_expression(b))
        kind = join_types(test if is_static else None, *types)
    if kind is None:
        return Unusable(f"`{name}` has a different type after each branch of the `if`", node if is_static else None)
    for value in (a, b):
        as_variable(frame, name, value)  # restarts if either is a constant that was not stored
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
