"""Sum a few rows of a byte pool whose element offsets pass 2**31."""

import cuda.tile as ct
import torch


@ct.kernel
def page_sums(pool, out, TILE: ct.Constant[int]):
    page = ct.bid(0)
    cols = ct.arange(TILE, dtype=ct.int32)
    # Index and stride each fit in int32; their product need not.
    data = ct.gather(pool, (page, cols))
    ct.scatter(out, page, ct.sum(data.astype(ct.int32)))


def run(pool):
    out = torch.empty(pool.shape[0], dtype=torch.int32, device=pool.device)
    ct.launch(torch.cuda.current_stream(), (pool.shape[0],), page_sums, (pool, out, 128))
    return out


def reference(pool):
    return pool.sum(1).int()


def cases(device):
    g = torch.Generator().manual_seed(12)
    small = torch.randint(0, 256, (5, 100), generator=g, dtype=torch.uint8).to(device)
    # Reserves just over 2 GiB but touches only 500 bytes of it.
    wide = torch.empty_strided((5, 100), (2**29 + 16, 1), dtype=torch.uint8, device=device)
    wide.copy_(small)
    return [(small,), (wide,)]
