"""A Llama-like decoder layer, which first_call.py translates."""

import functools

import torch
from torch import nn
from torch.nn import functional

HEAD_SIZE = 128


def with_positions(x, cos, sin):
    front, back = x.chunk(2, dim=-1)
    return x * cos + torch.cat([-back, front], dim=-1) * sin


class DecoderLayer(nn.Module):
    def __init__(self, width, key_heads, hidden, dtype):
        super().__init__()
        linear = functools.partial(nn.Linear, bias=False, dtype=dtype)
        self.attention_norm = nn.RMSNorm(width, eps=1e-5, dtype=dtype)
        self.query = linear(width, width)
        self.key = linear(width, key_heads * HEAD_SIZE)
        self.value = linear(width, key_heads * HEAD_SIZE)
        self.output = linear(width, width)
        self.mlp_norm = nn.RMSNorm(width, eps=1e-5, dtype=dtype)
        self.gate = linear(width, hidden)
        self.up = linear(width, hidden)
        self.down = linear(hidden, width)

    def forward(self, x, cos, sin):
        normed = self.attention_norm(x)
        query, key, value = (
            projection(normed).unflatten(-1, (-1, HEAD_SIZE)).transpose(1, 2)
            for projection in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(
            with_positions(query, cos, sin), with_positions(key, cos, sin), value, is_causal=True, enable_gqa=True
        )
        x = x + self.output(attended.transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))
