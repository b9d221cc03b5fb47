"""Reads each kind of operand from a value, or says what is wrong with it."""

from typing import Any

from translate.compiler.frontends.errors import NeverCompiles, Unsupported
from translate.compiler.frontends.python.evaluator.values import Extents, HostValue, Value, describe
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


class NeedsLiteral(Unsupported):
    """A compile-time value is symbolic, where its structure has to be known."""


class WrongKind(Exception):
    """A parameter is used as a "scalar", a "dtype" or a "list", and was taken for something else."""

    def __init__(self, parameter: str, kind: str) -> None:
        self.parameter = parameter
        self.kind = kind


def wrong_kind(value: Value, kind: str, wanted: str) -> Exception:
    """A parameter that was taken for an array gets another try as `kind`. Any other value is refused."""
    if isinstance(value, ir.Expr) and isinstance(value.type, ir.Array) and len(value.type.roots) == 1:
        (parameter,) = value.type.roots
        return WrongKind(parameter, kind)
    if value == static.NONE:
        return NeverCompiles(f"expected {wanted}, and found None", "T104")
    return Unsupported(f"expected {wanted}, and found {describe(value)}", "T104")


def as_operand(value: Value) -> ir.Expr:
    """A tile or a compile-time number."""
    if isinstance(value, HostValue):
        return value.captured(ir.Number("any"))
    if isinstance(value, ir.Expr) and isinstance(value.type, ir.Tile | ir.Number):
        return value
    raise wrong_kind(value, "scalar", "a tile or a number")


def as_tile(value: Value) -> ir.Expr:
    return build.as_tile(as_operand(value))


def as_constant(value: Value) -> ir.Expr:
    result = as_operand(value)
    if not static.is_static(result):
        raise Unsupported("this must be a compile-time constant", "T104")
    return result


def as_condition(value: Value) -> ir.Expr:
    """A boolean scalar, or a compile-time number."""
    if isinstance(value, ir.Const):
        return static.const(bool(value.value))
    test = as_operand(value)
    if build.shape_of(test):
        raise Unsupported("a condition must be a scalar, not a tile", "T104")
    if static.is_static(test) or dtypes.always(dtypes.of(test), "bool"):
        return test
    return build.elementwise("ne", test, static.ZERO)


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
        return value.captured(ir.DType())
    if isinstance(value, ir.Expr) and isinstance(value.type, ir.DType):
        return value
    if isinstance(value, ir.Name) and isinstance(value.type, ir.Number) and not value.definition:
        raise WrongKind(value.id, "dtype")
    raise wrong_kind(value, "dtype", "a dtype")


def as_items(value: Value, count: int | None = None) -> tuple[Value, ...]:
    """The items of a tuple. A lone value stands for a tuple of one, unless `count` says that there are more."""
    if isinstance(value, tuple):
        return value
    if count is not None and (count > 1 or isinstance(value, Extents)):
        return tuple(item_at(value, static.const(position)) for position in range(count))
    return (value,)


def item_at(value: Value, position: ir.Expr) -> Value:
    """An item of something whose length is not known."""
    if isinstance(value, Extents):
        return build.extent(value.array, value.which, as_constant(position))
    if isinstance(value, HostValue):
        number = static.literal(position)
        if isinstance(number, int):
            return value.extended(f"[{number}]")
        value = as_operand(value)
    if isinstance(value, ir.Expr):
        if isinstance(value.type, ir.ArrayList):
            return build.op("list_item", (value, position), value.type.element)
        if value.type == ir.Number("any"):
            return build.item(value, as_constant(position), ir.Number("any"))
        if isinstance(value.type, ir.Tuple):  # a parameter, whose items are all alike
            item = build.item(value, as_constant(position), ir.Static())
            return build.item(value, position, ir.Tile(dtypes.symbol(item, dtypes.OF_SCALARS)))
    raise wrong_kind(value, "list", "a tuple")


def as_shape(value: Value, rank: int | None = None) -> tuple[ir.Expr, ...]:
    sizes = map(as_constant, as_items(value, rank))
    return tuple(static.ONE if static.literal(size) == 1 else size for size in sizes)


def as_literal(value: Any) -> Any:
    """A Python value that the translation itself depends on, such as an axis. Defaults pass through."""
    if isinstance(value, tuple):
        return tuple(map(as_literal, value))
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, ir.Expr) and static.is_static(value):
        known = static.resolve(value)
        if isinstance(known, ir.Const):
            return known.value
    raise NeedsLiteral("this value decides the form of the translation, so it must be known from the file alone")


def as_axis(value: Any, rank: int) -> int:
    axis = as_literal(value)
    if not isinstance(axis, int) or not -rank <= axis < rank:
        raise Unsupported(f"axis {axis} is out of range for {rank} dimensions", "T104")
    return axis % rank


def optional(value: Any) -> Any:
    return None if value == static.NONE else value
