"""A TileLang factory that takes one of torch's dtypes."""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit(out_idx=[-1])
def scale(N, dtype, block=32):
    @T.prim_func
    def main(X: T.Tensor((N,), dtype), Y: T.Tensor((N,), dtype)):
        with T.Kernel(T.ceildiv(N, block), threads=32) as bx:
            for i in T.Parallel(block):
                Y[bx * block + i] = X[bx * block + i] * 1.25

    return main


if __name__ == "__main__":
    scale(12, torch.float32)(torch.arange(100.0, 112.0, device="cuda"))
