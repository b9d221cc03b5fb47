"""Integers wrap as they do in the source, and nothing is dropped on the guess that they do not."""

import contextlib
from pathlib import Path

import cuda.tile as ct
import integer_kernels
import numpy as np
import pointer_kernels
import pytest
from harness import Pair, zeros
from numpy.testing import assert_array_equal

from translate.compiler.convert import convert

Constant = ct.Constant[int]
LARGEST = 2**31 - 1


@pytest.fixture(scope="module", params=["triton", "tilelang"])
def run(request, tmp_path_factory):
    with contextlib.closing(Pair(Path(__file__), tmp_path_factory.mktemp("draft"), target=request.param)) as pair:
        yield pair.run


def wrapped(values):
    return np.asarray(values, np.int64).astype(np.int32)


@ct.kernel
def hashed(table, out, FIRST: Constant, FACTOR: Constant):
    offs = (ct.bid(0) + 900) * 64 + ct.arange(64, dtype=ct.int32)
    bucket = (offs * FACTOR + 12345) % 1000
    ct.store(out, (ct.bid(0),), ct.gather(table, bucket) + ct.gather(table, offs * offs + FIRST, padding_value=-1))


def test_an_index_that_wraps_stays_inside_its_table(run):
    table, out = np.arange(1000, dtype=np.int32), zeros(128, dtype=np.int32)
    offs = np.arange(900 * 64, 902 * 64)
    run(hashed, 2, table, out, 0, 40503)
    assert_array_equal(out, wrapped(offs * 40503 + 12345) % 1000 - 1)


