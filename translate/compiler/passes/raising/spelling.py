"""Writes values and polynomials in terms of the variables that hold them at one point."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from translate.compiler.analysis.algebra import IndexPoly
from translate.compiler.analysis.polynomials import Monomial
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.raising.forms import Scope
from translate.compiler.passes.raising.integers import switch


class Copies:
    """The variables that keep a value whose own variable has moved on."""

    def __init__(self, namer: Namer) -> None:
        self.namer = namer
        self.names: dict[str, ir.Name] = {}  # by value

    def of(self, value: str, variable: ir.Name) -> ir.Name:
        if value not in self.names:
            self.names[value] = replace(variable, id=self.namer.fresh(f"first_{variable.id}"))
        return self.names[value]


class Speller:
    def __init__(self, scope: Scope, copies: Copies) -> None:
        self.scope = scope
        self.integers = scope.integers
        self.copies = copies

    def expression(self, value: ir.Expr) -> ir.Expr:
        return walk.rewrite(value, self._variable)

    def _variable(self, node: Any) -> Any:
        if not (isinstance(node, ir.Name) and node.id in self.integers.origins):
            return node
        if spelled := self.integers.trips.get(node.id):
            return self.expression(spelled)
        variable = self.integers.origins[node.id].variable
        holders = [held for held in self.scope.scalars.values() if held == node]
        holders += [held for held in self.scope.scalars.values() if held.type == node.type and self._is(held, node)]
        if holders:
            return self.integers.origins[holders[0].id].variable
        meaning = self.integers.meanings.get(node.id)
        if meaning and (static.is_static(node) or (isinstance(meaning, ir.Name) and meaning.type == node.type)):
            return self.expression(meaning)
        return self.copies.of(node.id, variable)

    def _is(self, held: ir.Expr, value: ir.Name) -> bool:
        """Whether a variable got this value from the branch that was compiled."""
        match self.integers.meanings.get(held.id) if isinstance(held, ir.Name) else None:
            case ir.Op("select", (test, a, b)):
                sides = [
                    side
                    for side, holds in ((a, True), (b, False))
                    if switch(test, holds) in self.scope.context.switches
                ]
                return any(side == value or self._is(side, value) for side in sides)
        return False

    def wide(self, poly: IndexPoly) -> ir.Expr:
        """Whatever it adds or multiplies, it does in 64 bits. Its atoms keep the source's own arithmetic."""
        return self._sum(poly, lambda _: True)

    def index(self, poly: IndexPoly) -> ir.Expr:
        """In 64 bits only if the source widened some part of it."""
        return self._sum(poly, lambda atom: atom in self.integers.widened)

    def by_counters(self, poly: IndexPoly) -> IndexPoly:
        """With a loop's own counter in place of its trips, where they are multiplied by its step."""
        for trip in self.integers.in_order(poly.atoms()):
            if isinstance(trip, ir.Name) and trip.id in self.integers.counters:
                counter, start, step = (
                    self.integers.opened(each, lambda _: False) for each in self.integers.counters[trip.id]
                )
                if times := poly.coefficient_of(trip).over(step):
                    poly = poly.without(trip) + times * (counter - start)
        return poly

    def _sum(self, poly: IndexPoly, widens: Callable[[ir.Expr], bool]) -> ir.Expr:
        is_wide = any(not static.is_static(atom) and (widens(atom) or _is_wide(atom)) for atom in poly.atoms())
        total: ir.Expr = static.ZERO
        for monomial, coefficient in self.integers.terms_in_order(poly):
            is_subtracted = coefficient < 0 and total != static.ZERO
            term = self._product(monomial, -coefficient if is_subtracted else coefficient, is_wide)
            if total != static.ZERO and is_wide and not (_is_wide(total) or _is_wide(term)):
                total, term = (total, _widened(term)) if static.is_static(total) else (_widened(total), term)
            total = build.elementwise("sub", total, term) if is_subtracted else build.index("add", total, term)
        return total

    def _product(self, monomial: Monomial[ir.Expr], coefficient: int, is_wide: bool) -> ir.Expr:
        factors = [self.expression(atom) for atom in self.integers.in_order(monomial.factors())]
        factors.sort(key=lambda factor: (static.is_static(factor), not _is_wide(factor)))
        if is_wide and factors and (len(factors) > 1 or coefficient != 1):
            factors[0] = _widened(factors[0])
        return reduce(partial(build.index, "mul"), [*factors, static.const(coefficient)])


def _is_wide(value: ir.Expr) -> bool:
    return not static.is_static(value) and dtypes.always(dtypes.of(value), "int64")


def _widened(value: ir.Expr) -> ir.Expr:
    return value if static.is_static(value) else build.cast(value, dtypes.INT64)
