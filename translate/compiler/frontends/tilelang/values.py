"""What a TileLang expression can evaluate to, and how each kind of operand is read from it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import libcst as cst

from translate.compiler.analysis.algebra import IndexPoly
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.names import Symbol
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir
from translate.core.diagnostics import Location
from translate.core.resources import rules

Shape = tuple[ir.Expr, ...]


@dataclass(eq=False)
class Host:
    """A value that host code has at the launch. It becomes a parameter once a use shows what it is."""

    text: str
    wish: str
    read: Callable[[Host, str], ir.Expr]  # as a "number" or a "dtype"
    kind: str = "any"  # of a number
    meaning: Value | None = None  # what it always equals
    candidates: tuple[Value, ...] = ()  # or else the values that it is one of
    is_dynamic: bool = False  # it may change from call to call
    is_wide: bool = False  # and is declared as int64
    is_given: bool = False  # a caller gives it, and no code of the file computes it


@dataclass(eq=False)
class Tensor:
    """A buffer in global memory."""

    array: ir.Name
    text: str  # in host code
    shape: Shape | None  # None where only the host knows
    stored_as: tuple[Tensor, Callable[[Shape], Shape]] | None = None  # under a layout, with the map of indices
    on_chip: Buffer | None = None  # the buffer that it stands in for, as scratch
    pairs: ir.Name | None = None  # its bytes, which the launch passes in its place, if its elements have 4 bits


@dataclass(frozen=True)
class Declared:
    """`T.Tensor(shape, dtype)`, or a new tensor that has no name yet."""

    shape: Value
    dtype: Value
    is_allocated: bool = False


@dataclass(frozen=True)
class Layout:
    shape: Value
    function: Value


@dataclass(frozen=True)
class Origin:
    """The box of a tensor that a buffer holds."""

    tensor: Tensor
    offsets: Shape
    axes: tuple[int, ...]  # the tensor's axis for each of the buffer's
    casts: Shape  # the dtypes that it went through


@dataclass(frozen=True)
class Piece:
    """Part of a buffer, with the variable that holds what was last written there."""

    offsets: Shape
    extents: Shape
    value: ir.Expr


@dataclass(frozen=True)
class Lane:
    """The counter of a loop, as a vector. It is one axis of every tile that is computed in the loop."""

    counter: ir.Name
    extent: ir.Expr
    size: ir.Expr  # more than the extent, where that is padded
    kind: str  # parallel; thread; vector, for a thread's own loop; position, along a buffer that is scattered into


@dataclass(frozen=True)
class Role:
    """A range of a block's threads."""

    first: ir.Expr
    end: ir.Expr
    mask_depth: int  # how many masks it takes to leave just these
    gaps: tuple[tuple[ir.Expr, ir.Expr], ...] = ()  # ranges within it that earlier branches took


@dataclass(frozen=True)
class Level:
    """A loop that counts from 0 by 1. With no counter it is a compile-time branch, and `extent` is its test."""

    counter: ir.Name | None
    extent: ir.Expr
    key: object


@dataclass(frozen=True, eq=False)
class Barrier:
    """An array of mbarriers, or one of them."""

    counts: Value  # of the arrivals that complete a phase: a number, or a list with one for each
    array: Barrier | None = None
    index: ir.Expr = static.ZERO


@dataclass(frozen=True)
class Signal:
    """An arrival at an mbarrier, or a wait for it."""

    array: Barrier
    place: tuple[ir.Expr, ir.Expr] | None  # the first index and the length of its ring
    nest: tuple[Level | None, ...]
    arrivals: ir.Expr | None  # None for a wait
    lag: int | None  # of a wait: 0 if it is for this turn's phase, and 1 if for the one before
    is_of_some: bool  # not all threads take it
    location: Location | None


@dataclass(frozen=True)
class Access:
    buffer: Tensor | Buffer
    indices: tuple[IndexPoly | None, ...]  # None for one that may change
    kind: str


@dataclass
class VectorLoop:
    """What a thread's own loop does, by the memory that it reaches."""

    key: object
    accesses: dict[object, list[Access]] = field(default_factory=dict)
    combiners: dict[object, list[str]] = field(default_factory=dict)  # the op of each write that only accumulates
    declared: set[object] = field(default_factory=set)


@dataclass(eq=False)
class Buffer:
    """A shared or fragment buffer, or a variable. It is one tile, without the axes of size 1."""

    key: object  # where it is made, which is the same in every reading of the kernel
    shape: Shape
    dtype: ir.Expr
    scope: str  # block, thread or variable
    is_shared: bool = False
    name: ir.Name | None = None
    memory: str = ""  # on Ascend, which of the chip's it lies in
    is_doubled: bool = False  # each of two vector cores has one,
    other_name: ir.Name | None = None  # and this is the tile of the core that is not running
    base: Buffer | None = None  # for a view, which has no variable of its own
    twins: list[Buffer] = field(default_factory=list)  # others that reuse its memory
    reduction: str = ""  # the op of a reducer
    initial: ir.Expr | None = None
    owners: tuple[Lane, ...] = ()  # of a thread's own: the lanes along which it differs,
    storage: Buffer | None = None  # and the buffer that has an axis for each of those
    mask_depth: int = 0  # how many masks were open where it was made
    was_written: bool = False
    is_seeded: bool = False  # it starts as a number that is not zero
    roles: set[Role | None] = field(default_factory=set)  # that use a fragment
    belongs_to_a_role: bool = False
    spoilt: Unsupported | None = None  # why it cannot be read now
    origin: Origin | None = None
    pieces: list[Piece] = field(default_factory=list)

    @property
    def axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.shape) if not static.is_one(size)]


