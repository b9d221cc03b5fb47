"""Branches, loops, helpers and constants."""

import math

import cuda.tile as ct
import numpy as np
import pytest
from harness import zeros
from numpy.testing import assert_allclose, assert_array_equal

Flag, Size = ct.Constant[bool], ct.Constant[int]
LOG2_E = 1 / math.log(2)
WIDTH, HALF = 8, 4
VERBOSE = False


@ct.kernel
def jumps(x, out, limit: int):
    row, total = ct.bid(0), 0
    for outer in range(2):
        for k in range(1, 8, 2):
            value = ct.load(x, (row, k - outer), ())
            if value < 0:
                return
            if value % 2 == 0:
                if value > 2:
                    continue
                total += 100
            if total + value > limit:
                break
            total += value
    steps = 0
    while True:
        steps += 1
        if steps == 2:
            continue
        total //= 2
        if not total:
            break
    ct.store(out, (row,), steps)


def reference_jumps(row, limit):
    total = 0
    for outer in range(2):
        for value in row[1 - outer :: 2]:
            if value < 0:
                return -1
            if value % 2 == 0 and value > 2:
                continue
            total += 100 * (value % 2 == 0)
            if total + value > limit:
                break
            total += value
    length = max(int(total).bit_length(), 1)
    return length + (length > 1)


def test_break_continue_and_return_in_nested_loops(run):
    x, out = np.random.default_rng(1).integers(-1, 30, (24, 8), np.int32), np.full(24, -1, np.int32)
    run(jumps, 24, x, out, 60)
    assert_array_equal(out, [reference_jumps(row, 60) for row in x])


@ct.kernel
def reuses_a_name(x, out, n: int):
    t = ct.load(x, (0,), (4,))
    ct.store(out, (0,), t)
    if 0 < n < 5:
        t = ct.sum(t).astype(ct.int32)
        ct.store(out, (4,), t)
    for i in range(n):
        t = ct.full((2,), i, ct.float16)
        ct.store(out, (3,), t)


def test_a_dead_variable_may_change_type(run):
    out = zeros(8)
    run(reuses_a_name, 1, np.array([1, 2, 3, 4.5], np.float32), out, 3)
    assert_array_equal(out, [1, 2, 3, 4.5, 10, 0, 2, 2])


@ct.kernel
def carries_half(x, out):
    h = ct.load(x, (0,), (4,))
    for _ in range(3):
        h = ct.maximum(h / 3, ct.max(h) / 30)
    ct.store(out, (0,), h)


def test_a_loop_keeps_its_variables_narrow(run):
    out = zeros(4, dtype=np.float16)
    run(carries_half, 1, np.array([27, 54, 0, -81], np.float16), out)
    assert_allclose(out, [1, 2, 0.2, 0.2], rtol=2e-3)


@ct.kernel
def short_circuits(x, out, i: int):
    inside = i < x.shape[0] and ct.gather(x, i, check_bounds=False) > 0
    ct.store(out, (0,), 1 if inside or i == 100 else 2)
    ct.store(out, (1,), (i and 12 // i) + 10 * (0 or i))


@pytest.mark.parametrize(("i", "expected"), [(0, [1, 0]), (6, [2, 11]), (100, [1, 10])])
def test_and_or_stop_early_and_give_booleans(run, i, expected):
    out = zeros(2, dtype=np.int32)
    run(short_circuits, 1, np.ones(2, np.float32), out, i)
    assert_array_equal(out, expected)


@ct.kernel
def constants(x, out, N: Size, DOUBLE: Flag):
    half = N // 2
    shape = (2, half)
    size = N
    size = size * 2 if DOUBLE else size
    if DOUBLE:
        scale, pad = 2.0, ct.PaddingMode.POS_INF
    else:
        scale, pad = 1.0, ct.PaddingMode.ZERO
    if VERBOSE:
        ct.printf("%d", N)
    ct.static_assert(half * 2 == N, f"{N} is odd")
    t = ct.load(x, (0,), (N,), padding_mode=pad).reshape(shape)
    ct.store(out, (0,), ct.minimum(t * scale, size).reshape((-1,)) + ct.ensure_constant(HALF) * LOG2_E)
    for power in ct.static_iter(range(N // HALF)):
        ct.store(out, (WIDTH + power,), ct.static_eval(2**power))


@pytest.mark.parametrize("double", [False, True])
def test_constants_stay_compile_time(run, double):
    out = zeros(10)
    run(constants, 1, np.arange(7, dtype=np.float32), out, 8, double)
    values = [0, 2, 4, 6, 8, 10, 12, 16] if double else [0, 1, 2, 3, 4, 5, 6, 0]
    assert_allclose(out, [*np.array(values) + 4 / math.log(2), 1, 2], rtol=1e-6)


@ct.kernel
def two_layouts(x, out, BATCHED: Flag):
    if BATCHED:  # noqa: SIM108
        t = ct.load(x, (1, 0, 0), (1, 2, 4))
    else:
        t = ct.load(x, (0, 0), (2, 4))
    ct.store(out, (0,), ct.sum(t, -2).reshape((4,)))


@pytest.mark.parametrize("batched", [False, True])
def test_a_flag_selects_the_rank(run, batched):
    x, out = np.arange(16, dtype=np.float32).reshape(2, 2, 4), zeros(4)
    run(two_layouts, 1, x if batched else x[1], out, batched)
    assert_array_equal(out, x[1].sum(0))


def halved(n):
    return n // 2


def total_along(t, axis, scale=1):
    t = t * scale
    return ct.sum(t, axis), t.shape[axis]


def clamp(value, high):
    if value > high:
        return high
    return value


def apply(function, t):
    return function(t)


@ct.function
def put(array, row, t):
    ct.store(array, (row, 0), t.astype(array.dtype)[None, :])


@ct.kernel
def helpers(x, out, n: int, N: Size):
    t = ct.load(x, (0, 0), (halved(N), 4))
    down, count = total_along(t, 0)
    across, _ = total_along(t.astype(ct.int32), axis=1, scale=-1)

    def shifted(v):
        return v + n

    put(out, 0, shifted(down) / count)
    put(out, 1, halved(across) + halved(n))
    put(out, 2, apply(lambda v: v * v, down) + clamp(n, 3) + apply(ct.abs, across))


def test_helpers_lambdas_and_nested_functions(run):
    x, out = np.arange(16, dtype=np.float32).reshape(4, 4) + np.eye(4, dtype=np.float32), zeros(3, 4)
    run(helpers, 1, x, out, 5, 8)
    assert_array_equal(out, [(x.sum(0) + 5) / 4, -x.sum(1) // 2 + 2, x.sum(0) ** 2 + 3 + x.sum(1)])


@ct.kernel
def shadows(x, out):
    tl, triton, floor_div = ct.load(x, (0,), (2,)), 3, 1
    ct.assert_(tl > -10, "ct.load(x) is too small")
    ct.store(out, (0,), tl // triton + floor_div)


def test_locals_may_have_the_names_that_the_translation_wants(run):
    out = zeros(2, dtype=np.int32)
    run(shadows, 1, np.array([-4, 4], np.int32), out)
    assert_array_equal(out, [-1, 2])


@ct.kernel
def counts_down(out, N: Size, n: int):
    while n < N:
        N -= 3
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    ct.store(out, (0,), N)
    ct.store(out, (1,), a)


def test_a_constant_can_become_a_variable(run):
    out = zeros(2, dtype=np.int32)
    run(counts_down, 1, out, 20, 7)
    assert_array_equal(out, [5, 13])
