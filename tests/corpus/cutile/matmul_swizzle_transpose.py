"""Tiled matmul with grouped block order and an optional transposed right operand."""

import cuda.tile as ct
import torch

TOLERANCE = 5e-3
GROUP_M = 4


def swizzle(m, n, tm, tn):
    tiles_m, tiles_n = ct.cdiv(m, tm), ct.cdiv(n, tn)
    group, within = ct.bid(0) // (GROUP_M * tiles_n), ct.bid(0) % (GROUP_M * tiles_n)
    height = min(tiles_m - group * GROUP_M, GROUP_M)
    return group * GROUP_M + within % height, within // height


@ct.kernel(num_ctas=ct.ByTarget(sm_100=2, default=1))
def matmul(a, b, c, TM: ct.Constant[int], TN: ct.Constant[int], TK: ct.Constant[int], TRANS_B: ct.Constant[bool]):
    i, j = swizzle(c.shape[0], c.shape[1], TM, TN)
    # float32 inputs go through the tensor cores as tfloat32.
    dtype = ct.tfloat32 if a.dtype == ct.float32 else a.dtype
    acc = ct.full((TM, TN), 0, dtype=ct.float32)
    for k in range(ct.num_tiles(a, axis=1, shape=(TM, TK))):
        ta = ct.load(a, (i, k), (TM, TK), padding_mode=ct.PaddingMode.ZERO)
        if TRANS_B:
            tb = ct.load(b, (j, k), (TN, TK), padding_mode=ct.PaddingMode.ZERO)
            tb = ct.transpose(tb)
        else:
            tb = ct.load(b, (k, j), (TK, TN), padding_mode=ct.PaddingMode.ZERO)
        acc = ct.mma(ta.astype(dtype), tb.astype(dtype), acc=acc)
    ct.store(c, (i, j), acc.astype(c.dtype))


def run(a, b, trans_b):
    m, n = a.shape[0], b.shape[0 if trans_b else 1]
    c = a.new_empty((m, n))
    tm, tn, tk = (64, 64, 32) if a.dtype == torch.float16 else (32, 64, 16)
    grid = (ct.cdiv(m, tm) * ct.cdiv(n, tn), 1, 1)
    ct.launch(torch.cuda.current_stream(), grid, matmul, (a, b, c, tm, tn, tk, trans_b))
    return c


def reference(a, b, trans_b):
    return (a.double() @ (b.t() if trans_b else b).double()).to(a.dtype)


def cases(device):
    g = torch.Generator().manual_seed(18)
    a, b = torch.randn(330, 72, generator=g).to(device), torch.randn(136, 72, generator=g).to(device)
    # 16-byte aligned rows, then odd strides and offsets, then float32.
    return [
        (a.half(), b.half(), True),
        (a.half()[:70, 1:52], b.half()[:, :51].t(), False),
        (a[:150], b[:72, :67], False),
    ]
