"""Split-K GEMM that adds partial tiles into a caller-zeroed output (factory style, no out_idx)."""

import tilelang
import tilelang.language as T
import torch

TOLERANCE = 1e-3


@tilelang.jit
def splitk(M, N, K, splits, block_M=64, block_N=64, block_K=32):
    steps = tilelang.cdiv(K, block_K * splits)

    @T.prim_func
    def main(A: T.Tensor((M, K), "float16"), B: T.Tensor((K, N), "float16"), C: T.Tensor((M, N), "float32")):
        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), splits, threads=128) as (bx, by, bz):
            a_tile = T.alloc_shared((block_M, block_K), "float16")
            b_tile = T.alloc_shared((block_K, block_N), "float16")
            acc = T.alloc_fragment((block_M, block_N), "float32")

            T.clear(acc)
            for k in T.Pipelined(steps, num_stages=2):
                start = (bz * steps + k) * block_K
                T.copy(A[by * block_M, start], a_tile)
                T.copy(B[start, bx * block_N], b_tile)
                T.gemm(a_tile, b_tile, acc)

            for i, j in T.Parallel(block_M, block_N):
                T.atomic_add(C[by * block_M + i, bx * block_N + j], acc[i, j])

    return main


def run(a, b):
    (M, K), N = a.shape, b.shape[1]
    c = torch.zeros(M, N, dtype=torch.float32, device=a.device)
    splitk(M, N, K, 4)(a, b, c)
    return c


def reference(a, b):
    return a.float() @ b.float()


def cases(device):
    g = torch.Generator().manual_seed(6)
    return [
        (torch.randn(M, K, generator=g).half().to(device), torch.randn(K, N, generator=g).half().to(device))
        for M, N, K in [(64, 128, 256), (70, 88, 328)]
    ]
