"""The TileLang simulator against NumPy. Where there is a GPU, each kernel also runs there and has to agree."""

import numpy as np
import pytest
import tilelang
import tilelang.language as T
import torch
from harness import has_gpu, normal, zeros
from numpy.testing import assert_allclose, assert_array_equal

from translate.core.failure import Failure
from translate.gate import tensors
from translate.gate.toolkits import Mode
from translate.gate.toolkits.tilelang import compiler as tilelang_compiler
from translate.gate.toolkits.tilelang import simulator as tilelang_simulator
from translate.simulators.memory import Fault
from translate.simulators.tilelang import Signature, Unfit

tilelang_simulator.watch_lines(__file__)
f16, f32, i32 = "float16", "float32", "int32"


def simulate(function, *arguments, **mode):
    named = dict(zip((each.name for each in Signature(function).parameters), arguments, strict=True))
    return tilelang_simulator.simulate(function, named, Mode(**{"checks_races": True} | mode), __file__)


def run(function, *arguments, tolerance=1e-5):
    real = [tensors.as_tensor(a).cuda() if has_gpu() and isinstance(a, np.ndarray) else a for a in arguments]
    result = simulate(function, *arguments)
    if has_gpu():
        tilelang.compile(function)(*real)
        for ours, theirs in zip(arguments, real, strict=True):
            if isinstance(theirs, torch.Tensor):
                assert_allclose(ours.astype(float), tensors.copy_of(theirs).astype(float), tolerance, tolerance)
    return result


def line_of(text):
    with open(__file__) as file:
        return next(n for n, line in enumerate(file, 1) if text in line and "line_of" not in line)


def matmul(dtype, total=f32, m=70, n=40, k=72):
    @T.prim_func
    def main(a: T.Tensor((m, k), dtype), b: T.Tensor((n, k), dtype), c: T.Tensor((m, n), total)):
        with T.Kernel(T.ceildiv(m, 64), T.ceildiv(n, 32)) as (row, column):
            left, right = T.alloc_shared((64, 32), dtype), T.alloc_shared((32, 32), dtype)
            acc = T.alloc_fragment((64, 32), total)
            for step in T.Pipelined(T.ceildiv(k, 32), num_stages=2):
                T.copy(a[row * 64, step * 32], left)
                T.copy(b[column * 32, step * 32], right)
                T.gemm(left, right, acc, transpose_B=True, clear_accum=step == 0)
            T.copy(acc, c[row * 64, column * 32])

    return main


def test_a_ragged_product_reaches_its_goals_and_names_its_writer():
    a, b, c = normal(70, 72, dtype=np.float16), normal(40, 72, dtype=np.float16, seed=1), zeros(70, 40)
    result = run(matmul(f16), a, b, c, tolerance=1e-4)
    assert_allclose(c, a.astype(float) @ b.astype(float).T, atol=1e-4)
    assert ("mask edge", line_of("T.copy(acc, c[")) in result.goals <= result.trace.reached
    assert (result.memory.writers("c") == line_of("T.copy(acc, c[")).all()
    assert [region.was_read for region in result.memory.regions].count(True) == 2
    assert (result.grids, result.trace.met_unspecified) == ([(2, 2, 1)], False)


def test_a_float32_product_is_tfloat32_except_in_the_precise_run():
    a, b, c = normal(70, 72), normal(40, 72, seed=1), zeros(70, 40)
    run(matmul(f32), a, b, c, tolerance=1e-4)
    cut = [(x.view(np.int32) & ~0x1FFF).view(np.float32).astype(float) for x in (a, b)]
    assert_allclose(c, cut[0] @ cut[1].T, atol=1e-4)
    simulate(matmul(f32), a, b, c, precise=True)
    assert_array_equal(c, (a.astype(float) @ b.astype(float).T).astype(np.float32))


def test_an_integer_product_is_exact_and_a_large_grid_is_sampled():
    a, b = (np.random.default_rng(n).integers(-128, 128, (n, 96), np.int8) for n in (256, 64))
    c = zeros(256, 64, dtype=np.int32)
    simulate(matmul("int8", i32, 256, 64, 96), a, b, c, blocks=2, backwards=True)
    assert c[:64, :32].any() and c[-64:, -32:].any() and not c[64:192].any()
    run(matmul("int8", i32, 256, 64, 96), a, b, c)
    assert_array_equal(c, a.astype(int) @ b.astype(int).T)


