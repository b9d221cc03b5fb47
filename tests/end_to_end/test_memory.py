"""Loads, stores, views and atomics."""

import contextlib
import mmap
from pathlib import Path

import cuda.tile as ct
import numpy as np
import pytest
from harness import Pair, normal, zeros
from numpy.testing import assert_array_equal

Size = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO


@ct.kernel
def copy(x, out, M: Size, N: Size):
    index = (ct.bid(0), ct.bid(1))
    ct.store(out, index, ct.load(x, index, (M, N)))


def test_indices_count_tiles_and_a_store_is_clipped(run):
    x, whole = np.random.default_rng(0).integers(-99, 99, (32, 512), np.int8), np.full((32, 512), 7, np.int8)
    run(copy, (2, 4), x, whole[:, :466], 16, 128)
    assert_array_equal(whole[:, :466], x[:, :466])
    assert_array_equal(whole[:, 466:], 7)


@ct.kernel
def paddings(x, out):
    modes = (ZERO, ct.PaddingMode.NEG_ZERO, ct.PaddingMode.NAN, ct.PaddingMode.POS_INF, ct.PaddingMode.NEG_INF)
    for row, mode in ct.static_iter(enumerate(modes)):
        ct.store(out, (row, 0), ct.load(x, (0,), (2,), padding_mode=mode)[None, :])


def test_every_padding(run):
    out = zeros(5, 2)
    run(paddings, 1, np.ones(1, np.float32), out)
    assert_array_equal(out[:, 1], [0, 0, np.nan, np.inf, -np.inf])
    assert np.signbit(out[:2, 1]).tolist() == [False, True]


@ct.kernel
def reorder(x, out, back):
    t = ct.load(x, (1, 0, ct.bid(0)), (4, 2, 2), order=(2, 0, 1), padding_mode=ZERO)
    ct.store(out, (0, 0, ct.bid(0)), t)
    ct.store(back, (0, 0, ct.bid(0)), t, order="F")


def test_order_permutes_the_axes_before_tiling(run):
    x, out, back = normal(2, 3, 7), zeros(4, 2, 3), zeros(3, 2, 4)
    run(reorder, 2, x, out, back)
    assert_array_equal(out[:3], x.transpose(2, 0, 1)[4:])
    assert_array_equal(out[3], 0)
    assert_array_equal(back, out.T)


@ct.kernel
def look_up(table, ids, out):
    rows, cols = ct.load(ids, (0,), (4,))[:, None], ct.arange(4, dtype=ct.int32) - 1
    values = ct.gather(table, (rows, cols), mask=rows != 1, padding_value=-1)
    ct.scatter(out, (ct.arange(4, dtype=ct.int32)[:, None], cols + 1), values, mask=cols != 1)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_gather_checks_each_axis_and_negative_is_outside(run, dtype):
    table, out = np.arange(12, dtype=np.float32).reshape(3, 4)[:, :2], np.full((4, 4), 50, np.float32)
    run(look_up, 1, table, np.array([2, -1, 1, 3], dtype), out)
    assert_array_equal(out, [[-1, 8, 50, -1], *[[-1, -1, 50, -1]] * 3])


@ct.kernel
def atomics(cells, ids, old):
    index = ct.load(ids, (0,), (4,))
    ct.atomic_add(cells, (0, index), 5)
    ct.atomic_max(cells, (1, index), index * 9, memory_order=ct.MemoryOrder.RELAXED)
    ct.atomic_min(cells, (2, index), -index, memory_scope=ct.MemoryScope.SYS)
    ct.atomic_and(cells, (3, index), 2)
    ct.atomic_or(cells, (4, index), 8)
    ct.atomic_xor(cells, (5, index), 1)
    ct.atomic_xchg(cells, (6, index), 9)
    lanes = ct.arange(4, dtype=ct.int32) - 1
    ct.store(old, (0,), ct.atomic_cas(cells, (7, lanes), lanes + 2, 0))


def test_atomics_skip_what_is_outside(run):
    cells, old = np.full((8, 2), 3, np.int32), zeros(4, dtype=np.int32)
    run(atomics, 1, cells, np.array([1, -1, 1, 2], np.int32), old)
    assert_array_equal(cells.T, [[3] * 8, [13, 9, -1, 2, 11, 3, 9, 0]])
    assert_array_equal(old, [1, 3, 3, 4])


