"""Types, expressions, statements and functions.

Shapes and dtypes are themselves compile-time expressions, so one function serves every size and dtype.
Expressions compare by what they say: their types and positions take no part.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from translate.compiler.ir.conditions import Condition
from translate.core.diagnostics import Location


class Type:
    pass


@dataclass(frozen=True)
class Number(Type):
    """A compile-time number. It has no dtype, and takes that of the tile it meets."""

    kind: str  # bool, int, float, or any when only the caller knows


@dataclass(frozen=True)
class DType(Type):
    """A compile-time dtype. On a symbol, `choices` lists what it may stand for."""

    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Static(Type):
    """Any other compile-time value: None, a string, a function."""


@dataclass(frozen=True)
class Tile(Type):
    """A run-time value. A scalar has the shape ()."""

    dtype: Expr
    shape: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Array(Type):
    dtype: Expr
    roots: frozenset[str]  # the parameters whose memory it may view
    index_dtype: str = "int32"


@dataclass(frozen=True)
class ArrayList(Type):
    element: Array


@dataclass(frozen=True)
class Tuple(Type):
    items: tuple[Type, ...]


@dataclass(frozen=True)
class Handle(Type):
    """A run-time value that only lowered code has: a pointer, a descriptor, a tuple of extents."""


class Node:
    pass


class Expr(Node):
    type: Type


@dataclass(frozen=True)
class Const(Expr):
    value: Any
    type: Type


@dataclass(frozen=True)
class Name(Expr):
    id: str
    type: Type = field(compare=False)
    definition: Expr | None = field(default=None, compare=False)  # of a compile-time name, where it is known
    # The array that it counts elements of, if the source has a pointer here. Only assignments and parameters say so.
    offset_in: Expr | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Op(Expr):
    """An operation of rules/ops.toml."""

    name: str
    args: tuple[Expr, ...]
    type: Type = field(compare=False)
    options: tuple[tuple[str, Expr], ...] = ()

    def option(self, name: str, default: Any = None) -> Any:
        """A literal option's value, or a symbolic option's expression."""
        value = dict(self.options).get(name)
        if value is None:
            return default
        return value.value if isinstance(value, Const) else value


@dataclass(frozen=True)
class FunctionRef(Expr):
    name: str
    type: Type = field(default=Static(), compare=False)


@dataclass(frozen=True)
class Call(Expr):
    callee: Expr
    args: tuple[Expr, ...]
    type: Type = field(compare=False)
    targets: tuple[FunctionRef, ...] = ()  # what a callee that the host chooses may be


@dataclass(frozen=True)
class View(Node):
    """A box of elements. Box axis i runs along array axis order[i], from offsets[i], for shape[i] elements.

    The tile that is loaded or stored has the box's shape, give or take axes of size 1.
    A box that lies wholly outside the array is undefined, except along the axes of `may_miss`.
    """

    array: Expr
    order: tuple[int, ...]
    offsets: tuple[Expr, ...]
    shape: tuple[Expr, ...]
    checked: Expr
    aligned: bool = True  # every offset is a multiple of its extent
    non_negative: frozenset[int] = frozenset()  # the offsets that are proven so
    may_miss: frozenset[int] = frozenset()  # box axes along which it may start before the array, or past its end
    whole: frozenset[int] = frozenset()  # box axes along which it is proven not to hang over the end
    has_dense_rows: bool = False  # the array's last stride is 1


@dataclass(frozen=True)
class Gather(Node):
    """One element for each point of the broadcast indices. When checked, points outside the array are left out."""

    array: Expr
    indices: tuple[Expr, ...]
    mask: Expr | None
    checked: Expr
    flat: bool = False  # the one index counts elements from the array's start, whatever the strides
    non_negative: frozenset[int] = frozenset()  # the indices that are proven so
    inside: frozenset[int] = frozenset()  # those that are proven to lie within their axes
    has_dense_rows: bool = False  # the array's last stride is 1
    is_ragged: bool = False  # neighbours along its last axis mostly lie near each other, in a way that no compiler sees


Access = View | Gather


@dataclass(frozen=True)
class Load(Expr):
    access: Access
    padding: Expr | None  # None: the source leaves it open, and it reads as zero
    type: Type = field(compare=False)


@dataclass(frozen=True)
class Atomic(Expr):
    name: str  # add, max, min, and, or, xor, xchg or cas; or an ordered load or store, of a box
    access: Access
    values: tuple[Expr, ...]
    order: str  # relaxed, acquire, release or acq_rel
    scope: str  # block, device or sys
    type: Type = field(compare=False)


@dataclass(frozen=True, kw_only=True)
class Stmt(Node):
    location: Location | None = field(default=None, compare=False)
    comment: str = ""  # at the end of its line


Block = tuple[Stmt, ...]


@dataclass(frozen=True)
class Comment(Stmt):
    text: str  # empty for a blank line


@dataclass(frozen=True)
class Assign(Stmt):
    target: Expr  # a name, or a tuple of them
    value: Expr
    augmented: bool = False  # written as `x += y`


@dataclass(frozen=True)
class Evaluate(Stmt):
    value: Expr


@dataclass(frozen=True)
class Store(Stmt):
    access: Access
    value: Expr


@dataclass(frozen=True)
class If(Stmt):
    condition: Expr
    then: Block
    otherwise: Block = ()


@dataclass(frozen=True)
class For(Stmt):
    """Counts upwards. A compile-time counter means that the loop is unrolled."""

    counter: Name
    start: Expr
    stop: Expr
    step: Expr
    body: Block
    stages: Expr | None = None  # how many iterations' loads to keep in flight
    is_flattened: bool = False  # whether the loop inside it may fetch ahead into this one's next iteration


@dataclass(frozen=True)
class While(Stmt):
    condition: Expr
    body: Block


@dataclass(frozen=True)
class Break(Stmt):
    pass


@dataclass(frozen=True)
class Continue(Stmt):
    pass


@dataclass(frozen=True)
class Return(Stmt):
    value: Expr | None = None


@dataclass(frozen=True)
class Parameter:
    name: Name
    comment: str = ""
    default: Expr | None = None
    captured: str = ""  # the host expression that supplies it, when the caller does not
    parts: tuple[Name, ...] = ()  # what follows it once it is expanded, such as an array's shape and strides
    is_count: bool = False  # it is a size or a number of things, which the host never lets be negative
    is_contiguous: bool = False  # the launch function checks these two of a kernel's array, or list of arrays
    is_aligned: bool = False
    may_alias: bool = False  # callers may pass memory that another array of the kernel's reaches too
    taken_through: str = ""  # a function of support/shared/narrow.py, which the launch function applies to the array
    known_as: str = ""  # in the kernel's conditions and to its callers, whatever it is renamed to
    computed: str = ""  # host code by which the launch function works it out from its own parameters, as they are known
    # A word for each axis of an array, or its size in digits, or "". The host gives axes of one word the same size.
    sizes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Descriptor:
    """A bulk-copy descriptor that the launcher builds where the array allows one."""

    name: str
    array: str
    block: tuple[Expr, ...]
    unless: tuple[Expr, ...] = ()  # the flags that rule it out
    layout: tuple[Expr, ...] = ()  # of a matrix within the array's memory: its offset, two sizes and two strides


@dataclass(frozen=True)
class Launch:
    """What a kernel's launcher has to know."""

    arrays: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    updates: tuple[str, ...] = ()  # those of them that it also reads
    tile: Expr | None = None  # how many elements a block holds in registers
    dot: bool = False
    rows: Expr | None = None  # the tile size along which a block may be split among several
    descriptors: tuple[Descriptor, ...] = ()
    unspecialised: tuple[str, ...] = ()  # parameters that only tuning reads, so that no code is compiled for them
    checks: bool = False  # it has run-time assertions
    untimed: bool = False  # a timed run would show or never end: it prints, or waits for something outside itself
    fits: bool = False  # its tiles were chosen to fit one block
    tuned: tuple[tuple[str, tuple[int, ...]], ...] = ()  # settings of its own to time, each with its values
    hints: tuple[tuple[str, Expr], ...] = ()  # the source's `threads`, `stages` and `swizzle`, in terms of parameters


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[Parameter, ...]
    body: Block
    location: Location = field(compare=False)
    origin: str  # identifies the source function; a helper has one variant for each way that it is called
    docstring: str = ""
    comment: str = ""
    launch: Launch | None = None  # kernels have one
    indices_fit: bool = False  # the host guards its sizes, so only int32 and int64 ops marked `wrapping` can overflow
    conditions: tuple[Condition, ...] = ()  # on a kernel's sizes, which its launch function checks


@dataclass(frozen=True)
class Program:
    functions: tuple[Function, ...]  # a helper comes before its callers

    @property
    def kernels(self) -> list[Function]:
        return [function for function in self.functions if function.launch]

    @property
    def takes_pointers(self) -> bool:
        """Whether its arrays are bare memory, whose accesses only the program's own barriers keep in order."""
        return any(parameter.may_alias for kernel in self.kernels for parameter in kernel.parameters)

    def function(self, name: str) -> Function:
        return next(function for function in self.functions if function.name == name)
