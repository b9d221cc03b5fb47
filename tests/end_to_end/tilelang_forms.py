"""TileLang in the forms that people write. Each `try_` function returns what its kernel gave, and what torch gives."""

import tilelang
import tilelang.language as T
import torch
import torch.nn.functional as F
from tilelang.autotuner import AutoTuner
from tilelang_macros import scaled, softplus


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to("cuda", dtype)


@tilelang.jit(out_idx=[-1], pass_configs={tilelang.PassConfigKey.TL_ENABLE_FAST_MATH: True})
def product(M, N, K, block_M=32, block_N=48, block_K=16, turned=False):
    @T.prim_func
    def main(
        A: T.Tensor((K, M) if turned else (M, K), T.float16),
        B: T.Tensor((N, K), T.float16),
        C: T.Tensor((M, N), T.float32),
    ):
        """The columns come in tiles that are no power of two."""
        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), threads=32) as (bx, by):
            a = T.alloc_shared((block_K, block_M) if turned else (block_M, block_K), T.float16)
            b = T.alloc_shared((block_N, block_K), T.float16)
            total = T.alloc_fragment((block_M, block_N), T.float32)
            T.use_swizzle(panel_size=2)
            T.clear(total)
            for k in T.Pipelined(T.ceildiv(K, block_K), num_stages=2):
                if turned:
                    T.copy(A[k * block_K, by * block_M], a)
                else:
                    T.copy(A[by * block_M, k * block_K], a)
                T.copy(B[bx * block_N, k * block_K], b)
                T.gemm(a, b, total, transpose_A=turned, transpose_B=True)
            T.copy(total, C[by * block_M, bx * block_N])

    return main


def try_product():
    a, b = normal(72, 40, dtype=torch.float16), normal(104, 40, dtype=torch.float16)
    got = product(72, 104, 40)(a, b), product(72, 104, 40, turned=True)(a.T.contiguous(), b)
    return torch.stack(got), (a.float() @ b.float().T).expand(2, -1, -1)


@tilelang.jit
def softmax(X, rows=4):
    M, N = T.const("M, N")
    X: T.Tensor((M, N), T.float32)
    Y = T.empty((M, N), T.float32)
    with T.Kernel(T.ceildiv(M, rows), threads=32) as bx:
        x = T.alloc_fragment((rows, N), T.float32)
        top, total = T.alloc_fragment((rows,), T.float32), T.alloc_fragment((rows,), T.float32)
        T.copy(X[bx * rows, 0], x)
        T.reduce_max(x, top, dim=1)
        for i, j in T.Parallel(rows, N):
            x[i, j] = T.exp(x[i, j] - top[i])
        T.reduce_sum(x, total, dim=1)
        for i, j in T.Parallel(rows, N):
            Y[bx * rows + i, j] = x[i, j] / total[i]
    return Y


def try_eager_function_with_a_padded_row():
    x = normal(7, 24) - 5
    return softmax(x), x.softmax(1)


def make_activation(scale):
    def with_block(block):
        count, pitch = T.dynamic("count"), T.dynamic("pitch")

        @T.prim_func
        def main(X: T.StridedTensor((count, 4), (pitch, 1), "float32"), Y: T.Tensor((count, 4), "float32")):
            with T.Kernel(T.ceildiv(count, block), threads=32) as bx:
                x = T.alloc_fragment((block, 4), "float32")
                for i, j in T.Parallel(block, 4):
                    x[i, j] = softplus(X[bx * block + i, j])
                scaled(x, scale, block, 4)
                T.copy(x, Y[bx * block, 0])

        return main

    return with_block


def try_nested_factory_with_open_sizes_and_imported_macros():
    kernel, x = tilelang.compile(make_activation(1.5)(8), out_idx=1), normal(21, 12)
    return torch.cat([kernel(x[:, 4:8]), kernel(x[:3, :4])]), 1.5 * F.softplus(torch.cat([x[:, 4:8], x[:3, :4]]))


@tilelang.jit
def segment_sums(block=8):
    count, total = T.dynamic("count"), T.dynamic("total")

    @T.prim_func
    def main(X: T.Tensor((total,), "float32"), Ends: T.Tensor((count + 1,), "int32"), Y: T.Tensor((count,), "float32")):
        with T.Kernel(count, threads=32) as b:
            part, whole = T.alloc_fragment((block,), "float32"), T.alloc_fragment((1,), "float32")
            at = T.alloc_var("int32")
            at = Ends[b]
            T.clear(part)
            while at < Ends[b + 1]:
                for i in T.Parallel(block):
                    if at + i < Ends[b + 1]:
                        part[i] += X[at + i]
                at += block
            T.reduce_sum(part, whole, dim=0)
            Y[b] = whole[0]

    return main


def try_variable_and_while():
    x, y = normal(30), normal(3)
    segment_sums()(x, torch.tensor([0, 19, 19, 30], dtype=torch.int32, device="cuda"), y)
    return y, torch.stack([x[:19].sum(), x[:0].sum(), x[19:].sum()])


