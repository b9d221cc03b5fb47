"""Rewrites integer terms in 64 bits wherever intervals show that they fit, so that a cast leaves no trace in them.

z3 could prove as much bit by bit, but seldom in time.
"""

import itertools
import operator
from typing import NamedTuple

import z3
from terms import Term, resized, wide

_ARITHMETIC = {z3.Z3_OP_BADD: operator.add, z3.Z3_OP_BSUB: operator.sub, z3.Z3_OP_BMUL: operator.mul}
_ORDERS = {z3.Z3_OP_SLT: operator.lt, z3.Z3_OP_SLEQ: operator.le, z3.Z3_OP_SGT: operator.gt, z3.Z3_OP_SGEQ: operator.ge}
_DIVISIONS = {z3.Z3_OP_BSDIV: "quotient", z3.Z3_OP_BSREM: "remainder"}


class _Integer(NamedTuple):
    term: Term  # in 64 bits
    low: int
    high: int

    def fits(self, bits: int) -> bool:
        return -(2 ** (bits - 1)) <= self.low and self.high < 2 ** (bits - 1)


def _is_integer(term: Term) -> bool:
    return z3.is_bv(term) and term.size() in (32, 64)


class Widener:
    def __init__(self, ranges: list[tuple[Term, int, int]]) -> None:
        """`ranges` have the least and the most that some unknown terms can be."""
        self._ranges = {term.get_id(): (low, high) for term, low, high in ranges}
        self._integers: dict[int, _Integer] = {}
        self._others: dict[int, Term] = {}
        self._seen: list[Term] = [term for term, _, _ in ranges]  # which keeps their ids their own

    def rewritten(self, term: Term) -> Term:
        if _is_integer(term):
            return resized(self._integer(term).term, term.size(), True)
        if term.get_id() not in self._others:
            self._seen.append(term)
            self._others[term.get_id()] = self._other(term)
        return self._others[term.get_id()]

    def _rebuilt(self, term: Term) -> Term:
        return term.decl()(*map(self.rewritten, term.children())) if term.num_args() else term

    def _other(self, term: Term) -> Term:
        kind = term.decl().kind()
        if not (
            term.num_args() == 2 and _is_integer(term.arg(0)) and kind in (*_ORDERS, z3.Z3_OP_EQ, z3.Z3_OP_DISTINCT)
        ):
            return self._folded(self._rebuilt(term))
        a, b = map(self._integer, term.children())
        if kind not in _ORDERS:
            return a.term == b.term if kind == z3.Z3_OP_EQ else a.term != b.term
        outcomes = {_ORDERS[kind](a.low, b.high), _ORDERS[kind](a.high, b.low)}
        return z3.BoolVal(outcomes.pop()) if len(outcomes) == 1 else _ORDERS[kind](a.term, b.term)

    @staticmethod
    def _folded(term: Term) -> Term:
        """Only where its operands settle it, since z3 would rewrite the rest in its own way."""
        kind, parts = term.decl().kind(), term.children()
        if kind == z3.Z3_OP_ITE and (z3.is_true(parts[0]) or z3.is_false(parts[0])):
            return parts[1] if z3.is_true(parts[0]) else parts[2]
        if kind == z3.Z3_OP_AND and any(map(z3.is_false, parts)):
            return z3.BoolVal(False)
        is_known = all(z3.is_bv_value(each) or z3.is_true(each) or z3.is_false(each) for each in parts)
        return z3.simplify(term) if parts and is_known else term

    def _integer(self, term: Term) -> _Integer:
        if term.get_id() not in self._integers:
            found = self._exact(term)
            if not (found and found.fits(term.size())):
                whole = -(2 ** (term.size() - 1)), 2 ** (term.size() - 1) - 1
                found = _Integer(wide(self._rebuilt(term)), *self._ranges.get(term.get_id(), whole))
            self._seen.append(term)
            self._integers[term.get_id()] = found
        return self._integers[term.get_id()]

    def _exact(self, term: Term) -> _Integer | None:
        """Its value, were there no limit to its width."""
        kind, parts = term.decl().kind(), term.children()
        if z3.is_bv_value(term):
            return _Integer(z3.BitVecVal(term.as_signed_long(), 64), term.as_signed_long(), term.as_signed_long())
        if kind == z3.Z3_OP_ITE:
            test, (a, b) = self.rewritten(parts[0]), map(self._integer, parts[1:])
            if z3.is_true(test) or z3.is_false(test):
                return a if z3.is_true(test) else b
            return _Integer(z3.If(test, a.term, b.term), min(a.low, b.low), max(a.high, b.high))
        if not (parts and all(map(_is_integer, parts))):
            return None
        operands = list(map(self._integer, parts))
        if kind == z3.Z3_OP_SIGN_EXT or (kind == z3.Z3_OP_EXTRACT and term.params()[1] == 0):
            return operands[0]
        if len(operands) != 2:
            return None
        a, b = operands
        name = term.decl().name() if kind == z3.Z3_OP_UNINTERPRETED else _DIVISIONS.get(kind)
        if kind in _ARITHMETIC or name == "product":
            function = _ARITHMETIC.get(kind, operator.mul)
            ends = list(itertools.starmap(function, itertools.product(a[1:], b[1:])))
            return _Integer((function if kind in _ARITHMETIC else term.decl())(a.term, b.term), min(ends), max(ends))
        if name in ("quotient", "remainder") and a.low >= 0 and b.low >= 0 and term.size() == 64:
            most = a.high // max(b.low, 1) if name == "quotient" else min(a.high, b.high - 1) if b.low else a.high
            return _Integer(term.decl()(a.term, b.term), 0, most)
        return None
