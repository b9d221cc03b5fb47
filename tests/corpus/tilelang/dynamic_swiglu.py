"""SwiGLU with run-time sizes, a run-time row stride and a run-time scalar (factory style)."""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit(out_idx=[-1])
def swiglu(block_M=16, block_N=128):
    M = T.dynamic("M")
    N = T.dynamic("N")
    pitch = T.dynamic("pitch")

    @T.prim_func
    def main(
        Gate: T.StridedTensor((M, N), (pitch, 1), T.float16),
        Up: T.StridedTensor((M, N), (pitch, 1), T.float16),
        alpha: T.float32,
        Out: T.Tensor((M, N), T.float16),
    ):
        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), threads=128) as (bx, by):
            gate = T.alloc_fragment((block_M, block_N), T.float32)
            up = T.alloc_fragment((block_M, block_N), T.float32)

            T.copy(Gate[by * block_M, bx * block_N], gate)
            T.copy(Up[by * block_M, bx * block_N], up)
            for i, j in T.Parallel(block_M, block_N):
                up[i, j] *= gate[i, j] * T.sigmoid(alpha * gate[i, j])
            T.copy(up, Out[by * block_M, bx * block_N])

    return main


def run(x):
    gate, up = x.chunk(2, dim=1)
    return swiglu()(gate, up, 1.702)


def reference(x):
    gate, up = x.float().chunk(2, dim=1)
    return (up * gate * torch.sigmoid(1.702 * gate)).to(x.dtype)


def cases(device):
    g = torch.Generator().manual_seed(7)
    return [(torch.randn(M, 2 * N, generator=g).half().to(device),) for M, N in [(32, 256), (45, 200)]]
