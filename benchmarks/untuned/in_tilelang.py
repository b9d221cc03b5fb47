"""GEMM and causal attention in TileLang, with the settings that one writes first."""

import tilelang
import tilelang.language as T


@tilelang.jit
def gemm_kernel(A, B):
    M, N, K = T.const("M, N, K")
    A: T.Tensor((M, K), T.float16)
    B: T.Tensor((K, N), T.float16)
    C = T.empty((M, N), T.float16)
    rows, columns, depth = 64, 64, 32
    with T.Kernel(T.ceildiv(N, columns), T.ceildiv(M, rows), threads=128) as (bx, by):
        left, right = T.alloc_shared((rows, depth), T.float16), T.alloc_shared((depth, columns), T.float16)
        total = T.alloc_fragment((rows, columns), T.float32)
        T.clear(total)
        for step in T.Pipelined(T.ceildiv(K, depth), num_stages=2):
            T.copy(A[by * rows, step * depth], left)
            T.copy(B[step * depth, bx * columns], right)
            T.gemm(left, right, total)
        T.copy(total, C[by * rows, bx * columns])
    return C


def gemm(a, b):
    return gemm_kernel(a, b)


@tilelang.jit(out_idx=[-1], pass_configs={"tl.enable_fast_math": True})
def attention_kernel(heads, length, width, rows, step):
    shape, scale, by_rows = (heads, length, width), 1.442695 / width**0.5, T.GemmWarpPolicy.FullRow

    @T.prim_func
    def attend(
        Q: T.Tensor(shape, "float16"),
        K: T.Tensor(shape, "float16"),
        V: T.Tensor(shape, "float16"),
        Out: T.Tensor(shape, "float16"),
    ):
        with T.Kernel(T.ceildiv(length, rows), heads, threads=128) as (block, head):
            queries = T.alloc_shared((rows, width), "float16")
            keys, values = T.alloc_shared((step, width), "float16"), T.alloc_shared((step, width), "float16")
            scores, shares = T.alloc_fragment((rows, step), "float32"), T.alloc_fragment((rows, step), "float16")
            total, top = T.alloc_fragment((rows, width), "float32"), T.alloc_fragment((rows,), "float32")
            fade, weight = T.alloc_fragment((rows,), "float32"), T.alloc_fragment((rows,), "float32")
            added = T.alloc_fragment((rows,), "float32")
            T.copy(Q[head, block * rows : (block + 1) * rows, :], queries)
            T.clear(total)
            T.clear(weight)
            T.fill(top, -T.infinity("float32"))
            for n in T.Pipelined(T.ceildiv(T.min((block + 1) * rows, length), step), num_stages=1):
                T.copy(K[head, n * step : (n + 1) * step, :], keys)
                for i, j in T.Parallel(rows, step):
                    scores[i, j] = T.if_then_else(n * step + j <= block * rows + i, 0, -T.infinity("float32"))
                T.gemm(queries, keys, scores, transpose_B=True, policy=by_rows)
                T.copy(top, fade)
                T.reduce_max(scores, top, dim=1, clear=False)
                for i in T.Parallel(rows):
                    fade[i] = T.exp2((fade[i] - top[i]) * scale)
                for i, j in T.Parallel(rows, step):
                    scores[i, j] = T.exp2((scores[i, j] - top[i]) * scale)
                T.reduce_sum(scores, added, dim=1)
                for i in T.Parallel(rows):
                    weight[i] = weight[i] * fade[i] + added[i]
                for i, j in T.Parallel(rows, width):
                    total[i, j] *= fade[i]
                T.copy(scores, shares)
                T.copy(V[head, n * step : (n + 1) * step, :], values)
                T.gemm(shares, values, total, policy=by_rows)
            for i, j in T.Parallel(rows, width):
                total[i, j] /= weight[i]
            T.copy(total, Out[head, block * rows : (block + 1) * rows, :])

    return attend


def attention(q, k, v):
    heads, length, width = q.shape
    return attention_kernel(heads, length, width, 64, 32)(q, k, v)
