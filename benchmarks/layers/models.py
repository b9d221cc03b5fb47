"""Layers of language, vision and diffusion models, as people write them."""

import torch
import torch.nn.functional as F
from torch import nn


def rms(x, weight):
    h = x.float()
    return (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


def rotate(x, cos, sin):
    a, b = x.chunk(2, -1)
    return x * cos + torch.cat((-b, a), -1) * sin


class AddNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x, residual):
        x = x + residual
        return rms(x, self.weight), x


class Mlp(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.gate, self.up = nn.Linear(width, hidden, bias=False), nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x):
        return self.down(F.silu(self.gate(x)) * self.up(x))


class Attention(nn.Module):
    def forward(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


class CachedAttention(nn.Module):
    def forward(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=True)


class CappedAttention(nn.Module):
    def forward(self, q, k, v):
        scores = 30 * torch.tanh(q @ k.transpose(-1, -2) * (q.shape[-1] ** -0.5 / 30))
        i = torch.arange(q.shape[2], device=q.device)
        scores = scores.masked_fill((i[None] > i[:, None]) | (i[:, None] - i[None] >= 1024), float("-inf"))
        return scores.softmax(-1) @ v


class Layer(nn.Module):
    def __init__(self, width, heads, groups, hidden):
        super().__init__()
        self.heads, self.groups = heads, groups
        self.first, self.second = nn.Parameter(torch.ones(width)), nn.Parameter(torch.ones(width))
        self.q, self.o = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.k, self.v = nn.Linear(width, groups * 128, bias=False), nn.Linear(width, groups * 128, bias=False)
        self.mlp = Mlp(width, hidden)

    def forward(self, x, cos, sin):
        b, s, _ = x.shape
        h = rms(x, self.first)
        q = rotate(self.q(h).view(b, s, self.heads, 128).transpose(1, 2), cos, sin)
        k = rotate(self.k(h).view(b, s, self.groups, 128).transpose(1, 2), cos, sin)
        v = self.v(h).view(b, s, self.groups, 128).transpose(1, 2)
        h = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.o(h.transpose(1, 2).reshape(b, s, -1))
        return x + self.mlp(rms(x, self.second))


class Loss(nn.Module):
    def __init__(self, width, words):
        super().__init__()
        self.head = nn.Linear(width, words, bias=False)

    def forward(self, x, labels):
        return F.cross_entropy(self.head(x).float(), labels)


class Bottleneck(nn.Module):
    def __init__(self, wide, narrow):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(wide, narrow, 1, bias=False),
            nn.BatchNorm2d(narrow),
            nn.ReLU(),
            nn.Conv2d(narrow, narrow, 3, padding=1, bias=False),
            nn.BatchNorm2d(narrow),
            nn.ReLU(),
            nn.Conv2d(narrow, wide, 1, bias=False),
            nn.BatchNorm2d(wide),
        )

    def forward(self, x):
        return F.relu(self.body(x) + x)


class Gpt2Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.o = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        q, k, v = (t.unflatten(-1, (self.heads, -1)).transpose(1, 2) for t in self.qkv(self.first(x)).chunk(3, -1))
        x = x + self.o(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.second(x)), approximate="tanh"))


class VitBlock(Gpt2Block):
    def forward(self, x):
        q, k, v = self.qkv(self.first(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        weights = (q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5).softmax(-1)
        x = x + self.o((weights @ v).transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.second(x))))


class DecodingLayer(Layer):
    """One token of each sequence, which attends to a cache."""

    def forward(self, x, cos, sin, keys, values):
        b = x.shape[0]
        h = rms(x, self.first)
        q = rotate(self.q(h).view(b, self.heads, 1, 128), cos, sin)
        keys[:, :, -1:] = rotate(self.k(h).view(b, self.groups, 1, 128), cos, sin)
        values[:, :, -1:] = self.v(h).view(b, self.groups, 1, 128)
        x = x + self.o(F.scaled_dot_product_attention(q, keys, values, enable_gqa=True).reshape(b, -1))
        return x + self.mlp(rms(x, self.second))


class DocumentAttention(nn.Module):
    def forward(self, q, k, v, documents):
        i = torch.arange(q.shape[2], device=q.device)
        is_seen = (documents[:, :, None] == documents[:, None, :]) & (i[:, None] >= i)
        return F.scaled_dot_product_attention(q, k, v, is_seen[:, None])


class LatentAttention(nn.Module):
    """DeepSeek's, whose keys are wider than its values."""

    def forward(self, q, k, v):
        scores = torch.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5
        scores = scores + torch.full(scores.shape[-2:], float("-inf"), device=q.device).triu(1)
        return torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1).to(v.dtype), v)


class NormedRotation(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.of_queries, self.of_keys = nn.Parameter(torch.ones(width)), nn.Parameter(torch.ones(width))

    def forward(self, q, k, cos, sin):
        return rotate(rms(q, self.of_queries), cos, sin), rotate(rms(k, self.of_keys), cos, sin)


class QuantizedLinear(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.register_buffer("weight", torch.randint(-127, 128, (outputs, inputs), dtype=torch.int8))
        self.register_buffer("scale", torch.rand(outputs, inputs // 128) / 1000)

    def forward(self, x):
        weight = self.weight.unflatten(1, (-1, 128)).to(x.dtype) * self.scale[..., None]
        return F.linear(x, weight.flatten(1))


class ModulatedMlp(nn.Module):
    """Of a diffusion transformer."""

    def __init__(self, width):
        super().__init__()
        self.modulation = nn.Linear(width, 3 * width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x, condition):
        shift, scale, gate = self.modulation(F.silu(condition))[:, None].chunk(3, -1)
        h = F.layer_norm(x, x.shape[-1:], eps=1e-6) * (1 + scale) + shift
        return x + gate * self.down(F.gelu(self.up(h), approximate="tanh"))


class CrossAttention(nn.Module):
    def __init__(self, width, text_width):
        super().__init__()
        self.q, self.o = nn.Linear(width, width, bias=False), nn.Linear(width, width)
        self.k, self.v = nn.Linear(text_width, width, bias=False), nn.Linear(text_width, width, bias=False)

    def forward(self, x, text):
        q, k, v = (t.unflatten(-1, (-1, 64)).transpose(1, 2) for t in (self.q(x), self.k(text), self.v(text)))
        return x + self.o(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class UnetBlock(nn.Module):
    def __init__(self, width, time_width):
        super().__init__()
        self.first, self.second = nn.GroupNorm(32, width), nn.GroupNorm(32, width)
        self.conv1, self.conv2 = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 3, padding=1)
        self.time = nn.Linear(time_width, width)

    def forward(self, x, time):
        h = self.conv1(F.silu(self.first(x))) + self.time(F.silu(time))[:, :, None, None]
        return x + self.conv2(F.silu(self.second(h)))


class ConvNextBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.spatial, self.norm = nn.Conv2d(width, width, 7, padding=3, groups=width), nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        h = self.norm(self.spatial(x).permute(0, 2, 3, 1))
        return x + self.down(F.gelu(self.up(h))).permute(0, 3, 1, 2)
