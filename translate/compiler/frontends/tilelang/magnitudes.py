"""Bounds how large a finished kernel's integers can be, in terms that the host can work out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from translate.compiler.analysis.algebra import Poly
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
        self.algebra, self._grid = w.algebra, grid
        self._parameters, self._wraps = w.parameters, w.wraps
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
        self._known: dict[ir.Expr, Poly | None] = {}

    def of(self, value: ir.Expr) -> Poly | None:
        if value not in self._known:
            self._known[value] = None  # for a name that is defined in terms of itself
            self._known[value] = self._bound(value)
        return self._known[value]

    def poly(self, value: ir.Expr) -> Poly:
        """In the host's own names, except for those of products and quotients, which may cancel."""
        return self.algebra.poly(value, self._is_product)

    def _is_product(self, name: ir.Name) -> bool:
        meaning = self.algebra.meanings[name.id]
        return not isinstance(meaning, ir.Op) or meaning.name in ("mul", "cdiv", "floordiv")

    def is_counted(self, value: ir.Expr) -> bool:
        """Whether it is a variable that never changes, a counter or a size, and so no data in itself."""
        return isinstance(value, ir.Name) and (value.id in self.definitions or value.id in self.algebra.counts)

    def large_part(self, bound: Poly) -> Poly:
        """The bound without the terms that are no more than a few tiles long."""
        terms = self._without_quotients(bound).terms
        return Poly({term: factor for term, factor in terms.items() if not self._is_small(Poly({term: factor}))})

    def is_small(self, value: ir.Expr) -> bool:
        bound = self.of(value)
        return bound is not None and not self.large_part(bound).terms

    def _is_small(self, single: Poly) -> bool:
        ((term, factor),) = single.terms.items()
        if not term:
            return factor <= _SMALL
        (atom, power), *others = term
        is_tile = isinstance(atom, ir.Name) and atom.id in self._parameters.tile_sizes
        return is_tile and power == 1 and not others and factor <= _SMALL_FACTOR

    def _without_quotients(self, bound: Poly) -> Poly:
        """Turns `cdiv(n, block) * block` into `n + block`, and a quotient that stands alone into its dividend."""
        total = Poly()
        for term, factor in bound.terms.items():
            product = Poly({term: factor})
            for atom in self.algebra.in_order(product.atoms()):
                quotient = atom.args[0] if isinstance(atom, ir.Op) and atom.name == "abs" else atom
                if not (isinstance(quotient, ir.Op) and quotient.name in ("cdiv", "floordiv")):
                    continue
                a, b = (self._positive(self.poly(arg)) for arg in quotient.args)
                others = product.factor_of(atom)
                if (rest := others.over(b)) is not None:
                    product = self._without_quotients((a + b) * rest)
                    break
                if others == Poly.of(1):
                    product = self._without_quotients(a)
                    break
            total += product
        return total

    def _positive(self, poly: Poly) -> Poly:
        total = Poly()
        for term, factor in poly.terms.items():
            product = Poly.of(abs(factor))
            for atom, power in term:
                size = self.poly(atom if self.algebra.non_negative(atom) else static.integer("abs", atom))
                for _ in range(power):
                    product *= size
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

    def _bound(self, value: ir.Expr) -> Poly | None:
        value = walk.rewrite(static.resolve(value), self._without_wrap)
        if self.is_on_host(value):
            return self._positive(self.poly(value))
        if isinstance(value, ir.Name):
            return self._either(self.definitions.get(value.id, ()))
        if not isinstance(value, ir.Op) or not dtypes.always(dtypes.of(value), "int32", "int64"):
            return None
        match value.name, value.args:
            case "block_id" | "num_blocks", (axis,):
                return self.of(self._grid[static.literal(axis)])
            case "add" | "sub", (a, b):
                first, second = self.of(a), self.of(b)
                return None if first is None or second is None else first + second
            case "mul", (a, b):
                first, second = self.of(a), self.of(b)
                return None if first is None or second is None else first * second
            case "lshift", (a, b) if static.is_static(b):
                first, second = self.of(a), self.of(static.integer("lshift", static.ONE, b))
                return None if first is None or second is None else first * second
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

    def _quotient(self, bound: Poly, divisor: ir.Expr) -> Poly:
        if not self.algebra.non_negative(divisor):
            return bound
        return self.poly(static.integer("cdiv", self.algebra.expr(self._without_quotients(bound)), divisor))

    def _either(self, values: Sequence[ir.Expr]) -> Poly | None:
        bounds = [bound for bound in map(self.of, values) if bound is not None]
        if not bounds or len(bounds) < len(values):
            return None
        terms = dict.fromkeys(term for bound in bounds for term in bound.terms)
        return Poly({term: max(bound.terms.get(term, 0) for bound in bounds) for term in terms})


def covers(bound: Poly, other: Poly) -> bool:
    return all(bound.terms.get(term, 0) >= factor for term, factor in other.terms.items())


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
