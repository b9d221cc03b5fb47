"""Plain numbers in a tensor's dtype."""

import ml_dtypes
import numpy as np

from translate.compiler.ir import dtypes, static


def wide(dtype: str) -> str:
    """The dtype to compute in."""
    return "float32" if dtype in (*dtypes.HALVES, *dtypes.FP8) else dtype


def rounded(number: float, dtype: str) -> float:
    """The nearest number of a float dtype. As in torch, a narrow one is reached by way of float32."""
    with np.errstate(over="ignore"):
        return float(np.float64(number).astype(wide(dtype)).astype(getattr(ml_dtypes, dtype, dtype)))


def shortest(number: float) -> float:
    """The number with the fewest digits that is the same float32: 1e-06 for 9.999999974752427e-07."""
    if rounded(number, "float32") != number:  # it is as its author wrote it
        return number
    short = float(str(np.float32(number)))
    # Toolkits treat a literal outside the normal range in ways of their own.
    is_normal = static.LEAST_NORMAL < abs(short) < float(np.finfo(np.float32).max)
    is_same = is_normal and rounded(short, "float32") == number
    return short if is_same and len(repr(short)) < len(repr(number)) else number


def as_dtype(number: float, dtype: str) -> bool | int | float:
    """The number as the Python type that goes with the dtype. Integers wrap, and floats overflow and underflow."""
    if dtype == "bool":
        return bool(number)
    if dtype in dtypes.FLOATS:
        nearest = rounded(number, wide(dtype))
        return float(number) if 0 < abs(nearest) < np.inf else nearest  # 0.1 reads better unrounded
    bits = dtypes.bits(dtype)
    least = -(2 ** (bits - 1)) if dtype in dtypes.SIGNED else 0
    return (int(number) - least) % 2**bits + least
