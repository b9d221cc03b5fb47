"""Split signed time offsets into (period, phase) with Python's rounding rules."""

import cuda.tile as ct
import torch


@ct.kernel
def split_period(t, period_out, phase_out, ceil_out, period: int, TILE: ct.Constant[int]):
    i = ct.bid(0)
    v = ct.load(t, (i,), (TILE,), padding_mode=ct.PaddingMode.ZERO)
    # // rounds down and % takes the sign of the divisor, as in Python.
    ct.store(period_out, (i,), v // period)
    ct.store(phase_out, (i,), v % period)
    ct.store(ceil_out, (i,), ct.cdiv(v, period))


def run(t, period):
    n = t.shape[0]
    q, r, c = (torch.empty(n, dtype=t.dtype, device=t.device) for _ in range(3))
    ct.launch(torch.cuda.current_stream(), (ct.cdiv(n, 128),), split_period, (t, q, r, c, period, 128))
    return q, r, c


def reference(t, period):
    return t // period, t % period, -(-t // period)


def cases(device):
    g = torch.Generator().manual_seed(1)
    t = torch.randint(-60, 60, (602,), generator=g, dtype=torch.int32).to(device)
    return [(t[:301], 7), (t[1::2], -5), (t[:3], 24)]
