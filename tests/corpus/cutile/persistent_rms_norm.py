"""Persistent bfloat16 RMSNorm: a fixed number of blocks strides over the row tiles."""

import cuda.tile as cutile
import torch

TOLERANCE = 2e-2
ConstInt = cutile.Constant[int]


def inverse_rms(x, n, eps):
    return cutile.rsqrt(cutile.sum(x * x, axis=1, keepdims=True) / n + eps)


@cutile.kernel(occupancy=2)
def rms_norm(x, weight, y, eps: cutile.Constant[float], TM: ConstInt, TN: ConstInt):
    zero = cutile.PaddingMode.ZERO
    rows, n = x.shape
    w = cutile.load(weight, (0,), (TN,), padding_mode=zero).astype(cutile.float32)
    for i in range(cutile.bid(0), cutile.cdiv(rows, TM), cutile.num_blocks(0)):
        t = cutile.load(x, (i, 0), (TM, TN), padding_mode=zero, latency=10)
        t = cutile.astype(t, cutile.float32)
        t = t * inverse_rms(t, n, eps) * w  # w broadcasts over rows
        cutile.store(y, (i, 0), t.astype(y.dtype), allow_tma=False)


def run(x, weight):
    flat = x.reshape(-1, x.shape[-1])
    y = flat.new_empty(flat.shape)
    tn = 1 << (flat.shape[1] - 1).bit_length()
    blocks = min(6, cutile.cdiv(flat.shape[0], 4))
    cutile.launch(torch.cuda.current_stream(), (blocks,), rms_norm, (flat, weight, y, 1e-6, 4, tn))
    return y.view(x.shape)


def reference(x, weight):
    f = x.float()
    return (f * torch.rsqrt(f.square().mean(-1, keepdim=True) + 1e-6) * weight.float()).to(x.dtype)


def cases(device):
    g = torch.Generator().manual_seed(17)
    x = torch.randn(3, 23, 200, generator=g).bfloat16().to(device)
    w = torch.randn(200, generator=g).bfloat16().to(device)
    return [(x, w), (x[1, :, 3:80], w[:77])]
