"""Floor and truncating integer division on operands of both signs (eager style)."""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit
def signed_divmod(A, B, block: int = 128):
    N = T.const("N")
    A: T.Tensor((N,), T.int32)
    B: T.Tensor((N,), T.int32)
    Quot = T.empty((N,), T.int32)
    Rem = T.empty((N,), T.int32)
    Trunc = T.empty((N,), T.int32)
    Rolled = T.empty((N,), T.int32)

    with T.Kernel(T.ceildiv(N, block), threads=128) as bx:
        for i in T.Parallel(block):
            n = bx * block + i
            if n < N:
                Quot[n] = A[n] // B[n]
                Rem[n] = A[n] % B[n]
                Trunc[n] = T.truncdiv(A[n], B[n]) * 100 + T.truncmod(A[n], B[n])
                Rolled[n] = A[(n - 5) % N] // 4 + (n - 70) // 3

    return Quot, Rem, Trunc, Rolled


def run(a, b):
    return tuple(signed_divmod(a, b))


def reference(a, b):
    n = torch.arange(len(a), dtype=torch.int32, device=a.device)
    trunc = torch.div(a, b, rounding_mode="trunc") * 100 + torch.fmod(a, b)
    return a // b, a % b, trunc, a.roll(5) // 4 + (n - 70) // 3


def cases(device):
    g = torch.Generator().manual_seed(14)
    out = []
    for N in [256, 301]:
        a = torch.randint(-500, 500, (N,), generator=g, dtype=torch.int32)
        b = torch.randint(-9, 9, (N,), generator=g, dtype=torch.int32)
        b[b == 0] = 9
        out.append((a.to(device), b.to(device)))
    return out
