"""Bounds how large a finished kernel's integers can be, in terms that the host can work out."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from translate.compiler.analysis.algebra import IndexPoly
from translate.compiler.analysis.polynomials import Monomial
from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir

SAME_VALUES = ("expand", "broadcast", "reshape", "permute")
_LAZY = ("select", "is_none", "logical_and", "logical_or")
_SMALL = 2**20  # no tile is longer
_SMALL_FACTOR = 16


class Magnitudes:
    """A bound is a polynomial with positive terms. None stands for a value that depends on run-time data."""

    def __init__(self, w: Writer, grid: Sequence[ir.Expr], is_conditional: bool) -> None:
        """`is_conditional` says that the whole kernel was read under compile-time conditions."""
        self.algebra = w.algebra
        self._grid = grid
        self._parameters = w.parameters
        self._wraps = w.wraps
        self.definitions: dict[str, list[ir.Expr]] = defaultdict(list)  # for a loop's counter, its bounds
        for statement in walk.statements(tuple(w.block)):
            if isinstance(statement, ir.For):
                self.definitions[statement.counter.id] += [statement.start, statement.stop]
            elif isinstance(statement, ir.Assign) and isinstance(statement.target, ir.Name):
                self.definitions[statement.target.id].append(statement.value)
        self.counters = frozenset(loop.counter.id for loop in walk.find(tuple(w.block), ir.For))
        for name in w.mutable:
            self.definitions.pop(name, None)
        # Any other parameter may be None in a call that does not reach its uses.
        self._numbers = w.lessons.counts | walk.names(tuple(grid))
        if not is_conditional:
            self._numbers |= set(_always_used(tuple(w.block)))
        self._known: dict[ir.Expr, IndexPoly | None] = {}

    def of(self, value: ir.Expr) -> IndexPoly | None:
        if value not in self._known:
            self._known[value] = None  # for a name that is defined in terms of itself
            self._known[value] = self._bound(value)
        return self._known[value]

    def poly(self, value: ir.Expr) -> IndexPoly:
        """In the host's own names, except for those of products and quotients, which may cancel."""
        return self.algebra.poly(value, self._is_product)

    def _is_product(self, name: ir.Name) -> bool:
        meaning = self.algebra.meanings[name.id]
        return not isinstance(meaning, ir.Op) or meaning.name in ("mul", "cdiv", "floordiv")

    def is_counted(self, value: ir.Expr) -> bool:
        """Whether it is a variable that never changes, a counter or a size, and so no data in itself."""
        return isinstance(value, ir.Name) and (value.id in self.definitions or value.id in self.algebra.counts)

    def large_part(self, bound: IndexPoly) -> IndexPoly:
        """The bound without the terms that are no more than a few tiles long."""
        terms = self._without_quotients(bound).terms
        return IndexPoly.sum(term for term in terms.items() if not self._is_small_term(*term))

    def is_small(self, value: ir.Expr) -> bool:
        bound = self.of(value)
        return bound is not None and not self.large_part(bound).terms

    def _is_small_term(self, monomial: Monomial[ir.Expr], coefficient: int) -> bool:
        match monomial.factors():
            case []:
                return coefficient <= _SMALL
            case [ir.Name(name)]:
                return name in self._parameters.tile_sizes and coefficient <= _SMALL_FACTOR
        return False

    def _without_quotients(self, bound: IndexPoly) -> IndexPoly:
        terms = (IndexPoly({monomial: coefficient}) for monomial, coefficient in bound.terms.items())
        return sum(map(self._term_without_quotients, terms), IndexPoly())

    def _term_without_quotients(self, term: IndexPoly) -> IndexPoly:
        """Turns `cdiv(n, block) * block` into `n + block`, and a quotient that stands alone into its dividend."""
        for atom in self.algebra.in_order(term.atoms()):
            quotient = atom.args[0] if isinstance(atom, ir.Op) and atom.name == "abs" else atom
            if not (isinstance(quotient, ir.Op) and quotient.name in ("cdiv", "floordiv")):
                continue
            dividend, divisor = (self._absolute(self.poly(operand)) for operand in quotient.args)
            scale = term.coefficient_of(atom)
            if multiple := scale.over(divisor):
                return self._without_quotients((dividend + divisor) * multiple)
            if scale.literal == 1:
                return self._without_quotients(dividend)
        return term

    def _absolute(self, poly: IndexPoly) -> IndexPoly:
        """A bound on its absolute value: the sum of those of its terms."""
        total = IndexPoly()
        for monomial, coefficient in poly.terms.items():
            product = IndexPoly.of(abs(coefficient))
            for atom in self.algebra.in_order(monomial.factors()):
                is_natural = self.algebra.non_negative(atom)
                product *= self.poly(atom if is_natural else static.integer("abs", atom))
            total += product
        return total

    def is_on_host(self, value: ir.Expr) -> bool:
        """A size of 32 bits that each call decides is left out: it cannot be what needs more."""
        nodes = walk.find(value, ir.Expr)
        names = [node for node in nodes if isinstance(node, ir.Name)]
        if not all(name.id in self._numbers and name.id in self._parameters.hosts for name in names):
            return False
        try:
            self._parameters.text(value)
        except Unsupported:
            return False
        if static.is_static(value):
            return True
        is_arithmetic = all(isinstance(node, ir.Name | ir.Const) or _is_arithmetic(node) for node in nodes)
        is_wide = dtypes.always(dtypes.of(value), "int64")
        return is_arithmetic and is_wide and all(map(self.algebra.non_negative, names))

    def _without_wrap(self, node: Any) -> Any:
        return static.resolve(self._wraps.get(node, node)) if isinstance(node, ir.Name) else node

    def _bound(self, value: ir.Expr) -> IndexPoly | None:
        value = walk.rewrite(static.resolve(value), self._without_wrap)
        if self.is_on_host(value):
            return self._absolute(self.poly(value))
        if isinstance(value, ir.Name):
            return self._either(self.definitions.get(value.id, ()))
        if not isinstance(value, ir.Op) or not dtypes.always(dtypes.of(value), "int32", "int64"):
            return None
        match value.name, value.args:
            case "block_id" | "num_blocks", (axis,):
                return self.of(self._grid[static.literal(axis)])
            case "add" | "sub", (a, b):
                return self._combined(operator.add, a, b)
            case "mul", (a, b):
                return self._combined(operator.mul, a, b)
            case "lshift", (a, b) if static.is_static(b):
                return self._combined(operator.mul, a, static.integer("lshift", static.ONE, b))
            case "min" | "max" | "where" | "select" | "or" | "xor" | "and", (*_, a, b):
                return self._either((a, b))
            case "floordiv" | "cdiv", (a, b) if self.is_on_host(static.resolve(b)) and static.is_static(b):
                bound = self.of(a)
                return None if bound is None else self._quotient(bound, static.resolve(b))
            case "floordiv" | "cdiv" | "trunc_div" | "rshift" | "neg" | "abs" | "cast", (a, *_):
                return self.of(a) if dtypes.always(dtypes.of(a), "int32", "int64") else None
            case "mod" | "trunc_mod" | "full" | "arange", (_, b, *_):
                return self.of(b)
        return self.of(value.args[0]) if value.name in SAME_VALUES else None

    def _combined(self, combine: Callable[..., IndexPoly], a: ir.Expr, b: ir.Expr) -> IndexPoly | None:
        first, second = self.of(a), self.of(b)
        return None if first is None or second is None else combine(first, second)

    def _quotient(self, bound: IndexPoly, divisor: ir.Expr) -> IndexPoly:
        if not self.algebra.non_negative(divisor):
            return bound
        return self.poly(static.integer("cdiv", self.algebra.expr(self._without_quotients(bound)), divisor))

    def _either(self, values: Sequence[ir.Expr]) -> IndexPoly | None:
        bounds = [bound for bound in map(self.of, values) if bound is not None]
        if not bounds or len(bounds) < len(values):
            return None
        largest: dict[Monomial[ir.Expr], int] = {}
        for bound in bounds:
            for monomial, coefficient in bound.terms.items():
                largest[monomial] = max(coefficient, largest.get(monomial, 0))
        return IndexPoly(largest)


def covers(bound: IndexPoly, other: IndexPoly) -> bool:
    """Whether a bound is at least as large as another. The atoms of both are never negative."""
    return (bound - other).is_never_negative(is_positive=lambda atom: False)


def _is_arithmetic(node: ir.Expr) -> bool:
    return isinstance(node, ir.Op) and node.name in ("add", "sub", "mul", "floordiv", "cdiv")


def _always_used(tree: Any) -> Iterator[str]:
    """The names that are computed with, whatever the compile-time conditions."""
    if isinstance(tree, tuple):
        for item in tree:
            yield from _always_used(item)
    elif isinstance(tree, ir.Name):
        yield tree.id
    elif isinstance(tree, ir.If) and static.is_static(tree.condition):
        return
    elif isinstance(tree, ir.Node) and not (isinstance(tree, ir.Op) and tree.name in _LAZY):
        yield from _always_used(walk.children(tree))
