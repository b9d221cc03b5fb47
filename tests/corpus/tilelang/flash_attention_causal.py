"""Causal flash attention forward, BSHD layout, split into macros (factory style)."""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit(out_idx=[3], pass_configs={tilelang.PassConfigKey.TL_ENABLE_FAST_MATH: True})
def attention(batch, seq, heads, dim, block_M=64, block_N=64):
    scale = dim**-0.5 * 1.44269504
    shape = [batch, seq, heads, dim]
    dtype, accum = T.float16, T.float32

    @T.macro
    def masked_scores(K, q_tile, k_tile, s, b, h, qb, kb):
        T.copy(K[b, kb * block_N : (kb + 1) * block_N, h, :], k_tile)
        for i, j in T.Parallel(block_M, block_N):
            s[i, j] = T.if_then_else(kb * block_N + j <= qb * block_M + i, 0, -T.infinity(accum))
        T.gemm(q_tile, k_tile, s, transpose_B=True, policy=T.GemmWarpPolicy.FullRow)

    @T.macro
    def softmax_step(s, o, top, total):
        old_top = T.alloc_fragment([block_M], accum)
        decay = T.alloc_fragment([block_M], accum)
        part = T.alloc_fragment([block_M], accum)
        T.copy(top, old_top)
        T.reduce_max(s, top, dim=1, clear=False)
        for i in T.Parallel(block_M):
            decay[i] = T.exp2((old_top[i] - top[i]) * scale)
        for i, j in T.Parallel(block_M, block_N):
            s[i, j] = T.exp2((s[i, j] - top[i]) * scale)
        T.reduce_sum(s, part, dim=1)
        for i in T.Parallel(block_M):
            total[i] = total[i] * decay[i] + part[i]
        for i, j in T.Parallel(block_M, dim):
            o[i, j] *= decay[i]

    @T.prim_func
    def main(
        Q: T.Tensor(shape, dtype), K: T.Tensor(shape, dtype), V: T.Tensor(shape, dtype), Out: T.Tensor(shape, dtype)
    ):
        with T.Kernel(T.ceildiv(seq, block_M), heads, batch, threads=128) as (qb, h, b):
            q_tile = T.alloc_shared([block_M, dim], dtype)
            k_tile = T.alloc_shared([block_N, dim], dtype)
            v_tile = T.alloc_shared([block_N, dim], dtype)
            s = T.alloc_fragment([block_M, block_N], accum)
            p = T.alloc_fragment([block_M, block_N], dtype)
            o = T.alloc_fragment([block_M, dim], accum)
            top = T.alloc_fragment([block_M], accum)
            total = T.alloc_fragment([block_M], accum)

            T.copy(Q[b, qb * block_M : (qb + 1) * block_M, h, :], q_tile)
            T.clear(o)
            T.clear(total)
            T.fill(top, -T.infinity(accum))

            steps = T.min(T.ceildiv(seq, block_N), T.ceildiv((qb + 1) * block_M, block_N))
            for kb in T.Pipelined(steps, num_stages=2):
                masked_scores(K, q_tile, k_tile, s, b, h, qb, kb)
                softmax_step(s, o, top, total)
                T.copy(s, p)
                T.copy(V[b, kb * block_N : (kb + 1) * block_N, h, :], v_tile)
                T.gemm(p, v_tile, o, policy=T.GemmWarpPolicy.FullRow)

            for i, j in T.Parallel(block_M, dim):
                o[i, j] /= total[i]
            T.copy(o, Out[b, qb * block_M : (qb + 1) * block_M, h, :])

    return main


def run(q, k, v):
    return attention(*q.shape)(q, k, v)


def reference(q, k, v):
    seq, dim = q.shape[1], q.shape[3]
    s = torch.einsum("bqhd,bkhd->bhqk", q.float(), k.float()) * dim**-0.5
    future = torch.ones(seq, seq, dtype=torch.bool, device=q.device).triu(1)
    p = s.masked_fill(future, float("-inf")).softmax(-1)
    return torch.einsum("bhqk,bkhd->bqhd", p, v.float()).to(q.dtype)


def cases(device):
    g = torch.Generator().manual_seed(2)
    return [
        tuple(torch.randn(shape, generator=g).half().to(device) for _ in range(3))
        for shape in [(1, 128, 2, 64), (2, 150, 3, 64)]
    ]