@ct.kernel
def locked_sum(x, total, lock, done):
    part = ct.load(x, (ct.bid(0), 0), (1, 256)).reshape((256,))
    while ct.atomic_cas(lock, 0, 0, 1, memory_order=ct.MemoryOrder.ACQUIRE) == 1:
        pass
    ct.store(total, (0,), ct.load(total, (0,), (256,)) + part)
    ct.atomic_xchg(lock, 0, 0, memory_order=ct.MemoryOrder.RELEASE)
    seen = ct.load(done, (ct.bid(0),), (), memory_order=ct.MemoryOrder.ACQUIRE, memory_scope=ct.MemoryScope.DEVICE)
    ct.store(done, (ct.bid(0),), seen + 1, memory_order=ct.MemoryOrder.RELEASE, memory_scope=ct.MemoryScope.DEVICE)


def test_a_spin_lock_and_ordered_accesses(run):
    x, total, done = (
        np.arange(40 * 256, dtype=np.int32).reshape(40, 256),
        zeros(256, dtype=np.int32),
        np.arange(40, dtype=np.int32),
    )
    run(locked_sum, 40, x, total, zeros(1, dtype=np.int32), done)
    assert_array_equal(total, x.sum(0))
    assert_array_equal(done, np.arange(1, 41))


@ct.kernel
def through_memory(x, scratch, out):
    ct.store(scratch, (0, 0), ct.load(x, (0, 0), (64, 64)))
    ct.store(out, (0, 0), ct.load(scratch, (0, 0), (64, 64), order=(1, 0)))
    ct.store(x, (0, 0), ct.transpose(ct.load(x, (0, 0), (64, 64))))


def test_a_block_sees_its_own_stores(run):
    x, out = normal(64, 64), zeros(64, 64)
    expected = x.T.copy()
    run(through_memory, 1, x, zeros(64, 64), out)
    assert_array_equal(out, expected)
    assert_array_equal(x, expected)


@ct.kernel
def last_row(x, out):
    ct.store(out, (0, 0), ct.load(x, (x.shape[0] - 1, 0), (1, 256)))
    ct.scatter(out, (1, 0), ct.gather(x, (x.shape[0] - 1, 5)))


def test_offsets_are_widened_before_the_multiply(run):
    stride, rows = 2**24 + 256, 130
    x = np.ndarray((rows, 256), np.uint8, mmap.mmap(-1, rows * stride), strides=(stride, 1))
    x[-1], out = np.arange(256), zeros(2, 256, dtype=np.uint8)
    run(last_row, 1, x, out)
    assert_array_equal(out[0], np.arange(256))
    assert out[1, 0] == 5


@ct.kernel
def wide_indices(x: ct.IndexedWithInt64, out):
    ct.store(out, (0,), ct.load(x, (1,), (2,)) + (x.shape[0] << 33))


def test_an_array_indexed_with_int64_has_int64_sizes(run):
    out = zeros(2, dtype=np.int64)
    run(wide_indices, 1, np.arange(4), out)
    assert_array_equal(out, np.array([2, 3]) + (4 << 33))


@ct.kernel
def views(x, out, windows, totals, start: int):
    inner = x.slice(0, start, 3).slice(-1, 1, 4)
    ct.store(out.slice(1, 0, inner.shape[1] + 1), (0, 0), ct.load(inner, (0, 0), (4, 8), padding_mode=ZERO))
    sliding = x.tiled_view((1, 2), padding_mode=ZERO, traversal_steps=(1, 1))
    target = windows.tiled_view((1, 2))
    for i in range(sliding.num_tiles(1)):
        target.store((i, 0), sliding.load((0, i)))
        totals.tiled_view(2).atomic_store_add(0, sliding.load((1, i)).reshape((sliding.tile_shape[1],)))


def test_slices_and_tiled_views(run):
    x = np.arange(20, dtype=np.float32).reshape(4, 5)
    out, windows, totals = np.full((3, 6), -1, np.float32), zeros(5, 2), zeros(2)
    run(views, 1, x, out, windows, totals, 1)
    assert_array_equal(out, [[6, 7, 8, 0, -1, -1], [11, 12, 13, 0, -1, -1], [0, 0, 0, 0, -1, -1]])
    assert_array_equal(windows, [[0, 1], [1, 2], [2, 3], [3, 4], [4, 0]])
    assert_array_equal(totals, [35, 30])


