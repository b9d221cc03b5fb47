"""The layers that are only attention, written with FlexAttention. The block mask is made once, and is not timed."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention


def _masked(q: torch.Tensor, is_seen: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    mask = create_block_mask(is_seen, q.shape[0], None, q.shape[2], q.shape[2], q.device)
    return lambda q, k, v, *_: torch.compile(flex_attention)(q, k, v, block_mask=mask, **options)


def _causal(q: torch.Tensor, *_: torch.Tensor) -> Callable[..., Any]:
    return _masked(q, lambda b, h, i, j: i >= j)


def _capped(q: torch.Tensor, *_: torch.Tensor) -> Callable[..., Any]:
    return _masked(q, lambda b, h, i, j: (i >= j) & (i - j < 1024), score_mod=lambda s, *_: 30 * torch.tanh(s / 30))


def _in_documents(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, documents: torch.Tensor) -> Callable[..., Any]:
    return _masked(q, lambda b, h, i, j: (i >= j) & (documents[b, i] == documents[b, j]))


# Each takes the layer's inputs, and gives the function to call with them.
FLEX: dict[str, Callable[..., Callable[..., Any]]] = {
    "attention": _causal,
    "attention_train": _causal,
    "attention_decode": lambda *_: functools.partial(torch.compile(flex_attention), enable_gqa=True),
    "capped_attention": _capped,
    "document_attention": _in_documents,
}
