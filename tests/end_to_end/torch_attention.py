"""Attention in many spellings. Each docstring has the arguments of its example."""

import math

import torch
import torch.nn.functional as F


def causal(q, k, v):
    """f32[2, 3, 70, 16], f32[2, 3, 70, 16], f32[2, 3, 70, 24]"""
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def capped_window(q, k, v):
    """f32[2, 90, 16], f32[2, 90, 16], f32[2, 90, 16]"""
    i = torch.arange(q.shape[1], device=q.device)
    scores = 5 * torch.tanh(q @ k.mT / 5)
    return scores.masked_fill((i[None] > i[:, None]) | (i[:, None] - i[None] >= 9), -math.inf).softmax(-1) @ v


def both_ways(q, k, v):
    """f16[2, 90, 16], f16[2, 90, 16], f16[2, 90, 16]"""
    i = torch.arange(q.shape[1], device=q.device)
    return torch.where((i[:, None] - i).abs() <= 5, q @ k.mT, -math.inf).softmax(-1) @ v


def by_einsum(q, k, v):
    """bf16[2, 50, 3, 16], bf16[2, 50, 3, 16], bf16[2, 50, 3, 16]"""
    scores = torch.einsum("bqhd,bkhd->bhqk", q, k) * 0.25
    scores = scores + torch.full(scores.shape[-2:], -math.inf, device=q.device).triu(1)
    return torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1).to(v.dtype), v)


def by_bmm(q, k, v, padding):
    """f32[6, 40, 16], f32[6, 50, 16], f32[6, 50, 16], f32[2, 1, 1, 50]"""
    scores = torch.bmm(q, k.transpose(1, 2)).view(padding.shape[0], -1, q.shape[1], k.shape[1])
    scores = scores.masked_fill(padding > 0, torch.finfo(q.dtype).min).flatten(0, 1)
    return torch.bmm(scores.softmax(-1), v)


def latent(q, q_rope, k, k_rope, v):
    """f32[2, 3, 40, 16], f32[2, 3, 40, 8], f32[2, 3, 50, 16], f32[2, 1, 50, 8], f32[2, 3, 50, 16]"""
    return ((q @ k.mT + q_rope @ k_rope.mT) * 0.2).softmax(-1) @ v


def wide_keys(q, k, v):
    """f16[2, 20, 192], f16[2, 30, 192], f16[2, 30, 16]"""
    return F.scaled_dot_product_attention(q, k, v)


def dropped(q, k, v):
    """f32[2, 2, 40, 16], f32[2, 2, 50, 16], f32[2, 2, 50, 16]"""
    return F.scaled_dot_product_attention(q, k, v, dropout_p=0.25)


def in_documents(q, k, v, lengths):
    """f32[2, 4, 70, 16], f32[2, 4, 70, 16], f32[2, 4, 70, 16], i64[2]"""
    i = torch.arange(q.shape[2], device=q.device)
    documents = i // (lengths[:, None] % 7 + 13)
    is_seen = (documents[:, :, None] == documents[:, None, :]) & (i[:, None] >= i)
    return F.scaled_dot_product_attention(q, k, v, is_seen[:, None])


def with_empty_rows(q, k, v):
    """f32[2, 4, 70, 16], f32[2, 4, 70, 16], f32[2, 4, 70, 16]"""
    i = torch.arange(q.shape[2], device=q.device)
    return F.scaled_dot_product_attention(q, k, v, i[:, None] // 5 == i // 5 + 1)


def decoding(q, k, v):
    """f16[2, 6, 1, 16], f16[2, 2, 90, 16], f16[2, 2, 90, 16]"""
    return F.scaled_dot_product_attention(q, k, v, enable_gqa=True)


def drafting(q, k, v):
    """f32[2, 6, 3, 16], f32[2, 2, 90, 16], f32[2, 2, 90, 16]"""
    k, v = (each.repeat_interleave(3, 1) for each in (k, v))
    is_seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).tril(k.shape[2] - q.shape[2])
    return (q @ k.mT * 0.3).masked_fill(~is_seen, -math.inf).softmax(-1) @ v


def one_query(q, k, v):
    """f32[2, 3, 1, 16], f32[2, 3, 90, 16], f32[2, 3, 90, 16]"""
    return F.scaled_dot_product_attention(q, k, v)


def biased(q, k, v, bias):
    """f32[2, 3, 40, 16], f32[2, 3, 50, 16], f32[2, 3, 50, 16], f32[3, 40, 50]"""
    return F.scaled_dot_product_attention(q, k, v, bias)


def with_its_weights(q, k, v):
    """f32[2, 40, 16], f32[2, 50, 16], f32[2, 50, 16]"""
    weights = (q @ k.mT).softmax(-1)
    return weights @ v, weights


def tempered(q, k, v, temperatures):
    """f32[2, 40, 16], f32[2, 50, 16], f32[2, 50, 16], f32[50].abs()"""
    return (q @ k.mT / (temperatures.detach().abs() + 0.5).sqrt().log1p()).softmax(-1) @ v


def padded_on_the_left(q, k, v, starts):
    """f32[2, 40, 16], f32[2, 40, 16], f32[2, 40, 16], i64[2]"""
    i = torch.arange(q.shape[1], device=q.device)
    scores = (q @ k.mT).masked_fill(i > i[:, None], -math.inf)
    return scores.masked_fill(i < starts[:, None, None] % 2, -math.inf).softmax(-1) @ v


def cleared(q, k, v):
    """f32[2, 40, 16], f32[2, 40, 16], f32[2, 40, 16]"""
    i = torch.arange(q.shape[1], device=q.device)
    return (q @ k.mT).masked_fill(i >= i[:, None], -math.inf).softmax(-1).masked_fill(i >= i[:, None], 0) @ v


def looking_ahead(q, k, v, ahead):
    """f32[2, 40, 16], f32[2, 40, 16], f32[2, 40, 16], 3"""
    i = torch.arange(q.shape[1], device=q.device)
    return (q @ k.mT).masked_fill(i > i[:, None] + 2 * ahead, -math.inf).softmax(-1) @ v
