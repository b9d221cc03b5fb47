"""What a cuTile expression can evaluate to, and how each kind of operand is read from it."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.names import Definition, Symbol
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.core.resources import rules

TOOLKIT = "cuda.tile"


class NeedsLiteral(Unsupported):
    """A compile-time value is symbolic, where its structure has to be known."""


class Misread(Exception):
    """A parameter that was taken for an array is used as something else."""

    def __init__(self, parameter: str, kind: str) -> None:
        self.parameter, self.kind = parameter, kind


@dataclass(frozen=True)
class Extents:
    """`array.shape` or `array.strides`, whose length is not known."""

    array: ir.Expr
    which: str


@dataclass(frozen=True)
class TiledView:
    array: ir.Expr
    shape: tuple[ir.Expr, ...]
    steps: tuple[ir.Expr, ...]
    padding: ir.Expr | None


@dataclass(frozen=True)
class RawMemory:
    array: ir.Expr


@dataclass(frozen=True)
class DenseRange:
    """`ct.Slice(start, length)`."""

    start: ir.Expr
    length: ir.Expr


@dataclass(frozen=True)
class Method:
    owner: "Value"
    name: str


@dataclass(frozen=True)
class Closure:
    """A function that is defined inside device code."""

    definition: Definition
    name: str
    home: Any  # the frame whose variables it sees


@dataclass(frozen=True)
class HostValue:
    """A closure variable or global that only the running program knows. Its use shows what it is."""

    path: str
    node: cst.BaseExpression
    home: Any  # the frame that captures it
    text: str  # how the launcher reaches it

    def extended(self, suffix: str) -> "HostValue":
        """An attribute or an item of it."""
        return HostValue(self.path + suffix, self.node, self.home, self.text + suffix)


class Member:
    """The plain value of a member of one of cuTile's enumerations. Several have one value, so it keeps its name."""

    name: str


class Padding(Member, float):
    pass


class Mode(Member, str):
    pass


@dataclass(frozen=True)
class Unusable:
    reason: str = ""  # empty when the cause has been reported already
    split: cst.If | None = None  # a compile-time `if` after which the variable has no single type


Value: TypeAlias = (
    "ir.Expr | tuple[Value, ...] | Symbol | Definition | Closure | HostValue | Method | Extents | TiledView | RawMemory"
    " | DenseRange | Unusable"
)


def toolkit_name(path: str) -> str | None:
    """`load` for cuda.tile.load, wherever in the package it was imported from. Empty for the package itself."""
    if path != TOOLKIT and not path.startswith(TOOLKIT + "."):
        return None
    parts = path.split(".")[2:]
    return ".".join(part for part in parts if part.startswith("__") or not part.startswith("_"))


def from_symbol(symbol: Symbol) -> Value:
    """Dtypes and enumeration members are values; other symbols stay symbols."""
    table, name = rules("cutile"), toolkit_name(symbol.path)
    library, _, member = symbol.path.rpartition(".")
    if library in ("torch", "numpy"):
        member = {"half": "float16", "float": "float32", "double": "float64", "long": "int64"}.get(member, member)
        member = {"int": "int32", "bool_": "bool"}.get(member, member)
        return dtypes.named(member) if member in dtypes.OF_ARRAYS else symbol
    if name is None:
        return symbol
    if reason := table["refused"].get(name.split(".")[0]):
        raise Unsupported(f"`{name}` is not supported: {reason}", "T102")
    if name in table["dtypes"]:
        return dtypes.named(table["dtypes"][name])
    members = table["enums"].get(name.partition(".")[0], {})
    if member not in members:
        return symbol
    plain = members[member]
    value = Padding(plain) if isinstance(plain, float) else Mode(plain)
    value.name = name
    return ir.Const(value, static.const(plain).type)


def describe(value: Value) -> str:
    kind = value.type if isinstance(value, ir.Expr) else value
    words = {ir.Tile: "a tile", ir.Array: "an array", ir.ArrayList: "a list of arrays", ir.Number: "a constant"}
    words |= {ir.DType: "a dtype", tuple: "a tuple", Definition: "a function", Closure: "a function"}
    return f"`{value.path}`" if isinstance(value, Symbol | HostValue) else words.get(type(kind), "this value")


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
