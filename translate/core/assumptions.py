"""What `--assume` says of a user's calls: that their floats are finite, or conditions on their sizes.

A condition is read as integer arithmetic, and is never run as Python.
"""

import ast
import contextlib
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

FINITE = "finite"
Sizes = Mapping[str, int | tuple[int, ...]]  # integers by their names, and shapes as `x.shape`
_LONGEST_TEXT = 200
_MOST_BITS = 64
_MOST_GROWTH = 1024
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, choices: item in choices,
}
_OTHER_NODES = (ast.Name, ast.Attribute, ast.Subscript, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare)


class NoValue(Exception):
    """An expression is not about these sizes. Its argument is the part that has no value."""


def is_readable(text: str) -> bool:
    try:
        tree = _parsed(text)
    except (SyntaxError, ValueError):
        return False
    is_condition = isinstance(tree, ast.Compare | ast.BoolOp | ast.UnaryOp)
    return text == FINITE or (is_condition and all(map(_is_allowed, ast.walk(tree))))


def _parsed(text: str) -> ast.expr:
    if len(text) > _LONGEST_TEXT or not text.isprintable():
        raise ValueError(text)
    return ast.parse(text.strip(), mode="eval").body


def _is_allowed(node: ast.AST) -> bool:
    match node:
        case ast.Constant(value):
            return type(value) is int
        case ast.Call(ast.Name("len") | ast.Attribute(attr="size" | "numel"), _, []):
            return True
    return isinstance(node, (*_OTHER_NODES, *_OPERATORS, ast.boolop, ast.Load))


def value_of(node: ast.expr, sizes: Sizes) -> Any:
    try:
        return _value_of(node, sizes)
    except (LookupError, TypeError, ArithmeticError):
        raise NoValue(ast.unparse(node)) from None


def _value_of(node: ast.expr, sizes: Sizes) -> Any:
    def of(part: ast.expr) -> Any:
        return value_of(part, sizes)

    def shape(tensor: ast.expr) -> Any:
        return of(ast.Attribute(tensor, "shape"))

    match node:
        case ast.Constant(int(number)):
            return number
        case ast.Name() | ast.Attribute():
            return sizes[ast.unparse(node)]
        case ast.Tuple(items):
            return tuple(map(of, items))
        case ast.Subscript(whole, ast.Slice(lower, upper, step)):
            return of(whole)[slice(*(part and of(part) for part in (lower, upper, step)))]
        case ast.Subscript(whole, index):
            return of(whole)[of(index)]
        case ast.Call(ast.Name("len"), [tensor]):
            return shape(tensor)[0]
        case ast.Call(ast.Attribute(tensor, "numel"), []):
            return math.prod(shape(tensor))
        case ast.Call(ast.Attribute(tensor, "size"), axes):
            return shape(tensor)[of(axes[0])] if axes else shape(tensor)
        case ast.UnaryOp(op, operand):
            return _OPERATORS[type(op)](of(operand))
        case ast.BinOp(left, op, right):
            a, b = operator.index(of(left)), operator.index(of(right))
            if isinstance(op, ast.Pow) and not (0 <= b <= _MOST_BITS and a.bit_length() <= _MOST_BITS):
                raise OverflowError
            return _OPERATORS[type(op)](a, b)
        case ast.BoolOp(op, parts):
            return (all if isinstance(op, ast.And) else any)(map(of, parts))
        case ast.Compare(first, ops, rest):
            values = [of(first), *map(of, rest)]
            return all(_OPERATORS[type(op)](a, b) for op, a, b in zip(ops, values, values[1:], strict=False))
    raise TypeError


@dataclass(frozen=True)
class Assumptions:
    texts: Sequence[str] = ()

    @property
    def is_finite(self) -> bool:
        return FINITE in self.texts

    @property
    def conditions(self) -> list[str]:
        return [text for text in self.texts if text != FINITE]

    def answers(self, sizes: Sizes) -> dict[str, bool]:
        """Whether each condition holds. One that names something else is left out, as being about another kernel."""
        found = {}
        for text in self.conditions:
            with contextlib.suppress(NoValue):
                found[text] = bool(value_of(_parsed(text), sizes))
        return found

    def allow(self, sizes: Sizes) -> bool:
        return all(self.answers(sizes).values())

    def names(self) -> set[str]:
        nodes = (node for text in self.conditions for node in ast.walk(_parsed(text)))
        return {node.id for node in nodes if isinstance(node, ast.Name)}

    def grown_to_fit(self, sizes: Sizes) -> Sizes:
        """For each condition that fails, one size grows by as little as makes it hold, if that can."""
        for text, holds in self.answers(sizes).items():
            if not holds:
                alone = Assumptions([text])
                sizes = next(filter(alone.allow, _grown(sizes, alone.names())), sizes)
        return sizes


def _grown(sizes: Sizes, names: set[str]) -> Iterator[Sizes]:
    named = {name: value for name, value in sizes.items() if name.partition(".")[0] in names}
    for growth in range(1, _MOST_GROWTH):
        for name, value in named.items():
            if isinstance(value, int):
                yield {**sizes, name: value + growth}
                continue
            for axis, size in enumerate(value):
                yield {**sizes, name: (*value[:axis], size + growth, *value[axis + 1 :])}
