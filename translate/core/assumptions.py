"""What `--assume` says of a user's calls: that their floats are finite, their arrays' layout, or conditions on sizes.

A condition is read as integer arithmetic, and is never run as Python.
"""

import ast
import contextlib
import math
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

FINITE = "finite"
CONTIGUOUS = "contiguous"  # row-major and packed
ALIGNED = "aligned"  # an array and each of its rows start on 16 bytes
WORDS = (FINITE, CONTIGUOUS, ALIGNED)
ALIGNMENT = 16
KEEP_SHAPE = ("contiguous", "clone", "detach", "to", "cuda", "float", "half", "bfloat16")  # methods of a tensor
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
        tree = parsed(text)
    except (SyntaxError, ValueError):
        return False
    is_condition = isinstance(tree, ast.Compare | ast.BoolOp | ast.UnaryOp)
    return text in WORDS or (is_condition and all(map(_is_allowed, ast.walk(tree))))


def parsed(text: str) -> ast.expr:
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
    def is_contiguous(self) -> bool:
        return CONTIGUOUS in self.texts

    @property
    def is_aligned(self) -> bool:
        return ALIGNED in self.texts

    @property
    def layouts(self) -> tuple[str, ...]:
        return tuple(word for word in (CONTIGUOUS, ALIGNED) if word in self.texts)

    def broken_by_layout(self, shape: Sequence[int], strides: Sequence[int], itemsize: int, start: int = 0) -> str:
        """The word that an array contradicts, if there is one. It `start`s so many bytes after an aligned address."""
        axes = [axis for axis, size in enumerate(shape) if size > 1]
        is_packed = 0 in shape or all(strides[axis] == math.prod(shape[axis + 1 :]) for axis in axes)
        if self.is_contiguous and not is_packed:
            return CONTIGUOUS
        starts = [start, *(strides[axis] * itemsize for axis in axes if axis < len(shape) - 1)]
        return ALIGNED if self.is_aligned and any(each % ALIGNMENT for each in starts) else ""

    @property
    def conditions(self) -> list[str]:
        return [text for text in self.texts if text not in WORDS]

    def answers(self, sizes: Sizes) -> dict[str, bool]:
        """Whether each condition holds. One that names something else is left out, as being about another kernel."""
        found = {}
        for text in self.conditions:
            with contextlib.suppress(NoValue):
                found[text] = bool(value_of(parsed(text), sizes))
        return found

    def allow(self, sizes: Sizes) -> bool:
        return all(self.answers(sizes).values())

    def names(self) -> set[str]:
        nodes = (node for text in self.conditions for node in ast.walk(parsed(text)))
        return {node.id for node in nodes if isinstance(node, ast.Name)}

    def grown_to_fit(self, sizes: Sizes, tiles: Collection[str] = ()) -> Sizes:
        """For each condition that fails, one size changes by as little as makes it hold, if that can.

        It grows if that will do. The sizes of `tiles` change last, and only to powers of two.
        """
        for text, holds in self.answers(sizes).items():
            if not holds:
                alone = Assumptions([text])
                sizes = next(filter(alone.allow, _changed(sizes, alone.names(), tiles)), sizes)
        return sizes

    def breaches(self, sizes: Sizes) -> Iterator[tuple[str, Sizes]]:
        """Each condition that holds, with sizes close to these that break it."""
        for text, holds in self.answers(sizes).items():
            alone = Assumptions([text])
            if holds and (other := next(filterfalse(alone.allow, _changed(sizes, alone.names(), ())), None)):
                yield text, other


def _changed(sizes: Sizes, names: set[str], tiles: Collection[str]) -> Iterator[Sizes]:
    named = {name: value for name, value in sizes.items() if name.partition(".")[0] in names}
    for growth in (*range(1, _MOST_GROWTH), *range(-1, -_MOST_GROWTH, -1)):
        for name, value in named.items():
            if isinstance(value, tuple):
                axes = (axis for axis, size in enumerate(value) if size + growth > 0)
                yield from ({**sizes, name: (*value[:at], value[at] + growth, *value[at + 1 :])} for at in axes)
            elif name not in tiles and (growth > 0 or value + growth > 0):
                yield {**sizes, name: value + growth}
    for name in sorted(named.keys() & tiles):
        yield from ({**sizes, name: 2**bits} for bits in range(_MOST_GROWTH.bit_length()))
