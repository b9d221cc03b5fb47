"""Calls that Triton defines or rejects, and that a translation could get silently wrong."""

import contextlib
import functools
import os
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from harness import Pair, bfloat16, float8, normal, zeros
from numpy.testing import assert_array_equal

from translate.compiler.convert import convert
from translate.core.diagnostics import Refusal

TARGETS = [os.environ["TEST_TARGET"]] if "TEST_TARGET" in os.environ else ["cutile", "tilelang"]


@pytest.fixture(scope="module")
def pair_for(tmp_path_factory):
    @functools.cache
    def pair_for(target):
        pair = Pair(Path(__file__), tmp_path_factory.mktemp("draft"), target=target, source="triton")
        return pairs.enter_context(contextlib.closing(pair))

    with contextlib.ExitStack() as pairs:
        yield pair_for


@pytest.fixture(params=TARGETS)
def run(request, pair_for):
    return lambda kernel, *args: pair_for(request.param).run(kernel.__name__, *args)


@triton.jit
def mixed(x_ptr, y_ptr, shift, out):
    at = tl.arange(0, 4)
    x = tl.load(x_ptr + at)
    y = tl.load(y_ptr + at)
    tl.store(out + at, x * y + x)
    tl.store(out + 4 + at, shift + x)
    tl.store(out + 8 + at, tl.where(at < 2, y, x))
    tl.store(out + 12 + at, tl.maximum(x, y))


@pytest.mark.parametrize("order", [1, -1])
def test_bfloat16_meets_an_integer_in_float32(run, order):
    x, y = [np.array([1.5, 3, 5, 7], bfloat16), np.array([257, 259, 1001, 3], np.int32)][::order]
    out = zeros(4, 4)
    run(mixed, 1, x, y, 1025, out)
    x, y = x.astype(np.float32), y.astype(np.float32)
    assert_array_equal(out, [x * y + x, x + 1025, [*y[:2], *x[2:]], np.maximum(x, y)])


@triton.jit
def overflowing(x, wide, out, narrow, n, other, OTHER: tl.constexpr):
    at = tl.arange(0, 8)
    tl.store(out + at, tl.load(x + at, at < n, -float("inf")).to(tl.float32))
    tl.store(out + 8 + at, tl.load(x + at * at, at < n, -1e9).to(tl.float32))
    tl.store(out + 16 + at, tl.load(x + at, at < n, OTHER).to(tl.float32))
    tl.store(out + 24 + at, tl.load(x + at, at < n, other).to(tl.float32))
    lowest = -1e9
    tl.store(narrow + at, tl.load(wide + at))
    tl.store(narrow + 8 + at, tl.where(at < n, tl.load(wide + at), float("inf")))
    tl.store(narrow + 16 + at, tl.full((8,), 1e9, tl.float32))
    tl.store(narrow + 24 + at, float("inf"))
    tl.store(narrow + 32 + at, lowest)


@pytest.mark.parametrize(("dtype", "source"), [(float8, np.float32), (ml_dtypes.float8_e5m2, bfloat16)])
def test_float8_saturates(run, dtype, source):
    largest = float(ml_dtypes.finfo(dtype).max)
    wide = np.array([1, 512, -512, 2**16, 2**30, np.inf, -np.inf, np.nan], source)
    out, narrow = zeros(4, 8), zeros(5, 8, dtype=dtype)
    run(overflowing, 1, np.ones(8, dtype), wide, out, narrow, 2, 1e6, -1e6)
    assert_array_equal(out, [[1, 1, *[sign * largest] * 6] for sign in (-1, -1, -1, 1)])
    clipped = wide.astype(np.float32).clip(-largest, largest)
    filled = [[sign * largest] * 8 for sign in (1, 1, -1)]
    assert_array_equal(narrow.astype(np.float32), [clipped, [*clipped[:2], *[largest] * 6], *filled])


@triton.jit
def hashed(x, out, seed, STEP: tl.constexpr):
    block = tl.program_id(0)
    at = tl.arange(0, 8)
    noise = (at + block) * 1103515245
    tl.store(out + block * 16 + at, tl.load(x + at, noise + seed > 0, 0.0))
    window = block * STEP % 7 + at
    tl.store(out + block * 16 + 8 + at, tl.load(x + window, window >= 0, 0.0))


