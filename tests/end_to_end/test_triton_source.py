"""Triton's rules that no other language shares: its pointers, promotion, division and optional arguments."""

import contextlib
import os
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from harness import Pair, bfloat16, normal, zeros
from numpy.testing import assert_allclose, assert_array_equal

from translate.compiler.convert import convert
from translate.core.diagnostics import Refusal
from translate.support.from_triton.readings import is_true

TARGETS = [os.environ["TEST_TARGET"]] if "TEST_TARGET" in os.environ else ["cutile", "triton"]


@pytest.fixture(scope="module", params=TARGETS)
def run(request, tmp_path_factory):
    pair = Pair(Path(__file__), tmp_path_factory.mktemp("draft"), target=request.param, source="triton")
    with contextlib.closing(pair):
        yield lambda kernel, *args, **options: pair.run(kernel.__name__, *args, **options)


@triton.jit
def divide(out, divisor, FIXED: tl.constexpr):
    at = tl.arange(0, 8)
    v = 3 * at - 12
    tl.store(out + at, v // divisor)
    tl.store(out + 8 + at, v % divisor)
    tl.store(out + 16 + at, tl.cdiv(v, 4))
    assigned = FIXED
    tl.store(out + 24, FIXED // 2)
    tl.store(out + 25, assigned // 2)


@pytest.mark.parametrize("divisor", [5, -5])
def test_division_truncates_but_for_that_of_constants(run, divisor):
    out, v = zeros(26, dtype=np.int32), 3 * np.arange(8) - 12
    run(divide, 1, out, divisor, -7)
    assert_array_equal(out, [*np.trunc(v / divisor), *np.fmod(v, divisor), *np.trunc((v + 3) / 4), -4, -3])


@triton.jit
def widen(x_ptr, out):
    at = tl.arange(0, 8)
    x = tl.load(x_ptr + at)
    tenth = 0.1
    tl.store(out + at, x * tenth)
    tl.store(out + 8 + at, x / 3)
    tl.store(out + 16 + at, x * (at + 1001))
    tl.store(out + 24 + at, x - tl.max(x) * 1.001)
    tl.store(out + 32 + at, tl.maximum(x, 0.0) * 1.001)


def test_bfloat16_is_widened_where_triton_widens_it(run):
    x, out = normal(8, dtype=bfloat16), zeros(5, 8)
    run(widen, 1, x, out)
    x = x.astype(np.float32)
    expected = [x * 0.1, x / 3, x * np.arange(1001, 1009), x - x.max() * 1.001, np.maximum(x, 0) * 1.001]
    assert_allclose(out, expected, rtol=1e-5, atol=1e-6)


@triton.jit
def compare_any(x, y, limit, out):
    at = tl.arange(0, 2)
    tl.store(out + at, tl.load(x + at) < tl.load(y + at))
    tl.store(out + 2 + at, tl.load(x + at) < limit)


def test_an_integer_is_not_rounded_to_be_compared_with_bfloat16(run):
    out = zeros(4, dtype=np.int32)
    run(compare_any, 1, np.array([256, 258], bfloat16), np.array([257, 257], np.int32), 257, out)
    assert_array_equal(out, [1, 0, 1, 0])


@triton.jit
def unpack(packed, out):
    at = tl.arange(0, 8)
    byte = tl.load(packed + at // 2)
    tl.store(out + at, ((byte >> (at % 2 * 4)) & 15) - 8)
    tl.store(out + 8, tl.sum(byte) + tl.min(byte - at))


def test_unsigned_bytes_meet_signed_indices(run):
    packed, out = np.array([0xF0, 0x1E, 0xFF, 0x87], np.uint8), zeros(9, dtype=np.int32)
    run(unpack, 1, packed, out)
    assert_array_equal(out, [-8, 7, 6, -7, 7, 7, -1, 0, 2 * packed.sum(dtype=int) + 0x1E - 3])


@triton.jit
def sum_rows_backwards(x, out, rows, stride, N: tl.constexpr):
    columns = tl.arange(0, N)
    first = x + columns
    x += (rows - 1) * stride
    total = tl.zeros([N], tl.float32)
    for row in range(rows - 1, -1, -1):
        total = total * 0.5 + tl.load(x + columns)
        tl.store(out + row * N + columns, total - tl.load(first))
        x -= stride


def test_a_pointer_moves_while_one_made_from_it_stays(run):
    x, out = normal(5, 12), zeros(5, 8)
    run(sum_rows_backwards, 1, x, out, 5, 12, 8)
    weights = np.triu(0.5 ** (np.arange(5.0) - np.arange(5.0)[:, None]))
    assert_allclose(out, weights @ x[:, :8] - x[0, :8], rtol=1e-5, atol=1e-6)


@triton.jit
def next_block(block, STEP: tl.constexpr):
    return tl.load(block, boundary_check=(0, 1), padding_option="zero"), tl.advance(block, (0, STEP))


@triton.jit
def sum_blocks(x, out, m, n, BM: tl.constexpr, BN: tl.constexpr):
    row = tl.program_id(0) * BM
    block = tl.make_block_ptr(x, (m, n), (n, 1), (row, -2), (BM, BN), (1, 0))
    result = tl.make_block_ptr(out, (m,), (1,), (row,), (BM,), (0,))
    row += 1000
    total = tl.zeros([BM], tl.float32)
    for _ in range(0, n + 2, BN):
        tile, block = next_block(block, BN)
        total += tl.sum(tile, 1)
    tl.store(result, total, boundary_check=(0,))


def test_a_block_pointer_advances_through_a_helper(run):
    x, out = normal(11, 21), zeros(11)
    run(sum_blocks, 2, x, out, 11, 21, 8, 8)
    assert_allclose(out, x.sum(1), rtol=1e-5, atol=1e-5)


@triton.jit
def past_the_shape(x, out):
    block = tl.make_block_ptr(x + 8, (2, 2), (8, 1), (-1, 0), (4, 4), (1, 0))
    tile = tl.load(block, boundary_check=(1,), padding_option="zero")
    tl.store(out + tl.arange(0, 4)[:, None] * 4 + tl.arange(0, 4), tile)


def test_an_unchecked_axis_ignores_the_shape(run):
    x, out = normal(4, 8), zeros(4, 4)
    run(past_the_shape, 1, x, out)
    assert_array_equal(out, x[:, :4] * [1, 1, 0, 0])


@triton.jit
def transpose_described(x, out, m, n, B: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [m, n], [n, 1], [B, B])
    target = tl.make_tensor_descriptor(out, [n, m], [m, 1], [B, B])
    i, j = tl.program_id(0) * B, tl.program_id(1) * B
    target.store([j, i], source.load([i, j]).T)


def test_descriptors_pad_and_clip(run):
    x, out = normal(20, 12), zeros(12, 20)
    run(transpose_described, (2, 2), x, out, 20, 12, 16)
    assert_array_equal(out, x.T)


@triton.jit
def add_if_given(x, bias, at):
    if bias is not None:
        x += tl.load(bias + at)
    return x


@triton.jit
def optional(x, bias, scale, shift, out, SHIFT_IS_TENSOR: tl.constexpr):
    at = tl.arange(0, 8)
    x = tl.load(x + at)
    factor = None
    if scale is not None:
        factor = 2 * scale
    x = add_if_given(x, bias, at)
    if factor is not None:
        x *= factor
    if SHIFT_IS_TENSOR:
        x += tl.load(shift)
    else:
        x += shift
    tl.store(out + at, x)


@pytest.mark.parametrize(("bias", "scale", "shift"), [(None, 1.5, 0.25), (normal(8, seed=1), None, normal(1, seed=2))])
def test_arguments_may_be_none_or_numbers(run, bias, scale, shift):
    x, out = normal(8), zeros(8)
    run(optional, 1, x, bias, scale, shift, out, isinstance(shift, np.ndarray))
    assert_allclose(out, (x if bias is None else x + bias) * (2 * scale if scale else 1) + shift, rtol=1e-6)


@triton.jit
def choose_tensor(a, b, c, out):
    pid, at = tl.program_id(0), tl.arange(0, 4)
    if pid == 0:
        chosen = a
    elif pid == 1:
        chosen = b + 1
    else:
        chosen = c
    mixed = tl.where(at < pid, a + at, b + at)
    tl.store(out + pid * 4 + at, tl.load(chosen + at) + tl.load(mixed))


def test_a_run_time_condition_chooses_a_tensor(run):
    (a, b, c), out = (normal(5, seed=seed) for seed in range(3)), zeros(3, 4)
    run(choose_tensor, 3, a, b, c, out)
    mixed = np.where(np.arange(4) < np.arange(3)[:, None], a[:4], b[:4])
    assert_allclose(out, np.stack([a[:4], b[1:], c[:4]]) + mixed, rtol=1e-6)


@triton.jit
def product(a, b, out, PRECISION: tl.constexpr):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at), input_precision=PRECISION))


@pytest.mark.parametrize(("precision", "expected"), [(None, 1), ("tf32", 1), ("ieee", 1 + 2**-13)])
def test_a_product_of_float32_is_in_tf32_by_default(run, precision, expected):
    out = zeros(16, 16)
    run(product, 1, np.full((16, 16), 1 + 2**-13, np.float32), np.eye(16, dtype=np.float32), out, precision)
    assert_array_equal(out, np.full((16, 16), expected))


@triton.jit
def dot_unless_told(a, b, allow_tf32: tl.constexpr = None):
    return tl.dot(a, b, allow_tf32=allow_tf32)


@triton.jit
def product_in_helper(a, b, out):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(out + at, dot_unless_told(tl.load(a + at), tl.load(b + at)))


def test_passing_none_for_allow_tf32_rules_it_out(run):
    a, out = np.full((16, 16), 1 + 2**-13, np.float32), zeros(16, 16)
    run(product_in_helper, 1, a, np.eye(16, dtype=np.float32), out)
    assert_array_equal(out, a)


def test_the_environment_can_rule_tf32_out(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
    out = zeros(16, 16)
    with contextlib.closing(Pair(Path(__file__), tmp_path, target=TARGETS[0], source="triton")) as pair:
        pair.run("product", 1, np.full((16, 16), 1 + 2**-13, np.float32), np.eye(16, dtype=np.float32), out, None)
    assert_array_equal(out, np.full((16, 16), 1 + 2**-13))


HEADER = "import triton\nimport triton.language as tl\n\n@triton.jit\ndef kernel(x, y):\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("tl.store(y, tl.load(tl.load(x).to(tl.pointer_type(tl.float32))))", "cannot be made a pointer"),
        ("tl.store(y, tl.load(x) + (x == y))", "pointer"),
        ("tl.store(y, tl.load(x) + tl.extra.cuda.smid())", "where a block runs"),
    ],
)
def test_what_has_no_translation_is_refused_at_its_line(write, body, message):
    with pytest.raises(Refusal) as refusal:
        convert(write(f"{HEADER}    {body}\n"), "triton", "cutile")
    (diagnostic,) = refusal.value.diagnostics
    assert message in diagnostic.message
    assert diagnostic.location.line == 6


