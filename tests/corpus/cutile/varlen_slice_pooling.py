"""Mean-pool and centre packed variable-length sequences using Array.slice."""

import itertools

import cuda.tile as ct
import torch


@ct.kernel
def centre(tokens, offsets, pooled, centred, TT: ct.Constant[int], TD: ct.Constant[int]):
    seq, d = ct.bid(0), ct.bid(1)
    start = ct.load(offsets, (seq,), (1,)).item()
    stop = ct.load(offsets, (seq + 1,), (1,)).item()
    if start == stop:
        return
    # Padding and store clipping follow the slice, not the whole array.
    src = tokens.slice(axis=0, start=start, stop=stop)
    dst = centred.slice(axis=0, start=start, stop=stop)
    steps = ct.num_tiles(src, 0, (TT, TD))
    total = ct.zeros((1, TD), ct.float32)
    for t in range(steps):
        total += ct.sum(ct.load(src, (t, d), (TT, TD), padding_mode=ct.PaddingMode.ZERO), 0, keepdims=True)
    mean = total / src.shape[0]
    ct.store(pooled, (seq, d), mean)
    for t in range(steps):
        ct.store(dst, (t, d), ct.load(src, (t, d), (TT, TD)) - mean)


def run(tokens, offsets):
    nseq, dim = offsets.numel() - 1, tokens.shape[1]
    pooled, centred = tokens.new_zeros((nseq, dim)), tokens.new_zeros(tokens.shape)
    ct.launch(torch.cuda.current_stream(), (nseq, ct.cdiv(dim, 32)), centre, (tokens, offsets, pooled, centred, 16, 32))
    return pooled, centred


def reference(tokens, offsets):
    bounds = offsets.tolist()
    pooled, centred = tokens.new_zeros((len(bounds) - 1, tokens.shape[1])), tokens.new_zeros(tokens.shape)
    for i, (start, stop) in enumerate(itertools.pairwise(bounds)):
        if stop > start:
            pooled[i] = tokens[start:stop].mean(0)
            centred[start:stop] = tokens[start:stop] - pooled[i]
    return pooled, centred


def cases(device):
    g = torch.Generator().manual_seed(25)
    x = torch.randn(90, 48, generator=g).to(device)
    first = torch.tensor([0, 5, 5, 42, 43, 90], dtype=torch.int32, device=device)
    second = torch.tensor([2, 19, 40], dtype=torch.int32, device=device)
    return [(x, first), (x.t()[:, :37], second)]
