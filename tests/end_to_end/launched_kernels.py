"""Kernels whose translations `test_launching.py` launches in every way that it can."""

import cuda.tile as ct
import torch


@ct.kernel
def accumulate(total, x, scale: float, TILE: ct.Constant[int]):
    block = ct.bid(0)
    ct.store(total, (block,), ct.load(total, (block,), (TILE,)) + scale * ct.load(x, (block,), (TILE,)))


@ct.kernel
def multiply(a, b, out, TILE: ct.Constant[int]):
    total = ct.zeros((TILE, TILE), ct.float32)
    for step in range(ct.cdiv(a.shape[1], TILE)):
        left = ct.load(a, (ct.bid(0), step), (TILE, TILE), padding_mode=ct.PaddingMode.ZERO)
        right = ct.load(b, (step, ct.bid(1)), (TILE, TILE), padding_mode=ct.PaddingMode.ZERO)
        total = ct.mma(left, right, total)
    ct.store(out, (ct.bid(0), ct.bid(1)), total.astype(out.dtype))


def layer(total, a, b):
    out = a.new_empty((a.shape[0], b.shape[1]))
    stream = torch.cuda.current_stream() if a.device.type == "cuda" else None
    ct.launch(stream, (ct.cdiv(out.shape[0], 32), ct.cdiv(out.shape[1], 32)), multiply, (a * 2, b, out, 32))
    ct.launch(stream, (ct.cdiv(total.numel(), 256),), accumulate, (total, out.view(-1).float(), 0.5, 256))
    return out + 1
