"""Bounds a kernel's indices for one launch, so that it can load boxes where they all start inside their arrays."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import cuda.tile as ct


class Span:
    """The least and the greatest of the values that an index can have."""

    def __init__(self, *values: Any) -> None:
        self.low: int = min(getattr(value, "low", value) for value in values)
        self.high: int = max(getattr(value, "high", value) for value in values)

    @staticmethod
    def counting(*bounds: Any) -> "Span":
        start, stop = (0, *bounds)[-2:]
        low = Span(start).low
        return Span(low, max(low, Span(stop).high - 1))

    @staticmethod
    def fits(index: Any, size: int) -> bool:
        span = Span(index)
        return span.low >= 0 and span.high < min(size, 2**31)  # the kernel may compute it in 32 bits

    @staticmethod
    def exact(value: Any) -> Any:
        """The value, if the kernel gets the same in 32 bits."""
        if Span(value).low < -(2**31) or Span(value).high >= 2**31:
            raise OverflowError
        return value

    @staticmethod
    def over(function: Callable[[int, int], int], a: Any, b: Any) -> "Span":
        """The function only rises or only falls along each argument, so its extremes are at the corners."""
        a, b = Span(a), Span(b)
        if function in (operator.floordiv, ct.cdiv) and b.low <= 0 <= b.high:
            raise ZeroDivisionError
        return Span(*(function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)))

    def __add__(self, other: Any) -> "Span":
        return Span.over(operator.add, self, other)

    def __mul__(self, other: Any) -> "Span":
        return Span.over(operator.mul, self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Span":
        return self * -1

    def __sub__(self, other: Any) -> "Span":
        return self + -other

    def __rsub__(self, other: Any) -> "Span":
        return -self + other

    def __floordiv__(self, other: Any) -> "Span":
        return Span.over(operator.floordiv, self, other)

    def __rfloordiv__(self, other: Any) -> "Span":
        return Span.over(operator.floordiv, other, self)

    def __mod__(self, other: Any) -> "Span":
        return Span(other).__rmod__(self)

    def __rmod__(self, other: Any) -> "Span":
        return Span(0, min(self.low + 1, 0), max(self.high - 1, 0))


def in_every_block(grid: Sequence[int], test: Callable[[list[Span]], bool]) -> bool:
    """Whether a test of the block's indices is sure to hold."""
    try:
        return bool(test([Span(0, size - 1) for size in (*grid, 1, 1)]))
    except (ZeroDivisionError, OverflowError):
        return False
