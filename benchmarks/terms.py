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
_SOLVER_STEPS = 50_000_000  # a limit in steps gives the same verdict on a busy machine


@dataclass(frozen=True)
class Step:
    """Something that a kernel does, or whose result is not modelled: an access, a loop, a reduction."""

    label: str
    when: Term
    operands: Sequence[Term] = ()
    stored: Sequence[Term] = ()  # in which 0 may stand for -0


@dataclass
class Trace:
    """A kernel's steps, for one arbitrary element of each tile."""

    steps: list[Step] = field(default_factory=list)
    facts: list[Term] = field(default_factory=list)

    def unknown(self, name: str, sort: z3.SortRef, *operands: Term) -> Term:
        return z3.Function(name, *(each.sort() for each in operands), sort)(*operands)

    def product(self, a: Term, b: Term) -> Term:
        if _number(a) is not None or _number(b) is not None:
            return a * b
        result = self.unknown("product", a.sort(), a, b)
        if a.size() == 32:  # a grid is taken to have fewer than 2**31 blocks
            width, height = block_count("x"), block_count("y")
            is_start_of_row = z3.And(a >= 0, a < height, b == width)
            self.facts.append(z3.Implies(is_start_of_row, z3.And(result >= 0, result + width > 0)))
        return result

    def quotient(self, a: Term, b: Term) -> Term:
        """Signed, and towards zero."""
        if _is_power_of_2(b):
            return a / b
        result = self.unknown("quotient", a.sort(), a, b)
        self.facts.append(z3.Implies(z3.And(a >= 0, b >= 0), z3.And(result >= 0, result <= a)))
        return result

    def remainder(self, a: Term, b: Term) -> Term:
        """With the sign of `a`."""
        if _is_power_of_2(b):
            return z3.SRem(a, b)
        result = self.unknown("remainder", a.sort(), a, b)
        self.facts.append(z3.Implies(a >= 0, result >= 0))
        self.facts.append(z3.Implies(b > 0, z3.And(-b < result, result < b)))
        return result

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
    """By induction on the steps: while their operands agree, so do their results, which have the same names."""
    if [step.label for step in first.steps] != [step.label for step in second.steps]:
        return False
    facts = first.facts + second.facts
    return all(_always(claim, facts) for a, b in zip(first.steps, second.steps, strict=True) for claim in _claims(a, b))


def _claims(a: Step, b: Step) -> list[Term]:
    claims = [] if a.when.eq(b.when) else [a.when == b.when]
    claims += [z3.Implies(a.when, x == y) for x, y in zip(a.operands, b.operands, strict=True) if not x.eq(y)]
    for x, y in zip(a.stored, b.stored, strict=True):
        if not x.eq(y):
            claims.append(z3.Implies(a.when, z3.Or(x == y, z3.fpEQ(x, y)) if z3.is_fp(x) else x == y))
    return claims


def _always(claim: Term, facts: list[Term]) -> bool:
    solver = z3.Solver()
    solver.set(rlimit=_SOLVER_STEPS)
    solver.add(z3.Not(claim), *facts)
    return solver.check() == z3.unsat