@triton.jit
def store_bits(pointer, bits):
    tl.store(pointer.to(tl.pointer_type(tl.int32)) + tl.arange(0, 2), bits)


@triton.jit
def cast_pointers(x, out):
    pairs = tl.load((x + 2).to(tl.pointer_type(tl.int32)) + tl.arange(0, 2))
    store_bits(out + 4, pairs)
    tl.store(out, 7)


def test_a_cast_pointer_reads_and_writes_the_same_bytes(run):
    x, out = np.arange(8, dtype=np.int16), zeros(8, dtype=np.uint16)
    run(cast_pointers, 1, x, out)
    assert_array_equal(out, [7, 0, 0, 0, 2, 3, 4, 5])


@triton.jit
def gather_rows(x, ids, out, m):
    rows = tl.make_tensor_descriptor(x, [m, 12], [12, 1], [1, 16])
    at = tl.arange(0, 8)
    tl.store(out + at[:, None] * 16 + tl.arange(0, 16), rows.gather(tl.load(ids + at), 4))


def test_a_descriptor_gathers_rows(run):
    x, ids, out = normal(5, 12), np.array([4, 0, 9, 2, 2, 1, 3, 0], np.int32), zeros(8, 16)
    run(gather_rows, 1, x, ids, out, 5)
    assert_array_equal(out, np.pad(x, ((0, 5), (0, 8)))[ids, 4:])


