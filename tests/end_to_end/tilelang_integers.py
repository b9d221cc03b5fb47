"""TileLang kernels whose integers are negative, large or wrapped. Each `try_` gives its result, and the right one."""

import tilelang
import tilelang.language as T
import torch

KNUTH = 2654435761


def counting(*shape, dtype=torch.int32):
    return (torch.arange(torch.Size(shape).numel()) + 1).reshape(shape).to("cuda", dtype)


def wrapped(number):
    return (number + 2**31) % 2**32 - 2**31


def like(result, values):
    return result, torch.tensor(values, dtype=result.dtype).to("cuda")


@tilelang.jit(out_idx=[-1])
def walk(L, first, stop, step):
    @T.prim_func
    def main(X: T.Tensor((L, 8), "int32"), Y: T.Tensor((8,), "int32")):
        with T.Kernel(1, threads=32):
            total = T.alloc_fragment((8,), "int32")
            T.clear(total)
            for t in T.serial(first, stop, step):
                for i in T.Parallel(8):
                    total[i] = total[i] * 2 + X[t, i]
            T.copy(total, Y)

    return main


def try_steps_of_either_sign():
    x, got, want = counting(9, 8), [], []
    for bounds in [(0, 9, 2), (8, -1, -1), (7, 0, -3), (5, 2, 1), (2, 5, -1), (-1, -10, -2)]:
        got.append(walk(9, *bounds)(x))
        want.append(torch.zeros_like(x[0]))
        for t in range(*bounds):
            want[-1] = want[-1] * 2 + x[t]
    return torch.stack(got), torch.stack(want)


@tilelang.jit(out_idx=[-1])
def count_steps():
    @T.prim_func
    def main(first: T.int32, stop: T.int32, step: T.int32, X: T.Tensor((1,), "int32"), Y: T.Tensor((2,), "int32")):
        with T.Kernel(1, threads=1):
            total = T.alloc_var("int32")
            for t in T.serial(first, stop, step):
                total = total + t
            Y[0] = total
            Y[1] = T.ceildiv(X[0], step)

    return main


