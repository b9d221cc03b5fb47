"""Works out the value of a module-level constant, where plain arithmetic gives it."""

import ast
import math
from collections.abc import Callable
from typing import Any

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python import texts
from translate.compiler.frontends.python.names import Computed, Definition, Meaning, Resolver, Symbol
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static
from translate.core import limits

OPERATORS: dict[type, str] = {
    cst.Add: "add",
    cst.Subtract: "sub",
    cst.Multiply: "mul",
    cst.Divide: "truediv",
    cst.FloorDivide: "floordiv",
    cst.Modulo: "mod",
    cst.Power: "pow",
    cst.BitAnd: "and",
    cst.BitOr: "or",
    cst.BitXor: "xor",
    cst.LeftShift: "lshift",
    cst.RightShift: "rshift",
    cst.Minus: "neg",
    cst.BitInvert: "invert",
    cst.Not: "not",
    cst.LessThan: "lt",
    cst.LessThanEqual: "le",
    cst.GreaterThan: "gt",
    cst.GreaterThanEqual: "ge",
    cst.Equal: "eq",
    cst.NotEqual: "ne",
}
KEYWORDS = {"True": True, "False": False, "None": None}
LIBRARY_NUMBERS = {
    f"{module}.{name}": getattr(math, name)
    for module in ("math", "numpy", "torch")
    for name in ("inf", "nan", "pi", "e")
}
_FUNCTIONS: dict[str, Any] = {
    **{f"math.{name}": getattr(math, name) for name in ("log", "log2", "log10", "sqrt", "exp", "ceil", "floor")},
    **{f"builtins.{function.__name__}": function for function in (float, int, bool, min, max, abs)},
}
_MAX_DEPTH = 64


class Unknown(Exception):
    """Only running the host code would tell."""


def value_of(resolver: Resolver, meaning: Meaning, depth: int = 0) -> Any:
    """A number, a string, None, a `Symbol` or a tuple of them."""
    if isinstance(meaning, Symbol):
        return LIBRARY_NUMBERS.get(meaning.path, meaning)
    if not isinstance(meaning, Computed) or depth > _MAX_DEPTH:
        raise Unknown
    try:
        return _evaluate(resolver, meaning.source, meaning.node, depth + 1)
    except Unknown:
        return _text(resolver, meaning)


def _text(resolver: Resolver, meaning: Computed) -> str:
    """A string that takes more than a literal."""
    source = meaning.source
    scope = source.scope(source.module)

    def outer(name: str) -> Any:
        found = resolver.meaning(source, cst.Name(name), scope)
        if found == Symbol(f"builtins.{name}"):
            return None
        if isinstance(found, Definition) and found.source is source and isinstance(found.node, cst.FunctionDef):
            return ast.parse(source.module.code_for_node(found.node)).body[0]
        if not isinstance(found, Computed):
            raise Unknown
        return _evaluate(resolver, found.source, found.node, _MAX_DEPTH + 1)  # so it can name no other constant

    if source.scope(meaning.node) is not scope:
        raise Unknown
    try:
        return texts.text_of(source.module.code_for_node(meaning.node), outer)
    except texts.NotPlain:
        raise Unknown from None


def from_python(value: Any, library_value: Callable[[Symbol], Any] = lambda symbol: symbol) -> Any:
    """What `value_of` gives, as device code sees it. `library_value` reads a symbol, such as a dtype's."""
    if isinstance(value, tuple):
        return tuple(from_python(item, library_value) for item in value)
    return library_value(value) if isinstance(value, Symbol) else static.const(value)


def range_items(*bounds: int) -> tuple[ir.Expr, ...]:
    """The items of a `range` that is to be unrolled. One too many is enough for that to be refused."""
    if not all(isinstance(bound, int) for bound in bounds) or bounds[2:] == (0,):
        raise Unsupported("`range` takes whole numbers, and a step that is not 0", "T104")
    return tuple(map(static.const, range(*bounds)[: limits.LOOP_COPIES + 1]))


def call(path: str, args: list[Any]) -> Any:
    try:
        return _FUNCTIONS[path](*args)
    except (KeyError, ArithmeticError, TypeError, ValueError):
        raise Unknown from None


def _evaluate(resolver: Resolver, source: SourceFile, node: cst.BaseExpression, depth: int) -> Any:
    def inner(child: cst.BaseExpression) -> Any:
        return _evaluate(resolver, source, child, depth)

    match node:
        case cst.Integer() | cst.Float() | cst.SimpleString():
            return node.evaluated_value
        case cst.Name(value=keyword) if keyword in KEYWORDS:
            return KEYWORDS[keyword]
        case cst.Name() | cst.Attribute():
            return value_of(resolver, resolver.meaning(source, node), depth)
        case cst.Tuple() if not any(isinstance(element, cst.StarredElement) for element in node.elements):
            return tuple(inner(element.value) for element in node.elements)
        case cst.BinaryOperation() if type(node.operator) in OPERATORS:
            return _apply(OPERATORS[type(node.operator)], inner(node.left), inner(node.right))
        case cst.UnaryOperation() if type(node.operator) in OPERATORS:
            return _apply(OPERATORS[type(node.operator)], inner(node.expression))
        case cst.Call() if not any(arg.keyword or arg.star for arg in node.args):
            return call(resolver.symbol(source, node.func), [inner(arg.value) for arg in node.args])
    raise Unknown


def _apply(name: str, *values: Any) -> Any:
    if not all(isinstance(value, int | float) for value in values):
        raise Unknown
    result = static.fold(ir.Op(name, tuple(map(static.const, values)), ir.Number("any")))
    if not isinstance(result, ir.Const):
        raise Unknown
    return result.value
