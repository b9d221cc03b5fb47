"""Adds two vectors, one tile to a block."""

import cuda.tile as ct
import torch


@ct.kernel
def add_kernel(a, b, out, TILE: ct.Constant[int]):
    block = ct.bid(0)
    # The last tile may hang over the end: its load is padded and its store clipped.
    x = ct.load(a, (block,), (TILE,))
    y = ct.load(b, (block,), (TILE,))
    ct.store(out, (block,), x + y)


def add(a, b):
    out = torch.empty_like(a)
    ct.launch(torch.cuda.current_stream(), (ct.cdiv(a.numel(), 1024),), add_kernel, (a, b, out, 1024))
    return out
