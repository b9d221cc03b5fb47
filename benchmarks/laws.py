"""What holds of the real functions that z3 is given as unknown ones. Each takes one application of its function."""

import re
from typing import Any

import z3

Term = Any


def block_count(axis: str) -> Term:
    return z3.BitVec(f"blocks {axis}", 32)


def of_product(whole: Term) -> list[Term]:
    """In 64 bits. A grid is taken to have fewer than 2**31 blocks."""
    x, y = whole.children()
    width, height = (z3.SignExt(32, block_count(axis)) for axis in "xy")
    return [
        whole == whole.decl()(y, x),
        z3.Implies(z3.Or(x == 0, y == 0), whole == 0),
        z3.Implies(z3.And(x > 0, y > 0, x < 2**31, y < 2**31), z3.And(whole >= x, whole >= y, whole < 2**62)),
        z3.Implies(z3.And(x >= 0, x < height, y == width), z3.And(whole >= 0, whole < 2**31 - width)),
    ]


def of_division(result: Term) -> list[Term]:
    """In 64 bits, and towards zero."""
    a, b = result.children()
    quotient, rest, product = (z3.Function(name, *[a.sort()] * 3) for name in ("quotient", "remainder", "product"))
    q, r = quotient(a, b), rest(a, b)
    divisor = z3.simplify(b)
    return [
        z3.Implies(b != 0, r == a - (q * divisor if z3.is_bv_value(divisor) else product(q, b))),
        z3.Implies(z3.And(a >= 0, b >= 0), z3.And(q >= 0, q <= a, r <= a)),
        z3.Implies(z3.And(a <= 0, b > 0), z3.And(q <= 0, q >= a, r <= 0, r >= a)),
        z3.Implies(a >= 0, r >= 0),
        z3.Implies(b > 0, z3.And(-b < r, r < b)),
    ]


def of_floats(name: str, result: Term) -> list[Term]:
    """The function's own name has all of its options."""
    label, sort, facts = result.decl().name(), result.sort(), []
    a, b = result.arg(0), result.arg(result.num_args() - 1)
    if name in ("exp", "exp2") and z3.is_fp(a):
        facts.append(z3.Implies(z3.fpIsZero(a), result == z3.FPVal(1, sort)))
    if name == "mul":
        facts.append(z3.Implies(z3.And(z3.fpIsZero(a), _is_finite(b)), z3.fpIsZero(result)))
        facts.append(z3.Implies(z3.And(z3.fpIsZero(b), _is_finite(a)), z3.fpIsZero(result)))
        facts.append(z3.Implies(z3.And(a == b, z3.fpIsZero(a)), z3.fpIsPositive(result)))
    elif name == "subf" and not re.search("_inf", label):  # it rounds both signs alike
        facts.append(z3.Implies(z3.And(z3.fpIsZero(b), z3.Not(z3.fpIsZero(a)), _keeps(a, label)), result == a))
        facts.append(z3.fpAbs(result) == z3.fpAbs(result.decl()(b, a)))
    elif name in ("from integer", "floor", "ceil"):
        facts.append(z3.Or(z3.fpIsZero(result), z3.fpAbs(result) >= 1))
        facts += [z3.fpIsZero(result) == (a == 0), z3.Not(z3.fpIsNaN(result))] if z3.is_bv(a) else []
    elif re.search(r"\.ftz\.f32|flush_to_zero", label):
        facts.append(z3.Not(z3.fpIsSubnormal(result)))
    elif name in ("sqrt", "rsqrt") and sort == z3.Float32():
        facts.append(z3.Not(z3.fpIsSubnormal(result)))
        facts.append(z3.Not(_is_huge(result)) if name == "sqrt" else z3.BoolVal(True))
    elif name == "div" and sort == z3.Float32():
        is_tame = z3.And(z3.Or(z3.fpIsZero(a), z3.Not(z3.fpAbs(a) < 2.0**-60)), z3.Not(_is_huge(b)))
        facts.append(z3.Implies(is_tame, z3.Not(z3.fpIsSubnormal(result))))
    return facts


def _keeps(value: Term, label: str) -> Term:
    """Whether an op with these options leaves it unflushed."""
    return z3.Not(z3.fpIsSubnormal(value)) if re.search("ftz|flush", label) else z3.BoolVal(True)


def _is_finite(value: Term) -> Term:
    return z3.Not(z3.Or(z3.fpIsNaN(value), z3.fpIsInf(value)))


def _is_huge(value: Term) -> Term:
    """Finite, and above the square root of any float32."""
    return z3.And(_is_finite(value), z3.fpAbs(value) > 2.0**65)
