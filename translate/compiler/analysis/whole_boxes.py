"""Finds the axes along which the user's conditions keep a box from hanging over its array's end.

An aligned box that starts inside an array lies wholly inside, if its extent divides the array's size.
"""

import ast
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static, walk
from translate.compiler.ir.conditions import Condition, axis_of

Pair = tuple[ir.Expr, ir.Expr]
_INTEGER = ir.Number("int")
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floordiv", ast.Pow: "pow"}


def size_of(array: str, axis: int) -> ir.Expr:
    return ir.Op("shape", (ir.Name(array, ir.Static()), static.const(axis)), _INTEGER)


@dataclass
class _Facts:
    """Of the values that a kernel is given."""

    equal: list[Pair] = field(default_factory=list)
    multiples: list[Pair] = field(default_factory=list)  # each with its divisor

    def add(self, test: ast.expr, names: Mapping[str, str]) -> None:
        match test:
            case ast.BoolOp(ast.And(), parts):
                for part in parts:
                    self.add(part, names)
            case ast.Compare(ast.BinOp(a, ast.Mod(), b), [ast.Eq()], [ast.Constant(0)]) | ast.UnaryOp(
                ast.Not(), ast.BinOp(a, ast.Mod(), b)
            ):
                self.multiples += _pairs([a, b], names)
            case ast.Compare(first, ops, rest) if all(isinstance(op, ast.Eq) for op in ops):
                self.equal += _pairs([first, *rest], names)

    def without(self, names: set[str]) -> "_Facts":
        kept = ([pair for pair in pairs if not walk.names(pair) & names] for pairs in (self.equal, self.multiples))
        return _Facts(*kept)

    def equals(self, values: Iterable[ir.Expr]) -> set[ir.Expr]:
        return _closure(values, self._both_ways())

    def divisors(self, values: Iterable[ir.Expr]) -> set[ir.Expr]:
        return _closure(values, [*self._both_ways(), *self.multiples])

    def _both_ways(self) -> list[Pair]:
        return [*self.equal, *((b, a) for a, b in self.equal)]


def _closure(start: Iterable[ir.Expr], steps: list[Pair]) -> set[ir.Expr]:
    found = set(start)
    while more := {b for a, b in steps if a in found} - found:
        found |= more
    return found


def _pairs(nodes: Sequence[ast.expr], names: Mapping[str, str]) -> Iterator[Pair]:
    """Each value with the next, where both can be read."""
    return ((a, b) for a, b in itertools.pairwise(_value(node, names) for node in nodes) if a and b)


def _value(node: ast.expr, names: Mapping[str, str]) -> ir.Expr | None:
    if found := axis_of(node):
        return size_of(names[found[0]], found[1])
    match node:
        case ast.Constant(int(number)):
            return static.const(number)
        case ast.Name(name):
            return ir.Name(names[name], _INTEGER)
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            a, b = _value(left, names), _value(right, names)
            return a and b and static.integer(_ARITHMETIC[type(op)], a, b)
    return None


def _numbers(values: Iterable[ir.Expr]) -> list[int]:
    """The positive literals among them."""
    return [each.value for each in values if isinstance(each, ir.Const) and type(each.value) is int and each.value > 0]


def mark_whole_boxes(
    kernel: ir.Function,
    conditions: Sequence[Condition],
    names: Mapping[str, str],
    equal: Sequence[Pair] = (),
    takes_empty_arrays: bool = False,
) -> ir.Function:
    """The conditions have to be checked before each launch. `names` gives the kernel's name for each of theirs.

    `equal` is what else the host code sees to. If it `takes_empty_arrays`, a box at 0 need not start inside.
    """
    changed = walk.assigned(kernel.body)

    def facts_for(array: str) -> _Facts:
        facts = _Facts(list(equal))
        for condition in conditions:
            if {names[each] for each in condition.optional} <= {array}:  # which is not None, since it is accessed
                facts.add(condition.tree, names)
        return facts.without(changed)

    def is_whole(view: ir.View, array: str, box_axis: int) -> bool:
        facts = facts_for(array)
        axis = view.order[box_axis]
        sizes = facts.equals([size_of(array, axis), size_of(array, axis - len(view.order))])
        extents = facts.equals([static.resolve(view.shape[box_axis])])
        may_be_empty = not (sizes & extents or _numbers(sizes))
        if takes_empty_arrays and may_be_empty and view.offsets[box_axis] == static.ZERO:
            return False
        divisors = facts.divisors(sizes)
        return bool(divisors & extents) or any(a % b == 0 for a in _numbers(divisors) for b in _numbers(extents))

    def mark(node: Any) -> Any:
        if not (isinstance(node, ir.View) and node.aligned and isinstance(node.array, ir.Name)):
            return node
        # An axis of size 1 has no end to hang over. Where it has a check, that is for a box that misses.
        axes = {axis for axis, size in enumerate(node.shape) if not static.is_one(size)} - node.may_miss
        array = node.array.id
        return replace(node, whole=frozenset(axis for axis in axes if is_whole(node, array, axis)))

    return replace(kernel, body=walk.rewrite(kernel.body, mark)) if conditions else kernel
