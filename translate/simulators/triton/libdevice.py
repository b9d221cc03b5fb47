"""The functions of NVIDIA's libdevice, and those of AMD's that have the same names."""

import math
import re
import statistics
from collections.abc import Callable

import numpy as np

from translate.simulators import arithmetic as common
from translate.simulators import numbers
from translate.simulators.arithmetic import of_floats
from translate.simulators.machine import Machine, Step, pure
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Op, Unreadable

_WHOLE = {"rn": np.rint, "rz": np.trunc, "ru": np.ceil, "rd": np.floor}
_CONVERSION = re.compile(r"(u?)(?:int|ll|float|double)2(u?)(?:int|ll|float|double)_(r[nzud])")


def call(op: Op) -> Step:
    symbol = re.sub(r"_f(32|64)$", "", op.attribute(r'symbol = "__(?:nv|ocml)_(\w+)"'))
    if basic := re.fullmatch(r"[fd](add|sub|mul|div|sqrt|rcp)_r[nzud]", symbol):
        return of_floats(common.INSTRUCTIONS[basic[1]])(op)
    if "_as_" in symbol:
        return common.bitcast(op)
    if conversion := _CONVERSION.fullmatch(symbol):
        if numbers.is_float(op.types[-1].element):
            return common.convert(op, not conversion[1], common.direction_of(op))
        return to_integer(op.types[0].element, op.types[-1].element, _WHOLE[conversion[3]], not conversion[2])
    name = re.sub(r"^fast_|_r[nzud]$", "", symbol)
    for each in (name, name[:-1], name.removesuffix("ll"), name[1:]):  # as in exp, expf, clzll and frsqrt
        if step := _step(op, each):
            return step
    raise Unreadable(f"libdevice's `{symbol}` is not simulated")


def _step(op: Op, name: str) -> Step | None:
    source, target = op.types[0].element, op.types[-1].element
    if name in ("llrint", "llround"):
        return to_integer(source, target, _OF_FLOATS[name[2:]], is_signed=True)
    if name in _TESTS:
        return pure(lambda machine, x: np.asarray(_TESTS[name](x), np.int64))
    if numbers.is_float(target):
        return of_floats(_OF_FLOATS[name])(op) if name in _OF_FLOATS else None
    if name in _OF_INTEGERS and not numbers.is_float(source):
        bits = numbers.width(source)
        return pure(lambda machine, *args: numbers.wrap(_OF_INTEGERS[name](*args, bits), numbers.width(target)))
    return None


def to_integer(source: str, target: str, whole: Callable[[Tile], Tile], is_signed: bool) -> Step:
    """NVIDIA's conversion, which saturates. NaN gives zero, or the top bit where either side has 64 bits."""
    bits = numbers.width(target)
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1)) if is_signed else (0, 2**bits)
    kind = np.int64 if is_signed else np.uint64
    of_nan = -(2 ** (bits - 1)) if bits == 64 or source == "f64" else 0

    def step(machine: Machine, value: Tile) -> Tile:
        value = whole(machine.at_step(value, source))
        inside = np.where((value >= low) & (value < high), value, 0).astype(kind)
        result = np.where(value >= high, kind(high - 1), np.where(value < low, kind(low), inside)).astype(np.int64)
        return numbers.wrap(np.where(np.isnan(value), of_nan, result), bits)

    return pure(step)


def high_product(a: Tile, b: Tile, bits: int, is_signed: bool) -> Tile:
    """The upper half of a product of twice the width."""
    if not is_signed:
        a, b = numbers.unsigned(a, bits), numbers.unsigned(b, bits)
    if bits == 64:
        exact = np.asarray(a).astype(object) * np.asarray(b).astype(object)
        return np.asarray((exact >> 64) % 2**64, np.uint64).view(np.int64)
    return numbers.wrap(a * b >> bits, bits)  # an int64 that overflows still has the right bits


def permuted_bytes(low: Tile, high: Tile, selector: Tile) -> Tile:
    """Each nibble of the selector picks one of eight bytes. Its top bit asks for that byte's sign instead."""
    pool = numbers.unsigned(low, 32) | high << 32
    result = 0
    for place in range(4):
        nibble = selector >> 4 * place
        byte = pool >> 8 * (nibble & 7) & 255
        result |= np.where(nibble & 8, 255 * (byte >> 7), byte) << 8 * place
    return result


