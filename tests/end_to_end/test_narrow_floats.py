"""4-bit floats, power-of-two scales and directed rounding, on values at every edge of their formats."""

from fractions import Fraction

import cuda.tile as ct
import numpy as np
import pytest
from harness import normal, zeros
from ml_dtypes import float4_e2m1fn, float8_e8m0fnu
from numpy.testing import assert_array_equal

RZ, RM, RP, RA = ct.RoundingMode.RZ, ct.RoundingMode.RM, ct.RoundingMode.RP, ct.RoundingMode.RA
FP4 = ct.float4_e2m1fn
FP4_VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)


def first(array, size):
    return ct.load(array, (0,), (size,), padding_mode=ct.PaddingMode.ZERO)


def around(values):
    """Each float32, and its two neighbours."""
    values = np.array(values, np.float32)
    return np.concatenate([np.nextafter(values, -np.inf), values, np.nextafter(values, np.inf)])


def same_bits(found, expected):
    assert_array_equal(found, expected)
    assert_array_equal(np.signbit(found) & (found == 0), np.signbit(expected) & (expected == 0))


@ct.kernel
def quantize(x, packed, back):
    codes = first(x, 128).astype(FP4)
    ct.store(packed, (0,), ct.pack_to_bytes(codes))
    ct.store(back, (0,), codes.astype(back.dtype))