@dataclass(frozen=True)
class Region:
    """A subscripted buffer. With no extent at all it is an element, or the corner of a box."""

    buffer: Tensor | Buffer
    starts: Shape
    extents: tuple[ir.Expr | None, ...]

    @property
    def is_element(self) -> bool:
        return all(extent is None for extent in self.extents)


@dataclass(frozen=True)
class Memory:
    """`buffer.data`."""

    buffer: Tensor | Buffer


@dataclass(frozen=True)
class Function:
    source: SourceFile
    node: cst.FunctionDef | cst.Lambda
    outer: Any  # the variables of the inlined function that made it, if one did
    text: str = ""  # in host code, if the launch can name it


@dataclass(frozen=True)
class Reference:
    """A macro's `T.Ref` parameter, which is assigned through."""

    region: Region


@dataclass(frozen=True)
class Loop:
    kind: str  # serial, vectorized, parallel or persistent
    bounds: tuple[tuple[ir.Expr, ir.Expr, ir.Expr], ...]  # start, stop and step
    stages: ir.Expr | None = None
    schedule: Shape = ()  # of a persistent loop: the blocks in a wave, this block's index, and the group size


@dataclass(frozen=True)
class Method:
    call: Callable[..., Any]


class Instance(ABC):
    """An object of one of TileLang's classes."""

    @abstractmethod
    def member(self, name: str) -> Value: ...


@dataclass(frozen=True)
class Either:
    """What the two sides of a compile-time branch give a name, where no one variable can hold both."""

    test: ir.Expr
    then: Value
    otherwise: Value


@dataclass(frozen=True)
class Unusable:
    """A variable whose value is not known. With no reason, that was reported already."""

    reason: Unsupported | None = None


Value: TypeAlias = Any  # an ir.Expr, a Symbol, a tuple of values, or one of the classes above


def overlaid(twin: Buffer) -> Unsupported:
    name = f"`{twin.name.id}`" if twin.name else "another buffer"
    return Unsupported(f"this reads the bytes of {name} as a dtype of another width")


def toolkit_name(path: str) -> str | None:
    """`T.copy` for that name in any dialect, `tilelang.jit` for the rest, and None for another library's."""
    for module, short in rules("tilelang")["namespaces"].items():
        if path == module or path.startswith(f"{module}."):
            return short + path.removeprefix(module)
    return None


def dtype_named(value: Value) -> str | None:
    """TileLang's own name, for a dtype written as a string or as an attribute."""
    text = value.value if isinstance(value, ir.Const) and isinstance(value.value, str) else ""
    if isinstance(value, Symbol):
        owner, _, text = (toolkit_name(value.path) or value.path).rpartition(".")
        if owner not in ("T", "torch"):
            return None
    is_dtype = text in rules("tilelang")["dtypes"] or text.startswith(tuple(rules("tilelang")["refused_dtypes"]))
    return text if is_dtype else None


def is_dtype(value: Value) -> bool:
    return bool(dtype_named(value)) or (isinstance(value, ir.Expr) and isinstance(value.type, ir.DType))


def as_dtype(value: Value) -> ir.Expr:
    if isinstance(value, Host):
        return value.read(value, "dtype")
    if name := dtype_named(value):
        if name not in rules("tilelang")["dtypes"]:
            raise Unsupported(f"the targets have no dtype like `{name}`", "T102")
        return dtypes.named(rules("tilelang")["dtypes"][name])
    if not is_dtype(value):
        raise Unsupported(f"a dtype is needed here, and this is {describe(value)}", "T104")
    return value


def as_number(value: Value) -> ir.Expr:
    """A number or a tile. Elements and variables have been read by now."""
    value = value.read(value, "number") if isinstance(value, Host) else value
    if not isinstance(value, ir.Expr) or not isinstance(value.type, ir.Number | ir.Tile):
        raise Unsupported(f"a number is needed here, and this is {describe(value)}")
    return value


def as_literal(value: Value, what: str) -> Any:
    value = meaning_of(value)
    if isinstance(value, ir.Expr):
        value = static.resolve(value)
    if not isinstance(value, ir.Const):
        raise Unsupported(f"{what} has to be written as a literal")
    return value.value


def meaning_of(value: Value) -> Value:
    while isinstance(value, Host) and value.meaning is not None:
        value = value.meaning
    return value


def as_sequence(value: Value) -> tuple[Value, ...]:
    if not isinstance(items := meaning_of(value), tuple):
        raise Unsupported("the length of this sequence cannot be told without running the file")
    return items


def is_number(value: Value) -> bool:
    """Whether it may be used as one. The host's own values get the benefit of the doubt."""
    value = meaning_of(value)
    return isinstance(value, Host) or (isinstance(value, ir.Expr) and isinstance(value.type, ir.Number | ir.Tile))


def describe(value: Value) -> str:
    match value:
        case Symbol():
            return f"`{toolkit_name(value.path) or value.path}`"
        case ir.Const():
            return repr(value.value)
        case ir.Expr() | Host():
            return "a dtype" if is_dtype(value) else "a number"
        case Region():
            return "part of a buffer"
    return f"a {type(value).__name__.lower()}"
