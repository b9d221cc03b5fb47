"""What can be told about an index from its form.

TileLang checks the bounds of every access itself, with two exceptions: it does not check an index that is a constant,
and it counts from the end where it can prove an index negative. `Ranges` models what it can prove.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

from translate.compiler.analysis import intervals
from translate.compiler.analysis.integers import IntegerFacts
from translate.compiler.analysis.intervals import NATURAL, POSITIVE, Interval
from translate.compiler.ir import buffers, build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.inlining import retype

_QUOTIENTS = ("floordiv", "trunc_div", "cdiv", "positive_cdiv", "rshift")


def know_sizes(program: ir.Program) -> ir.Program:
    """A constant of the host's may be any kind of number, but one that sizes a tile is an integer."""

    def change(function: ir.Function) -> ir.Block:
        sizes = {size for size in _sizes(function) if isinstance(size, ir.Name) and size.type == ir.Number("any")}

        def rule(node: ir.Node) -> ir.Node | None:
            return replace(node, type=ir.Number("int")) if isinstance(node, ir.Name) and node in sizes else None

        return retype(function.body, rule) if sizes else function.body

    return walk.map_bodies(program, change)


def _sizes(function: ir.Function) -> set[ir.Expr]:
    spelled = {size for node in walk.find(function.body, ir.Expr) for size in build.shape_of(node)}
    sizes = set(map(static.resolve, spelled))
    return sizes | {size.args[0] for size in sizes if isinstance(size, ir.Op) and size.name == "floordiv"}


def split(index: ir.Expr) -> tuple[ir.Expr, buffers.Given | None] | None:
    """The index as a start plus a lane, or as a start alone. None if it is neither."""
    if isinstance(index, buffers.Given) and _is_lane(index):
        return static.ZERO, index
    if not any(map(_is_lane, walk.walk(index))):
        return None if buffers.buffers_in(index) else (index, None)
    if not isinstance(index, ir.Op) or index.option("wrapping"):
        return None
    if index.name == "cast" and dtypes.always(dtypes.of(index), "int32", "int64"):
        inner = split(index.args[0])
        if not inner or inner[0] == static.ZERO:
            return inner
        return build.cast(inner[0], index.args[1]), inner[1]
    if index.name not in ("add", "sub") or not dtypes.always(dtypes.of(index), "int32", "int64"):
        return None
    left, right = map(split, index.args)
    if not left or not right:
        return None
    (a, left_lane), (b, right_lane) = left, right
    if right_lane and (left_lane or index.name == "sub"):
        return None
    start = build.index("add", a, b) if index.name == "add" else build.elementwise("sub", a, b)
    return start, left_lane or right_lane


def _is_lane(node: ir.Node) -> bool:
    return node in buffers.lanes(8)


@dataclass(frozen=True)
class _LoweredFacts(IntegerFacts):
    """For code that is still being emitted, and so cannot be walked. A variable is what its definitions can be."""

    definitions: Mapping[str, list[ir.Expr]] = field(default_factory=dict)
    found: dict[str, Interval] = field(default_factory=dict)

    def of(self, value: ir.Expr) -> Interval:
        if isinstance(value, buffers.Given) or buffers.is_op(value, "wrapped"):  # a position or a count
            return NATURAL & intervals.of_dtype(dtypes.INT32)
        if isinstance(value, ir.Name) and value.id in self.definitions:
            if value.id not in self.found:
                self.found[value.id] = reduce(operator.or_, map(self.of, self.definitions[value.id]))
            return self.found[value.id]
        return super().of(value)


class Ranges:
    """Answers questions about an index's values, following variables to their definitions."""

    def __init__(self, function: ir.Function, definitions: Mapping[str, list[ir.Expr]]) -> None:
        self._definitions = definitions
        self._answers: dict[tuple[Callable[[ir.Expr], bool], str], bool] = {}
        # By now `mark_wrapping` has marked every op that may overflow.
        entry = _LoweredFacts.at_entry(ir.Program(()), function)
        self._integers = replace(entry, indices_fit=True, definitions=definitions)

    def _ask_definitions(
        self, test: Callable[[ir.Expr], bool], name: ir.Name, combine: Callable[[Iterable[bool]], bool]
    ) -> bool:
        key = test, name.id
        if key not in self._answers:
            self._answers[key] = combine(map(test, self._definitions.get(name.id, ())))
        return self._answers[key]

    def is_positive(self, value: ir.Expr) -> bool:
        """Whether it is a compile-time number above zero."""
        return static.is_static(value) and self._integers.of(value) in POSITIVE

    def is_natural(self, value: ir.Expr) -> bool:
        """Whether it cannot be negative."""
        return self._integers.is_natural(value)

    def may_wrap(self, value: ir.Expr) -> bool:
        """Whether TileLang might prove it negative."""
        if self.is_natural(value) or self.is_unbounded(value):
            return False
        if static.is_static(value):
            return True
        if isinstance(value, ir.Name):
            return self._ask_definitions(self.may_wrap, value, any)
        if not isinstance(value, ir.Op):
            return True
        if value.name in ("add", "mul", "min", "max", "where", "select", *_QUOTIENTS):
            return any(map(self.may_wrap, value.args[-2:]))
        return self.may_wrap(value.args[0]) if value.name == "cast" else value.name not in ("mod", "and")

    def is_unbounded(self, value: ir.Expr) -> bool:
        """Whether TileLang knows no upper limit for it."""
        if static.is_static(value):
            return False
        if isinstance(value, ir.Name):
            return self._ask_definitions(self.is_unbounded, value, all)
        if not isinstance(value, ir.Op):
            return not _is_lane(value)
        if _is_hidden(value):
            return not self.is_constant(value)
        if value.name in ("add", "max"):
            return any(map(self.is_unbounded, value.args))
        if value.name == "mul":
            pairs = (value.args, value.args[::-1])
            return any(self.is_unbounded(a) and self._keeps_unbounded(b) for a, b in pairs)
        if value.name in ("sub", "cast", *_QUOTIENTS):
            return self.is_unbounded(value.args[0])
        return value.name == "at"

    def _keeps_unbounded(self, factor: ir.Expr) -> bool:
        """Whether multiplying by it leaves a value with no upper limit. A constant 0 would fold the product away."""
        return self.is_positive(factor) if static.is_static(factor) else not self.may_wrap(factor)

    def is_constant(self, value: ir.Expr) -> bool:
        """Whether it may be a plain number once the kernel is built."""
        if isinstance(value, ir.Name) and not static.is_static(value):
            return value.id in self._definitions and self._ask_definitions(self.is_constant, value, all)
        if isinstance(value, ir.Op) and value.name not in ("at", "shape"):
            return all(map(self.is_constant, value.args))
        return static.is_static(value) or buffers.is_op(value, "shape")


def _is_hidden(op: ir.Op) -> bool:
    """Whether it is computed on bits, which tell TileLang nothing about its range."""
    return bool(op.option("wrapping")) and op.name != "cdiv"