@tilelang.jit(out_idx=[1, 2])
def scan_and_total(M, N=16):
    @T.prim_func
    def main(X: T.Tensor((M, N), "float32"), Y: T.Tensor((M, N), "float32"), Total: T.Tensor((N,), "float32")):
        with T.Kernel(1, threads=32):
            for j in T.Parallel(N):
                Total[j] = 0
        with T.Kernel(T.ceildiv(M, 4), threads=32) as bx:
            x, part = T.alloc_shared((4, N), "float32"), T.alloc_fragment((N,), "float32")
            held = T.alloc_fragment((4, N), "float32")
            T.copy(X[bx * 4, 0], x)
            T.cumsum(x, dim=1, reverse=True)
            T.copy(x, Y[bx * 4, 0])
            T.copy(x, held)
            T.reduce_absmax(held, part, dim=0)
            for j in T.Parallel(N):
                T.atomic_add(Total[j], part[j])

    return main


def try_two_launches_with_a_scan_and_atomics():
    x = normal(10, 16)
    sums = x.flip(1).cumsum(1).flip(1)
    total = sum(each.abs().amax(0) for each in sums.split(4))
    got = scan_and_total(10)(x)
    return torch.cat([got[0], got[1][None]]), torch.cat([sums, total[None]])


@tilelang.jit(out_idx=[-1])
def unpack(N):
    @T.prim_func
    def main(X: T.Tensor((N, 8), "float32"), Y: T.Tensor((N * 2, 4), "int32")):
        with T.Kernel(N // 4, threads=32) as bx:
            x = T.alloc_shared((4, 8), "float32")
            T.copy(X[bx * 4, 0], x)
            pairs = T.reshape(x, (8, 4))
            for i, j in T.Parallel(8, 4):
                exponent = (T.reinterpret(pairs[i, 3 - j], "int32") >> 23) & 0xFF
                Y[bx * 8 + i, j] = (exponent - 130) // 3 * 10 + (exponent - 130) % 3

    return main


def try_reshape_bits_and_floor_division():
    x = normal(8, 8)
    exponent = (x.view(16, 4).flip(1).view(torch.int32) >> 23 & 0xFF) - 130
    return unpack(8)(x), exponent // 3 * 10 + exponent % 3


@tilelang.jit(out_idx=[-1])
def convolution(H, W, C=16, K=16, window=3, stride=2, pad=1):
    rows, columns = ((size + 2 * pad - window) // stride + 1 for size in (H, W))

    @T.prim_func
    def main(
        X: T.Tensor((1, H, W, C), "float16"),
        Weight: T.Tensor((window, window, C, K), "float16"),
        Y: T.Tensor((1, rows, columns, K), "float32"),
    ):
        with T.Kernel(T.ceildiv(rows * columns, 16), threads=32) as bx:
            x, w = T.alloc_shared((16, C), "float16"), T.alloc_shared((C, K), "float16")
            total = T.alloc_fragment((16, K), "float32")
            taps = T.Tensor((window * window * C, K), "float16", Weight.data)
            pixels = T.Tensor((rows * columns, K), "float32", Y.data)
            T.clear(total)
            for k in T.serial(window * window):
                T.c2d_im2col(X, x, bx, k, window, stride, 1, pad)
                T.copy(taps[k * C, 0], w)
                T.gemm(x, w, total)
            T.copy(total, pixels[bx * 16, 0])

    return main


def try_im2col():
    x, weight = normal(1, 9, 8, 16, dtype=torch.float16), normal(3, 3, 16, 16, dtype=torch.float16)
    want = F.conv2d(x.double().permute(0, 3, 1, 2), weight.double().permute(3, 2, 0, 1), stride=2, padding=1)
    return convolution(9, 8)(x, weight), want.permute(0, 2, 3, 1).float()


def doubler(N, block=None):
    @T.prim_func
    def main(X: T.Tensor((N,), "float32"), Y: T.Tensor((N,), "float32")):
        with T.Kernel(T.ceildiv(N, block), threads=32) as bx:
            for i in T.Parallel(block):
                Y[bx * block + i] = 2 * X[bx * block + i]

    return main


@tilelang.autotune(configs=[{"block": 32}, {"block": 64}], warmup=1, rep=1)
@tilelang.jit(out_idx=[-1])
def tuned_doubler(N, block=32):
    return doubler(N, block)


def try_tuning():
    search = AutoTuner.from_kernel(kernel=lambda block=None: doubler(70, block), configs=[{"block": 32}, {"block": 64}])
    best, x = search.set_compile_args(out_idx=[-1]).run(warmup=1, rep=1), normal(70)
    assert best.config["block"] in (32, 64)
    return torch.stack([tuned_doubler(70)(x), best.kernel(x)]), 2 * x.expand(2, -1)


def profile_against(factor):
    profiler = tilelang.compile(doubler(40, 32), out_idx=[1]).get_profiler()
    profiler.assert_allclose(lambda x: factor * x)
    return torch.tensor(profiler.do_bench(rep=1))
