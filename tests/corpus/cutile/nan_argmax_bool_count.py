"""Row statistics over sensor readings in which NaN marks a missing sample."""

import cuda.tile as ct
import torch


@ct.kernel
def row_stats(x, best, strict_max, balance, COLS: ct.Constant[int]):
    row = ct.bid(0)
    cols = ct.arange(COLS, dtype=ct.int32)
    v = ct.gather(x, (row, cols), padding_value=-1e30)
    # argmax skips NaN and takes the first of equal values.
    ct.store(best, (row,), ct.argmax(v, axis=0))
    top = ct.max(v, axis=0, propagate_nan=True)
    ct.store(strict_max, (row,), ct.where(ct.isnan(top), -1.0, top))
    # Summing a mask gives a signed count, so the difference may be negative.
    missing = ct.isnan(v)
    diff = ct.sum(missing) - ct.sum(v > 2)
    ct.store(balance, (row,), diff / 2)


def run(x):
    rows = x.shape[0]
    best = torch.empty(rows, dtype=torch.int32, device=x.device)
    strict_max = torch.empty(rows, device=x.device)
    balance = torch.empty(rows, device=x.device)
    ct.launch(torch.cuda.current_stream(), (rows,), row_stats, (x, best, strict_max, balance, 64))
    return best, strict_max, balance


def reference(x):
    best = x.nan_to_num(nan=-1e30).argmax(1).int()
    return best, x.amax(1).nan_to_num(nan=-1.0), (x.isnan().sum(1) - (x > 2).sum(1)) / 2


def cases(device):
    g = torch.Generator().manual_seed(5)
    x = torch.randint(0, 20, (24, 50), generator=g).float()
    holes = torch.rand(24, 50, generator=g) < 0.3
    holes[::4] = False
    x = x.masked_fill(holes, float("nan")).to(device)
    return [(x,), (x.t(),)]