@triton.jit
def promised(x, starts, out, n, BLOCK: tl.constexpr):
    tl.assume(n > 0)
    start = tl.multiple_of(tl.load(starts), BLOCK)
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + start + at, mask=at < n, other=1.0))


@triton.jit
def steps_down(out, BLOCK: tl.constexpr, FACTOR: tl.constexpr):
    tl.store(out + 2 * BLOCK, 3)
    mark = 1
    for start in range(BLOCK, -1, BLOCK * -FACTOR):
        mark *= 2
        tl.store(out + start + tl.arange(0, BLOCK), mark)


def test_a_negative_factor_of_a_step_counts_down(run):
    out = zeros(17)
    run(steps_down, 1, out, 8, 1)
    assert_array_equal(out, [4] * 8 + [2] * 8 + [3])


@pytest.mark.parametrize("target", ["cutile", "tilelang"])
def test_a_step_of_the_other_sign_than_its_spelling_is_an_error(tmp_path, target):
    source = write_alone(steps_down, tmp_path)
    pair = Pair(source, tmp_path, target=target, source="triton")
    with contextlib.closing(pair), pytest.raises(Refusal, match="step of the other sign"):
        pair.run("steps_down", 1, zeros(17), 8, -1)


def write_alone(kernel, folder):
    path = folder / "source" / "alone.py"
    path.parent.mkdir()
    path.write_text(f"import triton\nimport triton.language as tl\n\n@triton.jit\n{kernel.src}")
    return path


