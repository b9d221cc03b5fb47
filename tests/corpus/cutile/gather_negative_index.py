"""Embedding lookup where ids outside the table, such as -1, give a fill value."""

import cuda.tile as ct
import torch


@ct.kernel
def lookup(table, ids, out, skip_id: int, fill: float, TN: ct.Constant[int], TD: ct.Constant[int]):
    pos = ct.bid(0) * TN + ct.arange(TN, dtype=ct.int32)
    dims = ct.arange(TD, dtype=ct.int32)
    tok = ct.gather(ids, pos)[:, None]
    # Every axis is checked on its own. Negative ids are out of bounds, not wrapped.
    rows = ct.gather(table, (tok, dims), mask=tok != skip_id, padding_value=fill)
    # The left neighbour of column 0 is out of bounds too, and reads as zero.
    left = ct.gather(table, (tok, dims - 1))
    ct.scatter(out, (pos[:, None], dims), rows + left)


def run(table, ids, skip_id, fill):
    out = table.new_empty((ids.numel(), table.shape[1]))
    grid = (ct.cdiv(ids.numel(), 16),)
    ct.launch(torch.cuda.current_stream(), grid, lookup, (table, ids, out, skip_id, fill, 16, 32))
    return out


def reference(table, ids, skip_id, fill):
    ok = ((ids >= 0) & (ids < table.shape[0]))[:, None]
    rows = table[ids.long().clamp(0, table.shape[0] - 1)]
    left = torch.nn.functional.pad(rows, (1, 0))[:, :-1]
    return torch.where(ok & (ids != skip_id)[:, None], rows, fill) + left * ok


def cases(device):
    g = torch.Generator().manual_seed(10)
    big = torch.randn(30, 27, generator=g).to(device)
    ids = torch.randint(-4, 24, (75,), generator=g).to(device)
    # The tables are windows of a larger buffer, so a stray read finds real numbers.
    return [(big[5:25], ids, 3, -2.5), (big[5:22, 2:21], ids.int()[::2], 0, 9.0)]
