"""What models do beyond plain layers. Each function's docstring has the arguments of its example."""

import math

import torch


@torch.no_grad()
def adamw(p, grad, m, v, step, lr, betas=(0.9, 0.999), eps=1e-8, decay=0.01):
    """f32[9, 20], f32[9, 20], f32[9, 20], f32[9, 20].abs(), 3, 0.1"""
    first, second = betas
    if decay != 0:
        p.mul_(1 - lr * decay)
    m.lerp_(grad, 1 - first)
    v.mul_(second).addcmul_(grad, grad, value=1 - second)
    denominator = (v.sqrt() / math.sqrt(1 - second**step)).add_(eps)
    p.addcdiv_(m, denominator, value=-lr / (1 - first**step))


def for_each(weights, gradients, lr):
    """[f32[5, 7], f32[9]], [f32[5, 7], f32[9]], 0.25"""
    squares = torch._foreach_mul(gradients, gradients)
    torch._foreach_add_(squares, 1.0)
    torch._foreach_addcdiv_(weights, gradients, squares, -lr)
    return torch.stack(torch._foreach_norm(gradients))


def at_position(cache, k, position, temperature):
    """f16[2, 24, 8], f16[2, 3, 8], 5, 0.7"""
    end = position + k.shape[1]
    cache[:, position:end] = k * 2
    return (cache[:, :end] / temperature).sum(1), end


def at_indices(cache, counts, k, positions):
    """f32[2, 24, 8], f32[24], f32[2, 3, 8], torch.tensor([7, 2, 11])"""
    cache.index_copy_(1, positions, k)
    cache[0, positions] = k[1] + 1
    counts.index_add_(0, positions, k[0, :, 0])
    return cache.sum(1)


def shifted(x, y):
    """f32[6, 9], f32[6, 9]"""
    old = x.clone()
    x[1:] = old[:-1]
    x[:, 2] += y[:, 0]
    y.copy_(old)


def routed(logits):
    """f32[11, 8]"""
    weights, experts = logits.topk(3)
    return torch.zeros_like(logits).scatter(1, experts, weights.softmax(-1)), experts


def ordered(x, n):
    """f16[5, 40], i32[21, 3]"""
    return *x.sort(descending=True), *n.sort(0), *x.topk(2, largest=False)


def rotated(x, turns):
    """f16[2, 7, 3, 8], torch.polar(f32[7, 4], f32[7, 4])"""
    pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
    return torch.view_as_real(pairs * turns[None, :, None]).flatten(3).type_as(x)


def quantised(a, b, c, d, scale):
    """i8[40, 48], i8[48, 24], f32[32, 48].to(torch.float8_e4m3fn), f32[16, 48].to(torch.float8_e4m3fn), f32[1]"""
    return torch._int_mm(a, b), torch._scaled_mm(c, d.t(), scale, scale, out_dtype=torch.float32)


def noisy(x):
    """f32[9, 30]"""
    noise = torch.randn_like(x) * torch.tensor(4.0).sqrt().item() + torch.rand(x.shape[1], device=x.device)
    return x + noise, torch.randint(3, 50, x.shape, device=x.device), torch.bernoulli(x.sigmoid().round() * 0.7)


def scanned(x, decay):
    """f32[3, 9, 10], f32[10, 10]"""
    state = torch.zeros_like(x[:, 0])
    states = []
    for t in range(x.shape[1]):
        state = torch.sigmoid(state @ decay * 0.3 + x[:, t])
        states.append(state)
    return torch.stack(states, dim=1), state


def chunked(x):
    """f32[3, 20]"""
    out, total = torch.empty_like(x), x.new_zeros(x.shape[0], 1)
    for start in range(0, x.shape[1], 4):
        chunk = x[:, start : start + 4]
        out[:, start : start + 4] = chunk.cumsum(1) + total
        total += chunk.sum(1, keepdim=True)
    return out, total


def left_to_torch(x, w):
    """f32[2, 3, 17], f32[4, 3, 3]"""
    values, places = torch.nn.functional.conv1d(x.sin(), w).cummax(-1)
    return values * 2 + places


class Recurrent(torch.nn.Module):
    """Takes and gives its state."""

    def __init__(self, kind, width, **options):
        super().__init__()
        self.layer = getattr(torch.nn, kind)(width, width + 4, **options)

    def forward(self, x, state=None):
        return self.layer(x, state)


def pooled(x, w):
    """f32[2, 8, 9, 7].to(memory_format=torch.channels_last), f32[6, 8, 3, 3]"""
    y = torch.nn.functional.conv2d(x, w, padding=1).relu()
    return y + x[:, :6], torch.nn.functional.adaptive_avg_pool2d(y, 1)


def halves(gate, up, keys, w):
    """*f32[2, 5, 32].chunk(2, -1), f32[2, 9, 3, 16][:, :7, 1], f32[24, 16][:, 4:12]"""
    hidden = torch.nn.functional.silu(gate) * up
    scores = (hidden @ keys.mT).softmax(-1)
    return scores @ keys, hidden.flatten(0, 1)[:, :8] @ w.T, up.flip(1).reshape(-1, 4).sum(0)


class Cache:
    def __init__(self, layers):
        self.layers = [Entry() for _ in range(layers)]


class Entry:
    def __init__(self):
        self.keys, self.seen = None, 0

    def add(self, keys):
        self.keys = keys if self.keys is None else torch.cat([self.keys, keys], 1)
        self.seen += keys.shape[1]
        return self.keys


class Cached(torch.nn.Module):
    """Stores into its cache and into itself."""

    def __init__(self, index):
        super().__init__()
        self.index, self.calls = index, 0
        self.norm = torch.nn.LayerNorm(8)

    def forward(self, x, cache):
        index = self.index
        self.calls += 1
        self.latest = self.norm(x)
        return cache.layers[index].add(self.latest * 2).sum(1) / self.calls


class Gated(torch.nn.Module):
    """Treats its leading axes alike."""

    def __init__(self, width):
        super().__init__()
        self.norm = torch.nn.RMSNorm(width, eps=1e-6)
        self.up = torch.nn.Linear(width, 2 * width)
        self.dropout = torch.nn.Dropout(0.25)

    def forward(self, x):
        gate, values = self.up(self.norm(x)).chunk(2, -1)
        return self.dropout(torch.nn.functional.silu(gate) * values) + x / x.shape[-1]


class Stack(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList(Gated(width) for width in (8, 8, 8))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


def attended_by_torch(qkv, cache):
    """bf16[2, 20, 96], bf16[2, 1, 30, 16]"""
    q, k, v = (each.unflatten(-1, (-1, 16)).transpose(1, 2) for each in qkv.chunk(3, -1))
    h = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    h = torch.nn.functional.scaled_dot_product_attention(h.tanh(), cache, cache.sin(), scale=0.3, enable_gqa=True)
    return h.transpose(1, 2).flatten(2) * 2


def convolved_by_torch(x, wide, narrow):
    """f32[2, 32, 6, 7], f32[32, 32, 3, 3], f32[40, 32, 1, 1]"""
    return torch.nn.functional.conv2d(torch.nn.functional.conv2d(x.sin(), wide, padding=1).tanh(), narrow)
