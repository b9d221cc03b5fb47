"""A.T @ B with 64 x 96 x 48 tiles, so two tile sizes are not powers of two (eager style)."""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit
def gemm_tn(A, B, block_M: int = 64, block_N: int = 96, block_K: int = 48):
    M, N, K = T.const("M, N, K")
    A: T.Tensor((K, M), T.float16)
    B: T.Tensor((K, N), T.float16)
    C = T.empty((M, N), T.float16)

    with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), threads=128) as (bx, by):
        a_tile = T.alloc_shared((block_K, block_M), T.float16)
        b_tile = T.alloc_shared((block_K, block_N), T.float16)
        acc = T.alloc_fragment((block_M, block_N), T.float32)

        T.clear(acc)
        for k in T.Pipelined(T.ceildiv(K, block_K), num_stages=2):
            T.copy(A[k * block_K, by * block_M], a_tile)
            T.copy(B[k * block_K, bx * block_N], b_tile)
            T.gemm(a_tile, b_tile, acc, transpose_A=True)
        T.copy(acc, C[by * block_M, bx * block_N])

    return C


def run(a, b):
    return gemm_tn(a, b)


def reference(a, b):
    return (a.float().T @ b.float()).to(a.dtype)


def cases(device):
    g = torch.Generator().manual_seed(12)
    return [
        (torch.randn(K, M, generator=g).half().to(device), torch.randn(K, N, generator=g).half().to(device))
        for M, N, K in [(128, 192, 96), (72, 200, 110)]
    ]
