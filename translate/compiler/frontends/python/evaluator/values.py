"""What an expression can evaluate to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self, TypeAlias

import libcst as cst

from translate.compiler.frontends.python.names import Definition, Symbol
from translate.compiler.ir import nodes as ir


class DialectValue:
    """A value that only its dialect understands, such as a view of an array. A subclass is a frozen dataclass.

    No variable stores it, so it goes stale when one that it was made from changes.
    """


@dataclass(frozen=True)
class Record(DialectValue):
    """A dialect's value that variables can hold, branches choose and loops change, such as a pointer."""

    items: tuple[tuple[str, ir.Expr], ...]  # its parts, each under a word that goes into its variable's name
    main: ClassVar[str] = ""  # the part that takes the record's own name, and that an index gives new axes
    title: ClassVar[str] = "this value"

    @property
    def parts(self) -> dict[str, ir.Expr]:
        return dict(self.items)

    def with_parts(self, parts: Mapping[str, ir.Expr]) -> Self:
        return replace(self, items=tuple({**self.parts, **parts}.items()))

    def item(self, position: Any) -> ir.Expr | None:
        """What an index gives, for a record that stands for a tuple."""
        return None

    def is_like(self, other: "Record") -> bool:
        return type(self) is type(other) and self.parts.keys() == other.parts.keys()

    def or_else(self, test: ir.Expr, other: "Value") -> "Record | None":
        """What stands for either of two records, where choosing each part cannot."""
        return None

    def counted_in(self, word: str) -> ir.Expr | None:
        """The array that this part is an offset in, if it is one."""
        return self.parts.get("memory") if word == "offset" else None

    def stored_as(self, word: str) -> ir.Expr | None:
        """The dtype of a variable for that part. None for an array, and for what has to stay a constant."""
        raise NotImplementedError


@dataclass(frozen=True)
class Extents:
    """An array's shape or strides, whose length is not known."""

    array: ir.Expr
    which: str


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


class Capturer(Protocol):
    def capture(self, value: "HostValue", kind: ir.Type) -> ir.Name:
        """The parameter through which the launcher supplies the value."""


@dataclass(frozen=True)
class HostValue:
    """A closure variable or global that only the running program knows. Its use shows what it is."""

    path: str
    node: cst.BaseExpression
    home: Capturer
    text: str  # how the launcher reaches it

    def extended(self, suffix: str) -> "HostValue":
        """An attribute or an item of it."""
        return HostValue(self.path + suffix, self.node, self.home, self.text + suffix)

    def captured(self, kind: ir.Type) -> ir.Name:
        return self.home.capture(self, kind)


class Member:
    """The plain value of a member of a library's enumeration. Several may have one value, so it keeps its name."""

    name: str
    host_code: str = ""  # only for a member that a launcher can pass


@dataclass(frozen=True)
class Unusable:
    reason: str = ""  # empty when the cause has been reported already
    split: cst.If | None = None  # an `if` after which the variable has no single type
    parts: frozenset[tuple[str, str]] = frozenset()  # of a record, which variables of their own would have kept


Value: TypeAlias = (
    "ir.Expr | tuple[Value, ...] | Symbol | Definition | Closure | HostValue | Method | Extents | DialectValue"
    " | Unusable"
)

_DESCRIPTIONS: dict[type, str] = {
    ir.Tile: "a tile",
    ir.Array: "an array",
    ir.ArrayList: "a list of arrays",
    ir.Number: "a constant",
    ir.DType: "a dtype",
    tuple: "a tuple",
    Definition: "a function",
    Closure: "a function",
}


def describe(value: Value) -> str:
    if isinstance(value, Symbol | HostValue):
        return f"`{value.path}`"
    if isinstance(value, Record):
        return value.title
    kind = value.type if isinstance(value, ir.Expr) else value
    return _DESCRIPTIONS.get(type(kind), "this value")


def has_type(value: Value, *kinds: type) -> bool:
    """Whether it is an IR expression of one of these kinds of type."""
    return isinstance(value, ir.Expr) and isinstance(value.type, kinds)


def definition_of(function: Definition | Closure) -> Definition:
    return function.definition if isinstance(function, Closure) else function