def test_a_4_bit_float_is_the_nearest_with_ties_to_even(run):
    edges = around([0, 0.25, 0.5, 0.75, 1, 1.25, 1.75, 2.5, 3.5, 5, 6, 7, 1e30])
    x = np.concatenate([edges, -edges, [np.inf, -np.inf, np.nan, -np.nan]]).astype(np.float32)
    packed, back = zeros(len(x) // 2, dtype=np.uint8), zeros(len(x), dtype=np.float16)
    run(quantize, 1, x, packed, back)
    codes = np.where(np.isnan(x), 6, x).astype(float4_e2m1fn).view(np.uint8)
    assert_array_equal(packed, codes[0::2] | codes[1::2] << 4)
    same_bits(back, FP4_VALUES[codes])


@ct.kernel
def dequantize(packed, scales, out):
    values = ct.unpack_from_bytes(first(packed, 256), FP4).reshape((256, 2))
    ct.store(out, (0, 0), values.astype(ct.float32) * first(scales, 256).astype(ct.float32)[:, None])


def test_every_byte_unpacks_and_every_scale_converts(run):
    pairs, out = np.arange(256, dtype=np.uint8), zeros(256, 2)
    scales = np.roll(pairs, 19).view(float8_e8m0fnu)
    run(dequantize, 1, pairs, scales, out)
    with np.errstate(over="ignore"):
        same_bits(out, FP4_VALUES[np.stack([pairs & 15, pairs >> 4], 1)] * scales.astype(np.float32)[:, None])


@ct.kernel
def make_scales(x, above, below, back):
    values = first(x, 32)
    ct.store(above, (0,), values.astype(ct.float8_e8m0fnu, rounding_mode=RP))
    ct.store(below, (0,), values.astype(below.dtype, rounding_mode=RZ))
    ct.store(back, (0,), first(above, 32).astype(ct.float32))


def test_a_scale_rounds_its_size_and_saturates(run):
    x = np.append(around([2.0**-127, 2.0**-126, 1, 2.0**127]), np.float32([0, -3, np.inf, np.nan]))
    above, below, back = zeros(16, dtype=float8_e8m0fnu), zeros(16, dtype=float8_e8m0fnu), zeros(16)
    run(make_scales, 1, x, above, below, back)
    assert above.view(np.uint8).tolist() == [0, 1, 127, 254, 0, 1, 127, 254, 1, 2, 128, 254, 0, 129, 254, 255]
    assert below.view(np.uint8).tolist() == [0, 0, 126, 253, 0, 1, 127, 254, 0, 1, 127, 254, 0, 128, 254, 255]
    assert_array_equal(back, above.astype(np.float32))


def widened(tile):
    return tile.astype(ct.float32)


def converted(tile, dtype):
    return tile.astype(dtype).astype(ct.float32)


@ct.kernel
def round_through(x, out, IS_NARROW: ct.Constant[bool]):
    dtype = FP4 if IS_NARROW else ct.float16
    values = first(x, 16).astype(dtype)
    ct.store(out, (0, 0), widened(values)[None, :])
    ct.store(out, (1, 0), widened(ct.full((1, 16), 2.5, dtype)) + (100 if dtype == FP4 else 0))
    ct.store(out, (2, 0), converted(first(x, 16), dtype)[None, :])


@pytest.mark.parametrize("is_narrow", [True, False])
def test_a_constant_may_choose_the_narrow_dtype(run, is_narrow):
    x, out = 3 * normal(16), zeros(3, 16)
    run(round_through, 1, x, out, is_narrow)
    assert_array_equal(out[::2], [x.astype(float4_e2m1fn if is_narrow else np.float16).astype(np.float32)] * 2)
    assert_array_equal(out[1], 102 if is_narrow else 2.5)


@ct.kernel
def bound(x, y, out):
    a, b = first(x, 32)[None, :], first(y, 32)[None, :]
    for column, mode in ct.static_iter(enumerate((RM, RP, RZ))):
        ct.store(out, (0, column, 0), ct.add(a, b, rounding_mode=mode)[None])
        ct.store(out, (1, column, 0), ct.sub(a, b, rounding_mode=mode)[None])
        ct.store(out, (2, column, 0), ct.mul(a, b, rounding_mode=mode)[None])
        ct.store(out, (3, column, 0), ct.truediv(a, b, rounding_mode=mode)[None])
        ct.store(out, (4, column, 0), ct.sqrt(abs(a), rounding_mode=mode)[None])


def test_directed_arithmetic_brackets_the_exact_result(run):
    x, y, out = normal(32), normal(32, seed=1), zeros(5, 3, 32)
    x[:4], y[:4] = [1, 1e-30, 3, 1e-30], [1e-30, -1, 3, 1e-12]
    run(bound, 1, x, y, out)
    a, b = (np.array([Fraction(float(each)) for each in values]) for values in (x, y))
    low, high = (np.vectorize(Fraction)(out[:, column].astype(float)) for column in range(2))
    low[4], high[4] = low[4] ** 2, high[4] ** 2
    exact = np.array([a + b, a - b, a * b, a / b, abs(a)])
    assert (low <= exact).all() and (exact <= high).all()
    assert_array_equal(out[:, 1], np.where(low == exact, out[:, 0], np.nextafter(out[:, 0], np.inf)))
    assert_array_equal(out[:, 2], np.where(exact < 0, out[:, 1], out[:, 0]))
    assert np.signbit(out[1, :, 2]).tolist() == [True, False, False]  # x - x


@ct.kernel
def narrow_in_directions(doubles, singles, out):
    wide, single = first(doubles, 4)[None, :], first(singles, 4)[None, :]
    ct.store(out, (0, 0), wide.astype(ct.float32, rounding_mode=RM))
    ct.store(out, (1, 0), wide.astype(ct.float32, rounding_mode=RP))
    ct.store(out, (2, 0), single.astype(ct.tfloat32, rounding_mode=RA).astype(ct.float32))
    ct.store(out, (3, 0), single.astype(ct.tfloat32, rounding_mode=RZ).astype(ct.float32))


def test_a_conversion_rounds_in_its_direction(run):
    doubles, out = np.array([1 + 2.0**-40, -1e-60, 1e60, 2]), zeros(4, 4)
    singles = np.float32([1 + 2.0**-11, -1 - 2.0**-11, 1 + 2.0**-12, 2 - 2.0**-20])
    run(narrow_in_directions, 1, doubles, singles, out)
    same_bits(out[0], np.float32([1, -(2.0**-149), np.finfo(np.float32).max, 2]))
    same_bits(out[1], np.float32([1 + 2.0**-23, -0.0, np.inf, 2]))
    same_bits(out[2], np.float32([1 + 2.0**-10, -1 - 2.0**-10, 1, 2]))
    same_bits(out[3], np.float32([1, -1, 1, 2 - 2.0**-10]))