def try_a_run_time_step():
    """TileLang counts `(stop - first + step - 1) // step` iterations, whatever the sign."""
    calls = [(0, 9, 2), (9, 2, -1), (9, 0, -4), (4, 4, 1)]
    got = torch.stack([count_steps()(*call, counting(1) * 6) for call in calls])
    return like(got, [[sum(a + n * s for n in range((b - a + s - 1) // s)), (6 + s - 1) // s] for a, b, s in calls])


@tilelang.jit(out_idx=[-1])
def shifted(N, shift, block=8):
    @T.prim_func
    def main(X: T.Tensor((N,), "int32"), Y: T.Tensor((3, 16), "int32")):
        with T.Kernel(2, threads=32) as bx:
            for i in T.Parallel(block):
                k = bx * block + i
                Y[0, k] = X[k + shift]
                Y[1, k] = X[shift]
                if i < 3:
                    Y[2, k] = X[i - 3]
                else:
                    Y[2, k] = X[i - 3]

    return main


def try_negative_offsets():
    """An index counts from the end if it is negative in every iteration. Otherwise what is outside reads zero."""
    x = list(range(1, 41))
    got = torch.stack([shifted(40, shift)(counting(40)) for shift in (2, -3, -16)])
    ring = [x[k % 8 - 3] for k in range(16)]
    return like(
        got, [[x[2:18], [x[2]] * 16, ring], [[0] * 3 + x[:13], [x[-3]] * 16, ring], [x[-16:], [x[-16]] * 16, ring]]
    )


@tilelang.jit(out_idx=[-1])
def divided(divisor):
    @T.prim_func
    def main(X: T.Tensor((8,), "int32"), Y: T.Tensor((4, 8), "int32")):
        with T.Kernel(8, threads=1) as bx:
            Y[0, bx] = X[bx // divisor + 2]
            Y[1, bx] = X[bx % divisor + 1]
            Y[2, bx] = T.ceildiv(bx, divisor)
            Y[3, bx] = X[bx // divisor]

    return main


def try_negative_divisors():
    def at(index):
        return index + 1 if 0 <= index < 8 else 0

    def rows(d):
        forms = (lambda b: at(b // d + 2), lambda b: at(b % d + 1), lambda b: (b + d - 1) // d, lambda b: at(b // d))
        return [list(map(form, range(8))) for form in forms]

    x = (counting(24) - 8)[8:16]  # a read before it would not give zero
    return like(torch.stack([divided(d)(x) for d in (3, -3)]), [rows(3), rows(-3)])


@tilelang.jit(out_idx=[-1])
def optional_window(window, extra):
    @T.prim_func
    def main(X: T.Tensor((8,), "int32"), Y: T.Tensor((8,), "int32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(8):
                Y[i] = X[i + window]
            if window > 0:
                for i in T.Parallel(window):
                    Y[i] = 7
            for i in T.Parallel(extra):
                Y[i] = 9

    return main


def try_sizes_that_are_not_positive():
    x = (counting(24) - 8)[8:16]
    got = torch.stack([optional_window(-2, 0)(x), optional_window(2, -1)(x), optional_window(0, 1)(x)])
    return like(got, [[0, 0, 1, 2, 3, 4, 5, 6], [7, 7, 5, 6, 7, 8, 0, 0], [9, 2, 3, 4, 5, 6, 7, 8]])


@tilelang.jit(out_idx=[-1])
def pages_of(pages, page):
    @T.prim_func
    def main(X: T.Tensor((pages * page,), "int32"), Y: T.Tensor((4,), "int32")):
        with T.Kernel(4, threads=1) as bx:
            Y[bx] = X[bx * page]

    return main


@tilelang.jit(out_idx=[-1])
def far_apart(stride):
    @T.prim_func
    def main(
        X: T.Tensor((8,), "int32"), K: T.Tensor((5,), "int32"), Y: T.Tensor((5, 8), "int32"), Z: T.Tensor((5,), "int32")
    ):
        with T.Kernel(5, threads=32) as bx:
            base = bx * stride
            for i in T.Parallel(8):
                Y[bx, i] = X[base + i]
            Z[bx] = (K[bx] + bx) * 1103515245 >> 16

    return main


def try_an_index_is_exact_where_a_value_wraps():
    """In 32 bits the last block's offset would be 0, and those of the two before it negative."""
    y = torch.empty(5, 8, dtype=torch.int32, device="cuda")
    z = far_apart(2**30)(counting(8), counting(5), y)
    hashes = [wrapped((2 * b + 1) * 1103515245) >> 16 for b in range(5)]
    return like(torch.cat([y.flatten(), z]), [*range(1, 9), *[0] * 32, *hashes])


@tilelang.jit(out_idx=[-1])
def hashes(factor):
    @T.prim_func
    def main(K: T.Tensor((8,), "int32"), Y: T.Tensor((8, 8), "int64")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(8):
                Y[0, i] = K[i] * 2654435761 >> 16
                Y[1, i] = K[i] * KNUTH % 1000
                Y[2, i] = T.Cast("uint32", K[i]) * factor >> 16
                Y[3, i] = (K[i] * 1103515245 + 7) % 1000  # in the width of Y
                Y[4, i] = T.min(K[i], KNUTH)
                Y[5, i] = K[i] < factor
                Y[6, i] = K[i] * 1103515245 % 1000  # TileLang reduces the factor first
                narrow = (K[i] * 1103515245 + 7) % 1000
                Y[7, i] = narrow

    return main


def try_a_large_number_makes_an_op_wide():
    keys = [-4, -3, -2, -1, 0, 1, 2, 3]

    def rows(factor):
        scaled = [k % 2**32 * factor for k in keys]
        return [
            [k * KNUTH >> 16 for k in keys],
            [k * KNUTH % 1000 for k in keys],
            [((each + 2**63) % 2**64 - 2**63 if factor >= 2**31 else each % 2**32) >> 16 for each in scaled],
            [(k * 1103515245 + 7) % 1000 for k in keys],
            keys,
            [1] * 8,
            [k * 1103515245 % 1000 for k in keys],
            [wrapped(k * 1103515245 + 7) % 1000 for k in keys],
        ]

    factors = (1103515245, KNUTH)
    return like(torch.stack([hashes(factor)(counting(8) - 5) for factor in factors]), list(map(rows, factors)))


@tilelang.jit(out_idx=[-1])
def remainders(factor):
    @T.prim_func
    def main(Y: T.Tensor((2, 4), "int32")):
        with T.Kernel(4, threads=1) as b:
            Y[0, b] = (b * 3000001 + 1) * -2 % 1000
            Y[1, b] = (b * 3000001 + 1) * factor % 1000

    return main


def try_a_small_negative_factor_does_not_overflow():
    return like(remainders(-3)(), [[(b * 3000001 + 1) * factor % 1000 for b in range(4)] for factor in (-2, -3)])


@tilelang.jit(out_idx=[-1])
def largest(N, dtype):
    @T.prim_func
    def main(X: T.Tensor((2, N), dtype), Y: T.Tensor((2, 2), dtype)):
        with T.Kernel(1, threads=32):
            x, top, bottom = (
                T.alloc_fragment((2, N), dtype),
                T.alloc_fragment((2,), dtype),
                T.alloc_fragment((2,), dtype),
            )
            T.copy(X, x)
            T.reduce_max(x, top, dim=1)
            T.reduce_min(x, bottom, dim=1)
            T.copy(top, Y[0, :])
            T.copy(bottom, Y[1, :])

    return main


def try_padding_takes_no_part_in_any_dtype():
    inputs = [(counting(2, 6) - 7).to(dtype) for dtype in (torch.int32, torch.int64, torch.float32)]
    got = [largest(6, str(x.dtype).removeprefix("torch."))(x).double() for x in inputs]
    return like(torch.stack(got), [[[-1, 5], [-6, 0]]] * 3)


@tilelang.jit
def reverse(N):
    @T.prim_func
    def main(X: T.Tensor((N,), "int32"), Y: T.Tensor((N,), "int32")):
        with T.Kernel(1, threads=32):
            tile = T.alloc_shared((N,), "int32")
            T.copy(X, tile)
            T.fill(Y, 0)
            for i in T.Parallel(N):
                Y[i] = tile[N - 1 - i]

    return main


def try_a_copy_outlives_its_tensor():
    x = counting(6)
    reverse(6)(x, x)
    return like(x, [6, 5, 4, 3, 2, 1])


@tilelang.jit(out_idx=[-1])
def picked(dtype):
    @T.prim_func
    def main(X: T.Tensor((8,), dtype), Y: T.Tensor((8,), dtype)):
        with T.Kernel(1, threads=32):
            tile = T.alloc_shared((8,), dtype)
            for i in T.Parallel(8):
                tile[i] = T.if_then_else(i < 8, X[i], X[0])
            for i in T.Parallel(8):
                Y[i] = tile[7 - i]

    return main


def try_an_irregular_read_keeps_the_sign_of_zero():
    floats = torch.tensor([-0.0, 0.0, -torch.inf, torch.inf, torch.nan, -1.5, 2.0, -0.0]).to("cuda")
    inputs = [floats, floats.bfloat16(), floats.half(), counting(8, dtype=torch.int8) - 4]
    got = torch.stack([picked(str(x.dtype).removeprefix("torch."))(x).float() for x in inputs])
    return 1 / got, 1 / torch.stack([x.float().flip(0) for x in inputs])


@tilelang.jit
def past_2g(N, page):
    @T.prim_func
    def main(X: T.Tensor((N,), "int8"), table: T.Tensor((5,), "int32"), Y: T.Tensor((6, 5, 4), "int64")):
        with T.Kernel(5, threads=32) as bx:
            start = bx * page
            for i in T.Parallel(4):
                Y[0, bx, i] = X[start + i]
                Y[1, bx, i] = X[table[bx] * page + i]
                Y[2, bx, i] = X[4 * page + i]
                Y[3, bx, i] = X[i * page]
                Y[4, bx, i] = X[N - 1]
            for offset in T.serial(0, N, page):
                for i in T.Parallel(4):
                    Y[5, bx, i] += X[offset + i]

    return main


def read_past_2g():
    """Five pages of 512 MiB, of which little is touched."""
    page = 2**29
    pool = torch.empty(5 * page, dtype=torch.int8, device="cuda")
    heads = pool.view(5, page)[:, :4]
    heads.copy_(counting(5, 4))
    pool[-1] = 99
    y = torch.zeros(6, 5, 4, dtype=torch.int64, device="cuda")
    past_2g(5 * page, page)(pool, 5 - counting(5), y)
    rows = heads, heads.flip(0), heads[4], heads[:4, 0], pool[-1], heads.sum(0)
    return y, torch.stack([each.long().expand(5, 4) for each in rows])


@tilelang.jit(out_idx=[-1])
def narrow_products(dtype):
    @T.prim_func
    def main(A: T.Tensor((32, 16), dtype), B: T.Tensor((16,), dtype), Y: T.Tensor((3, 32), "int32")):
        with T.Kernel(1, threads=32):
            T.clear(Y)
            for i in T.Parallel(32):
                for k in T.serial(16):
                    Y[0, i] += A[i, k] * B[k]
                    Y[1, i] += T.cast((A[i, k] * B[k]) >> 2, "int32")
                    stored = A[i, k] * B[k]
                    Y[2, i] += stored

    return main


def try_narrow_scalars_wrap_only_when_stored():
    a, b = counting(32, 16, dtype=torch.int8), counting(16, dtype=torch.int8)
    exact = a.int() * b.int()
    return narrow_products("int8")(a, b), torch.stack([exact, exact >> 2, (a * b).int()]).sum(2).int()


@tilelang.jit(out_idx=[-1])
def clamped_rows():
    @T.prim_func
    def main(X: T.Tensor((16,), "int32"), K: T.Tensor((4,), "int32"), Y: T.Tensor((2, 4, 4), "int32")):
        with T.Kernel(4, threads=32) as bx:
            row = T.max(K[bx], 0)
            for i in T.Parallel(4):
                Y[0, bx, i] = X[row * 4 + i]
                Y[1, bx, i] = X[row + i]

    return main


def try_an_index_from_data_is_checked_after_it_wraps():
    x = counting(32)[16:] - 16  # a read before it would not give zero
    rows = [-5, 3, 2**30 - 1, 2**31 - 1]
    got = clamped_rows()(x, torch.tensor(rows, dtype=torch.int32).to("cuda"))
    nothing = [[0] * 4] * 2
    return like(got, [[[1, 2, 3, 4], [13, 14, 15, 16], *nothing], [[1, 2, 3, 4], [4, 5, 6, 7], *nothing]])
