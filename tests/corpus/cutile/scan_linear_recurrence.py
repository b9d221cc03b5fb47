"""Chunked scans: h[t] = a[t] * h[t-1] + x[t] with a custom combiner, and a suffix sum."""

import torch
from cuda.tile import (
    Constant,
    arange,
    bid,
    cdiv,
    cumsum,
    extract,
    float32,
    gather,
    int32,
    kernel,
    launch,
    scan,
    scatter,
    zeros,
)
from cuda.tile import sum as tile_sum


@kernel
def recurrence(a, x, h, suffix, TILE: Constant[int]):
    row = bid(0)
    lanes = arange(TILE, dtype=int32)
    chunks = cdiv(x.shape[1], TILE)
    state = zeros((1,), float32)
    tail = 0.0
    for c in range(chunks):
        cols = c * TILE + lanes
        pair = (gather(a, (row, cols), padding_value=1.0), gather(x, (row, cols)))
        # The combiner is associative but not commutative.
        decay, local = scan(pair, 0, lambda a0, x0, a1, x1: (a0 * a1, x0 * a1 + x1), (1.0, 0.0))
        out = local + decay * state
        scatter(h, (row, cols), out)
        state = extract(out, (TILE - 1,), (1,))
        # The suffix sum walks the chunks from the far end.
        back = (chunks - 1 - c) * TILE + lanes
        v = gather(x, (row, back))
        scatter(suffix, (row, back), cumsum(v, reverse=True) + tail)
        tail = tail + tile_sum(v)


def run(a, x):
    h, suffix = x.new_empty(x.shape), x.new_empty(x.shape)
    launch(torch.cuda.current_stream(), (x.shape[0],), recurrence, (a, x, h, suffix, 32))
    return h, suffix


def reference(a, x):
    state, steps = torch.zeros_like(x[:, 0]), []
    for t in range(x.shape[1]):
        state = a[:, t] * state + x[:, t]
        steps.append(state)
    return torch.stack(steps, 1), x.flip(1).cumsum(1).flip(1)


def cases(device):
    g = torch.Generator().manual_seed(23)
    a, x = (0.5 + torch.rand(5, 83, generator=g) / 2).to(device), torch.randn(5, 83, generator=g).to(device)
    return [(a, x), (a.t()[:9], x.t()[:9])]
