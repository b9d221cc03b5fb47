"""Squared distances between nearby points, which need a true float32 product."""

import cuda.tile as ct
import torch

TOLERANCE = 2e-3
ZERO = ct.PaddingMode.ZERO


@ct.kernel
def sq_dist(p, q, out, TM: ct.Constant[int], TK: ct.Constant[int]):
    i, j = ct.bid(0), ct.bid(1)
    dots = ct.zeros((TM, TM), ct.float32)
    pp = ct.zeros((TM, 1), ct.float32)
    qq = ct.zeros((TM,), ct.float32)
    for k in range(ct.num_tiles(p, 1, (TM, TK))):
        a = ct.load(p, (i, k), (TM, TK), padding_mode=ZERO)
        b = ct.load(q, (j, k), (TM, TK), padding_mode=ZERO)
        # No cast to tfloat32: the terms below cancel almost entirely.
        dots = ct.mma(a, ct.transpose(b), dots)
        pp += ct.sum(a * a, 1, keepdims=True)
        qq += ct.sum(b * b, 1)
    ct.store(out, (i, j), pp + qq - 2 * dots)


def run(p, q):
    out = torch.empty((p.shape[0], q.shape[0]), device=p.device)
    grid = (ct.cdiv(p.shape[0], 32), ct.cdiv(q.shape[0], 32))
    ct.launch(torch.cuda.current_stream(), grid, sq_dist, (p, q, out, 32, 16))
    return out


def reference(p, q):
    return (p.double()[:, None] - q.double()[None]).square().sum(-1).float()


def cases(device):
    g = torch.Generator().manual_seed(6)
    p = (20 + torch.randn(45, 40, generator=g)).to(device)
    q = (20 + torch.randn(70, 40, generator=g)).to(device)
    return [(p, q), (p[:, :19], q.t()[:, 7:26])]
