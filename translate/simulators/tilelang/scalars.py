"""TileLang's number types, and what its generated code does to single values.

Floats are float64, booleans are bool, and integers are int64 or Python's own. Only a uint64 can look negative.
"""

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from translate.simulators import numbers
from translate.simulators.arithmetic import FLOAT_FUNCTIONS
from translate.simulators.machine import Device
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Unreadable

# For each of TileLang's types, the simulators' name and that of the arrays that it takes.
_TYPES = {
    "bool": ("i1", "bool"),
    **{f"int{bits}": (f"i{bits}", f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (f"u{bits}", f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (f"f{bits}", f"float{bits}") for bits in (16, 32, 64)},
    "bfloat16": ("bf16", "bfloat16"),
    "custom[tfloat32]": ("tf32", "float32"),  # a cast rounds; an array's own bits stay until a product cuts them
    **dict.fromkeys(("float8_e4m3", "float8_e4m3fn"), ("f8E4M3FN", "float8_e4m3fn")),
    "float8_e5m2": ("f8E5M2", "float8_e5m2"),
    "float8_e8m0fnu": (numbers.SCALE, "float8_e8m0fnu"),
    "float4_e2m1fn": (numbers.FP4, "uint8"),  # an array has two to a byte
    "int4": ("i4", "int8"),
    "uint4": ("u4", "uint8"),
    "float8_e4m3fnuz": ("f8E4M3FNUZ", "float8_e4m3fnuz"),
    "float8_e5m2fnuz": ("f8E5M2FNUZ", "float8_e5m2fnuz"),
}

OF_FLOATS: dict[str, Callable[..., Tile]] = {
    **FLOAT_FUNCTIONS,
    **{name: getattr(np, name) for name in ("log10", "trunc", "fabs", "copysign", "hypot", "expm1", "cbrt")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **dict.fromkeys(("round", "nearbyint"), np.rint),
    **dict.fromkeys(("fast_rcp", "ieee_frcp"), np.reciprocal),
    **dict.fromkeys(("fmul", "ieee_mul"), np.multiply),
    "round_ties_away_from_zero": FLOAT_FUNCTIONS["round"],
    "exp10": lambda x: np.power(10.0, x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "pow_of_int": np.power,
    "ldexp": lambda x, n: x * np.exp2(n),
    "max_nan": np.maximum,
    "min_nan": np.minimum,
    "clamp_symmetric": lambda x, limit: np.copysign(np.minimum(np.abs(x), limit), x),
    "ieee_add": np.add,
    "ieee_sub": np.subtract,
    "ieee_fdiv": np.divide,
    "ieee_fsqrt": np.sqrt,
    "ieee_fmaf": FLOAT_FUNCTIONS["fma"],
    "ieee_frsqrt": FLOAT_FUNCTIONS["rsqrt"],
}
BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


def _type_of(dtype: Any) -> tuple[str, str]:
    name = str(dtype)
    scalar = name.rpartition("x")[0] if name.rpartition("x")[2].isdigit() else name
    if scalar not in _TYPES:
        raise Unreadable(f"the type {name} is not simulated")
    return _TYPES[scalar]


def element_of(dtype: Any) -> str:
    """Of a vector type, that of one lane."""
    return _type_of(dtype)[0]


def array_dtype(dtype: Any) -> str:
    return _type_of(dtype)[1]


def holder(element: str) -> type:
    """The NumPy type that the simulator keeps such values in."""
    if numbers.is_float(element):
        return np.float64
    return np.bool_ if element == "i1" else np.int64


@cache
def wrapper(element: str) -> Callable[[Tile], Tile]:
    """Brings an integer into its type's range."""
    bits = numbers.width(element)
    half, mask = 1 << (bits - 1), (1 << bits) - 1
    if bits == 1:
        return lambda value: np.not_equal(value, 0)
    if bits == 64:
        return lambda value: ((value + half) & mask) - half if type(value) is int else value
    if element[0] == "u":
        return lambda value: value & mask
    return lambda value: ((value + half) & mask) - half


def ordered(value: Tile, element: str) -> Tile:
    """In a form that compares and divides rightly."""
    return np.asarray(value, np.int64).view(np.uint64) if element == "u64" else value


def decoded(value: Tile, element: str) -> Tile:
    """From the form that memory gives, in which every integer is signed."""
    return wrapper(element)(value) if element[0] == "u" or element == "i1" else value


def fit(device: Device, value: Tile, element: str) -> Tile:
    return device.round(value, element) if numbers.is_float(element) else wrapper(element)(value)


def converted(device: Device, value: Tile, source: str, target: str, active: Tile = True) -> Tile:
    if source == target:
        return value
    if numbers.is_float(target):
        if source in ("f16", "bf16") and target == "f32":
            return value
        value = np.asarray(ordered(value, source), np.float64)
        if target == numbers.SCALE:
            return device.round_towards(device.at_step(value, source), target, "up")
        return device.cast_float(value, source, target) if numbers.is_float(source) else device.round(value, target)
    if target == "i1" or not numbers.is_float(source):
        return wrapper(target)(np.asarray(value, np.int64) if source == "i1" else value)
    bits = numbers.width(target)
    whole = np.trunc(device.at_step(value, source))
    low = 0.0 if target[0] == "u" else -(2.0 ** (bits - 1))
    fits = (whole >= low) & (whole < low + 2.0**bits)
    result = np.where(fits, whole, 0).astype(np.uint64 if target == "u64" else np.int64).view(np.int64)
    return device.open_where(~fits & active, result)


def reinterpreted(value: Tile, source: str, target: str) -> Tile:
    """The last axis grows or shrinks where the widths differ."""
    is_float = numbers.is_float(source)
    raw = np.asarray(value).astype(numbers.storage(source)) if is_float else numbers.encode(value, source)
    return decoded(numbers.decode(raw.view(numbers.storage(target)), target), target)


def divided(device: Device, a: Tile, b: Tile, element: str, floors: bool, remainder: bool, active: Tile) -> Tile:
    if type(a) is int and type(b) is int and a >= 0 and b > 0:
        return a % b if remainder else a // b
    by_zero = np.equal(b, 0)
    if by_zero.any():
        if np.ndim(b) == 0 and np.any(active) and not device.memory.lenient:
            raise Fault("it divides an integer by zero")
        result = divided(device, a, np.where(by_zero, 1, b), element, floors, remainder, active)
        return device.open_where(by_zero & active, result)
    a, b = ordered(a, element), ordered(b, element)
    rest = a % b if floors else np.fmod(a, b)
    if remainder:
        result = rest
    elif floors:
        result = a // b
    else:
        result = (a - rest) // b
    return wrapper(element)(np.asarray(result).astype(np.int64))


def shifted(device: Device, value: Tile, count: Tile, element: str, leftwards: bool, active: Tile) -> Tile:
    too_far = np.less(count, 0) | np.greater_equal(count, max(numbers.width(element), 32))  # C widens to int first
    count = np.where(too_far, 0, count)
    result = value << count if leftwards else (ordered(value, element) >> ordered(count, element)).astype(np.int64)
    return device.open_where(too_far & active, wrapper(element)(result))


def combiner(kind: str, element: str, keeps_nan: bool = False) -> Callable[[Tile, Tile], Tile]:
    """For a reduction of that kind. The result has yet to be rounded or wrapped."""
    if kind.endswith("sum"):
        return np.add
    if kind.startswith("bit"):
        return getattr(np, f"bitwise_{kind[3:]}")
    is_max = kind.endswith("max")
    if element == "u64":
        return lambda a, b: np.where((ordered(a, element) > ordered(b, element)) == is_max, a, b)
    if keeps_nan:
        return np.maximum if is_max else np.minimum
    return np.fmax if is_max else np.fmin


def identity(kind: str, element: str) -> Tile:
    if kind not in ("max", "min", "bitand"):
        return holder(element)(0)
    if numbers.is_float(element):
        return np.float64(-math.inf if kind == "max" else math.inf)
    if kind == "bitand" or element[0] == "u" or element == "i1":
        return wrapper(element)(0 if kind == "max" else -1)
    half = 1 << (numbers.width(element) - 1)
    return wrapper(element)(half - 1 if kind == "min" else -half)


def count_bits(value: Tile, element: str, leading_zeros: bool) -> Tile:
    bits = (np.asarray(value)[..., None] >> np.arange(numbers.width(element))) & 1
    return (np.cumsum(bits[..., ::-1], -1) == 0).sum(-1) if leading_zeros else bits.sum(-1)
