"""Intervals of integers with their known divisors, and what each op makes of them in unlimited width."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from translate.compiler.ir import dtypes
from translate.compiler.ir import nodes as ir


@dataclass(frozen=True)
class Interval:
    """Both ends are included, and either may be infinite."""

    low: float = -math.inf
    high: float = math.inf
    # Constants that divide every value, if they are powers of two. Those are the divisors that wrapping preserves.
    divisors: frozenset[ir.Expr] = frozenset()
    within: ir.Expr | None = None  # a tile size, where the values are positions along such a tile

    def __or__(self, other: "Interval") -> "Interval":
        """What holds of a value that is in either."""
        return Interval(
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            divisors=self.divisors & other.divisors,
            within=self.within if self.within == other.within else None,
        )

    def __and__(self, other: "Interval") -> "Interval":
        """This one, cut to the other's ends."""
        return replace(self, low=max(self.low, other.low), high=min(self.high, other.high))

    def __contains__(self, other: "Interval") -> bool:
        """Compares the ends alone."""
        return self.low <= other.low and other.high <= self.high


ANYTHING = Interval()
NATURAL = Interval(0)
POSITIVE = Interval(1)
_LONGEST_SHIFT = 64


def _limits(name: str) -> Interval:
    if name in dtypes.FLOATS:
        return ANYTHING
    bits = dtypes.bits(name)
    if name in dtypes.SIGNED:
        return Interval(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    return Interval(0, 2**bits - 1)


def of_dtype(dtype: ir.Expr) -> Interval:
    """Every value of every dtype that this one may be."""
    limits = [_limits(name) for name in dtypes.choices(dtype)] or [ANYTHING]
    return Interval(min(each.low for each in limits), max(each.high for each in limits))


def fits(interval: Interval, dtype: ir.Expr) -> bool:
    """Whether every dtype that this one may be holds the interval."""
    return all(interval in _limits(name) for name in dtypes.choices(dtype))


def wrapped(interval: Interval, dtype: ir.Expr) -> Interval:
    """After a conversion that may not fit. It keeps the low bits, unless it gives a boolean."""
    divisors = frozenset() if dtypes.may_be(dtype, "bool") else interval.divisors
    return replace(of_dtype(dtype), divisors=divisors)


def is_aligned_sum(a: Interval, b: Interval) -> bool:
    """Whether it adds positions along a tile to a multiple of its size. That only fills in low bits that are zero."""
    return a.within in b.divisors or b.within in a.divisors


def _sum(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high, a.divisors & b.divisors)


def negation(a: Interval) -> Interval:
    return Interval(-a.high, -a.low)


def _difference(a: Interval, b: Interval) -> Interval:
    return Interval(a.low - b.high, a.high - b.low, a.divisors & b.divisors)


def _product(a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0 for x in (a.low, a.high) for y in (b.low, b.high)]  # 0 * inf is no number
    return Interval(min(corners), max(corners), a.divisors | b.divisors)


def _minimum(a: Interval, b: Interval) -> Interval:
    return Interval(min(a.low, b.low), min(a.high, b.high))


def _maximum(a: Interval, b: Interval) -> Interval:
    return Interval(max(a.low, b.low), max(a.high, b.high))


def _towards_zero(a: Interval) -> Interval:
    return Interval(min(a.low, 0), max(a.high, 0))


def _quotient(a: Interval, b: Interval) -> Interval:
    """It holds for any rounding. No valid program divides by zero."""
    if b not in NATURAL:
        return ANYTHING
    if math.isinf(a.high) or a not in NATURAL:
        return _towards_zero(a)
    return Interval(0, -(-a.high // max(b.low, 1)))


def _remainder(a: Interval, b: Interval) -> Interval:
    """Of a division that rounds down, so it has the divisor's sign."""
    return Interval(0, b.high - 1) if b in NATURAL else ANYTHING


def _truncated_remainder(a: Interval, b: Interval) -> Interval:
    if a not in NATURAL:
        return ANYTHING
    return _remainder(a, b) if b in NATURAL else Interval(0, a.high)


def _shifted_left(a: Interval, b: Interval) -> Interval:
    return _product(a, Interval(1, 2**b.high)) if b in Interval(0, _LONGEST_SHIFT) else ANYTHING


def _shifted_right(a: Interval, b: Interval) -> Interval:
    return _towards_zero(a)


def _bits_in_common(a: Interval, b: Interval) -> Interval:
    highs = [each.high for each in (a, b) if each in NATURAL]
    return Interval(0, min(highs)) if highs else ANYTHING


def _bits_of_either(a: Interval, b: Interval) -> Interval:
    both = a | b
    if both not in Interval(0, 2**64):
        return ANYTHING
    return Interval(0, 2 ** int(both.high).bit_length() - 1)


# Each takes the intervals of an op's last two operands.
RULES: dict[str, Callable[[Interval, Interval], Interval]] = {
    "add": _sum,
    "sub": _difference,
    "mul": _product,
    "min": _minimum,
    "max": _maximum,
    "and": _bits_in_common,
    "or": _bits_of_either,
    "xor": _bits_of_either,
    "lshift": _shifted_left,
    "rshift": _shifted_right,
    "mod": _remainder,
    "positive_mod": _remainder,
    "trunc_mod": _truncated_remainder,
    "where": Interval.__or__,
    "select": Interval.__or__,
    **dict.fromkeys(("floordiv", "trunc_div", "positive_div", "cdiv", "positive_cdiv"), _quotient),
}
