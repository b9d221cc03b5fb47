"""Compile-time expressions: making, folding and comparing them."""

import ctypes
import math
import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.ir.ops import is_compile_time

LEAST_NORMAL = 2.0**-126  # of float32


def to_float32(number: Any) -> Any:
    """Rounds a float, and leaves an integer as it is."""
    return ctypes.c_float(number).value if isinstance(number, float) else number


COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
FOLDERS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*COMPARISONS, "add", "sub", "mul", "truediv", "floordiv", "mod")},
    **{name: getattr(operator, name) for name in ("pow", "xor", "lshift", "rshift", "neg", "abs", "invert")},
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "min": min,
    "max": max,
    "cdiv": lambda a, b: -(-a // b),
    "positive_cdiv": lambda a, b: -(-a // b),
    "logical_and": lambda a, b: a and b,
    "logical_or": lambda a, b: a or b,
    "is_none": lambda a: a is None,
    "to_float32": to_float32,
    "next_power_of_2": lambda n: 1 << (operator.index(n) - 1).bit_length() if n > 0 else 0,
}
_MAX_FOLDED_BITS = 1024


def const(value: Any) -> ir.Const:
    if isinstance(value, bool | int | float):
        return ir.Const(math.nan if value != value else value, ir.Number(type(value).__name__))
    return ir.Const(value, ir.Static())


TRUE = const(True)
FALSE = const(False)
ZERO = const(0)
ONE = const(1)
NONE = const(None)


def is_static(value: ir.Expr | ir.Type) -> bool:
    return is_compile_time(value.type if isinstance(value, ir.Expr) else value)


def pack(items: Iterable[ir.Expr]) -> ir.Op:
    items = tuple(items)
    return ir.Op("tuple", items, ir.Tuple(tuple(item.type for item in items)))


def resolve(expr: ir.Expr) -> ir.Expr:
    """The expression in terms of parameters alone: named constants are replaced, and literals folded."""
    if isinstance(expr, ir.Const):
        return expr
    return walk.rewrite(expr, _resolve_node)


def _resolve_node(node: Any) -> Any:
    if isinstance(node, ir.Name):
        return node.definition or node
    return fold(node)


def fold(node: Any) -> Any:
    if not isinstance(node, ir.Op) or not is_static(node):
        return node
    if node.name == "select" and isinstance(node.args[0], ir.Const):
        return node.args[1] if node.args[0].value else node.args[2]
    values = [arg.value for arg in node.args if isinstance(arg, ir.Const)]
    if node.name not in FOLDERS or len(values) < len(node.args):
        return node
    try:
        if node.name in ("pow", "lshift") and abs(values[1]) > _MAX_FOLDED_BITS:
            return node
        return const(FOLDERS[node.name](*values))
    except (ArithmeticError, TypeError, ValueError):
        return node  # the source's compiler reports it, if the line is ever reached


def literal(expr: ir.Expr) -> Any:
    """The value, where it is known without any argument; otherwise None."""
    resolved = resolve(expr) if is_static(expr) else expr
    return resolved.value if isinstance(resolved, ir.Const) else None


def same(a: ir.Expr, b: ir.Expr) -> bool:
    return a == b or resolve(a) == resolve(b)


def same_shape(a: tuple[ir.Expr, ...], b: tuple[ir.Expr, ...]) -> bool:
    return len(a) == len(b) and all(same(x, y) for x, y in zip(a, b, strict=True))


def is_one(size: ir.Expr) -> bool:
    return size == ONE


def squeezed(shape: tuple[ir.Expr, ...]) -> tuple[ir.Expr, ...]:
    return tuple(size for size in shape if not is_one(size))


def integer(name: str, *args: ir.Expr) -> ir.Expr:
    """Arithmetic on sizes."""
    if name in ("mul", "floordiv") and is_one(args[1]):
        return args[0]
    if name == "mul" and is_one(args[0]):
        return args[1]
    if name == "floordiv" and same(*args):
        return ONE
    return fold(ir.Op(name, args, ir.Number("bool" if name in COMPARISONS else "int")))


def product(sizes: Iterable[ir.Expr]) -> ir.Expr:
    start: ir.Expr = ONE
    return reduce(lambda a, b: integer("mul", a, b), sizes, start)


def choose(condition: ir.Expr, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """`a if condition else b`, in a form that stays valid outside the scope of either."""
    a = resolve(a)
    b = resolve(b)
    if a == b:
        return a
    kind = a.type if type(a.type) is type(b.type) else ir.Static()
    if isinstance(kind, ir.Number) and a.type != b.type:
        kind = ir.Number("any")
    return fold(ir.Op("select", (resolve(condition), a, b), kind))