def test_outside_a_global_array():
    @T.prim_func
    def main(x: T.Tensor((50,), f32), y: T.Tensor((50,), f32), at: T.Tensor((64,), i32), out: T.Tensor((4, 64), f32)):
        with T.Kernel(1):
            T.annotate_safe_value({y: T.float32(7)})
            for i in T.Parallel(64):
                out[0, i] = x[at[i]]
                out[1, i] = x[-1 - i % 8]
                out[2, i] = y[i]
                out[3, i + 60] = 1

    x, at, out = normal(50), np.arange(-7, 57, dtype=np.int32), zeros(4, 64)
    run(main, x, x.copy(), at, out)
    expected = [[*[0] * 7, *x, *[0] * 7], [*x[:-9:-1]] * 8, [*x, *[7] * 14], [0] * 60 + [1] * 4]
    assert_array_equal(out, np.float32(expected))


def test_integer_arithmetic():
    @T.prim_func
    def main(
        a: T.Tensor((64,), i32), b: T.Tensor((64,), i32), u: T.Tensor((64,), "uint32"), out: T.Tensor((9, 64), i32)
    ):
        with T.Kernel(1):
            for i in T.Parallel(64):
                out[0, i], out[1, i] = a[i] // b[i], a[i] % b[i]
                out[2, i], out[3, i] = T.truncdiv(a[i], b[i]), T.truncmod(a[i], b[i])
                out[4, i], out[5, i] = u[i] >> 3, a[i] >> 3
                out[6, i] = u[i] > T.uint32(2**30)
                out[7, i] = T.cast(T.cast(a[i] * 9, "uint8"), i32) + T.popcount(u[i])
                out[8, i] = T.cast(a[i], f32) / 4

    a, b = np.arange(-32, 32, dtype=np.int32), np.int32([3, -5, 7, -2] * 16)
    u, out = a.view(np.uint32).copy(), zeros(9, 64, dtype=np.int32)
    run(main, a, b, u, out)
    bytes_and_bits = (a * 9 & 255) + [int(n).bit_count() for n in u]
    expected = [
        a // b,
        a % b,
        np.trunc(a / b),
        np.fmod(a, b),
        u >> 3,
        a >> 3,
        u > 2**30,
        bytes_and_bits,
        np.trunc(a / 4),
    ]
    assert_array_equal(out, expected)


def test_reductions_and_scans():
    @T.prim_func
    def main(
        x: T.Tensor((8, 64), f32),
        rows: T.Tensor((5, 8), f32),
        columns: T.Tensor((64,), f32),
        sums: T.Tensor((8, 64), f32),
    ):
        with T.Kernel(1):
            tile, row = T.alloc_fragment((8, 64), f32), T.alloc_fragment((8,), f32)
            column, staged = T.alloc_fragment((64,), f32), T.alloc_shared((8, 64), f32)
            T.copy(x, tile)
            for at, reduce in enumerate((T.reduce_max, T.reduce_min, T.reduce_absmax, T.reduce_abssum)):
                reduce(tile, row, dim=1)
                T.copy(row, rows[at, :])
            T.fill(row, 2.5)
            T.reduce_sum(tile, row, dim=1, clear=False)
            T.copy(row, rows[4, :])
            T.copy(x, staged)
            T.reduce_sum(staged, column, dim=0)
            T.copy(column, columns)
            T.cumsum(staged, dim=1, reverse=True)
            T.copy(staged, sums)

    x, rows, columns, sums = normal(8, 64), zeros(5, 8), zeros(64), zeros(8, 64)
    x[2, 5] = np.nan
    run(main, x, rows, columns, sums)
    expected = [np.nanmax(x, 1), np.nanmin(x, 1), np.nanmax(abs(x), 1), abs(x).sum(1), x.sum(1) + 2.5]
    assert_allclose(rows, expected, atol=1e-5)
    assert_allclose(columns, x.sum(0), atol=1e-5)
    assert_allclose(sums, x[:, ::-1].cumsum(1)[:, ::-1], atol=1e-5)


def test_a_reducer_a_reshape_and_a_view():
    @T.prim_func
    def main(x: T.Tensor((16, 32), f32), totals: T.Tensor((32,), f32), halves: T.Tensor((16, 64), "uint16")):
        with T.Kernel(1):
            tile, total = T.alloc_shared((16, 32), f32), T.alloc_reducer((32,), f32)
            result, pairs = T.alloc_fragment((32,), f32), T.reshape(tile, (32, 16))
            T.copy(x, tile)
            T.reducer_init(total)
            for i, j in T.Parallel(32, 16):
                T.reducer_update(total[i], pairs[i, j])
            T.finalize_reducer(total, result)
            T.copy(result, totals)
            T.copy(T.view(tile, (16, 64), "uint16"), halves)

    x, totals, halves = normal(16, 32), zeros(32), zeros(16, 64, dtype=np.uint16)
    run(main, x, totals, halves)
    assert_allclose(totals, x.reshape(32, 16).sum(1), atol=1e-5)
    assert_array_equal(halves, x.view(np.uint16))


