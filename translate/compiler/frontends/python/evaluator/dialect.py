"""All that the evaluator has to be told about a language."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import libcst as cst

from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.python.names import Resolver, Symbol
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir import nodes as ir

# Reads one library call. It has the signature of the function that it reads, and gives a value or a store.
Handler: TypeAlias = Callable[..., Any]
# Turns a user's function into one that combines scalars of these dtypes, for a custom reduction or scan.
Combiner: TypeAlias = Callable[[Value, list[ir.Expr]], ir.Expr]


class RepeatsOperands:
    """Wraps a handler whose result has an operand more than once. It gets its operands in variables."""

    def __init__(self, handler: Handler) -> None:
        self.__wrapped__ = handler

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*args, **keywords)


class Caller(NamedTuple):
    """What a handler may ask of the function that it is called in."""

    combiner: Combiner
    capture: Callable[[ir.Parameter], ir.Name]  # adds a parameter that the launcher fills in
    require: Callable[[ir.Expr, str], None]  # makes it fail to compile unless a compile-time condition holds


class LibraryFunction(NamedTuple):
    name: str  # for messages
    handler: Handler


@dataclass(frozen=True)
class LoopForm:
    """What a `for` runs over."""

    iterable: cst.BaseExpression  # without any call that only marks the loop
    bounds: Sequence[cst.BaseExpression] | None = None  # as `range` takes them; None for a compile-time sequence
    is_unrolled: bool = False  # the counter is a compile-time number
    may_count_down: bool = False  # by a step that is a negative constant
    stages: cst.BaseExpression | None = None  # how many iterations' loads to keep in flight


class Dialect(ABC):
    """A method raises `Unsupported` at what it cannot translate, and the evaluator adds the position."""

    support: Mapping[str, Handler] = MappingProxyType({})  # what the helpers of our own output mean
    hints: tuple[str, ...] = ()  # the keywords of library calls that the translation drops
    has_optional_arguments: bool = False  # any argument may be None, and `declare` gives the conditions
    optional_keywords: tuple[str, ...] = ()  # of library calls, whose handlers take `None if flag else tile`
    reads_alternatives: bool = False  # a function that its module defines in several ways is read in each
    checks_assertions: bool = True  # those of Python's `assert`
    constant_markers: tuple[str, ...] = ()  # the functions in which a module wraps a value for device code

    @abstractmethod
    def library_value(self, symbol: Symbol) -> Value:
        """The constant that a library's name stands for, such as a dtype. Otherwise the symbol itself."""

    @abstractmethod
    def library_function(self, symbol: Symbol, caller: Caller) -> LibraryFunction | None:
        """What reads a call of this name, Python's builtins included. None if device code cannot call it."""

    @abstractmethod
    def imports_toolkit(self, source: SourceFile) -> bool:
        """Whether a module needs the source's toolkit, so that a launcher had better not import it."""

    @abstractmethod
    def apply_operator(self, name: str, *operands: Value) -> Value:
        """An operator, by the name of its op in `rules/ops.toml`, or "matmul"."""

    @abstractmethod
    def logical_operand(self, value: Value) -> ir.Expr:
        """What `and` and `or` make of each side."""

    @abstractmethod
    def methods(self, owner: Value) -> Mapping[str, Handler]:
        """The methods of a value. Each takes the value first."""

    @abstractmethod
    def attribute(self, owner: Value, name: str) -> "Value | None":
        """An attribute that is no method. None if the value has no such attribute."""

    @abstractmethod
    def parameter_type(self, resolver: Resolver, kernel: cst.FunctionDef, parameter: cst.Param, use: str) -> ir.Type:
        """The type of a kernel's parameter.

        `use` is empty at first. If the body does not fit the answer, the kernel is read again with what the body uses
        the parameter as: "scalar", "dtype", "list" (of arrays) or "tuple" (of scalars).
        """

    def declare(self, kernel: cst.FunctionDef, parameter: ir.Parameter) -> tuple[dict[str, Value], list[ir.Parameter]]:
        """The variables that a kernel's parameter gives its body, and the parameters that those take."""
        return {parameter.name.id: parameter.name}, [parameter]

    def library_symbol(self, name: str) -> Symbol | None:
        """The toolkit's function that a host value of this name is taken for. The launcher checks that it is."""
        return None

    def as_read(self, node: cst.Name, value: Value, require: Callable[[ir.Expr, str], None]) -> Value:
        """What a variable's value stands for in this place. `require` takes what that counts on, and a message."""
        return value

    def as_variable(self, number: ir.Expr) -> ir.Expr:
        """What a compile-time number is once a plain assignment has bound it to a name."""
        return number

    def as_number(self, value: Value) -> Value:
        """The inverse of `as_variable`. Any other value stays as it is."""
        return value

    @abstractmethod
    def loop_form(self, iterable: cst.BaseExpression, callee: Callable[[cst.BaseExpression], str]) -> LoopForm:
        """`callee` gives the path of the library function that an expression calls, or an empty string."""
