"""Numbers as z3 terms, and the proof that two kernels take the same steps.

Integers are bit vectors, so overflow counts. What is dear to solve, such as float arithmetic, is an unknown function
with a few facts that hold of the real one. So a proof holds for all inputs, and a failure to find one says nothing.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import z3

Term = Any
_FLOATS = {"f16": (5, 11), "bf16": (8, 8), "f32": (8, 24), "f64": (11, 53)}
_FURTHEST = 2**48  # no part of an address is larger
_SOLVER_STEPS = 50_000_000  # a limit in steps gives the same verdict on a busy machine


@dataclass(frozen=True)
class Step:
    """Something that a kernel does, or whose result is not modelled: an access, a loop, a reduction."""

    label: str
    when: Term
    operands: Sequence[Term] = ()
    stored: Sequence[Term] = ()  # in which 0 may stand for -0


@dataclass(frozen=True)
class Signed:
    """Arithmetic that a compiler takes never to overflow."""

    result: Term
    operands: tuple[Term, Term]
    when: Term
    fits: Term


@dataclass
class Trace:
    """A kernel's steps, for one arbitrary element of each tile."""

    steps: list[Step] = field(default_factory=list)
    facts: list[Term] = field(default_factory=list)
    signed: list[Signed] = field(default_factory=list)
    addresses: list[Term] = field(default_factory=list)

    def unknown(self, name: str, sort: z3.SortRef, *operands: Term) -> Term:
        return z3.Function(name, *(each.sort() for each in operands), sort)(*operands)

    def product(self, a: Term, b: Term) -> Term:
        """Every width has the low bits of one function."""
        if _number(a) is not None or _number(b) is not None:
            return a * b
        x, y = wide(a), wide(b)
        whole = self.unknown("product", x.sort(), x, y)
        result = resized(whole, a.size(), True)
        is_small = z3.And(x >= 0, y >= 0, x < 2**31, y < 2**31)
        self.facts.append(whole == self.unknown("product", x.sort(), y, x))
        self.facts.append(z3.Implies(z3.Or(x == 0, y == 0), whole == 0))
        self.facts.append(z3.Implies(z3.And(is_small, x != 0, y != 0), z3.And(whole >= x, whole >= y)))
        if a.size() == 32:  # a grid is taken to have fewer than 2**31 blocks
            width, height = block_count("x"), block_count("y")
            is_start_of_row = z3.And(a >= 0, a < height, b == width)
            self.facts.append(z3.Implies(is_start_of_row, z3.And(result >= 0, result + width > 0)))
        return result

    def quotient(self, a: Term, b: Term, rounding: str = "zero") -> Term:
        """Signed. `rounding` is towards zero, up or down."""
        quotient, rest = self._divided(wide(a), wide(b))
        if rounding != "zero":
            is_up = rounding == "up"
            is_off = z3.And(rest != 0, ((rest < 0) == (b < 0)) == is_up)
            quotient = z3.If(is_off, quotient + (1 if is_up else -1), quotient)
        return resized(quotient, a.size(), True)

    def remainder(self, a: Term, b: Term, rounding: str = "zero") -> Term:
        """Of a quotient that is rounded towards zero, or down."""
        rest = resized(self._divided(wide(a), wide(b))[1], a.size(), True)
        return rest if rounding == "zero" else z3.If(z3.And(rest != 0, (rest < 0) != (b < 0)), rest + b, rest)

    def _divided(self, a: Term, b: Term) -> tuple[Term, Term]:
        """In 64 bits, and towards zero."""
        if _is_power_of_2(b):
            return a / b, z3.SRem(a, b)
        quotient, rest = (self.unknown(name, a.sort(), a, b) for name in ("quotient", "remainder"))
        self.facts.append(z3.Implies(b != 0, rest == a - self.product(quotient, b)))
        for each in quotient, rest:
            self.facts.append(z3.Implies(z3.And(a >= 0, b >= 0), z3.And(each >= 0, each <= a)))
            self.facts.append(z3.Implies(z3.And(a <= 0, b > 0), z3.And(each <= 0, each >= a)))
        self.facts.append(z3.Implies(a >= 0, rest >= 0))
        self.facts.append(z3.Implies(b > 0, z3.And(-b < rest, rest < b)))
        return quotient, rest

    def note_signed(self, kind: str, a: Term, b: Term, result: Term, when: Term) -> None:
        """Of a sum, a difference or a product that is undefined if it overflows."""
        if kind == "Mul" and _number(a) is None and _number(b) is None:
            is_narrow = a.size() < 64
            whole = self.product(wide(a), wide(b))
            fits = whole == wide(result) if is_narrow else self.unknown("fits", z3.BoolSort(), a, b)
        else:
            x, y = (z3.SignExt(a.size() if kind == "Mul" else 1, each) for each in (a, b))
            fits = {"Add": x + y, "Sub": x - y, "Mul": x * y}[kind] == resized(result, x.size(), True)
        self.signed.append(Signed(result, (a, b), when, fits))

    def float_function(self, name: str, label: str, sort: z3.SortRef, *operands: Term) -> Term:
        """`label` is the name with all of its options."""
        if name == "mul" and z3.is_fp(operands[0]) and operands[0].eq(operands[1]):
            operands = (z3.fpAbs(operands[0]),) * 2  # a square has no use for the sign
        result = self.unknown(label, sort, *operands)
        if not (z3.is_fp(result) and operands):
            return result
        a, b = operands[0], operands[-1]
        if name == "mul":
            self.facts.append(z3.Implies(z3.And(z3.fpIsZero(a), _is_finite(b)), z3.fpIsZero(result)))
            self.facts.append(z3.Implies(z3.And(z3.fpIsZero(b), _is_finite(a)), z3.fpIsZero(result)))
            self.facts.append(z3.Implies(z3.And(a == b, z3.fpIsZero(a)), z3.fpIsPositive(result)))
        elif name == "subf" and not re.search("_inf", label):  # it rounds both signs alike
            self.facts.append(z3.fpAbs(result) == z3.fpAbs(self.unknown(label, sort, b, a)))
        elif name in ("from integer", "floor", "ceil"):
            self.facts.append(z3.Or(z3.fpIsZero(result), z3.fpAbs(result) >= 1))
            self.facts += [z3.fpIsZero(result) == (a == 0)] if z3.is_bv(a) else []
        elif re.search(r"\.ftz\.f32|flush_to_zero", label):
            self.facts.append(z3.Not(z3.fpIsSubnormal(result)))
        elif name in ("sqrt", "rsqrt") and sort == z3.Float32():
            self.facts.append(z3.Not(z3.fpIsSubnormal(result)))
            self.facts.append(z3.Not(_is_huge(result)) if name == "sqrt" else z3.BoolVal(True))
        elif name == "div" and sort == z3.Float32():
            is_tame = z3.And(z3.Or(z3.fpIsZero(a), z3.Not(z3.fpAbs(a) < 2.0**-60)), z3.Not(_is_huge(b)))
            self.facts.append(z3.Implies(is_tame, z3.Not(z3.fpIsSubnormal(result))))
        return result


