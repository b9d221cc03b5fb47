"""Numbers as z3 terms, and the steps that a kernel takes.

Integers are bit vectors, so overflow counts. What is dear to solve, such as float arithmetic, is an unknown function
with a few facts that hold of the real one. So a proof holds for all inputs, and a failure to find one says nothing.
"""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import laws
import z3

Term = Any
_FLOATS = {"f16": (5, 11), "bf16": (8, 8), "f32": (8, 24), "f64": (11, 53)}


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
    laws: dict[str, Callable[[Term], list[Term]]] = field(default_factory=dict)  # by an unknown function's name
    signed: list[Signed] = field(default_factory=list)
    integers: list[Term] = field(default_factory=list)  # the arguments that are
    loaded: list[Term] = field(default_factory=list)  # the integers that it reads one at a time
    ranges: list[tuple[Term, int, int]] = field(default_factory=list)  # the least and the most, as the facts have it
    addresses: list[Term] = field(default_factory=list)

    def unknown(self, name: str, sort: z3.SortRef, *operands: Term) -> Term:
        return z3.Function(name, *(each.sort() for each in operands), sort)(*operands)

    def product(self, a: Term, b: Term) -> Term:
        """Every width has the low bits of one function."""
        if _number(a) is not None or _number(b) is not None:
            return a * b
        self.laws["product"] = laws.of_product
        return resized(self.unknown("product", z3.BitVecSort(64), wide(a), wide(b)), a.size(), True)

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
        self.laws |= {"product": laws.of_product, "quotient": laws.of_division, "remainder": laws.of_division}
        return self.unknown("quotient", a.sort(), a, b), self.unknown("remainder", a.sort(), a, b)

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

    def lane(self, shape: Sequence[int], bits: int) -> tuple[Term, ...]:
        """Any element of a tile."""
        index = tuple(z3.BitVec(f"lane {axis} of {size}", bits) for axis, size in enumerate(shape))
        self.facts += [z3.ULT(each, size) for each, size in zip(index, shape, strict=True)]
        self.ranges += [(each, 0, size - 1) for each, size in zip(index, shape, strict=True)]
        return index

    def float_function(self, name: str, label: str, sort: z3.SortRef, *operands: Term) -> Term:
        """`label` is the name with all of its options."""
        if name == "mul" and z3.is_fp(operands[0]) and operands[0].eq(operands[1]):
            operands = (z3.fpAbs(operands[0]),) * 2  # a square has no use for the sign
        if z3.is_fp_sort(sort) and operands:
            self.laws[label] = functools.partial(laws.of_floats, name)
        return self.unknown(label, sort, *operands)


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