def test_outside_a_parallel_loop_every_thread_does_an_atomic():
    @T.prim_func
    def main(x: T.Tensor((32,), f32), out: T.Tensor((36,), f32)):
        with T.Kernel(3, threads=64):
            tile = T.alloc_shared((32,), f32)
            T.copy(x, tile)
            T.atomic_add(out[0], 1.0)
            for _ in T.Parallel(1):
                T.atomic_add(out[1], 1.0)
            for i in T.Parallel(32):
                T.atomic_add(out[2 + i % 2], 1.0)
            T.atomic_add(out[4:36], tile)

    x, out = normal(32), zeros(36)
    assert run(main, x, out).trace.used_atomics
    assert_allclose(out, [192, 3, 48, 48, *(3 * x)], 1e-6)


def test_lanes_leave_a_loop_one_by_one():
    @T.prim_func
    def main(x: T.Tensor((200,), i32), steps: T.Tensor((200,), i32), sums: T.Tensor((200,), i32)):
        with T.Kernel(1):
            value, count = T.alloc_var(i32), T.alloc_var(i32)
            for i in T.Parallel(200):
                value = x[i]
                count = 0
                while value != 1:
                    value = T.if_then_else(value % 2 == 0, value // 2, 3 * value + 1)
                    count += 1
                    if count == 30:
                        break
                steps[i] = count
                for k in T.serial(x[i] % 5):
                    if k == 1:
                        continue
                    sums[i] += k + 1

    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    x, steps, sums = np.arange(1, 201, dtype=np.int32), zeros(200, dtype=np.int32), zeros(200, dtype=np.int32)
    run(main, x, steps, sums)
    assert_array_equal(steps, [min(collatz(n), 30) for n in x])
    assert_array_equal(sums, np.array([0, 1, 1, 4, 8])[x % 5])


def two_launches():
    rows, pitch = T.dynamic("rows"), T.dynamic("pitch")

    @T.prim_func
    def main(x: T.StridedTensor((rows, 8), (pitch, 1), f32), scale: T.float32, out: T.Tensor((2 * rows, 8), f32)):
        scaled = T.alloc_global((rows, 8), f32)
        with T.Kernel(rows) as row:
            for j in T.Parallel(8):
                scaled[row, j] = x[row, j] * scale
        with T.Kernel(3) as block:
            for row, half in T.Persistent([2 * rows, 2], 3, block):
                out[row, T.Ramp(half * 4, 1, 4)] = scaled[rows - 1 - row // 2, T.Ramp(half * 4, 1, 4)]

    return main


def test_launches_follow_each_other_with_sizes_taken_from_the_arrays():
    x, out = normal(5, 12)[:, :8], zeros(10, 8)
    result = run(two_launches(), x, 2.0, out)
    assert_array_equal(out, 2 * x[::-1].repeat(2, 0))
    assert (result.grids, result.trace.met_unspecified) == ([(5, 1, 1), (3, 1, 1)], False)
    assert Signature(two_launches()).layout("out", {"rows": 7}) == ((14, 8), (8, 1))


@pytest.mark.parametrize(
    ("out", "message"),
    [(zeros(9, 8), "size of `out` on axis 0"), (zeros(8, 10).T, "stride"), (zeros(10, 8, dtype=int), "float32")],
)
def test_an_array_that_is_not_as_declared_is_rejected(out, message):
    with pytest.raises(Unfit, match=message):
        simulate(two_launches(), normal(5, 8), 2.0, out)


def test_a_layout_moves_a_global_arrays_elements():
    @T.prim_func
    def main(x: T.Tensor((16, 8), f32), out: T.Tensor((16, 8), f32)):
        with T.Kernel(1):
            T.annotate_layout({out: T.Layout(out.shape, lambda i, j: [j % 2, i, j // 2])})
            for i, j in T.Parallel(16, 8):
                out[i, j] = x[i, j]

    x, out = normal(16, 8), zeros(16, 8)
    run(main, x, out)
    assert_array_equal(out.ravel(), x.reshape(16, 4, 2).transpose(2, 0, 1).ravel())


def test_im2col():
    @T.prim_func
    def main(image: T.Tensor((2, 8, 8, 32), f16), out: T.Tensor((32, 288), f16)):
        with T.Kernel(9) as step:
            tile = T.alloc_shared((32, 32), f16)
            for _ in T.Pipelined(1, num_stages=1):
                T.im2col(image, tile, 0, step, 3, 2, 1, 1)
                T.copy(tile, out[0, step * 32])

    image, out = normal(2, 8, 8, 32, dtype=np.float16), zeros(32, 288, dtype=np.float16)
    run(main, image, out)
    padded = np.pad(image, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]
    assert_array_equal(out, windows.transpose(0, 1, 2, 4, 5, 3).reshape(32, 288))


def flawed(flaw):
    @T.prim_func
    def main(x: T.Tensor((16, 16), f32), out: T.Tensor((16,), f32)):
        with T.Kernel(1):
            tile, row, carried = T.alloc_shared((16, 16), f32), T.alloc_shared((16,), f32), T.alloc_var(f32)
            olds = T.alloc_fragment((16, 16), f32)
            T.copy(x, tile)
            if flaw != "unwritten":
                T.copy(x[0, :], row)
            for i, j in T.Parallel(16, 16):
                if flaw == "sum":
                    row[i] += tile[i, j]
                elif flaw == "transpose":
                    tile[i, j] = tile[j, i]
                elif flaw == "two values":
                    row[i] = tile[i, j]
                elif flaw == "outside":
                    out[i] = row[i + 1]
                elif flaw == "carried":
                    carried += tile[i, j]
                elif flaw == "copies":
                    olds[i, j] = T.atomic_add(out[i], 1.0, return_prev=True)
                elif flaw == "thread":
                    tile[i, j] = T.get_thread_binding()
            if flaw == "every thread":
                row[0] += 1
            if flaw == "no barrier":
                T.copy(row, out)
            for i in T.Parallel(16):
                out[i] = T.max(row[i], tile[i, 0]) + carried + (out[15 - i] if flaw == "no barrier" else 0)

    return main


@pytest.mark.parametrize(
    ("flaw", "kind", "line"),
    [
        ("sum", "race", "row[i] += tile"),
        ("transpose", "race", "= tile[j, i]"),
        ("two values", "race", "row[i] = tile[i, j]"),
        ("outside", "on-chip", "= row[i + 1]"),
        ("copies", "undefined", "T.Parallel(16, 16)"),
        ("every thread", "race", "row[0] += 1"),
        ("no barrier", "barrier", "out[i] = T.max("),
    ],
)
def test_what_is_undefined_is_a_fault(flaw, kind, line):
    with open(__file__) as file, pytest.raises(Fault) as caught:
        lines = file.readlines()
        simulate(flawed(flaw), normal(16, 16), zeros(16), checks_barriers=True)
    assert caught.value.kind == kind and line in lines[caught.value.line - 1]


@pytest.mark.parametrize(("flaw", "leaks"), [("unwritten", True), ("carried", True), ("", False)])
def test_unwritten_values_show_even_through_a_maximum(flaw, leaks):
    first, second = zeros(16), zeros(16)
    assert simulate(flawed(flaw), normal(16, 16), first).trace.met_unspecified == leaks
    simulate(flawed(flaw), normal(16, 16), second, unspecified=3)
    assert (first != second).any() == leaks


def test_a_parallel_loop_cannot_use_the_thread_index():
    with pytest.raises(Fault, match="differs from thread to thread") as caught:
        simulate(flawed("thread"), normal(16, 16), zeros(16))
    assert caught.value.line == line_of("T.get_thread_binding()")


def test_a_narrow_sum_that_generated_code_may_not_wrap_is_open_in_a_translation():
    @T.prim_func
    def main(x: T.Tensor((64,), "uint8"), out: T.Tensor((2, 64), i32)):
        with T.Kernel(1):
            for i in T.Parallel(64):
                twice = x[i] + x[i]
                out[0, i] = twice
                out[1, i] = x[i] + x[i]

    x, out = np.arange(100, 164, dtype=np.uint8), zeros(2, 64, dtype=np.int32)
    assert simulate(main, x, out, checks_barriers=True, unspecified=3).trace.met_unspecified
    assert_array_equal(out, [x + x, np.where(x < 128, x + x, 3)])


def test_shared_memory_is_totalled_and_has_to_fit_the_card():
    @T.prim_func
    def main(x: T.Tensor((26624,), f32), y: T.Tensor((26624,), f32)):
        with T.Kernel(1):
            dynamic, static = T.alloc_shared((16384,), f32), T.alloc_shared((10240,), f32, scope="shared")
            for i in T.Parallel(10240):
                dynamic[i], static[i] = x[i], x[i + 16384]
            for i in T.Parallel(10240):
                y[i] = dynamic[16383 - i] + static[10239 - i]

    assert tilelang_compiler.lower(main, "sm_80").shared == 4 * 26624
    for arch, limit in (("sm_86", 101376), ("gfx942", 65536)):
        with pytest.raises(Failure, match=f"needs 106496 bytes of shared memory, and {arch} has {limit}"):
            tilelang_compiler.lower(main, arch)


def test_a_boolean_index_is_zero_or_one():
    @T.prim_func
    def main(x: T.Tensor((8,), i32), y: T.Tensor((2, 8), i32), n: T.int32):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(8):
                y[0, i] = x[i > 3]
                y[1, i] = x[n > 0]

    y = zeros(2, 8, dtype=np.int32)
    simulate(main, np.arange(10, 18, dtype=np.int32), y, 5)
    assert_array_equal(y, [[10] * 4 + [11] * 4, [11] * 8])