@ct.kernel
def advanced(x, ids, out, flat):
    rows = ct.load(ids, (0,), (2,))
    picked = ct.load_advanced_indexing(x, (rows, ct.Slice(2, 4)), padding_mode=ZERO)
    ct.store_advanced_indexing(out, (rows - 1, ct.Slice(0, 4)), picked)
    lanes, raw = ct.arange(4, dtype=ct.int32), flat.get_raw_memory()
    raw.store_offset(lanes, x.get_raw_memory().load_offset(lanes * 6, mask=lanes < 3, padding_value=-1))
    raw.atomic_add_offset(lanes + 4, 2, mask=lanes > 1)


def test_advanced_indexing_and_raw_memory(run):
    x, out, flat = np.arange(20, dtype=np.float32).reshape(4, 5), zeros(3, 4), zeros(2, 4)
    run(advanced, 1, x, np.array([3, 1], np.int32), out, flat)
    assert_array_equal(out, [[7, 8, 9, 0], [0, 0, 0, 0], [17, 18, 19, 0]])
    assert_array_equal(flat, [[0, 6, 12, -1], [0, 0, 2, 2]])


@ct.kernel
def sum_each(arrays, results, sizes: tuple[int, int], TILE: ct.Constant[tuple[int, int]], bias):
    for n in range(len(arrays)):
        total = ct.sum(ct.load(arrays[n], (0, 0), TILE, padding_mode=ZERO)) * sizes[0] + sizes[1]
        if bias is not None:
            total += ct.load(bias, (0,), ())
        ct.store(results[n], (0,), total)


@ct.kernel
def copy_or_add(x, out, bias, unused, HAS_BIAS: ct.Constant[bool]):
    tile = ct.load(x, (0,), (4,))
    if HAS_BIAS:
        tile += ct.load(bias, (0,), (4,))
    ct.store(out, (0,), tile)


@pytest.mark.parametrize("target", ["triton", "tilelang"])
def test_a_number_may_stand_for_an_array_that_goes_unused(target, tmp_path):
    x, out = np.arange(4, dtype=np.float32), zeros(4)
    with contextlib.closing(Pair(Path(__file__), tmp_path, target=target)) as pair:
        pair.run(copy_or_add, 1, x, out, 0, 1.5, False)
    assert_array_equal(out, x)


@pytest.mark.parametrize("bias", [None, np.full(1, 100, np.float32)])
def test_lists_tuples_and_none_as_arguments(run, bias):
    arrays, results = [np.ones((2, 3), np.float32), np.ones((4, 8), np.float32).T[:3]], [zeros(1), zeros(1)]
    run(sum_each, 1, arrays, results, (2, 1), (4, 4), bias)
    assert_array_equal(results, np.array([[13], [25]]) + (0 if bias is None else 100))


@ct.kernel
def paint(out):
    for step in range(3):
        window = out.slice(0, step, step + 4)
        ct.store(window, (0,), ct.full((4,), step + 1, ct.float32))


def test_overlapping_slices_are_written_in_order(run):
    out = zeros(7)
    run(paint, 1, out)
    assert_array_equal(out, [1, 2, 3, 3, 3, 3, 0])


def first_row(array):
    return ct.load(array, (0, 0), (1, 4))


@ct.kernel
def rows_of_views(x, parts, out):
    part = parts[0]
    ct.store(out, (0, 0), ct.maximum(first_row(x.slice(0, 1, 3)), first_row(parts[1])) + first_row(part))


def test_a_helper_takes_a_slice_or_an_item_of_a_list(run):
    x, parts, out = normal(3, 4), [normal(2, 4, seed=1), normal(2, 4, seed=2)], zeros(1, 4)
    run(rows_of_views, 1, x, parts, out)
    assert_array_equal(out[0], np.maximum(x[1], parts[1][0]) + parts[0][0])


@ct.kernel
def flagged(flags, out, negated):
    block = ct.bid(0)
    flag = ct.gather(flags, block, check_bounds=False)
    ct.scatter(negated, block, not flag, check_bounds=False)
    if flag:
        ct.scatter(out, block, 1.0)


def test_unchecked_accesses_of_booleans_have_no_mask(run):
    flags, out, negated = np.array([True, False, True, False]), zeros(4), zeros(4, dtype=bool)
    run(flagged, 4, flags, out, negated)
    assert_array_equal(out, flags)
    assert_array_equal(negated, ~flags)
