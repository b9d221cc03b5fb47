"""Layers whose kernels are fused in ways of their own. Each docstring has its example."""

import torch
import torch.nn.functional as F
from torch import nn


def add_norm(x, residual, weight):
    """bf16[2, 4096, 96], bf16[2, 4096, 96], bf16[96]"""
    x = x + residual
    return F.rms_norm(x, weight.shape, weight), x


def add_norm_in_place(x, residual, weight):
    """f32[30, 96], f32[30, 96], f32[96]"""
    residual += x
    return F.rms_norm(residual, weight.shape, weight)


def layer_norm(x, weight, bias):
    """f32[8192, 80], f32[80], f32[80]"""
    return F.layer_norm(x, weight.shape, weight, bias)


def crossed_sums(x, y):
    """f32[8192, 80], f32[8192, 80]"""
    first, second = x.sum(0), (x * y).sum(0)
    return (x * second).sum(1), (x * y * first).sum(1)


def gated(x, gate, up):
    """bf16[70, 48], bf16[80, 48], bf16[80, 48]"""
    return F.silu(F.linear(x, gate)) * F.linear(x, up)


def projected(x, q, k, v):
    """f16[4, 48], f16[80, 48], f16[80, 48], f16[80, 48]"""
    return F.linear(x, q) + F.linear(x, k) * F.linear(x, v)


def repeated(v):
    """f32[40]"""
    return v.expand(v.shape[0], -1) @ v[:, None].expand(-1, v.shape[0]) + v


def dequantized(x, weight, scales):
    """f16[4, 96], i8[80, 96], f16[80, 3]"""
    return F.linear(x, (weight.unflatten(1, (-1, 32)).to(x.dtype) * scales[..., None]).flatten(1))


def activated(x, weight, bias):
    """bf16[3, 70, 48], bf16[80, 48], bf16[80]"""
    return F.gelu(F.linear(x, weight, bias))


def gelus(x):
    """f32[40, 30]"""
    return F.gelu(x), F.gelu(x, approximate="tanh"), F.gelu(x.half()), F.gelu(x.bfloat16(), approximate="tanh")


class Bottleneck(nn.Module):
    """Bottleneck(32)(f32[2, 32, 16, 16])"""

    def __init__(self, width):
        super().__init__()
        self.first = nn.Conv2d(width, width, 1)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(width)

    def forward(self, x):
        return self.norm(self.second(self.first(x).tanh())) + x


class Downsampling(nn.Module):
    """Downsampling(32)(f32[2, 32, 15, 17])"""

    def __init__(self, width):
        super().__init__()
        self.first = nn.Conv2d(width, width, (3, 2), stride=2, padding=(2, 0), dilation=(2, 1))
        self.norm = nn.GroupNorm(4, width)
        self.second = nn.ConvTranspose2d(width, width, 3, padding=1)

    def forward(self, x):
        return self.second(self.norm(self.first(x.tanh()))).flatten(1)


class Separable(nn.Module):
    """Separable(32)(f32[2, 32, 9, 11])"""

    def __init__(self, width):
        super().__init__()
        self.wide = nn.Conv2d(width, width, 5, padding=2, groups=width)
        self.mix = nn.Conv2d(width, width, 1)
        self.down = nn.Conv2d(width, width, (3, 2), stride=2, padding=(2, 0), dilation=(2, 1), groups=width, bias=False)
        self.up = nn.ConvTranspose2d(width, width, 3, stride=(2, 1), padding=1, groups=width)

    def forward(self, x):
        return self.up(self.down(self.mix(self.wide(x)).tanh()))


def rotated_halves(x, weight, cos, sin):
    """bf16[2, 9, 3, 32], bf16[32], bf16[9, 32], bf16[9, 32]"""
    x = F.rms_norm(x, weight.shape, weight).transpose(1, 2)
    half = x.shape[-1] // 2
    return x * cos + torch.cat((-x[..., half:], x[..., :half]), -1) * sin


def rotated_parts(x, cos, sin):
    """f32[9, 3, 32], f32[9, 1, 16], f32[9, 1, 16]"""
    a, b = F.layer_norm(x, x.shape[-1:]).chunk(2, -1)
    return torch.cat((a * cos - b * sin, b * cos + a * sin), -1)


def rotated_pairs(x, cos, sin):
    """f32[9, 3, 32], f32[9, 1, 16], f32[9, 1, 16]"""
    a, b = x.softmax(-1).unflatten(-1, (-1, 2)).unbind(-1)
    return torch.stack((a * cos - b * sin, b * cos + a * sin), -1).flatten(-2)


def swapped_rows(x):
    """f32[10, 32]"""
    a, b = x.softmax(-1).chunk(2, 0)
    return torch.cat((b, -a), 0)


def rotated_and_read_again(x):
    """f32[10, 32]"""
    a, b = x.softmax(-1).chunk(2, -1)
    return torch.cat((b * 2, a), -1).sum(0), a.amax(0)


def classified(x, weight, labels):
    """f32[20, 32], f32[50, 32], torch.randint(50, [20])"""
    return F.cross_entropy(F.linear(x, weight), labels)


def spread(x, first, second):
    """f32[20, 32], f32[50, 32], f32[40, 50]"""
    return F.linear(F.linear(x, first).softmax(-1), second)
