"""Spells compile-time numbers so that Triton keeps their values.

Left to itself it drops the sign of -0.0, and all but six decimals of a bfloat16. A number that it reads alone, and not
beside a tile, is float32, or float64 outside the normal range of that.
"""

import math
from dataclasses import replace

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

_WHOLE = ("bool", *dtypes.INTEGERS)


def as_operand(value: ir.Expr, other: ir.Expr, is_read_alone: bool) -> ir.Expr:
    """The number, for an op whose other operand is `other`."""
    dtype = build.operand_dtype(value, other)
    is_changed = _is_negative_zero(value) or _loses_decimals(value, dtype)
    if is_read_alone and dtypes.may_be(dtype, *dtypes.HALVES):
        is_changed |= not _fits_sixteen_bits(value)
    if is_read_alone:
        is_changed |= _is_changed_alone(value, dtype)
    if not is_changed:
        return value
    tiles = [name for name in walk.find(other, ir.Name) if isinstance(name.type, ir.Tile)]
    alike = [name for name in tiles if dtypes.equal(dtypes.of(name), dtypes.of(other))]
    if alike and not isinstance(dtype, ir.Const):  # which is shorter than to spell the dtype out
        return build.op("operand_for", (value, alike[0]), ir.Tile(dtype))
    return build.cast(value, dtype)


def as_padding(value: ir.Expr, dtype: ir.Expr) -> ir.Expr:
    is_changed = static.is_static(value) and (_is_negative_zero(value) or _is_changed_alone(value, dtype))
    return lower_full(build.full((), value, dtype)) if is_changed else value


def is_plain_float32(value: ir.Expr) -> bool:
    return value.type == ir.Number("float") and not _is_changed_alone(value, dtypes.FLOAT32)


def lower_full(op: ir.Expr) -> ir.Expr:
    assert isinstance(op, ir.Op)
    (sizes, value, dtype) = op.args
    shape = build.shape_of(op)
    number = static.literal(value)
    if isinstance(value, ir.Const) and repr(number) in ("0", "0.0") and shape:
        return build.op("zeros", (sizes,), op.type, dtype=dtype)
    is_truncated = _may_be_fraction(value) and dtypes.may_be(dtype, *_WHOLE)
    if _is_negative_zero(value) or _loses_decimals(value, dtype) or is_truncated:
        scalar = build.op("constant", (value, dtype), ir.Tile(dtype))
        return replace(op, args=(sizes, scalar, dtype)) if shape else scalar
    if static.is_static(value) and dtypes.always(dtype, *dtypes.FP8):
        return build.cast(build.full(shape, value, dtypes.FLOAT32), dtype)
    if isinstance(number, float) and number.is_integer() and number and not dtypes.always(dtype, *dtypes.FLOATS):
        return replace(op, args=(sizes, static.const(int(number)), dtype))
    return op


def _is_negative_zero(value: ir.Expr) -> bool:
    return repr(static.literal(value)) == "-0.0"


def _is_float(value: ir.Expr) -> bool:
    return value.type in (ir.Number("float"), ir.Number("any"))


def _may_be_fraction(value: ir.Expr) -> bool:
    number = static.literal(value)
    return _is_float(value) and (number is None or not (number % 1 == 0 and abs(number) < 2**63))


def _loses_decimals(value: ir.Expr, dtype: ir.Expr) -> bool:
    if not _is_float(value) or not dtypes.may_be(dtype, "bfloat16"):
        return False
    number = static.literal(value)
    return number is None or (math.isfinite(number) and _to_bfloat16(round(number, 6)) != _to_bfloat16(number))


def _to_bfloat16(number: float) -> tuple[int, int]:
    fraction, exponent = math.frexp(number)
    return round(fraction * 2**8), exponent


def _is_changed_alone(value: ir.Expr, dtype: ir.Expr) -> bool:
    number = static.literal(value)
    if not dtypes.may_be(dtype, *dtypes.FLOATS):
        return False
    if number is None:
        return _is_float(value) and dtypes.may_be(dtype, "float64")
    if number == 0 or not math.isfinite(number):
        return False
    is_normal = static.LEAST_NORMAL <= abs(number) <= (2 - 2**-23) * 2**127
    return not is_normal or (dtypes.may_be(dtype, "float64") and static.to_float32(number) != number)


def _fits_sixteen_bits(value: ir.Expr) -> bool:
    """Whether a compile-time number is known to be exact in both float16 and bfloat16."""
    number = static.literal(value)
    if number is None:
        return value.type == ir.Number("bool")
    if number == 0 or not math.isfinite(number):
        return True
    return (math.frexp(number)[0] * 2**8).is_integer() and 2**-14 <= abs(number) <= 65504
