"""The values that every finder fills arrays with. Only integers that index or steer are left to the finders."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import ml_dtypes
import numpy as np

from translate.gate.case import Array

# These look for a formula that breaks, such as a lost epsilon or an exp with no maximum taken off.
PROBES = ("zeros", "huge", "tiny", "peaked")
NOT_FINITE = ("nan", "infinite", "special")
FLUSHABLE = ("float32", "bfloat16")
FEWEST_TELLING = 8  # elements, to tell one way of rounding from another
_PEAK = 200  # exp of it overflows float32, and exp of its negative is 0


class Draws(Protocol):
    """NumPy's generator, or one that draws tensors on a GPU. The latter serves fills that only scale and shift."""

    def standard_normal(self, size: tuple[int, ...], /) -> Any: ...

    def random(self, size: tuple[int, ...], /) -> Any: ...


def floats(random: Draws, shape: Sequence[int], fill: str, dtype: str) -> Any:
    """Values that suit `dtype`, and are not yet rounded to it."""
    shape = tuple(shape)
    if dtype == "float8_e8m0fnu":  # it has only powers of two, and NaN
        powers = 2.0 ** (2 * random.standard_normal(shape)).round()
        return _with_one_each(random, powers, [np.nan]) if fill in NOT_FINITE else powers
    if fill == "uniform":
        return random.random(shape)
    values = random.standard_normal(shape)
    is_half, is_byte = dtype == "float16", dtype.startswith("float8")
    match fill:
        case "normal":
            return values
        case "ties":
            return np.round(2 * values)
        case "negative":
            return -1 - abs(values)
        case "positive":
            return 0.1 + abs(values)
        case "small":
            return values / 8
        case "small positive":
            return 0.02 + abs(values) / 8
        case "wide":
            return values * 8
        case "large positive":
            return values + 30
        case "large negative":
            return values - _PEAK
        case "offset":  # a mean so large that a careless variance cancels
            return values + (300 if dtype in ("float32", "float64") else 8)
        case "tiny":  # their squares are far below a usual epsilon
            return values * 2.0 ** (-4 if is_byte else -10 if is_half else -13)
        case "subnormal":  # in the two dtypes whose subnormals a GPU's fast ops flush
            return values * 2.0**-129 if dtype in FLUSHABLE else values
        case "root of subnormal":  # rows differ in scale, so that a sum of few products or of many is one
            scales = 2.0 ** (-64 - 5 * random.random((*shape[:-1], 1) if len(shape) > 1 else shape))
            return values * scales if dtype in FLUSHABLE else values
        case "very wide":  # exp of their differences is often subnormal
            return values * 24 if dtype in FLUSHABLE else values
        case "partly subnormal":  # for a product of two parts of one array
            return values * np.where(random.random(shape) < 0.5, 2.0**-128, 1) if dtype in FLUSHABLE else values
        case "far negative":  # exp of them is subnormal
            return -87.5 - 3 * random.random(shape)
        case "positive subnormal":
            return (0.5 + abs(values)) * 2.0**-129 if dtype in FLUSHABLE else values
        case "huge":  # their squares overflow float16
            return values * 2.0 ** (5 if is_byte else 7 if is_half else 13)
        case "peaked":
            return values + _PEAK * (random.random(shape) < 0.02)
        case "zeros":  # alone among ties, and in whole rows
            is_kept = random.random((*shape[:-1], 1)) < 0.7 if len(shape) > 1 else True
            return np.round(2 * values) * is_kept
        case "special":
            kinds = np.array([np.nan, 0.0] if is_byte else [np.nan, np.inf, -np.inf, 0.0])
            chances = random.random(shape)
            return np.where(chances < 0.01, kinds[(chances * 100 * len(kinds)).astype(int) % len(kinds)], values)
        case "nan":
            return _with_one_each(random, values, [np.nan, np.nan])
        case "infinite":
            return _with_one_each(random, values, [] if is_byte else [np.inf, -np.inf])
    raise KeyError(fill)


def _with_one_each(random: Draws, values: Array, odd: list[float]) -> Array:
    """So few that they do not reach every result of a sum."""
    if values.size > 8:
        values.flat[(random.random((len(odd),)) * values.size).astype(int)] = odd
    return values


def is_clearly_subnormal(values: Array) -> Array:
    """In float32 and bfloat16, and at least four of the latter's smallest, so that no rounding gives 0."""
    size = np.abs(values.astype(np.float64))
    return (size > 2.0**-131) & (size < 2.0**-126)


def neighbours(random: np.random.Generator, values: Array) -> Array:
    """Floats with another last half of their digits. Whole numbers stay, since they may be labels or flags."""
    bits = np.ascontiguousarray(values).view(f"uint{8 * values.itemsize}")
    flips = random.integers(0, 2 ** (ml_dtypes.finfo(values.dtype).nmant // 2), bits.shape, bits.dtype)
    others = (bits ^ flips).view(values.dtype).reshape(values.shape)
    wide = values.astype(np.float64)
    return np.where(np.isfinite(wide) & np.isfinite(others.astype(np.float64)) & (wide != wide.round()), others, values)


def any_integers(random: np.random.Generator, shape: Sequence[int], dtype: str) -> Array:
    """From the dtype's whole range: half have any bits, and half are of any magnitude. None is 0."""
    info, count = np.iinfo(dtype), math.prod(shape)
    values = random.integers(info.min, info.max, count, dtype, endpoint=True)
    shifts = random.integers(0, info.bits, count) * random.integers(0, 2, count)
    values >>= shifts.astype(dtype)
    return np.where(values == 0, np.array(info.max, dtype), values).reshape(shape)


def small_integers(random: np.random.Generator, shape: Sequence[int], dtype: str) -> Array:
    """Up to 99 on either side of zero, and never 0."""
    values = random.integers(1, 100, shape)
    return np.asarray(values * random.choice([-1, 1], shape) if np.iinfo(dtype).min else values).astype(dtype)
