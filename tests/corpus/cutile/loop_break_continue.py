"""Add up chunks of each row until a budget runs out, with break, continue and return."""

import cuda.tile as ct
import torch


@ct.kernel
def spend(costs, spent, halvings, budget: int, TILE: ct.Constant[int]):
    row = ct.bid(0)
    total = 0
    for k in range(ct.cdiv(costs.shape[1], TILE)):
        chunk = ct.load(costs, (row, k), (1, TILE), padding_mode=ct.PaddingMode.ZERO)
        if ct.min(chunk) < 0:
            return  # a corrupt row keeps its -1 outputs
        s = ct.sum(chunk)
        if s % 3 == 0:
            continue
        if total + s > budget:
            break
        total += s
    ct.store(spent, (row,), total)
    steps = 0
    while True:
        if 0 <= total < 4:
            break
        total = total // 2
        steps += 1
    ct.store(halvings, (row,), steps)


def run(costs, budget):
    spent = torch.full((costs.shape[0],), -1, dtype=torch.int32, device=costs.device)
    halvings = spent.clone()
    ct.launch(torch.cuda.current_stream(), (costs.shape[0],), spend, (costs, spent, halvings, budget, 16))
    return spent, halvings


def reference(costs, budget):
    total = torch.zeros(costs.shape[0], dtype=torch.int64, device=costs.device)
    live = torch.ones_like(total, dtype=torch.bool)
    bad = ~live
    for chunk in costs.split(16, dim=1):
        bad = bad | (live & (chunk.amin(1) < 0))
        s = chunk.sum(1)
        s = s * (s % 3 != 0)
        live = live & ~bad & (total + s <= budget)
        total = total + s * live
    steps = sum((total >> k) >= 4 for k in range(31))
    return total.masked_fill(bad, -1).int(), steps.masked_fill(bad, -1).int()


def cases(device):
    g = torch.Generator().manual_seed(14)
    c = torch.randint(0, 10, (17, 150), generator=g, dtype=torch.int32)
    c[2, 20] = c[5, 149] = c[9, 0] = -1
    c = c.to(device)
    return [(c, 250), (c[:, 1::2], 10000)]
