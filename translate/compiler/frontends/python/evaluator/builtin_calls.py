"""Assertions, and those of Python's functions that need no rule of a dialect's. A dialect lists the ones it allows."""

from typing import Any

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import constants
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import (
    as_constant,
    as_items,
    as_literal,
    as_operand,
    as_tile,
    wrong_kind,
)
from translate.compiler.frontends.python.evaluator.values import Extents, Value
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir


def _is_text(value: Value) -> bool:
    return isinstance(value, ir.Const) and isinstance(value.value, str)


def print_(*args: Any, sep: Any = " ", end: Any = "\n") -> Value:
    parts: list[Any] = [part for arg in args for part in as_items(arg)]
    text = " ".join(part.value for part in parts if _is_text(part)).strip()
    text = text.encode("ascii", "replace").decode().replace("%", "")
    tiles = [as_tile(part) for part in parts if not _is_text(part)]
    return build.op("print", (static.const(text), *tiles), ir.Static())


def _message(message: Any) -> tuple[ir.Expr, ...]:
    if isinstance(message, tuple):  # an f-string
        return (static.const("...".join(part.value for part in message if _is_text(part))),)
    return (message,) if _is_text(message) else ()


def assert_(cond: Value, /, message: Any = None) -> ir.Op:
    test = build.cast(as_tile(cond), dtypes.BOOL)
    return build.op("assert", (test, *_message(message)), ir.Static())


def static_assert(condition: Value, message: Any = None, /) -> ir.Expr:
    return build.op("static_assert", (as_constant(condition), *_message(message)), ir.Static())


def requirement(condition: ir.Expr, message: str) -> ir.Stmt:
    """A statement that fails to compile unless a compile-time condition holds. The source has no such statement."""
    return ir.Evaluate(
        build.op("static_assert", (as_constant(condition), static.const(message)), ir.Static(), implicit=True)
    )


def _length(value: Value, /) -> Value:
    if isinstance(value, tuple):
        return static.const(len(value))
    if isinstance(value, Extents):
        return build.op("rank", (value.array,), ir.Number("int"))
    if isinstance(value, ir.Expr):
        if isinstance(value.type, ir.ArrayList):
            return build.op("list_length", (value,), ir.Tile(dtypes.INT32))
        if isinstance(value.type, ir.Tuple) or value.type == ir.Number("any"):
            return build.op("length", (value,), ir.Number("int"))
    raise wrong_kind(value, "list", "a tuple or a list of arrays")


def _conversion(kind: str, dtype: ir.Expr) -> Handler:
    def handler(value: Value, /) -> Value:
        if isinstance(value, ir.Const):
            return _on_literals(f"builtins.{kind}")(value)
        number = as_operand(value)
        if not static.is_static(number):
            return build.cast(number, dtype)
        if kind == "bool":
            return build.elementwise("ne", number, static.ZERO)
        return build.op(f"to_{kind}", (number,), ir.Number(kind))

    return handler


def _on_literals(path: str) -> Handler:
    def handler(*args: Value) -> Value:
        try:
            return static.const(constants.call(path, [as_literal(arg) for arg in args]))
        except constants.Unknown:
            raise Unsupported(f"`{path}` cannot be called in a kernel", "T104") from None

    return handler


FUNCTIONS: dict[str, Handler] = {
    "builtins.print": print_,
    "builtins.len": _length,
    "builtins.tuple": lambda value, /: value,
    "builtins.int": _conversion("int", dtypes.INT32),
    "builtins.float": _conversion("float", dtypes.FLOAT32),
    "builtins.bool": _conversion("bool", dtypes.BOOL),
    **{f"math.{name}": _on_literals(f"math.{name}") for name in ("log", "log2", "sqrt", "exp", "ceil", "floor")},
}