@ct.kernel
def by_constant(x, quotients, remainders, DIVISOR: Constant):
    tile = ct.load(x, (0,), (8,))
    ct.store(quotients, (0,), tile // DIVISOR)
    ct.store(remainders, (0,), tile % DIVISOR)


@pytest.mark.parametrize("divisor", [1, 2, 64, 2**30, -4, 6])
def test_division_by_a_constant_rounds_down(run, divisor):
    x = np.array([-LARGEST - 1, -65, -64, -1, 0, 63, 64, LARGEST], np.int32)
    quotients, remainders = zeros(8, dtype=np.int32), zeros(8, dtype=np.int32)
    run(by_constant, 1, x, quotients, remainders, divisor)
    assert_array_equal([quotients, remainders], [x // divisor, x % divisor])


@ct.kernel
def split_block(out, PARTS: Constant):
    block = ct.bid(0)
    ct.store(out, (block, 0), ct.full((1, 1), block // PARTS, ct.int32))
    ct.store(out, (block, 1), ct.full((1, 1), block % PARTS, ct.int32))


def test_a_constant_that_divides_a_block_index_may_be_negative(run):
    out = zeros(5, 2, dtype=np.int32)
    run(split_block, 5, out, -3)
    assert out.tolist() == [list(divmod(block, -3)) for block in range(5)]


@ct.kernel
def tile_count(sizes, out):
    size = max(ct.load(sizes, (0,), (4,)).astype(ct.int32), 0)
    ct.store(out, (0,), ct.cdiv(size, 1024))


def test_rounding_up_does_not_overflow(run):
    sizes, out = wrapped([LARGEST, LARGEST - 1023, 1, 0]), zeros(4, dtype=np.int32)
    run(tile_count, 1, sizes, out)
    assert out.tolist() == [2**21, 2**21 - 1, 1, 0]


@ct.kernel
def size_or_shift(table, out, N: Constant, IS_SIZE: ct.Constant[bool]):
    lanes = ct.arange(8, dtype=ct.int32)
    if IS_SIZE:
        lanes += ct.sum(ct.ones((N,), ct.int32))
    ct.store(out, (0,), ct.gather(table, lanes % N, padding_value=-1))


def test_a_size_in_a_branch_that_is_left_out_may_be_negative(run):
    table, out = np.arange(10, 20, dtype=np.int32), zeros(8, dtype=np.int32)
    run(size_or_shift, 1, table, out, -4, False)
    assert out.tolist() == [10, -1, -1, -1] * 2


@ct.kernel
def masked_product(a, out, start: int):
    tile, total = ct.load(a, (0, 0), (16, 16)), ct.zeros((16, 16), ct.float32)
    for _ in range(2):
        positions = start + ct.arange(16, dtype=ct.int32)
        mask = ct.broadcast_to(ct.where(positions[None, :] >= 0, 0.0, -100.0), (16, 16))
        scores = ct.mma(tile, tile, mask)
        total += scores
    ct.store(out, (0, 0), total)


def test_a_mask_whose_positions_wrap_is_not_skipped(run):
    out = zeros(16, 16)
    run(masked_product, 1, zeros(16, 16, dtype=np.float16), out, LARGEST - 3)
    assert out[0].tolist() == [0] * 4 + [-200] * 12


@ct.kernel
def rows_below(out, first: int, limit: int):
    count = 0
    for i in range(3):
        row = first + i
        if row < limit:
            count += 1
    ct.store(out, (0,), ct.full((1,), count, ct.int32))


@pytest.mark.parametrize(("first", "limit", "count"), [(-2, LARGEST, 3), (5, -LARGEST, 0), (4, 6, 2)])
def test_a_loop_that_is_cut_short_counts_the_same_rows(run, first, limit, count):
    out = zeros(1, dtype=np.int32)
    run(rows_below, 1, out, first, limit)
    assert out[0] == count


@ct.kernel
def narrow_product(a, out):
    x = ct.load(a, (0,), (8,))
    ct.store(out, (0,), (x * x).astype(ct.int32) + (x + x > x))


def test_narrow_integers_wrap_between_ops(run):
    a, out = np.array([0, 1, 11, 12, 64, 127, -100, -128], np.int8), zeros(8, dtype=np.int32)
    run(narrow_product, 1, a, out)
    assert_array_equal(out, (a * a).astype(np.int32) + (a + a > a))


@ct.kernel
def relative(buckets, ring, out, SHIFT: Constant):
    distance = ct.bid(0) * 1024 + ct.arange(1024, dtype=ct.int32) - SHIFT
    ct.store(out, (ct.bid(0),), ct.gather(buckets, distance // 32 + 32) + ct.gather(ring, distance % 64))


def test_a_run_of_negative_numbers_is_divided(run):
    """Only a GPU can fail this one: the fault lies in Triton's optimiser."""
    buckets, ring, out = np.arange(64, dtype=np.int32) * 100, np.arange(64, dtype=np.int32), zeros(2048, dtype=np.int32)
    run(relative, 2, buckets, ring, out, 1024)
    assert_array_equal(out, np.arange(2048) // 32 * 100 + np.arange(2048) % 64)


@ct.kernel
def wrapped_run(table, out, TILE: ct.Constant[int]):
    index = ct.arange(TILE, dtype=ct.int32).astype(ct.int8)
    ct.store(out, (0,), ct.gather(table, index, padding_value=-5))


def test_a_run_that_a_cast_wraps_has_a_sign_in_each_lane(run):
    table, out = np.arange(1000, dtype=np.int32), np.zeros(1024, np.int32)
    run(wrapped_run, 1, table, out, 1024)
    index = np.arange(1024).astype(np.int8)
    assert_array_equal(out, np.where(index >= 0, index, -5))
    # The simulators stop before the optimiser, so without a GPU only the text shows it.
    assert "opaque(tl.arange(0, TILE)).to(tl.int8)" in convert(Path(__file__), "cutile", "triton").text


@pytest.mark.parametrize(
    ("source", "target", "seeds"),
    [
        ("cutile", "triton", range(6)),
        ("cutile", "tilelang", range(6)),
        ("tilelang", "triton", range(6)),
        ("tilelang", "cutile", range(6)),
        ("triton", "cutile", range(4)),
        ("triton", "tilelang", range(6, 8)),
        ("triton", "triton", range(9, 12)),
    ],
)
def test_random_kernels_agree(source, target, seeds, write, tmp_path):
    path = write(pointer_kernels.module(seeds) if source == "triton" else integer_kernels.module(source, target, seeds))
    (tmp_path / "draft").mkdir()
    with contextlib.closing(Pair(path, tmp_path / "draft", source=source, target=target, examples=("",))) as pair:
        for seed in seeds:
            expected, found = (pair.evaluate(f"run_{seed}()", side) for side in ("source", "target"))
            assert len(expected) == 4
            assert_array_equal(np.concatenate(found), np.concatenate(expected), f"seed {seed}")


@ct.kernel
def steps_between(out, start: int, stop: int):
    count = 0
    for _ in range(start, stop, 2**20):
        count += 1
    ct.store(out, (0,), ct.full((1,), count, ct.int32))


@pytest.mark.parametrize(("start", "stop"), [(5, -LARGEST), (LARGEST - 2**22 - 9, LARGEST - 2**20)])
def test_a_loop_counts_its_steps_without_overflow(run, start, stop):
    out = zeros(1, dtype=np.int32)
    run(steps_between, 1, out, start, stop)
    assert out[0] == len(range(start, stop, 2**20))


@ct.kernel
def magnitudes(table, a, out):
    size = abs(ct.load(a, (0,), (4,)).astype(ct.int32))
    ct.store(out, (0,), ct.where(size < 0, -1, ct.gather(table, size)))
    ct.store(out, (1,), size)


def test_the_magnitude_of_an_integer(run):
    table, out = np.arange(10, 20, dtype=np.int32), zeros(8, dtype=np.int32)
    run(magnitudes, 1, table, wrapped([-3, 0, -LARGEST, 7]), out)
    assert out.tolist() == [13, 10, 0, 17, 3, 0, LARGEST, 7]


@ct.kernel
def stepped(out, seed: int, steps: int):
    state, total, value = seed, 0, 1.0 * seed
    for _ in range(steps):
        state = state * 40503 + 1
        total += state ^ ct.bitcast(value, ct.int32)
        value = value * 2
        total += state + ct.bitcast(value, ct.int32)
    ct.store(out, (0,), ct.full((1,), total, ct.int32))


def test_a_variable_that_changes_is_read_anew(run):
    """Only a GPU can fail this one: TileLang's code generator reuses the value of a T.reinterpret."""
    out = zeros(1, dtype=np.int32)
    run(stepped, 1, out, 1, 1)
    assert out[0] == wrapped((40504 ^ 0x3F800000) + 40504 + 0x40000000)


@ct.kernel
def product_then_sum(a, b, out):
    x = ct.load(a, (0,), (8,))
    ct.store(out, (0,), x * x + ct.load(b, (0,), (8,)))


def test_a_product_of_open_dtype_wraps_before_it_is_promoted(run):
    a, out = np.array([0, 1, 11, 12, 64, 127, -100, -128], np.int8), zeros(8, dtype=np.int32)
    run(product_then_sum, 1, a, np.full(8, 1000, np.int32), out)
    assert_array_equal(out, (a * a).astype(np.int32) + 1000)


@ct.kernel
def narrowed_then_scaled(like, out):
    lanes = ct.arange(8, dtype=ct.int32) * 100
    ct.store(out, (0,), lanes.astype(like.dtype).astype(ct.int32) * 40503)


def test_a_cast_to_an_open_dtype_drops_its_high_bits(run):
    out = zeros(8, dtype=np.int32)
    run(narrowed_then_scaled, 1, zeros(1, dtype=np.int8), out)
    assert_array_equal(out, (np.arange(8) * 100).astype(np.int8).astype(np.int32) * 40503)
