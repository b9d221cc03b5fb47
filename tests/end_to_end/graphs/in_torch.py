"""A function that changes an input, and a module."""

import torch
import torch.nn.functional as F


def update(total, x):
    gated = F.silu(x[:, 8:]) * x[:, :8]
    total += gated
    return gated.t()


def halved(x):
    return x * 0.5


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(16, 16)
        self.scale = 2.0

    def forward(self, x):
        return halved(F.gelu(self.linear(x))) * self.scale + x


def spread(x, first, second):
    return F.linear(F.linear(x, first).softmax(-1), second)


def attended(q, k, v):
    return F.scaled_dot_product_attention(q * 2, k, v, is_causal=True) * 3
