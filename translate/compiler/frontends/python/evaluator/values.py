"""What a cuTile expression can evaluate to, and how each kind of operand is read from it."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.names import Definition, Symbol
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir
from translate.core.resources import rules

TOOLKIT = "cuda.tile"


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
