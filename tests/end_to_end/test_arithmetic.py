"""Code that looks the same in cuTile and Triton, and computes something else unless it is translated with care."""

import math

import cuda.tile as ct
import numpy as np
import pytest
from harness import bfloat16, float8, normal, zeros
from numpy.testing import assert_allclose, assert_array_equal

ZERO = ct.PaddingMode.ZERO


def first(array, size):
    return ct.load(array, (0,), (size,), padding_mode=ZERO)


@ct.kernel
def divide_integers(out, divisor: int, FIXED: ct.Constant[int]):
    v = ct.arange(8, dtype=ct.int32) - 4
    rows = (v // divisor, v % divisor, ct.cdiv(v, divisor), v // FIXED, v % FIXED, ct.cdiv(v, FIXED))
    for row, values in ct.static_iter(enumerate(rows)):
        ct.store(out, (row, 0), values[None, :])


@pytest.mark.parametrize("divisor", [3, -3, 1])
def test_integer_division_rounds_down(run, divisor):
    out, v = zeros(6, 8, dtype=np.int32), np.arange(8) - 4
    run(divide_integers, 1, out, divisor, divisor)
    assert_array_equal(out, [v // divisor, v % divisor, -(-v // divisor)] * 2)


@ct.kernel
def hash_to_buckets(out):
    ct.store(out, (0,), (ct.arange(8, dtype=ct.int32) * 1103515245 + 12345) % 7)


def test_an_overflowing_product_has_no_known_sign(run):
    out = zeros(8, dtype=np.int32)
    run(hash_to_buckets, 1, out)
    assert_array_equal(out, (np.arange(8, dtype=np.int32) * np.int32(1103515245) + 12345) % 7)


@ct.kernel
def divide_anything(x, y, quotient, remainder):
    q, r = first(x, 8) // first(y, 8), first(x, 8) % first(y, 8)
    ct.store(quotient, (0,), q)
    ct.store(remainder, (0,), r)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, np.int32, np.int8])
def test_floor_division_of_any_dtype(run, dtype):
    x, y = np.array([7.5, -7.5, 7, -7, 6, 0, 21, -1], dtype), np.array([2, 2, -2, -2, 3, 5, 7, 3], dtype)
    q, r = np.zeros_like(x), np.zeros_like(x)
    run(divide_anything, 1, x, y, q, r)
    assert_array_equal(q, x // y)
    assert_array_equal(r, x % y)


@ct.kernel
def stays_narrow(x, out, n: int, scale: float, HALF: ct.Constant[float]):
    h = first(x, 8)
    c = 0.1
    rows = (h / (h + 1), h / 3, h * c, h * HALF, h * n, h + ct.arange(8, dtype=ct.int32), ct.maximum(h, 0.3), h * scale)
    for row, values in ct.static_iter(enumerate(rows)):
        ct.store(out, (row, 0), values.astype(ct.float32)[None, :])


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_sixteen_bit_floats_stay_sixteen_bit(run, dtype):
    h, out = np.abs(normal(8)).astype(dtype), zeros(8, 8)
    run(stays_narrow, 1, h, out, 1001, 0.7, 0.7)
    one = dtype
    narrow = [h / (h + one(1)), h / one(3), h * one(0.1), h * one(0.7), h * one(1001), h + np.arange(8).astype(dtype)]
    assert_array_equal(out[:7], np.array([*narrow, np.maximum(h, one(0.3))], np.float32))
    assert_array_equal(out[7], h.astype(np.float32) * np.float32(0.7))  # a run-time float is a float32


@ct.kernel
def loose_constants(x, small, out, wrapped, below):
    c = 0.1
    ct.store(out, (0,), ct.maximum(first(x, 4) * c, 0.01))
    ct.store(wrapped, (0,), ct.maximum(first(small, 4), 0) + 100)
    ct.store(below, (0,), first(x, 4).astype(ct.float16) < 0.1)


def test_constants_take_the_dtype_of_the_tile(run):
    x, small = np.array([1, 3, np.float16(0.1), 0]), np.array([100, -5, 27, 28], np.int8)
    out, wrapped, below = np.zeros(4), zeros(4, dtype=np.int32), zeros(4, dtype=bool)
    run(loose_constants, 1, x, small, out, wrapped, below)
    assert_allclose(out, np.maximum(x * 0.1, 0.01), rtol=1e-7)
    assert out[1] == 3 * float(np.float32(0.1))  # cuTile rounds even this constant to float32
    assert_array_equal(wrapped, [-56, 100, 127, -128])
    assert_array_equal(below, [False, False, False, True])  # float16's 0.1 is under float32's


@ct.kernel
def narrow_reductions(x, out):
    v = first(x, 8)
    ct.store(out, (0,), ct.sum(v))
    ct.store(out, (1,), ct.max(v) + ct.max(v))
    ct.store(out, (2,), ct.min(ct.cumsum(v)))
    ct.store(out, (3,), ct.sum(v > 99) - 20)
    ct.store(out, (4,), ct.sum(-(v > 0)))
    ct.store(out, (5,), ct.prod(v))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_narrow_integers_wrap_and_masks_count_as_int32(run, dtype):
    v, out = np.array([101, 103, 3, 5, 7, 9, 127, 11], dtype), zeros(6, dtype=np.float32)
    run(narrow_reductions, 1, v, out)
    twice = (v.max(keepdims=True) + v.max(keepdims=True))[0]
    assert_array_equal(out, [v.sum(dtype=dtype), twice, v.cumsum(dtype=dtype).min(), -17, -8, v.prod(dtype=dtype)])


@ct.kernel
def count_flags(flags, out):
    v = first(flags, 8)
    ct.store(out, (0,), ct.sum(v))
    ct.store(out, (1,), ct.min(-v))
    ct.store(out, (2,), ct.max(v + 1))


def test_an_array_of_booleans_is_counted(run):
    out = zeros(3, dtype=np.int32)
    run(count_flags, 1, np.array([1, 1, 0, 1, 1, 0, 0, 0], bool), out)
    assert_array_equal(out, [4, -1, 2])


@ct.kernel
def extremes(x, indices, values):
    v = first(x, 8)
    found = (ct.argmax(v), ct.argmin(v), ct.argmax(v, propagate_nan=True), ct.argmax(v.reshape((2, 4))))
    for at, index in ct.static_iter(enumerate(found)):
        ct.store(indices, (at,), index)
    ct.store(values, (0,), ct.max(v))
    ct.store(values, (1,), ct.max(v, propagate_nan=True))
    ct.store(values, (2,), ct.sum(ct.minimum(v, 0.0)))
    ct.store(values, (3,), ct.sum(ct.minimum(v, 0.0, propagate_nan=True)))


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_nan_loses_unless_it_is_asked_for_and_the_first_tie_wins(run, dtype):
    indices, values = zeros(4, dtype=np.int32), zeros(4)
    run(extremes, 1, np.array([1, np.nan, 5, -2, 5, np.nan, -2, 0], dtype), indices, values)
    assert_array_equal(indices, [2, 3, 1, 2])
    assert_array_equal(values, [5, np.nan, -4, np.nan])


@ct.kernel
def quantise(x, y, out):
    ct.store(out, (0,), (first(x, 1024) / first(y, 1024)).astype(ct.int32))
    ct.store(out, (1,), ct.floor(ct.sqrt(first(y, 1024) * first(y, 1024))).astype(ct.int32))


def test_division_and_square_root_are_exact_before_a_step(run):
    y, out = np.arange(1, 1025, dtype=np.float32), zeros(2048, dtype=np.int32)
    run(quantise, 1, -7 * y, y, out)
    assert_array_equal(out, [*[-7] * 1024, *range(1, 1025)])


FUNCTIONS = ["exp", "exp2", "log", "log2", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "floor", "ceil", "abs"]


@ct.kernel
def functions(x, out):
    v = first(x, 8)
    rows = (ct.exp(v), ct.exp2(v), ct.log(v), ct.log2(v), ct.sqrt(v), ct.sin(v), ct.cos(v), ct.tan(v), ct.sinh(v))
    more = (ct.cosh(v), ct.tanh(v), ct.floor(v), ct.ceil(v), abs(v), ct.rsqrt(v), v**1.5, ct.atan2(v, 2.0), 2.0**v)
    for row, values in ct.static_iter(enumerate(rows + more)):
        ct.store(out, (row, 0), values.astype(ct.float64)[None, :])


@pytest.mark.parametrize(
    ("dtype", "error"), [(np.float16, 2e-3), (bfloat16, 2e-2), (np.float32, 1e-5), (np.float64, 1e-12)]
)
def test_functions_of_every_float(run, dtype, error):
    x, out = np.linspace(0.25, 1.25, 8).astype(dtype), np.zeros((18, 8))
    run(functions, 1, x, out)
    v = x.astype(np.float64)
    assert_allclose(out, [*(getattr(np, f)(v) for f in FUNCTIONS), v**-0.5, v**1.5, np.arctan2(v, 2), 2**v], rtol=error)
    assert_array_equal(out, out.astype(dtype))  # each result is rounded to the dtype


@ct.kernel
def functions_of_integers(x, out, ROOT: ct.Constant[int]):
    v = first(x, 4)
    ct.store(out, (0,), ct.exp(v))
    ct.store(out, (1,), v / 2)
    ct.store(out, (2,), v * ct.rsqrt(ROOT) + abs(-ROOT) + float("inf") * 0 if ROOT < 0 else v * ct.sqrt(ROOT))


def test_integers_become_float32(run):
    out, v = zeros(12), np.array([0, 1, 2, -3], np.int32)
    run(functions_of_integers, 1, v, out, 4)
    assert_allclose(out, [*np.exp(v), *v / 2, *v * 2], rtol=1e-6)


@ct.kernel
def bits(x, out):
    v = first(x, 4)
    rows = (
        v >> 1,
        v << 2,
        v & 6,
        v | 1,
        v ^ 5,
        ~v,
        ct.wrapping_mul(v, 3),
        ct.wrapping_add(v, -1),
        ct.wrapping_sub(v, v + 1),
    )
    for row, values in ct.static_iter(enumerate(rows)):
        ct.store(out, (row, 0), values[None, :])


@pytest.mark.parametrize("dtype", [np.int32, np.uint8, np.int64, np.uint32])
def test_bit_operations_follow_signedness(run, dtype):
    v, out = np.array([0, 7, -8, 100]).astype(dtype), zeros(9, 4, dtype=dtype)
    run(bits, 1, v, out)
    assert_array_equal(out, [v >> 1, v << 2, v & 6, v | 1, v ^ 5, ~v, v * dtype(3), v - dtype(1), v - (v + dtype(1))])


@ct.kernel
def conversions(x, out, packed):
    v = first(x, 4)
    ct.store(out, (0,), v.astype(ct.int32).astype(ct.float32))
    ct.store(out, (1,), v.astype(ct.float8_e4m3fn).astype(ct.float32))
    ct.store(out, (2,), v.astype(ct.tfloat32).astype(ct.float32))
    ct.store(out, (3,), v.astype(ct.float16, rounding_mode=ct.RoundingMode.RZ).astype(ct.float32))
    ct.store(out, (4,), ct.bitcast(ct.bitcast(v, ct.int32) ^ -(2**31), ct.float32))
    ct.store(out, (5,), ct.unpack_from_bytes(ct.pack_to_bytes(v), ct.float32))
    ct.store(out, (6,), (v != 0) + ct.float32(0.5))
    ct.store(packed, (0,), ct.pack_to_bytes(v))


def test_conversions(run):
    v, out, packed = np.array([-2.7, 1 + 3 / 4096, 0, 300.9], np.float32), zeros(28), zeros(16, dtype=np.uint8)
    run(conversions, 1, v, out, packed)
    rows = out.reshape(7, 4)
    assert_array_equal(rows[0], [-2, 1, 0, 300])
    assert_array_equal(rows[1], v.astype(float8).astype(np.float32))
    assert_array_equal(rows[2], v.astype(np.float16))  # it has as many digits as tfloat32
    assert_array_equal(rows[3], [-2.69921875, 1, 0, 300.75])
    assert_array_equal(rows[4:], [-v, v, [1.5, 1.5, 0.5, 1.5]])
    assert_array_equal(packed, v.view(np.uint8))


@ct.kernel
def scalars(out, n: int, big: ct.ScalarInt64, flag: bool, untyped):
    ct.store(out, (0,), n.astype(ct.int64) + big)
    for _ in range(3):
        n -= 1
    ct.store(out, (1,), n)
    ct.store(out, (2,), 7 if flag else 8)
    ct.store(out, (3,), (untyped * 2).astype(ct.int64))
    ct.store(out, (4,), out.shape[0].astype(ct.int64) * out.strides[0] + out.ndim)


@pytest.mark.parametrize(("big", "untyped"), [(1, 1), (2**40, 2.5)])
def test_a_run_time_integer_of_one_is_no_constant(run, big, untyped):
    out = zeros(5, dtype=np.int64)
    run(scalars, 1, out, 1, big, True, untyped)
    assert_array_equal(out, [1 + big, -2, 7, 2 * untyped, 6])


@ct.kernel
def ranges(out, start: int):
    ct.store(out, (0,), ct.arange(4, dtype=ct.float32, start=0.5, step=-2))
    ct.store(out, (1,), ct.arange(4, dtype=ct.int8, start=start, step=100))
    ct.store(out, (2,), ct.astile((1, start, 3.5, -math.inf), dtype=ct.float32))
    ct.store(out, (3,), ct.ones(4, ct.float32) + ct.full(4, 2.9, ct.int32))


def test_arange_and_literal_tiles(run):
    out = zeros(16)
    run(ranges, 1, out, 5)
    assert_array_equal(out, [0.5, -1.5, -3.5, -5.5, 5, 105, -51, 49, 1, 5, 3.5, -np.inf, 3, 3, 3, 3])


@ct.kernel
def scaled_in_own_dtype(x, FACTOR: ct.Constant[float]):
    values = ct.load(x, (0,), (4,))
    ct.store(x, (0,), values * ct.full((4,), FACTOR, x.dtype) + ct.full((4,), -1.5, x.dtype))


@pytest.mark.parametrize(("dtype", "expected"), [(np.int32, [-1, 1, 3, 5]), (np.float64, [-1.5, 1, 3.5, 6])])
def test_a_fraction_fills_a_tile_of_any_dtype(run, dtype, expected):
    run(scaled_in_own_dtype, 1, x := np.arange(4, dtype=dtype), 2.5)
    assert_array_equal(x, expected)
