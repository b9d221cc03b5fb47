"""Five-point heat step reading neighbours from a shared halo tile, zero boundary (eager style)."""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit
def heat_step(U, rate: float, block_H: int = 16, block_W: int = 32):
    H, W = T.const("H, W")
    U: T.Tensor((H, W), T.float32)
    Next = T.empty((H, W), T.float32)

    with T.Kernel(T.ceildiv(W, block_W), T.ceildiv(H, block_H), threads=128) as (bx, by):
        halo = T.alloc_shared((block_H + 2, block_W + 2), T.float32)
        result = T.alloc_fragment((block_H, block_W), T.float32)

        # No explicit guard: global reads outside U, negative ones included, give zero.
        for i, j in T.Parallel(block_H + 2, block_W + 2):
            halo[i, j] = U[by * block_H + i - 1, bx * block_W + j - 1]
        for i, j in T.Parallel(block_H, block_W):
            around = halo[i, j + 1] + halo[i + 2, j + 1] + halo[i + 1, j] + halo[i + 1, j + 2]
            result[i, j] = halo[i + 1, j + 1] + rate * (around - 4 * halo[i + 1, j + 1])
        T.copy(result, Next[by * block_H, bx * block_W])

    return Next


def run(u):
    return heat_step(u, 0.2)


def reference(u):
    p = torch.nn.functional.pad(u, (1, 1, 1, 1))
    return u + 0.2 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u)


def cases(device):
    g = torch.Generator().manual_seed(11)
    return [(torch.randn(H, W, generator=g).to(device),) for H, W in [(32, 64), (37, 75)]]
