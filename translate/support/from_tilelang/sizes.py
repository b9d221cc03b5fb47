"""Sizes that each call decides, and arithmetic on sizes."""

import functools
import operator
import threading
from collections.abc import Callable
from typing import Any

import torch

SIZES_OF_CALL = threading.local()


def plain_size(size: Any) -> int:
    """Its value in this call. A graph's symbolic size stays symbolic."""
    if type(size) is int:
        return size
    if hasattr(size, "in_this_call"):
        size = size.in_this_call()
    return size if isinstance(size, torch.SymInt) else int(size)


class Size:
    """A size that each call decides, or arithmetic on such sizes. `settle` gives it a value, if it can take one."""

    def __init__(self, in_this_call: Callable[[], int], settle: Callable[[int], None] | None = None) -> None:
        self.in_this_call = in_this_call
        self.settle = settle

    @classmethod
    def named(cls, names: str, dtype: Any = None) -> Any:
        sizes = [
            cls(functools.partial(getattr, SIZES_OF_CALL, name), functools.partial(setattr, SIZES_OF_CALL, name))
            for name in names.replace(",", " ").split()
        ]
        return sizes if len(sizes) > 1 else sizes[0]

    def combined(self, op: Callable[[int, int], int], other: Any, undo: Callable[[int, int], int] | None = None) -> Any:
        def in_this_call() -> int:
            return op(plain_size(self), plain_size(other))

        settle = self.settle
        if undo and settle and type(other) is int:
            return Size(in_this_call, lambda size: settle(undo(size, other)))
        return Size(in_this_call)

    def __add__(self, other: Any) -> Any:
        return self.combined(operator.add, other, undo=operator.sub)

    def __sub__(self, other: Any) -> Any:
        return self.combined(operator.sub, other, undo=operator.add)

    def __mul__(self, other: Any) -> Any:
        return self.combined(operator.mul, other, undo=operator.floordiv)

    def __floordiv__(self, other: Any) -> Any:
        return self.combined(operator.floordiv, other)

    def __mod__(self, other: Any) -> Any:
        return self.combined(operator.mod, other)

    def __rsub__(self, other: Any) -> Any:
        return self.combined(lambda size, left: left - size, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return self.combined(lambda size, left: left // size, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __index__(self) -> int:
        return int(self.in_this_call())

    def __lt__(self, other: Any) -> bool:
        return bool(plain_size(self) < plain_size(other))

    def __gt__(self, other: Any) -> bool:
        return bool(plain_size(self) > plain_size(other))


def smaller(a: Any, b: Any) -> Any:
    if isinstance(a, Size) or isinstance(b, Size):
        return Size(lambda: min(plain_size(a), plain_size(b)))
    return min(a, b)


def larger(a: Any, b: Any) -> Any:
    if isinstance(a, Size) or isinstance(b, Size):
        return Size(lambda: max(plain_size(a), plain_size(b)))
    return max(a, b)


def halved(size: Any) -> Any:
    """How many bytes so many 4-bit elements take."""
    if hasattr(size, "in_this_call"):
        return size.combined(operator.floordiv, 2, undo=operator.mul)
    if size % 2:
        raise ValueError(f"a row of 4-bit elements has to fill whole bytes, and {size} do not")
    return size // 2


def cdiv(a: int, b: int) -> int:
    return (a + b - 1) // b


def next_power_of_2(n: int) -> int:
    return 1 << (n - 1).bit_length()


def needs_int64(*bounds: int) -> bool:
    """Whether indices that run a few tiles past one of these bounds could reach 2**31."""
    return any(bound > 2**31 - 2**27 for bound in bounds)


def exceeds_int32(*sizes: int) -> bool:
    return any(size > 2**31 - 1 for size in sizes)


def wrap_for(last: int, size: int) -> int:
    """What to add to indices that are at most `last`. They count from the end if all are negative."""
    return plain_size(size) if last < 0 else 0
