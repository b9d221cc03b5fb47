"""A TileLang function in the eager style, which takes its sizes from its tensors."""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit
def scale(X, block: int = 32):
    N = T.const("N")
    X: T.Tensor((N,), T.int32)
    Y = T.empty((N,), T.float32)
    with T.Kernel(T.ceildiv(N, block), threads=32) as bx:
        for i in T.Parallel(block):
            Y[bx * block + i] = T.cast(X[bx * block + i], T.float32) * 1.25
    return Y


if __name__ == "__main__":
    scale(torch.arange(200, 210, dtype=torch.int32, device="cuda"), block=64)