@triton.jit
def overpromised(x, out, first):
    total = 0.0
    for start in range(first, first + 32, 16):
        start = tl.multiple_of(start, 16)
        total += tl.load(x + start)
    tl.store(out, total)


def test_a_promise_about_a_counter_is_not_passed_on(run):
    x, out = normal(40), zeros(1)
    run(overpromised, 1, x, out, 3)
    assert_allclose(out, x[3] + x[19], rtol=1e-6)


def test_what_the_source_promises_is_passed_on(run):
    x, out = normal(80), zeros(32)
    run(promised, 1, x, np.array([32], np.int32), out, 20, 32)
    assert_array_equal(out, [*x[32:52], *[1] * 12])


@triton.jit
def maybe_masked(x, counts, out, n, IS_RAGGED: tl.constexpr):
    at = tl.arange(0, 8)
    total = tl.zeros([8], tl.float32)
    for _ in range(tl.load(counts).to(tl.int64)):
        for _ in range(n // 5):
            if IS_RAGGED:  # noqa: SIM108
                mask = at < n
            else:
                mask = None
            total += tl.load(x + at, mask=mask)
    tl.store(out + at, total, mask=at < n)


@pytest.mark.parametrize(("n", "is_ragged"), [(5, True), (8, False)])
def test_a_mask_may_be_none_and_nested_loops_may_share_a_name(run, n, is_ragged):
    x, out = normal(n), zeros(n)
    run(maybe_masked, 1, x, np.array([2], np.int32), out, n, is_ragged)
    assert_array_equal(out, 2 * x)


@triton.jit
def waits(x, n):
    tl.extra.cuda.gdc_wait()
    tl.device_assert(n > 0, "no elements")
    block = tl.make_block_ptr(x, (n,), (1,), (0,), (8,), (0,))
    tl.store(block, 2 * tl.load(block, boundary_check=(0,)), boundary_check=(0,))


def test_a_kernel_that_stays_in_triton_still_waits_for_the_launch_before_it(run):
    x = np.ones(5, np.float32)
    run(waits, 1, x, 5)
    assert_array_equal(x, [2] * 5)
    kernel = re.search(r"(?s)def _?waits\(.*?\n\n\n", convert(Path(__file__), "triton", "triton").text)[0]
    assert "make_block_ptr" not in kernel
    assert kernel.index("gdc_wait()") < kernel.index("tl.device_assert(") < kernel.index("tl.load(")


@triton.jit
def scale_by_mode(x_ptr, scales, SCALED: tl.constexpr, SHIFTED: tl.constexpr, BY_LANE: tl.constexpr):
    at = tl.arange(0, 8)
    if SCALED or SHIFTED:
        if BY_LANE:
            source = scales + at
        else:
            source = scales
            scale = tl.load(scales + 1)
    x = tl.load(x_ptr + at)
    if SCALED or SHIFTED:
        x += tl.load(source)
    if (SCALED or SHIFTED) and not BY_LANE:
        x *= scale
    tl.store(x_ptr + at, x)


@pytest.mark.parametrize(("scaled", "by_lane"), [(True, True), (True, False), (False, False)])
def test_a_variable_is_read_under_the_flags_that_gave_it_a_value(run, scaled, by_lane):
    x, scales = normal(8), normal(8) + 2
    expected = x.copy() if not scaled else x + scales if by_lane else (x + scales[0]) * scales[1]
    run(scale_by_mode, 1, x, scales, scaled, False, by_lane)
    assert_allclose(x, expected, rtol=1e-6)


@triton.jit
def extremes(x_ptr, out):
    rows = tl.arange(0, 2)
    x = tl.load(x_ptr + rows[:, None] * 1024 + tl.arange(0, 1024)[None, :])
    tl.store(out + rows, tl.min(x, 1))
    tl.store(out + 2, tl.max(x))
    tl.store(out + 3, tl.max(tl.load(x_ptr + tl.arange(0, 1024))))


@pytest.mark.parametrize(("dtype", "first"), [(np.float32, np.nan), (np.int32, 7)])
def test_the_extreme_of_nothing_but_nan_is_nan(run, dtype, first):
    x, out = np.stack([np.full(1024, first, dtype), np.arange(1024, dtype=dtype)]), zeros(4, dtype=dtype)
    run(extremes, 1, x, out)
    assert_array_equal(out, [first, 0, 1023, first])


@triton.jit
def fuse_halves(x_ptr, out):
    split = tl.arange(0, 8)
    a, b = tl.split(tl.load(x_ptr + tl.arange(0, 16)).reshape(8, 2))
    tl.store(out + split, tl.fma(a, a, b))


def test_fma_rounds_once_and_a_variable_may_have_a_helpers_name(run):
    x, out = np.tile(np.float16([1 + 2**-6, -1 - 2**-5]), 8), zeros(8)
    run(fuse_halves, 1, x, out)
    assert_array_equal(out, np.full(8, 2**-12))


@triton.jit
def scale_if_given(x_ptr, scales):
    at = tl.arange(0, 8)
    x = tl.load(x_ptr + at) + 1
    if scales:
        x *= tl.load(at + scales)
    tl.store(x_ptr + at, x)


@pytest.mark.parametrize("scale", [None, 3])
def test_a_pointer_is_true_unless_it_is_none(run, scale):
    x = zeros(8)
    run(scale_if_given, 1, x, scale and zeros(8) + scale)
    assert_array_equal(x, np.full(8, scale or 1))


@pytest.mark.parametrize("tensor", [torch.ones(3), torch.ones(0), torch.ones(3)[1:1], torch.ones(2, 0)])
def test_a_pointer_is_false_where_triton_is_given_null(tensor):
    assert is_true(tensor) == (tensor.data_ptr() != 0)


NEGATE, ADD_SELF = tl.constexpr("neg.f32 $0, $1;"), tl.constexpr("add.f32 $0, $1, $1;")


@triton.jit
def negated(x):
    return tl.inline_asm_elementwise(NEGATE, "=f,f", [x], dtype=tl.float32, is_pure=True, pack=1)


@triton.jit
def doubled(x):
    return tl.inline_asm_elementwise(ADD_SELF, "=f,f", [x], dtype=tl.float32, is_pure=True, pack=1)


@triton.jit
def negate_and_double(x_ptr):
    at = tl.arange(0, 8)
    tl.store(x_ptr + at, doubled(negated(tl.load(x_ptr + at))))


def test_several_globals_decide_the_form_of_a_kernel(run):
    x = normal(8)
    expected = -2 * x
    run(negate_and_double, 1, x)
    assert_array_equal(x, expected)
