"""Works out one element of a node, as an expression over loads and a kernel's axes."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from translate.compiler.graph import graph
from translate.compiler.graph.graph import Node, replaced
from translate.compiler.graph.index import ORIGIN, Index, Part, Position, checked, flat
from translate.compiler.graph.rounding import Precision
from translate.compiler.graph.scalars import as_dtype, rounded, wide
from translate.compiler.graph.sizes import ONE, ZERO, Shape, Size
from translate.compiler.ir import dtypes, static

# Dropout's generator: each step is a shift to xor with, and a factor. docs/from-torch.md defines it.
_MIX = ((15, 0x2C1B3C6D), (12, 0x297A2D39), (15, 1))
_RANDOM_BITS = 24
_BYTES = ("bool", "int8", "uint8")
EXACT = "exact"  # the `data` of an op that may not take its fast form


@dataclass(eq=False)
class Buffer:
    """A packed tensor."""

    name: str
    shape: Shape
    dtype: str
    assertion: str = ""  # with a message here, it has no memory: what would be stored is asserted


@dataclass(frozen=True)
class Stored:
    """Where a node's elements are. With an `order`, its axes lie in memory in that one."""

    buffer: Buffer
    order: tuple[int, ...] = ()

    def offset(self, position: Position, shape: Shape) -> Index:
        order = self.order or range(len(shape))
        return flat([position[axis] for axis in order], tuple(shape[axis] for axis in order))


@dataclass(eq=False)
class Term:
    """An elementwise op of the IR, or one of these, with its `data`:

    load      the buffer and the offset; an argument is its value where a checked index lies outside
    number    a number, a size, or a float of the host's
    index     an index
    natural   an index, and whether it is not negative
    result    whatever the kernel's writer knows it by
    """

    op: str
    dtype: str
    args: tuple[Term, ...] = ()
    data: Any = None
    word: str = ""  # what to call it, if it is worth a name

    @property
    def indices(self) -> list[Index]:
        if self.op == "load":
            return [self.data[1]]
        return [self.data] if self.op in ("index", "natural") else []

    @property
    def number(self) -> Any:
        return self.data if self.op == "number" and isinstance(self.data, int | float) else None


def values_in(index: Index) -> list[Term]:
    """The loaded values that an index depends on."""
    return [part.inner for part in index.parts() if part.op == "value"]


def reachable(terms: Iterable[Term]) -> list[Term]:
    found: dict[Term, None] = {}
    pending = list(terms)
    while pending:
        if (term := pending.pop()) not in found:
            found[term] = None
            pending += [*term.args, *(each for index in term.indices for each in values_in(index))]
    return list(found)


def direct_parts(index: Index) -> list[Part]:
    """Those of the index's own atoms that may lie outside their axes."""
    return [atom for atom, _ in index.terms if isinstance(atom, Part) and atom.op in ("checked", "value")]