def test_the_arithmetic_of_a_hash_wraps(run):
    x, out = normal(16), zeros(4, 2, 8)
    run(hashed, 4, x, out, 12345, 2**30 + 1)
    block, at = np.arange(4, dtype=np.int32)[:, None], np.arange(8, dtype=np.int32)
    window = np.fmod(block * (2**30 + 1), 7) + at
    assert (window < 0).any()
    assert_array_equal(out[:, 0], np.where((at + block) * 1103515245 + 12345 > 0, x[:8], 0))
    assert_array_equal(out[:, 1], np.where(window >= 0, x[window], 0))


@triton.jit
def wrapped_rows(x, out, stride, shift):
    at = tl.arange(0, 8)
    tl.store(out + at, tl.load(x + (4 + tl.arange(0, 2) * 4)[:, None] * stride + at[None, :]).sum(0))
    tl.store(out + 8 + at, tl.load(x + (shift + 8 + at + shift)))


def test_an_address_that_wraps_into_its_tensor_is_the_sources(pair_for):
    x, out, pair = normal(32), zeros(2, 8), pair_for("cutile")
    pair.run("wrapped_rows", 1, x, out, 2**30 + 1, 2**31 - 1)
    assert len(re.findall(r"x_view\w* = strided", pair.text.partition("def _wrapped_rows")[2])) >= 2
    assert_array_equal(out, [x[4:12] + x[8:16], x[6:14]])


@triton.jit
def shifted_product(x, out, shift):
    if tl.program_id(0) == 0:
        return
    at = tl.arange(0, 16)
    rows = tl.program_id(0) * 16 + at
    tile = tl.load(x + shift + rows[:, None] * 16 + at[None, :])
    tl.store(out + at[:, None] * 16 + at[None, :], tl.dot(tile, tile))


@pytest.mark.parametrize("version", ["1.9.", "another"])
def test_a_negative_offset_beside_a_product(tmp_path, version):
    def as_tiles(text):
        """It fails if `slice` gets a negative start in a release that has not been read."""
        check = r"\1ct.assert_(SLICES_BACKWARDS or start >= 0)\n\g<0>"
        text = re.sub(r"( +)pointer = memory.slice", check, text, count=1)
        return text.replace('startswith("1.9.")', f'startswith("{version}")', 1).replace("[False, True]", "[True]")

    x, out = np.round(normal(512)).astype(np.float16), zeros(16, 16)
    with contextlib.closing(Pair(Path(__file__), tmp_path, as_tiles, target="cutile", source="triton")) as pair:
        pair.run("shifted_product", 2, x, out, -32)
    tile = x[224:480].reshape(16, 16).astype(np.float32)
    assert_array_equal(out, tile @ tile)


@triton.jit
def described(x, out, step):
    tile = tl.make_tensor_descriptor(x, [4, 8], [16, step], [4, 8]).load([0, 0])
    tl.store(tl.make_block_ptr(out, (4, 8), (8, 1), (0, 0), (4, 8), (1, 0)), tile)


def test_output_in_triton_takes_the_last_stride_as_it_comes(tmp_path):
    x, out = normal(4, 16), zeros(4, 8)
    with contextlib.closing(Pair(Path(__file__), tmp_path, target="triton", source="triton")) as pair:
        pair.run("described", 1, x, out, 1)
    assert_array_equal(out, x[:, :8])
    assert re.search(r"\* step|step\S* \*", pair.text.partition("def described")[2].partition("def test")[0])


@pytest.mark.parametrize(
    "load",
    ["tl.load(x, boundary_check=(0,))", "tl.load(tl.make_block_ptr(x, (8,), (1,), (0,), (8,), (0,)), mask=True)"],
)
def test_an_option_for_the_other_kind_of_pointer_is_refused(tmp_path, load):
    path = tmp_path / "source.py"
    path.write_text(
        f"import triton\nimport triton.language as tl\n@triton.jit\ndef kernel(x):\n  tl.store(x, {load})\n"
    )
    with pytest.raises(Refusal, match="block pointer takes"):
        convert(path, "triton", "cutile")
