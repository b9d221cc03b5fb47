"""Small torch programs. Each function's docstring has the arguments of its example."""

import math

import torch
import torch.nn.functional as F
from torch import nn


def promotion(x, n, flags):
    """f16[9, 20], i32[20], b8[9, 1]"""
    return torch.where(flags, x * n + 0.5, x.float().exp()), n // 3 - n % 4, x > 0


def activations(x):
    """f32[7, 33]"""
    y = F.gelu(x) + F.silu(x) * F.elu(x) - F.softplus(x) + F.mish(x) + F.hardswish(x)
    return y + F.leaky_relu(x, 0.2) + x.clamp(-0.5, 0.5) + F.gelu(x, approximate="tanh") + x.abs() ** 1.5


def balanced(x):
    """f32[7, 9]"""
    x = x.exp()
    for _ in range(5):
        x = x / (x.sum(0, keepdim=True) + 0.01) * 0.9 + 0.01
        x = x / (x.sum(1, keepdim=True) + 0.01) * 0.9 + 0.01
    return x


def moves(x, y):
    """f32[5, 12], f32[5, 7]"""
    joined = torch.cat([x[:, 1::2], y.flip(1)], 1)
    return F.pad(joined, (2, 1), value=3.0).t() * 2, torch.stack(x.chunk(3, 1)).sum(0)


def rotary(x, angles):
    """f32[2, 9, 8], f32[9, 4]"""
    a, b = x[..., :4], x[..., 4:]
    return torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)


def in_place(x, y):
    """f32[6, 10], f32[6, 10]"""
    z = x.clone()
    z[:, 2:5] *= 2
    y.add_(z).relu_()
    return z - 1


def reductions(x):
    """f32[4, 9, 21]"""
    return x.sum((0, 2)), x.max(1), x.argmin(-1), x.var(1), x.logsumexp(0), x.norm(), (x > 1).any(0)


def long_sum(x):
    """f32[2, 300000]"""
    return x.mean(1)


def scans(x):
    """f32[5, 30]"""
    return x.cumsum(1), x.tanh().cumprod(0)


def norms(x, weight):
    """f32[3, 6, 10], f32[10]"""
    return F.layer_norm(x, x.shape[-1:], weight) + F.group_norm(x, 2) + F.instance_norm(x) + x.log_softmax(1)


def linear(x, weight, bias):
    """f16[40, 24], f16[18, 24], f16[18]"""
    return F.linear(x * 0.5, weight, bias).relu()


def products(a, b, v):
    """f32[2, 3, 9, 12], f32[3, 12, 7], f32[12]"""
    return torch.einsum("bhik,hkj->bhij", a, b), a @ v


def long_product(a, b):
    """f32[8, 4096], f32[4096, 6]"""
    return a @ b


def convolution(x, weight, bias):
    """f32[2, 4, 11, 9], f32[6, 2, 3, 2], f32[6]"""
    return F.conv2d(x, weight, bias, stride=(2, 1), padding=1, dilation=(1, 2), groups=2).tanh()


def transposed(x, weight):
    """f32[2, 3, 9], f32[3, 4, 3]"""
    return F.conv_transpose1d(x, weight, stride=2, padding=1, output_padding=1)


def wide_pooling(x):
    """f32[2, 3, 19, 27]"""
    return F.max_pool2d(x, 9, 8, 1), F.avg_pool2d(x, (2, 11), ceil_mode=True)


def pooling(x):
    """f32[2, 3, 11, 10]"""
    return F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 2, ceil_mode=True), F.adaptive_avg_pool2d(x, (3, 5))


def lookups(table, index):
    """f32[12, 8], i64[3, 5]"""
    return F.embedding(index, table) * 2, table.gather(0, index)


def loss(logits, labels):
    """f32[14, 11], i64[14]"""
    return F.cross_entropy(logits, labels)


def dropout(x):
    """f32[30, 40]"""
    return F.dropout(x.sin(), 0.25)


def grouped_attention(q, k, v):
    """f16[2, 4, 40, 16], f16[2, 2, 40, 16], f16[2, 2, 40, 16]"""
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def written_attention(q, k, v, bias):
    """f32[2, 21, 8], f32[2, 35, 8], f32[2, 35, 12], f32[21, 35]"""
    return (q @ k.transpose(1, 2) / math.sqrt(q.shape[-1]) + bias).softmax(-1) @ v


class Normed(nn.Module):
    def __init__(self, channels, scale=2.0):
        super().__init__()
        self.norm, self.scale = nn.BatchNorm1d(channels), scale

    def forward(self, x):
        return self.norm(x) * self.scale


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.first_norm, self.second_norm = nn.RMSNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.gate, self.up = nn.Linear(width, 2 * width, bias=False), nn.Linear(width, 2 * width, bias=False)
        self.down = nn.Linear(2 * width, width, bias=False)

    def forward(self, x):
        batch, length, width = x.shape
        q, k, v = self.qkv(self.first_norm(x)).chunk(3, dim=-1)
        q, k, v = (each.view(batch, length, self.heads, -1).transpose(1, 2) for each in (q, k, v))
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).reshape(batch, length, width))
        h = self.second_norm(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))
