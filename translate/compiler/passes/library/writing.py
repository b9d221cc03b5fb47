"""Writes helper functions in the IR."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.core.diagnostics import Location


def apply(name: str, *operands: ir.Expr | float, **options: Any) -> ir.Expr:
    """An elementwise op, which also takes Python's numbers."""
    args = (each if isinstance(each, ir.Expr) else static.const(each) for each in operands)
    return static.fold(build.elementwise(name, *args, **options))


def scalar(number: float, dtype: str) -> ir.Expr:
    return build.full((), static.const(number), dtypes.named(dtype))


def cast(value: ir.Expr, dtype: str, **options: Any) -> ir.Expr:
    return build.cast(value, dtypes.named(dtype), **options)


def bitcast(value: ir.Expr, dtype: str) -> ir.Expr:
    if dtypes.always(dtypes.of(value), dtype):
        return value
    return build.op("bitcast", (value, dtypes.named(dtype)), ir.Tile(dtypes.named(dtype), build.shape_of(value)))


@dataclass
class Helpers:
    """Where a pass puts the functions that it writes. Those that come out the same are merged when they are named."""

    functions: list[ir.Function]
    location: Location
    unrolls: bool

    def begin(self, name: str, docstring: str = "") -> "Helper":
        return Helper(self, name, docstring)


class Helper:
    """One function, for one call."""

    def __init__(self, helpers: Helpers, name: str, docstring: str) -> None:
        self._helpers = helpers
        self._name = name
        self._docstring = docstring and f'"""{docstring}"""'
        self._parameters: list[ir.Parameter] = []
        self._arguments: list[ir.Expr] = []
        self._symbols: dict[ir.Expr, ir.Expr] = {}  # for each of the caller's sizes and dtypes
        self._body: list[ir.Stmt] = []

    def parameter(self, name: str, argument: ir.Expr) -> ir.Name:
        """Its sizes and its dtype are said in terms of the parameters."""
        parameter = ir.Name(name, argument.type)
        if isinstance(argument.type, ir.Tile):
            choices = tuple(each for each in dtypes.ALL if dtypes.may_be(argument.type.dtype, each))
            dtype = self._symbol(argument.type.dtype, dtypes.symbol(parameter, choices))
            sizes = build.op("attribute", (parameter,), ir.Static(), attribute="shape")
            shape = tuple(
                size if static.is_one(size) else self._symbol(size, build.item(sizes, axis, ir.Number("int")))
                for axis, size in enumerate(argument.type.shape)
            )
            parameter = ir.Name(name, ir.Tile(dtype, shape))
        self._parameters.append(ir.Parameter(parameter))
        self._arguments.append(argument)
        return parameter

    def _symbol(self, actual: ir.Expr, symbol: ir.Expr) -> ir.Expr:
        return self._symbols.setdefault(static.resolve(actual), symbol)

    def emit(self, statement: ir.Stmt) -> None:
        self._body.append(statement)

    def let(self, name: str, value: ir.Expr) -> ir.Name:
        variable = ir.Name(name, value.type)
        self.emit(ir.Assign(variable, value, location=self._helpers.location))
        return variable

    def constant(self, name: str, value: ir.Expr) -> ir.Name:
        variable = ir.Name(name, value.type, static.resolve(value))
        self.emit(ir.Assign(variable, value, location=self._helpers.location))
        return variable

    def unpack(self, names: str, value: ir.Expr) -> list[ir.Name]:
        """`names` are parted by spaces."""
        assert isinstance(value.type, ir.Tuple)
        variables = [ir.Name(name, kind) for name, kind in zip(names.split(), value.type.items, strict=True)]
        self.emit(ir.Assign(static.pack(variables), value, location=self._helpers.location))
        return variables

    @contextmanager
    def loop(self, name: str, start: ir.Expr, stop: ir.Expr, is_unrolled: bool = False) -> Iterator[ir.Name]:
        counter = ir.Name(name, ir.Number("int") if is_unrolled else ir.Tile(dtypes.INT32))
        outer, self._body = self._body, []
        yield counter
        self._body = [*outer, ir.For(counter, start, stop, static.ONE, tuple(self._body))]

    def finish(self, result: ir.Expr) -> ir.FunctionRef:
        functions = self._helpers.functions
        name = f"{self._name}#library{len(functions)}"
        body = (*self._body, ir.Return(result))
        origin = f"library {self._name}"
        functions.append(
            ir.Function(name, tuple(self._parameters), body, self._helpers.location, origin, self._docstring)
        )
        return ir.FunctionRef(name)

    def call(self, result: ir.Expr, kind: ir.Type) -> ir.Expr:
        """Ends the function. `kind` is its result's type, in the caller's terms."""
        return ir.Call(self.finish(result), tuple(self._arguments), kind)
