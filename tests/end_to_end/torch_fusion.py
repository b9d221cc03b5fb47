"""Layers whose kernels are fused in ways of their own. Each docstring has its example."""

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
