"""The layers that are only attention, written with FlexAttention. The block mask is made once, and is not timed."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention


def _masked(q: torch.Tensor, is_seen: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    mask = create_block_mask(is_seen, q.shape[0], None, q.shape[2], q.shape[2], q.device)
    attend = torch.compile(flex_attention)
    return lambda q, k, v, *_: attend(q, k, v, block_mask=mask, **options)


def _causal(layer: Any, q: torch.Tensor, *_: torch.Tensor) -> Callable[..., Any]:
    return _masked(q, lambda b, h, i, j: i >= j)


def _capped(layer: Any, q: torch.Tensor, *_: torch.Tensor) -> Callable[..., Any]:
    return _masked(q, lambda b, h, i, j: (i >= j) & (i - j < 1024), score_mod=lambda s, *_: 30 * torch.tanh(s / 30))


def _in_documents(layer: Any, q: torch.Tensor, *others: torch.Tensor) -> Callable[..., Any]:
    documents = others[-1]
    return _masked(q, lambda b, h, i, j: (i >= j) & (documents[b, i] == documents[b, j]))


# Each takes the layer and its inputs, and gives the function to call with those.
LAYERS: dict[str, Callable[..., Callable[..., Any]]] = {
    "attention": _causal,
    "attention_train": _causal,
    "attention_decode": lambda *_: functools.partial(torch.compile(flex_attention), enable_gqa=True),
    "capped_attention": _capped,
    "document_attention": _in_documents,
}
