"""Plain numbers in a tensor's dtype."""

import ml_dtypes
import numpy as np

from translate.compiler.ir import dtypes


def wide(dtype: str) -> str:
    """The dtype to compute in."""
    return "float32" if dtype in (*dtypes.HALVES, *dtypes.FP8) else dtype


def rounded(number: float, dtype: str) -> float:
    """The nearest number of a float dtype. As in torch, a narrow one is reached by way of float32."""
    with np.errstate(over="ignore"):
        return float(np.float64(number).astype(wide(dtype)).astype(getattr(ml_dtypes, dtype, dtype)))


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