def _ones(value: Tile, bits: int) -> Tile:
    return np.bitwise_count(numbers.unsigned(value, bits)).astype(np.int64)


def _leading_zeros(value: Tile, bits: int) -> Tile:
    for distance in (1, 2, 4, 8, 16, 32):
        value = value | value >> distance
    return bits - _ones(value, bits)


def _by_element(function: Callable[..., float], otherwise: Callable[..., float]) -> Callable[..., Tile]:
    """A function of Python's. `otherwise` gives what C does, where Python raises an error."""

    def one(*args: float) -> float:
        try:
            return function(*args)
        except (ValueError, OverflowError):
            return otherwise(*args)

    return np.vectorize(one, otypes=[float])


_erfc = np.vectorize(math.erfc, otypes=[float])
_quantile = _by_element(statistics.NormalDist().inv_cdf, lambda p: {0: -math.inf, 1: math.inf}.get(p, math.nan))


def _erfinv(x: Tile) -> Tile:
    size = -_quantile((1 - np.abs(x)) / 2) / 2**0.5
    return np.where(np.abs(x) < 1e-6, x * math.sqrt(math.pi) / 2, np.copysign(size, x))


def _sinpi(x: Tile) -> Tile:
    nearest = np.rint(x)
    return np.where(x == nearest, 0 * x, np.sin(np.pi * (x - nearest)) * (1 - 2 * (nearest % 2)))


_OF_FLOATS: dict[str, Callable[..., Tile]] = {
    **common.FLOAT_FUNCTIONS,
    **{name: getattr(np, name) for name in ("expm1", "log10", "cbrt", "hypot", "copysign", "trunc", "fabs")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **dict.fromkeys(("powi", "pown"), np.power),
    **dict.fromkeys(("ldexp", "scalbn"), np.ldexp),
    "nearbyint": np.rint,
    "fdivide": np.divide,
    "exp10": lambda x: 10.0**x,
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "rhypot": lambda x, y: 1 / np.hypot(x, y),
    "saturate": lambda x: np.where(x > 0, np.minimum(x, 1), 0),
    "fdim": lambda x, y: np.where(x <= y, 0, x - y),
    "remainder": _by_element(math.remainder, lambda x, y: math.nan),
    "sinpi": _sinpi,
    "cospi": lambda x: _sinpi(0.5 - np.abs(x) % 2) + 0.0,
    "erfc": _erfc,
    "erfinv": _erfinv,
    "erfcinv": lambda x: -_quantile(x / 2) / 2**0.5,
    "normcdf": lambda x: _erfc(-x / 2**0.5) / 2,
    "normcdfinv": _quantile,
    "lgamma": _by_element(math.lgamma, lambda x: math.inf),
    "tgamma": _by_element(math.gamma, lambda x: math.copysign(math.inf, x) if x >= 0 else math.nan),
    "cyl_bessel_i0": np.i0,
}
_TESTS: dict[str, Callable[[Tile], Tile]] = {
    **{name: getattr(np, name) for name in ("isnan", "isinf", "isfinite", "signbit")},
    "finite": np.isfinite,
}
# Each takes the width of its operands last.
_OF_INTEGERS: dict[str, Callable[..., Tile]] = {
    **dict.fromkeys(("abs", "llabs"), lambda x, bits: np.abs(x)),
    **dict.fromkeys(("mulhi", "mul64hi"), lambda a, b, bits: high_product(a, b, bits, is_signed=True)),
    **dict.fromkeys(("umulhi", "umul64hi"), lambda a, b, bits: high_product(a, b, bits, is_signed=False)),
    "popc": _ones,
    "clz": _leading_zeros,
    "ffs": lambda x, bits: np.where(x == 0, 0, _ones(x ^ (x - 1), bits)),
    "brev": lambda x, bits: sum((x >> place & 1) << (bits - 1 - place) for place in range(bits)),
    "byte_perm": lambda low, high, selector, bits: permuted_bytes(low, high, selector & 0x7777),
}
