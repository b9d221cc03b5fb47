"""Repeated reverse-and-blend passes that exchange data through a scratch row."""

import cuda.tile as ct
import torch


@ct.kernel
def blend(x, scratch, out, passes: int, TILE: ct.Constant[int]):
    row = ct.bid(0)
    n = x.shape[1]
    cols = ct.arange(TILE, dtype=ct.int32)
    v = ct.gather(x, (row, cols))
    for p in range(passes):
        # A block sees its own earlier stores, and a later store waits for the read.
        ct.scatter(scratch, (row, cols), v)
        mirrored = ct.gather(scratch, (row, n - 1 - cols))
        v = 0.25 * v - mirrored + p
    ct.scatter(out, (row, cols), v)


def run(x, passes):
    scratch, out = x.new_zeros(x.shape), x.new_empty(x.shape)
    ct.launch(torch.cuda.current_stream(), (x.shape[0],), blend, (x, scratch, out, passes, 2048))
    return out


def reference(x, passes):
    for p in range(passes):
        x = 0.25 * x - x.flip(1) + p
    return x


def cases(device):
    g = torch.Generator().manual_seed(15)
    x = torch.randn(24, 2001, generator=g).to(device)
    return [(x, 6), (x[:5, ::3], 1)]
