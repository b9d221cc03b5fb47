"""Flash-style attention with grouped KV heads and an optional causal mask."""

import math

import cuda.tile as ct
import torch
from cuda.tile import RoundingMode as RMd

TOLERANCE = 1e-2
INV_LN2 = 1.0 / math.log(2)
ConstInt = ct.Constant[int]


@ct.kernel(occupancy=2)
def attention(
    Q, K, V, Out, scale: float, D: ConstInt, GROUP: ConstInt, TM: ConstInt, TN: ConstInt, CAUSAL: ct.Constant[bool]
):
    heads, kv_len = Q.shape[1], K.shape[2]
    i, b, h = ct.bid(0), ct.bid(1) // heads, ct.bid(1) % heads
    pad = ct.PaddingMode.ZERO
    scale = scale * INV_LN2
    q = ct.load(Q, (b, h, i, 0), (1, 1, TM, D), padding_mode=pad).reshape((TM, D))
    q_pos = (i * TM + ct.arange(TM, dtype=ct.int32))[:, None]
    m = ct.full((TM, 1), -math.inf, dtype=ct.float32)
    total = ct.zeros((TM, 1), dtype=ct.float32)
    acc = ct.zeros((TM, D), dtype=ct.float32)
    end = min((i + 1) * TM, kv_len) if CAUSAL else kv_len
    for j in range(ct.cdiv(end, TN)):
        k = ct.load(K, (b, h // GROUP, 0, j), (1, 1, D, TN), order=(0, 1, 3, 2), padding_mode=pad, latency=2)
        s = ct.mma(q, k.reshape((D, TN)), ct.zeros((TM, TN), ct.float32)) * scale
        # Only the last tiles need a mask.
        if (CAUSAL and (j + 1) * TN > i * TM) or (j + 1) * TN > kv_len:
            k_pos = j * TN + ct.arange(TN, dtype=ct.int32)
            keep = k_pos[None, :] < kv_len
            if CAUSAL:
                keep = keep & (k_pos <= q_pos)
            s = ct.where(keep, s, -math.inf)
        m_new = max(m, ct.max(s, axis=-1, keepdims=True))
        p = ct.exp2(s - m_new, flush_to_zero=True)
        alpha = ct.exp2(m - m_new, flush_to_zero=True)
        total = total * alpha + ct.sum(p, axis=-1, keepdims=True)
        v = ct.load(V, (b, h // GROUP, j, 0), (1, 1, TN, D), padding_mode=pad, latency=4).reshape((TN, D))
        acc = ct.mma(p.astype(Q.dtype), v, acc * alpha)
        m = m_new
    acc = ct.truediv(acc, total, flush_to_zero=True, rounding_mode=RMd.APPROX)
    ct.store(Out, (b, h, i, 0), acc.reshape((1, 1, TM, D)).astype(Out.dtype))


def run(q, k, v, causal):
    batch, heads, q_len, d = q.shape
    out = q.new_empty(q.shape)
    args = (q, k, v, out, d**-0.5, d, heads // k.shape[1], 64, 32, causal)
    ct.launch(torch.cuda.current_stream(), (ct.cdiv(q_len, 64), batch * heads), attention, args)
    return out


def reference(q, k, v, causal):
    k, v = (t.float().repeat_interleave(q.shape[1] // t.shape[1], dim=1) for t in (k, v))
    s = q.float() @ k.transpose(-1, -2) * q.shape[-1] ** -0.5
    if causal:
        s = s.masked_fill(torch.ones_like(s, dtype=torch.bool).triu(1), -math.inf)
    return (s.softmax(-1) @ v).to(q.dtype)


def cases(device):
    g = torch.Generator().manual_seed(19)
    q, k, v = (torch.randn(2, 100, h, 32, generator=g).half().to(device).transpose(1, 2) for h in (4, 2, 2))
    return [(q.contiguous(), k.contiguous(), v.contiguous(), True), (q[:, :, :70], k[:, :1, :45], v[:, :1, :45], False)]
