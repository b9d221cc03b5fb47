"""Two-pass online softmax over long rows, also returning the log-sum-exp (factory style)."""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit(out_idx=[1, 2])
def softmax(M, N, block_M=8, block_N=128):
    dtype = "float32"

    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), Y: T.Tensor((M, N), dtype), Lse: T.Tensor((M,), dtype)):
        with T.Kernel(T.ceildiv(M, block_M), threads=128) as bx:
            x = T.alloc_fragment((block_M, block_N), dtype)
            top = T.alloc_fragment((block_M,), dtype)
            new_top = T.alloc_fragment((block_M,), dtype)
            part = T.alloc_fragment((block_M,), dtype)
            total = T.alloc_fragment((block_M,), dtype)

            T.fill(top, -T.infinity(dtype))
            T.clear(total)
            for n in T.serial(T.ceildiv(N, block_N)):
                T.copy(X[bx * block_M, n * block_N], x)
                for i, j in T.Parallel(block_M, block_N):
                    if n * block_N + j >= N:
                        x[i, j] = -T.infinity(dtype)
                T.reduce_max(x, new_top, dim=1)
                for i in T.Parallel(block_M):
                    new_top[i] = T.max(new_top[i], top[i])
                for i, j in T.Parallel(block_M, block_N):
                    x[i, j] = T.exp(x[i, j] - new_top[i])
                T.reduce_sum(x, part, dim=1)
                for i in T.Parallel(block_M):
                    total[i] = total[i] * T.exp(top[i] - new_top[i]) + part[i]
                    top[i] = new_top[i]

            for i in T.Parallel(block_M):
                total[i] = top[i] + T.log(total[i])
            T.copy(total, Lse[bx * block_M])

            for n in T.serial(T.ceildiv(N, block_N)):
                T.copy(X[bx * block_M, n * block_N], x)
                for i, j in T.Parallel(block_M, block_N):
                    x[i, j] = T.exp(x[i, j] - total[i])
                T.copy(x, Y[bx * block_M, n * block_N])

    return main


def run(x):
    y, lse = softmax(*x.shape)(x)
    return y, lse


def reference(x):
    return x.softmax(-1), x.logsumexp(-1)


def cases(device):
    g = torch.Generator().manual_seed(5)
    return [((torch.randn(M, N, generator=g) * 3 - 8).to(device),) for M, N in [(16, 256), (21, 333)]]
