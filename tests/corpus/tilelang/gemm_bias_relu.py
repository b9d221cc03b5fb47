"""relu(A @ W.T + bias) with transpose_B and swizzle annotations (factory style)."""

import tilelang
import tilelang.language as T
import torch
from tilelang.layout import make_swizzled_layout


@tilelang.jit(out_idx=[-1])
def linear_relu(M, N, K, block_M=64, block_N=64, block_K=32, dtype="float16", accum_dtype="float32"):
    @T.prim_func
    def main(
        A: T.Tensor((M, K), dtype),
        W: T.Tensor((N, K), dtype),
        Bias: T.Tensor((N,), dtype),
        Out: T.Tensor((M, N), dtype),
    ):
        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), threads=128) as (bx, by):
            a_tile = T.alloc_shared((block_M, block_K), dtype)
            w_tile = T.alloc_shared((block_N, block_K), dtype)
            bias = T.alloc_fragment((block_N,), accum_dtype)
            acc = T.alloc_fragment((block_M, block_N), accum_dtype)

            T.annotate_layout({a_tile: make_swizzled_layout(a_tile), w_tile: make_swizzled_layout(w_tile)})
            T.use_swizzle(panel_size=4)

            T.clear(acc)
            for k in T.Pipelined(T.ceildiv(K, block_K), num_stages=3):
                T.copy(A[by * block_M, k * block_K], a_tile)
                T.copy(W[bx * block_N, k * block_K], w_tile)
                T.gemm(a_tile, w_tile, acc, transpose_B=True)

            T.copy(Bias[bx * block_N], bias)
            for i, j in T.Parallel(block_M, block_N):
                acc[i, j] = T.max(acc[i, j] + bias[j], 0)
            T.copy(acc, Out[by * block_M, bx * block_N])

    return main


def run(a, w, bias):
    M, K = a.shape
    return linear_relu(M, w.shape[0], K)(a, w, bias)


def reference(a, w, bias):
    return torch.relu(a.float() @ w.float().T + bias.float()).to(a.dtype)


def cases(device):
    g = torch.Generator().manual_seed(1)
    return [
        tuple(torch.randn(s, generator=g).half().to(device) for s in [(M, K), (N, K), (N,)])
        for M, N, K in [(128, 128, 96), (100, 136, 72)]
    ]