def block_count(axis: str) -> Term:
    return z3.BitVec(f"blocks {axis}", 32)


def sort_of(element: str) -> z3.SortRef:
    """Pointers, and floats that z3 lacks, are bits."""
    if element in _FLOATS:
        return z3.FPSort(*_FLOATS[element])
    bits = re.match(r"(?:i|f|tf)(\d+)", element)
    return z3.BitVecSort(int(bits[1]) if bits else 64)


def resized(value: Term, bits: int, is_signed: bool) -> Term:
    if bits <= value.size():
        return z3.Extract(bits - 1, 0, value) if bits < value.size() else value
    return (z3.SignExt if is_signed else z3.ZeroExt)(bits - value.size(), value)


def wide(value: Term) -> Term:
    return resized(value, 64, True)


def _number(term: Term) -> int | None:
    plain = z3.simplify(term)
    return plain.as_signed_long() if z3.is_bv_value(plain) else None


def _is_power_of_2(term: Term) -> bool:
    number = _number(term)
    return number is not None and number > 0 and number.bit_count() == 1


def _is_finite(value: Term) -> Term:
    return z3.Not(z3.Or(z3.fpIsNaN(value), z3.fpIsInf(value)))


def _is_huge(value: Term) -> Term:
    """Finite, and above the square root of any float32."""
    return z3.And(_is_finite(value), z3.fpAbs(value) > 2.0**65)


def are_same(first: Trace, second: Trace) -> bool:
    """The first is correct. By induction on the steps: while their operands agree, so do their results."""
    if [step.label for step in first.steps] != [step.label for step in second.steps]:
        return False
    facts = first.facts + second.facts + _without_overflow(first)
    claims = [claim for a, b in zip(first.steps, second.steps, strict=True) for claim in _claims(a, b)]
    known = {(each.when.get_id(), each.fits.get_id()) for each in first.signed}
    new = (each for each in second.signed if (each.when.get_id(), each.fits.get_id()) not in known)
    claims += [z3.Implies(each.when, each.fits) for each in new]
    is_proved = all(_always(claim, facts) for claim in {each.get_id(): each for each in claims}.values())
    return is_proved and not _always(z3.BoolVal(False), facts, _SOLVER_STEPS // 100)  # facts that clash prove anything


def _without_overflow(correct: Trace) -> list[Term]:
    """What holds of a call on which the correct kernel is defined."""
    parts: set[int] = set()
    pending = list(correct.addresses) if correct.signed else []
    while pending:
        term = pending.pop()
        if term.get_id() not in parts:
            parts.add(term.get_id())
            pending += term.children()
    facts = [z3.Implies(each.when, each.fits) for each in correct.signed]
    for each in correct.signed:
        if each.result.size() == 64 and each.result.get_id() in parts:
            facts += [z3.Implies(each.when, z3.And(n > -_FURTHEST, n < _FURTHEST)) for n in each.operands]
    return facts


def _claims(a: Step, b: Step) -> list[Term]:
    claims = [] if a.when.eq(b.when) else [a.when == b.when]
    claims += [z3.Implies(a.when, x == y) for x, y in zip(a.operands, b.operands, strict=True) if not x.eq(y)]
    for x, y in zip(a.stored, b.stored, strict=True):
        if not x.eq(y):
            claims.append(z3.Implies(a.when, z3.Or(x == y, z3.fpEQ(x, y)) if z3.is_fp(x) else x == y))
    return claims


def _always(claim: Term, facts: list[Term], steps: int = _SOLVER_STEPS) -> bool:
    solver = z3.Solver()
    solver.set(rlimit=steps)
    solver.add(z3.Not(claim), *facts)
    return solver.check() == z3.unsat
