"""Scalar helpers for Ascend, where TileLang lacks a function or gives it another meaning."""

import tilelang.ascend.language as T

from translate.support.tilelang.device import c_cast, dtype_of, is_nan, kind_of, promote, widened


def block_index(x):
    """Hides its divisions from TileLang's scheduler, whose proofs about them would take most of a build's time."""
    return T.max(c_cast(x, T.int32), 0)


def max_of_numbers(a, b):
    """The larger, or the one that is not NaN. T.max leaves that open on Ascend."""
    a, b = in_one_dtype(a, b)
    return T.if_then_else(is_nan(a) | (a < b), b, a) if kind_of(a.dtype) == 2 else T.max(a, b)


def min_of_numbers(a, b):
    a, b = in_one_dtype(a, b)
    return T.if_then_else(is_nan(a) | (b < a), b, a) if kind_of(a.dtype) == 2 else T.min(a, b)


def in_one_dtype(a, b):
    if isinstance(a, int | float):
        dtype = promote(dtype_of(b), a)
    else:
        dtype = promote(a.dtype, b if isinstance(b, int | float) else b.dtype)
    return T.cast(a, dtype), T.cast(b, dtype)


def nan_as_least(x):
    """For T.reduce_max, which on Ascend keeps or drops a NaN depending on where it stands."""
    return T.if_then_else(is_nan(x), T.cast(-T.infinity(T.float32), x.dtype), x) if kind_of(dtype_of(x)) == 2 else x


def nan_as_most(x):
    return T.if_then_else(is_nan(x), T.cast(T.infinity(T.float32), x.dtype), x) if kind_of(dtype_of(x)) == 2 else x


def narrow_abs(x):
    """Ascend has T.abs for no float of 16 bits."""
    dtype = dtype_of(x)
    return T.cast(T.abs(T.cast(x, widened(dtype))), dtype)


def round_away(x):
    """On Ascend, T.round is C's `roundf`."""
    return T.round(x)


def fused_multiply_add(a, b, c):
    result = T.call_pure_extern(T.float32, "fmaf", *(T.cast(each, T.float32) for each in (a, b, c)))
    return T.cast(result, dtype_of(a))


def python_mod(a, b):
    """Python's %, for integers and floats."""
    a = T.cast(a, dtype_of(a)) if isinstance(a, int | float) else a
    if kind_of(a.dtype) < 2:
        return a % b
    r = T.cast(T.call_pure_extern(T.float32, "fmodf", T.cast(a, T.float32), T.cast(b, T.float32)), a.dtype)
    zero = T.if_then_else(b < 0, -narrow_abs(r), narrow_abs(r))
    return T.if_then_else(r == 0, zero, T.if_then_else((r < 0) != (b < 0), r + b, r))
