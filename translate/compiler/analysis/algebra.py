"""Turns integer expressions into polynomials and back, which shows when two are equal and when one divides another.

Whatever is not a sum or a product is an atom. So is an op that is known to wrap: one marked `wrapping`, or of a dtype
other than int32 and int64. All other arithmetic is taken to be exact.
"""

import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce

from translate.compiler.analysis.polynomials import Monomial, Poly
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

IndexPoly = Poly[ir.Expr]
Range = tuple[ir.Expr, ir.Expr]  # a start, which is included, and a stop, which is not
Inlines = Callable[[ir.Name], bool]  # says which names to replace by their meanings

_MAX_TERMS = 64
_RING_OPS: dict[str, Callable[[IndexPoly, IndexPoly], IndexPoly]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
}
_NORMALISED_OPS = ("floordiv", "cdiv", "mod", "min", "max")  # atoms whose operands are put in normal form
# From the fewest names replaced to the most: none, those of run-time values, and all.
_INLINING_LEVELS: tuple[Inlines, ...] = (
    lambda name: False,
    lambda name: not static.is_static(name),
    lambda name: True,
)


def is_exact(value: ir.Expr) -> bool:
    """Whether it is an integer that is taken not to wrap."""
    if isinstance(value, ir.Op) and value.option("wrapping"):
        return False
    if isinstance(value.type, ir.Tile):
        return dtypes.always(value.type.dtype, "int32", "int64")
    return value.type in (ir.Number("int"), ir.Number("any"))


class Algebra:
    def __init__(self) -> None:
        self.meanings: dict[str, ir.Expr] = {}  # of the names that never change
        self.ranges: dict[str, Range] = {}  # of the counters
        self._order: dict[ir.Expr, int] = {}  # of first appearance, so that sums keep the user's order

    def poly(self, value: ir.Expr, inlines: Inlines | None = None) -> IndexPoly:
        """Without `inlines` this is the normal form: every name is replaced by its meaning, inside atoms too."""
        match value:
            case ir.Const(number) if type(number) is int:
                return Poly.of(number)
            case ir.Name(name) if name in self.meanings and (inlines is None or inlines(value)):
                return self.poly(self.meanings[name], inlines)
            case ir.Op("expand", (ir.Name(name) as variable,)) if name in self.ranges or name in self.meanings:
                return self.poly(variable, inlines)  # a variable keeps its axes when more are added
            case ir.Op("neg", (operand,)) if is_exact(value):
                return -self.poly(operand, inlines)
            case ir.Op(name, operands) if name in _RING_OPS and is_exact(value):
                a, b = (self.poly(operand, inlines) for operand in operands)
                if len(a.terms) * len(b.terms) <= _MAX_TERMS:
                    return _RING_OPS[name](a, b)
            case ir.Op(name) if name in _NORMALISED_OPS and inlines is None and is_exact(value):
                return self._normalised(value)
        return self._atom(value)

    def _normalised(self, op: ir.Op) -> IndexPoly:
        a, b = map(self.poly, op.args)
        if op.name in ("floordiv", "cdiv") and (quotient := _exact_quotient(a, b)):
            return quotient
        folded = static.fold(replace(op, args=(self.expr(a), self.expr(b))))
        return Poly.of(folded.value) if isinstance(folded, ir.Const) else self._atom(folded)

    def _atom(self, value: ir.Expr) -> IndexPoly:
        self._order.setdefault(value, len(self._order))
        return Poly.of(value)

    def in_order(self, atoms: Iterable[ir.Expr]) -> list[ir.Expr]:
        return sorted(atoms, key=self._order.__getitem__)

    def expr(self, poly: IndexPoly) -> ir.Expr:
        total: ir.Expr = static.ZERO
        for monomial, coefficient in self.terms_in_order(poly):
            if coefficient < 0 and total != static.ZERO:
                total = build.elementwise("sub", total, self._product(monomial, -coefficient))
            else:
                total = build.index("add", total, self._product(monomial, coefficient))
        return total

    def terms_in_order(self, poly: IndexPoly) -> list[tuple[Monomial[ir.Expr], int]]:
        return sorted(poly.terms.items(), key=self._term_position)

    def _term_position(self, term: tuple[Monomial[ir.Expr], int]) -> tuple[bool, bool, list[int]]:
        """Added terms come before subtracted ones, run-time ones before compile-time ones, and the number last."""
        monomial, coefficient = term
        is_static = all(map(static.is_static, monomial.atoms()))
        positions = sorted(self._order[atom] for atom in monomial.atoms())
        return coefficient < 0, is_static, positions or [len(self._order)]

    def _product(self, monomial: Monomial[ir.Expr], coefficient: int) -> ir.Expr:
        factors = sorted(self.in_order(monomial.factors()), key=static.is_static)
        return reduce(partial(build.index, "mul"), [*factors, static.const(coefficient)])

    def equal(self, a: ir.Expr, b: ir.Expr) -> bool:
        return a == b or self.poly(a) == self.poly(b)

    def difference(self, a: ir.Expr, b: ir.Expr) -> ir.Expr:
        """`a - b`, in as many of the user's names as leave it a compile-time number."""
        spellings = [self.expr(self.poly(a, inlines) - self.poly(b, inlines)) for inlines in _INLINING_LEVELS]
        return next(filter(static.is_static, spellings), spellings[0])

    def quotient(self, a: ir.Expr, b: ir.Expr) -> ir.Expr | None:
        """`a / b`, if that is sure to be whole."""
        for inlines in (*_INLINING_LEVELS, None):
            if quotient := _exact_quotient(self.poly(a, inlines), self.poly(b, inlines)):
                return self.expr(quotient)
        return None


def _exact_quotient(dividend: IndexPoly, divisor: IndexPoly) -> IndexPoly | None:
    """No valid program divides by zero, so the divisor may be any sum where the dividend is the same, or 0."""
    if dividend == divisor:
        return Poly.of(1)
    return dividend.over(divisor) if dividend.terms else dividend
