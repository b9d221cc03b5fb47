"""Thread-level GEMV: one warp per row, alloc_local registers and a shuffle tree (factory style)."""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit(out_idx=[-1])
def gemv(N, K, rows=4, vec=4):
    lanes = 32

    @T.prim_func
    def main(A: T.Tensor((N, K), T.float16), X: T.Tensor((K,), T.float16), Y: T.Tensor((N,), T.float16)):
        with T.Kernel(T.ceildiv(N, rows), threads=(lanes, rows)) as bx:
            lane = T.get_thread_binding(0)
            row = bx * rows + T.get_thread_binding(1)
            a = T.alloc_local((vec,), T.float16)
            x = T.alloc_local((vec,), T.float16)
            acc = T.alloc_local((1,), T.float32)

            acc[0] = 0
            for step in T.serial(T.ceildiv(K, lanes * vec)):
                for v in T.vectorized(vec):
                    a[v] = A[row, (step * lanes + lane) * vec + v]
                    x[v] = X[(step * lanes + lane) * vec + v]
                for v in T.serial(vec):
                    acc[0] += a[v].astype(T.float32) * x[v].astype(T.float32)

            for level in T.unroll(5):
                acc[0] += T.shfl_down(acc[0], 16 >> level)
            if lane == 0:
                Y[row] = acc[0]

    return main


def run(a, x):
    return gemv(*a.shape)(a, x)


def reference(a, x):
    return (a.float() @ x.float()).to(a.dtype)


def cases(device):
    g = torch.Generator().manual_seed(16)
    return [
        (torch.randn(N, K, generator=g).half().to(device), torch.randn(K, generator=g).half().to(device))
        for N, K in [(16, 256), (23, 300)]
    ]
