"""RMS norm with a learned weight; one block holds whole rows (eager style)."""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit
def rms_norm(X, W, eps: float = 1e-6, rows: int = 4):
    M, N = T.const("M, N")
    X: T.Tensor((M, N), T.float16)
    W: T.Tensor((N,), T.float16)
    Y = T.empty((M, N), T.float16)

    with T.Kernel(T.ceildiv(M, rows), threads=128) as bx:
        x = T.alloc_fragment((rows, N), T.float32)
        squares = T.alloc_fragment((rows, N), T.float32)
        inv = T.alloc_fragment((rows,), T.float32)

        T.copy(X[bx * rows : (bx + 1) * rows, :], x)
        for i, j in T.Parallel(rows, N):
            squares[i, j] = x[i, j] * x[i, j]
        T.reduce_sum(squares, inv, dim=1)
        for i in T.Parallel(rows):
            inv[i] = T.rsqrt(inv[i] / N + eps)
        for i, j in T.Parallel(rows, N):
            x[i, j] *= inv[i] * W[j]
        T.copy(x, Y[bx * rows : (bx + 1) * rows, :])

    return Y


def run(x, w):
    return rms_norm(x, w)


def reference(x, w):
    xf = x.float()
    return (xf * torch.rsqrt(xf.square().mean(-1, keepdim=True) + 1e-6) * w.float()).to(x.dtype)


def cases(device):
    g = torch.Generator().manual_seed(4)
    return [
        (torch.randn(M, N, generator=g).half().to(device), torch.randn(N, generator=g).half().to(device))
        for M, N in [(16, 256), (37, 512)]
    ]
