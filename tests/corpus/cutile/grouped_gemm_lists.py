"""Grouped GEMM over Python lists of differently sized matrices in one persistent launch."""

import cuda.tile as ct
import torch

TOLERANCE = 5e-3


@ct.kernel
def grouped_gemm(As, Bs, Cs, TM: ct.Constant[int], TN: ct.Constant[int], TK: ct.Constant[int]):
    tile = ct.bid(0)
    first = 0  # number of output tiles in the earlier problems
    for g in range(len(As)):
        a, b, c = As[g], Bs[g], Cs[g]
        tiles_n = ct.num_tiles(c, 1, (TM, TN))
        count = ct.num_tiles(c, 0, (TM, TN)) * tiles_n
        while tile < first + count:
            i, j = divmod(tile - first, tiles_n)
            acc = ct.zeros((TM, TN), ct.float32)
            for k in range(ct.cdiv(a.shape[1], TK)):
                ta = ct.load(a, (i, k), (TM, TK), padding_mode=ct.PaddingMode.ZERO)
                tb = ct.load(b, (k, j), (TK, TN), padding_mode=ct.PaddingMode.ZERO)
                acc = ct.mma(ta, tb, acc)
            ct.store(c, (i, j), acc.astype(c.dtype))
            tile += ct.num_blocks(0)
        first += count


def run(As, Bs):
    Cs = [a.new_empty((a.shape[0], b.shape[1])) for a, b in zip(As, Bs, strict=True)]
    ct.launch(torch.cuda.current_stream(), (5,), grouped_gemm, (As, Bs, Cs, 32, 32, 16))
    return tuple(Cs)


def reference(As, Bs):
    return tuple((a.double() @ b.double()).to(a.dtype) for a, b in zip(As, Bs, strict=True))


def cases(device):
    g = torch.Generator().manual_seed(24)
    sizes = [(70, 40, 33), (1, 17, 64), (45, 64, 90)]
    As = [torch.randn(m, k, generator=g).half().to(device) for m, k, _ in sizes]
    Bs = [torch.randn(k, n, generator=g).half().to(device) for _, k, n in sizes]
    return [(As, Bs), ([Bs[2].t(), As[0][::2]], [As[2].t(), Bs[0]])]
