"""Number formats. A simulator holds every float as a float64 and every integer as a signed int64."""

import math
from collections.abc import Iterable
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from translate.simulators.ssa import Unreadable

Tile = Any  # a NumPy array or scalar
JUNK = 0x5A  # stands for an integer that may be anything: a value that shows if it leaks into a result
_ROUNDS_TO_NORMAL = 2.0**-126 - 2.0**-150  # the least that does, in float32

SCALE, FP4 = "f8E8M0FNU", "f4E2M1FN"
_FLOATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "tf32": np.float32,
    "f64": np.float64,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    SCALE: ml_dtypes.float8_e8m0fnu,
    FP4: ml_dtypes.float4_e2m1fn,
}


def is_float(element: str) -> bool:
    return element in _FLOATS


@cache
def width(element: str) -> int:
    if element.startswith("ptr"):
        return 64
    if element == FP4:
        return 4
    return 8 * storage(element).itemsize if is_float(element) else int(element.lstrip("sui"))


@cache
def storage(element: str) -> np.dtype[Any]:
    if is_float(element):
        return np.dtype(_FLOATS[element])
    if not element.lstrip("sui").isdigit() and not element.startswith("ptr"):
        raise Unreadable(f"the type {element} is not simulated")
    return np.dtype(f"int{max(width(element), 8)}")


def spread(value: Tile, shape: tuple[int, ...]) -> Tile:
    """np.broadcast_to, which is slow even where it has nothing to do."""
    if getattr(value, "shape", None) == shape:
        return value
    if math.prod(shape) > 4096:
        return np.broadcast_to(value, shape)
    result = np.empty(shape, np.asarray(value).dtype)
    result[...] = value
    return result


def sizes_of_singles(values: Iterable[Any], element: str) -> set[float]:
    """The magnitudes of float32 constants, but for those that are not finite."""
    return {abs(float(each)) for each in values if np.isfinite(each)} if element == "f32" else set()


def wrap(value: Tile, bits: int) -> Tile:
    """Keeps the low bits, and extends their sign. A boolean stays 0 or 1."""
    if bits == 64:
        return value
    return value & 1 if bits == 1 else (value << (64 - bits)) >> (64 - bits)


def unsigned(value: Tile, bits: int) -> Tile:
    return np.asarray(value).view(np.uint64) if bits == 64 else value & ((1 << bits) - 1)


def signed(value: Tile, bits: int) -> Tile:
    """Read as a signed number, a true boolean is -1."""
    return -value if bits == 1 else value


def rounded(value: Tile, element: str, towards_zero: bool = False) -> Tile:
    """To nearest even. The formats of 8 bits or fewer saturate, as GPUs convert them."""
    value = np.asarray(value, np.float64)
    if element == "f32" and not towards_zero:  # by far the commonest
        return value.astype(np.float32).astype(np.float64)
    if element == "tf32":  # a float32 without its last 13 bits
        bits = value.astype(np.float32).view(np.uint32).astype(np.int64)
        kept = (bits if towards_zero else bits + 0xFFF + ((bits >> 13) & 1)) & ~0x1FFF
        return np.where(np.isnan(value), value, np.asarray(kept).astype(np.uint32).view(np.float32))
    if element == SCALE:
        return _power_of_two(value, "zero" if towards_zero else "nearest")
    if element == FP4:  # it has no NaN, and the GPU gives its largest number for one
        value = np.where(np.isnan(value), np.inf, value)
    kind = _FLOATS[element]
    if element.startswith(("f8", "f4")):
        limit = float(ml_dtypes.finfo(kind).max)
        value = np.clip(value, -limit, limit)
    result = np.asarray(value).astype(kind)
    if towards_zero:
        too_far = np.abs(result.astype(np.float64)) > np.abs(value)
        as_bits = result.view(f"u{result.itemsize}")
        result = np.asarray(as_bits - too_far.astype(as_bits.dtype)).view(kind)
    return result.astype(np.float64)


def rounded_towards(value: Tile, element: str, direction: str) -> Tile:
    """`direction` is zero, up or down; or away, which is to nearest with ties away from zero."""
    if element == SCALE:
        return _power_of_two(value, direction)
    inner = rounded(value, element, towards_zero=True)
    if direction == "zero":
        return inner
    kind = storage(element)
    next_bits = np.asarray(inner).astype(kind).view(f"u{kind.itemsize}") + (2**13 if element == "tf32" else 1)
    outer = np.asarray(next_bits).view(kind).astype(np.float64)
    if direction == "away":
        return np.where(value - inner == outer - value, outer, rounded(value, element))
    is_outwards = value > 0 if direction == "up" else value < 0
    return np.where(is_outwards & (value != inner), outer, inner)


def _power_of_two(value: Tile, direction: str) -> Tile:
    """A scale has no sign, no zero and no infinity. It lies from 2**-127 to 2**127."""
    fraction, exponent = np.frexp(np.clip(np.abs(value), 2.0**-127, 2.0**127))
    goes_up = fraction >= 0.75 if direction == "nearest" else (fraction > 0.5) & (direction == "up")
    return np.where(np.isnan(value), np.nan, np.ldexp(0.5, exponent + goes_up))


def flushed(value: Tile) -> Tile:
    """Zero for what is subnormal in float32."""
    return value * (np.abs(value) >= _ROUNDS_TO_NORMAL)  # a product keeps the sign, and NaN


def encode(value: Tile, element: str) -> Tile:
    if is_float(element):  # only a conversion makes a number of infinity
        value = (
            np.where(np.isinf(value), value, rounded(value, element)) if "E5" in element else rounded(value, element)
        )
    return np.asarray(value).astype(storage(element))


def decode(raw: Tile, element: str) -> Tile:
    if element == "i1":
        return (raw != 0).astype(np.int64)
    return raw.astype(np.float64 if is_float(element) else np.int64)


def literal(text: str, element: str) -> Tile:
    if text in ("true", "false"):
        return np.int64(text == "true")
    if not is_float(element):
        return wrap(np.asarray(int(text, 0) % 2**64, np.uint64).view(np.int64), width(element))
    if text.startswith("0x"):
        bits = int(text, 16) << (13 if element == "tf32" else 0)
        return decode(np.asarray(bits, f"u{storage(element).itemsize}").view(storage(element)), element)
    return rounded(float(text), element)
