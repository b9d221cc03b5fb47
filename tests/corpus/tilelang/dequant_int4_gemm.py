"""GEMM against int4 weights packed two per byte, with per-group scales (factory style)."""

import tilelang
import tilelang.language as T
import torch

GROUP = 64


@tilelang.jit(out_idx=[3])
def w4a16(M, N, K, block_M=64, block_N=64, block_K=GROUP):
    assert K % GROUP == 0

    @T.prim_func
    def main(
        A: T.Tensor((M, K), T.float16),
        Packed: T.Tensor((N, K // 2), T.uint8),
        Scales: T.Tensor((N, K // GROUP), T.float16),
        C: T.Tensor((M, N), T.float16),
    ):
        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), threads=128) as (bx, by):
            a_tile = T.alloc_shared((block_M, block_K), T.float16)
            packed = T.alloc_shared((block_N, block_K // 2), T.uint8)
            w_tile = T.alloc_shared((block_N, block_K), T.float16)
            acc = T.alloc_fragment((block_M, block_N), T.float32)

            T.clear(acc)
            for k in T.Pipelined(K // block_K, num_stages=2):
                T.copy(A[by * block_M, k * block_K], a_tile)
                T.copy(Packed[bx * block_N, k * block_K // 2], packed)
                for i, j in T.Parallel(block_N, block_K):
                    nibble = (T.cast(packed[i, j // 2], T.int32) >> (4 * (j % 2))) & 15
                    w_tile[i, j] = T.cast(nibble - 8, T.float16) * Scales[bx * block_N + i, k]
                T.gemm(a_tile, w_tile, acc, transpose_B=True)
            T.copy(acc, C[by * block_M, bx * block_N])

    return main


def run(a, packed, scales):
    M, K = a.shape
    return w4a16(M, packed.shape[0], K)(a, packed, scales)


def reference(a, packed, scales):
    nibbles = torch.stack([packed & 15, packed >> 4], dim=-1).flatten(1)
    w = (nibbles.float() - 8) * scales.float().repeat_interleave(GROUP, dim=1)
    return (a.float() @ w.half().float().T).to(a.dtype)


def cases(device):
    g = torch.Generator().manual_seed(9)
    out = []
    for M, N, K in [(64, 128, 128), (50, 72, 192)]:
        a = torch.randn(M, K, generator=g).half()
        packed = torch.randint(0, 256, (N, K // 2), generator=g, dtype=torch.uint8)
        scales = (torch.rand(N, K // GROUP, generator=g) * 0.1 + 0.02).half()
        out.append((a.to(device), packed.to(device), scales.to(device)))
    return out
