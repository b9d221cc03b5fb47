"""Reads each kind of operand from a value."""

from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.evaluator.values import Extents, HostValue, Value, describe
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


class NeedsLiteral(Unsupported):
    """A compile-time value is symbolic, where its structure has to be known."""


class Misread(Exception):
    """A parameter that was taken for an array is used as something else."""

    def __init__(self, parameter: str, kind: str) -> None:
        self.parameter, self.kind = parameter, kind


def misread(value: Value, kind: str, wanted: str) -> Exception:
    if isinstance(value, ir.Expr) and isinstance(value.type, ir.Array) and len(value.type.roots) == 1:
        return Misread(next(iter(value.type.roots)), kind)
    return Unsupported(f"expected {wanted}, and found {describe(value)}", "T104")


def as_operand(value: Value) -> ir.Expr:
    """A tile or a compile-time number."""
    if isinstance(value, HostValue):
        return value.home.capture(value, ir.Number("any"))
    if isinstance(value, ir.Expr) and isinstance(value.type, ir.Tile | ir.Number):
        return value
    raise misread(value, "scalar", "a tile or a number")


def as_tile(value: Value) -> ir.Expr:
    return build.as_tile(as_operand(value))


def as_constant(value: Value) -> ir.Expr:
    result = as_operand(value)
    if not static.is_static(result):
        raise Unsupported("this must be a compile-time constant", "T104")
    return result


def as_expression(value: Value) -> ir.Expr:
    if isinstance(value, tuple):
        return static.pack(map(as_expression, value))
    return value if isinstance(value, ir.Expr) else as_operand(value)


def as_array(value: Value) -> ir.Expr:
    if isinstance(value, ir.Expr) and isinstance(value.type, ir.Array):
        return value
    raise Unsupported(f"expected an array, and found {describe(value)}", "T104")


def as_dtype(value: Value) -> ir.Expr:
    if isinstance(value, HostValue):
        return value.home.capture(value, ir.DType())
    if isinstance(value, ir.Expr) and isinstance(value.type, ir.DType):
        return value
    if isinstance(value, ir.Name) and isinstance(value.type, ir.Number) and not value.definition:
        raise Misread(value.id, "dtype")
    raise misread(value, "dtype", "a dtype")


def as_items(value: Value, count: int | None = None) -> tuple[Value, ...]:
    """The items of a tuple. A lone value stands for a tuple of one, unless `count` says that there are more."""
    if isinstance(value, tuple):
        return value
    if count is not None and isinstance(value, Extents):
        return tuple(build.extent(value.array, value.which, static.const(axis)) for axis in range(count))
    if count is not None and count > 1:
        return tuple(subscript(value, static.const(position)) for position in range(count))
    return (value,)


def subscript(value: Value, position: ir.Expr) -> Value:
    """An item of something whose length is not known."""
    if isinstance(value, Extents):
        return build.extent(value.array, value.which, as_constant(position))
    if isinstance(value, HostValue) and isinstance(number := static.literal(position), int):
        return value.extended(f"[{number}]")
    if isinstance(value, HostValue):
        value = as_operand(value)
    kind = value.type if isinstance(value, ir.Expr) else None
    if isinstance(value, ir.Expr) and isinstance(kind, ir.ArrayList):
        return build.op("list_item", (value, position), kind.element)
    if isinstance(value, ir.Expr) and kind == ir.Number("any"):
        return build.item(value, as_constant(position), ir.Number("any"))
    if isinstance(value, ir.Expr) and isinstance(kind, ir.Tuple):  # a parameter, whose items are all alike
        item = build.item(value, as_constant(position), ir.Static())
        return build.item(value, position, ir.Tile(dtypes.symbol(item, dtypes.OF_SCALARS)))
    raise misread(value, "list", "a tuple")


def as_shape(value: Value, rank: int | None = None) -> tuple[ir.Expr, ...]:
    sizes = map(as_constant, as_items(value, rank))
    return tuple(static.ONE if static.literal(size) == 1 else size for size in sizes)


def as_literal(value: Any) -> Any:
    """A Python value that the translation itself depends on, such as an axis. Defaults pass through."""
    if isinstance(value, tuple):
        return tuple(map(as_literal, value))
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, ir.Expr) and static.is_static(value) and isinstance(known := static.resolve(value), ir.Const):
        return known.value
    raise NeedsLiteral("this value decides the form of the translation, so it must be known from the file alone")


def as_axis(value: Any, rank: int) -> int:
    axis = as_literal(value)
    if not isinstance(axis, int) or not -rank <= axis < rank:
        raise Unsupported(f"axis {axis} is out of range for {rank} dimensions", "T104")
    return axis % rank


def optional(value: Any) -> Any:
    return None if value == static.NONE else value
