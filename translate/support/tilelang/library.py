"""Device helpers for the functions of C's library that TileLang lacks, or takes on fewer dtypes."""

import tilelang.language as T

from translate.support.tilelang.device import c_cast, dtype_of, unsigned


def c_function(name, x):
    dtype = dtype_of(x)
    return T.call_pure_extern(dtype, name if dtype == T.float64 else f"{name}f", T.cast(x, dtype))


def expm1(x):
    return c_function("expm1", x)


def cbrt(x):
    return c_function("cbrt", x)


def next_power_of_2(n):
    return 1 << (n - 1).bit_length() if n > 0 else 0


def popcount(x):
    return T.cast(T.popcount(c_cast(x, unsigned(dtype_of(x)))), T.int32)


def leading_zeros(x):
    return T.call_pure_extern(T.int32, "__clzll" if dtype_of(x).bits == 64 else "__clz", x)