class Terms:
    """The terms of one kernel, in which equal terms are one object."""

    def __init__(
        self,
        stored: Mapping[Node, Stored],
        placed: Mapping[Node, Position],
        precision: Precision,
        reread: Collection[Node] = (),
    ) -> None:
        """A node that is `placed` is only ever read there, but on the way to those that are `reread`."""
        self._reread = reread
        self._stored = stored
        self._placed = placed
        self._precision = precision
        self.results: dict[Node, Term] = {}
        self.nodes: dict[Node, None] = {}  # all that were worked out
        self._terms: dict[Any, Term] = {}
        self._known: dict[tuple[Node, Position], Term] = {}

    def term(self, op: str, dtype: str, *args: Term, data: Any = None) -> Term:
        key = op, dtype, args, repr(data) if op == "number" else data
        return self._terms.get(key) or self._terms.setdefault(key, Term(op, dtype, args, data))

    def result(self, node: Node, data: Any) -> Term:
        """The term for a node that the kernel's writer gives a value."""
        self.results[node] = self.term("result", wide(node.dtype), data=data)
        return self.results[node]

    def number(self, value: Any, dtype: str) -> Term:
        if isinstance(value, int | float):
            value = as_dtype(value, dtype)
        return self.term("number", dtype, data=value)

    def at(self, node: Node, position: Position) -> Term:
        key = node, self._placed.get(node, position)
        if key not in self._known:
            term = self._work_out(*key)
            if node in self._precision.rounded and node not in self._stored:
                term = self._round(term, node.dtype)
            self._known[key] = term
        return self._known[key]

    def to_convert(self, node: Node, position: Position) -> Term:
        """The element, for a store or a product that converts it to the node's dtype itself."""
        return _unrounded(self.at(node, position), node.dtype)

    def _round(self, term: Term, dtype: str) -> Term:
        term = _unrounded(term, dtype)
        if term.number is not None and dtype in dtypes.HALVES:
            return self.number(rounded(term.number, dtype), wide(dtype))
        if dtype in dtypes.HALVES and term.op == "cast" and term.dtype == "float32" and term.args[0].dtype in _BYTES:
            return term  # both half types hold every such number
        near = self.term("cast", wide(dtype), self.term("cast", dtype, term))
        if dtype != "float8_e5m2":
            return near
        # The GPU's conversion stops at the largest number, where torch's goes on to infinity.
        overflows = self.term("ge", "bool", self.term("abs", "float32", term), self.number(61440, "float32"))
        infinity = self.term("mul", "float32", term, self.number(math.inf, "float32"))
        return self.term("where", "float32", overflows, infinity, near)

    def _work_out(self, node: Node, at: Position) -> Term:
        dtype = wide(node.dtype)
        if node in self._stored:
            stored = self._stored[node]
            return self.term("load", dtype, self.number(0, dtype), data=(stored.buffer, stored.offset(at, node.shape)))
        self.nodes[node] = None
        match node:
            case _ if node in self.results:
                return self.results[node]
            case _ if node in self._reread:
                return self._unplaced()._work_out(node, at)
            case graph.Fill():
                return self.number(node.value, dtype)
            case graph.Iota():
                return self.term("index", dtype, data=at[node.axis])
            case graph.View() | graph.Keep() if node in self._placed:
                return self.at(node.args[0], at)
            case graph.View():
                return self._viewed(node, at)
            case graph.Concat():
                return self._joined(node, at)
            case graph.Gather():
                return self.at(node.args[0], self.lookup(node.args[1:], at, node.args[0].shape))
            case graph.Random():
                return self._random(node, at)
            case graph.Map():
                args = [self.at(arg, at) for arg in node.args]
                for arg, term in zip(node.args, args, strict=True):
                    if arg.origin.call != node.origin.call and isinstance(arg, graph.Map) and term.args:
                        term.word = term.word or arg.origin.op
                if node in self._precision.exact:
                    return self.term(node.op, dtype, *args, data=EXACT)
                return self.apply(node.op, node.dtype, *args)
        raise AssertionError(f"{type(node).__name__} was not scheduled")

    def _unplaced(self) -> Terms:
        """One with the same terms, which reads each node just where it is asked to."""
        other = copy.copy(self)
        other._placed, other._reread, other._known = {}, (), {}
        return other

    def lookup(self, indices: Iterable[Node], at: Position, shape: Shape) -> Position:
        """The position in a shape that these index tensors give at `at`."""
        position = []
        for node, size in zip(indices, shape, strict=True):
            term = self.at(node, at)
            if term.op == "index":
                position.append(checked(term.data, size))
            else:
                key = f"value{list(self._terms.values()).index(term):06}({size})"
                position.append(Index.of(Part(key, size, "value", term)))
        return tuple(position)

    def _viewed(self, node: graph.View, at: Position) -> Term:
        inner = node.source(at)
        value = self.at(node.args[0], inner)
        new = [part for index in inner if index not in at for part in direct_parts(index)]
        if node.fill is None or not new:
            return value
        return self._padded(value, new[0], self.number(node.fill, value.dtype))

    def _padded(self, value: Term, part: Part, fill: Term) -> Term:
        """The value, or `fill` where the part lies outside. A load can often do its own padding."""
        if value.op == "load" and part in direct_parts(value.data[1]):
            others = [each for each in direct_parts(value.data[1]) if each != part]
            if value.args[0] is fill or not others:
                return self.term("load", value.dtype, fill, data=value.data)
        return self.apply("where", value.dtype, self.inside(part), value, fill)

    def inside(self, part: Part) -> Term:
        ends = (part.inner, part.inner * -1 + (part.size - 1))
        tests = [self.term("natural", "bool", data=each) for each in ends if not _is_natural(each)]
        if len(tests) == 2:
            return self.apply("and", "bool", *tests)
        return tests[0] if tests else self.number(True, "bool")

    def _joined(self, node: graph.Concat, at: Position) -> Term:
        start = ZERO
        joined = None
        for part in node.args:
            index = at[node.axis] - start
            value = self.at(part, replaced(at, node.axis, checked(index, part.shape[node.axis])))
            if joined:
                value = self.apply("where", node.dtype, self.term("natural", "bool", data=index), value, joined)
            joined = value
            start += part.shape[node.axis]
        assert joined
        return joined

    def _random(self, node: graph.Random, at: Position) -> Term:
        def op(name: str, a: Term, b: Term | int) -> Term:
            return self.term(name, "uint32", a, b if isinstance(b, Term) else self.number(b, "uint32"))

        bits = self.apply("cast", "uint32", self.term("index", "int32", data=flat(at, node.shape)))
        for n in range(2):
            bits = op("xor", bits, self.apply("cast", "uint32", self.at(node.args[0], (ORIGIN + Size.of(n),))))
            for shift, factor in _MIX:
                bits.word = "bits"
                bits = op("xor", bits, op("rshift", bits, shift))
                bits = op("mul", bits, factor) if factor > 1 else bits
        if node.probability is None:
            drawn = self.apply("cast", "float32", op("rshift", bits, 32 - _RANDOM_BITS))
            return self.apply("mul", "float32", drawn, self.number(2.0**-_RANDOM_BITS, "float32"))
        limit = self.number(round(node.probability * 2**_RANDOM_BITS), "uint32")
        return self.term("lt", "bool", op("rshift", bits, 32 - _RANDOM_BITS), limit)

    def apply(self, op: str, dtype: str, *args: Term) -> Term:
        """Arithmetic on indices stays an index, so that a mask can be seen through."""
        first = args[0]
        last = args[-1]
        if op == "round_to":
            return self._round(first, dtype)
        dtype = wide(dtype)
        if op in ("cast", "same"):
            return self._cast(first, dtype)
        if op == "invert" and first.op == "natural":
            return self.term("natural", dtype, data=first.data * -1 - ONE)
        if op == "where" and first.number is not None:
            return args[1] if first.number else last
        if len(args) == 2 and first.number is not None and last.number is not None and op in ("add", "sub", "mul"):
            a, b = (rounded(each, dtype) if dtype == "float32" else each for each in (first.number, last.number))
            return self.number(getattr(operator, op)(a, b), dtype)
        if len(args) == 2 and (on_indices := self._on_indices(op, dtype, first, last)):
            return on_indices
        if op in ("lt", "le", "gt", "ge") and first.op == "abs" and first.args[0].op == "index" and _as_index(last):
            both = (first.args[0], self.term("index", first.dtype, data=first.args[0].data * -1))
            tests = (self.apply(op, dtype, each, last) for each in both)
            return self.apply("and" if op in ("lt", "le") else "or", dtype, *tests)
        if op in static.COMPARISONS and first.op == "where":
            # A choice between two numbers, compared with a third, may be just the choice's condition.
            condition, *choices = first.args
            if all(term.number is not None for term in (*choices, last)):
                then, otherwise = (getattr(operator, op)(choice.number, last.number) for choice in choices)
                if then != otherwise:
                    return condition if then else self.apply("invert", "bool", condition)
        return self.term(op, dtype, *args)

    def _cast(self, term: Term, dtype: str) -> Term:
        if term.op == "number" and term.number is not None and math.isfinite(term.number):
            is_single = term.dtype == "float32" and dtype != "float32"
            return self.number(rounded(term.number, "float32") if is_single else term.number, dtype)
        if term.op == "number" and dtype in dtypes.FLOATS:
            return self.number(term.data, dtype)
        if term.op == "index" and dtype in ("int32", "int64"):
            return self.term("index", dtype, data=term.data)
        return term if term.dtype == dtype else self.term("cast", dtype, term)

    def _on_indices(self, op: str, dtype: str, a: Term, b: Term) -> Term | None:
        """A sum, difference or ordering of two indices, as an `index` or `natural` term. None for anything else."""
        left = _as_index(a)
        right = _as_index(b)
        if left is None or right is None or "index" not in (a.op, b.op):
            return None
        if op in ("add", "sub"):
            return self.term("index", dtype, data=left + right if op == "add" else left - right)
        if op in ("lt", "le", "gt", "ge"):
            spare = left - right if op in ("gt", "ge") else right - left
            return self.term("natural", dtype, data=spare - ONE if op in ("lt", "gt") else spare)
        return None


def _unrounded(term: Term, dtype: str) -> Term:
    """The term without a last step that rounds it to this dtype."""
    is_rounded = term.op == "cast" and term.args[0].op == "cast" and term.args[0].dtype == dtype
    return term.args[0].args[0] if is_rounded and dtype in dtypes.HALVES else term


def _as_index(term: Term) -> Index | None:
    if term.op == "number" and term.dtype in ("int32", "int64") and not isinstance(term.data, graph.HostNumber):
        return ORIGIN + Size.of(term.data) if abs(Size.of(term.data).hint) < 2**30 else None
    return term.data if term.op == "index" else None


def _is_natural(index: Index) -> bool:
    """Whether it is never negative, inside the kernel's bounds."""
    if not all(step.is_natural or (step * -1).is_natural for _, step in index.terms):
        return False
    return sum((step * (atom.size - 1) for atom, step in index.terms if not step.is_natural), index.start).is_natural
