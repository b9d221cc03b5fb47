"""Swap the halves of each row, then double one run-time-selected group of columns."""

import cuda.tile as ct
import torch


@ct.kernel
def shuffle(x, out, group: int, ROWS: ct.Constant[int], COLS: ct.Constant[int]):
    i = ct.bid(0)
    t = ct.load(x, (i, 0), (ROWS, COLS), padding_mode=ct.PaddingMode.ZERO)
    # Indices count sub-tiles, not elements.
    left = ct.extract(t, (0, 0), (ROWS, COLS // 2))
    right = ct.extract(t, index=(0, 1), shape=(ROWS, COLS // 2))
    t = ct.cat((-right, left), axis=1)
    picked = ct.extract(t, (0, group), (ROWS, 4))
    t = ct.insert(t, (0, group), picked * 2)
    ct.store(out, (i, 0), t)


def run(x, group):
    out = x.new_empty(x.shape)
    ct.launch(torch.cuda.current_stream(), (ct.cdiv(x.shape[0], 8),), shuffle, (x, out, group, 8, x.shape[1]))
    return out


def reference(x, group):
    left, right = x.chunk(2, dim=1)
    out = torch.cat((-right, left), dim=1)
    out[:, 4 * group : 4 * group + 4] *= 2
    return out


def cases(device):
    g = torch.Generator().manual_seed(13)
    x = torch.randn(21, 64, generator=g).to(device)
    return [(x, 11), (x[:, ::2], 1), (x[:3, 8:24], 0)]
