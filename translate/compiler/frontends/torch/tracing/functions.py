"""Watches the calls of torch's functions: it notes the line of each, and spells out a few in plainer ones."""

import ast
import bisect
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from translate.compiler.frontends.torch.tracing import losses
from translate.compiler.frontends.torch.tracing.resizing import interpolate
from translate.compiler.graph.graph import Origin
from translate.workers import autocast

_HALVES = (torch.float16, torch.bfloat16)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`F.scaled_dot_product_attention` in plain ops, which the lowering of products fuses again."""
    if enable_gqa:
        group = query.shape[-3] // key.shape[-3]
        torch._check(query.shape[-3] % key.shape[-3] == 0)
        key, value = (each.unsqueeze(-3).expand(*each.shape[:-2], group, *each.shape[-2:]) for each in (key, value))
        key, value = (each.reshape(*each.shape[:-4], query.shape[-3], *each.shape[-2:]) for each in (key, value))
    # torch's kernels keep the scores in float32. A half type would move a weight by a tenth, or overflow.
    scores = (query @ key.transpose(-1, -2)).to(torch.promote_types(query.dtype, torch.float32))
    scores = scores * (query.shape[-1] ** -0.5 if scale is None else scale)
    if attn_mask is not None:
        scores = scores.masked_fill(~attn_mask, -math.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
    if is_causal:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -math.inf)
    weights = scores.softmax(-1) if attn_mask is None else torch._safe_softmax(scores, -1)
    return F.dropout(weights.to(value.dtype), dropout_p) @ value


def _library_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """As one op, where torch has its fastest kernels: for a half type, with heads of one width and no mask."""
    is_plain = attn_mask is None and not dropout_p and query.dtype == key.dtype == value.dtype in _HALVES
    if is_plain and query.dim() == key.dim() == 4 and key.shape == value.shape and query.shape[0] == key.shape[0]:
        heads_fit = query.shape[1] % key.shape[1] == 0 if enable_gqa else query.shape[1] == key.shape[1]
        if heads_fit and query.shape[3] == key.shape[3]:
            fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
            return fused(query, key, value, 0.0, is_causal, scale=scale)[0]
    return _attention(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)


def attention(library_calls: bool) -> Callable[..., Tensor]:
    return autocast.like("scaled_dot_product_attention", _library_attention if library_calls else _attention)


def _max_pool1d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    **_: Any,
) -> Tensor:
    """As a pooling in two dimensions, of which the first has size 1."""
    settings = zip((1, 1, 0, 1), (kernel_size, stride or kernel_size, padding, dilation), strict=True)
    pairs = [(first, each if isinstance(each, int) else each[0]) for first, each in settings]
    return torch.max_pool2d(x.unsqueeze(-2), *pairs, ceil_mode=ceil_mode).squeeze(-2)


def _norm(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The weight has the normalized shape too, and its sizes are symbols."""

    def norm(input: Tensor, normalized_shape: Any, weight: Tensor | None = None, *args: Any, **kwargs: Any) -> Tensor:
        return function(input, normalized_shape if weight is None else weight.shape, weight, *args, **kwargs)

    return norm


def _chunk(x: Tensor, chunks: int, dim: int = 0) -> Any:
    """Equal parts stay equal, so that their size is one variable."""
    return x.split([x.shape[dim] // chunks] * chunks, dim) if x.shape[dim] % chunks == 0 else x.chunk(chunks, dim)


def _one_hot(tensor: Tensor, num_classes: Any = -1) -> Tensor:
    """With torch's check of the classes, which it leaves out when it is traced."""
    result = F.one_hot(tensor, num_classes)
    torch.ops.aten._assert_async((tensor >= 0) & (tensor < num_classes), "a class is out of range")
    return result


def _selected(x: Tensor, index: Any) -> tuple[Tensor, Any]:
    """Takes symbolic integers out of an index, where torch would fix their values."""
    entries = list(index) if isinstance(index, tuple) else [index]
    is_basic = all(each is None or each is ... or type(each) in (int, slice, torch.SymInt) for each in entries)
    if not is_basic or not any(isinstance(each, torch.SymInt) for each in entries):
        return x, index
    for at in reversed(range(len(entries))):
        if isinstance(entries[at], torch.SymInt):
            is_from_end = any(each is ... for each in entries[:at])
            count = sum(each is not None for each in (entries[at:] if is_from_end else entries[:at]))
            x = x.select(-count if is_from_end else count, entries.pop(at))
    return x, tuple(entries)


def _get_item(x: Tensor, index: Any) -> Tensor:
    return Tensor.__getitem__(*_selected(x, index))


def _set_item(x: Tensor, index: Any, value: Any) -> None:
    Tensor.__setitem__(*_selected(x, index), value)


_PLAINER: dict[str, Callable[..., Any]] = {
    "getitem": _get_item,
    "setitem": _set_item,
    "max_pool1d": _max_pool1d,
    "chunk": _chunk,
    "interpolate": autocast.like("upsample_nearest2d", interpolate),
    "one_hot": _one_hot,
    "binary_cross_entropy": autocast.like("binary_cross_entropy", losses.binary_cross_entropy),
    "multi_margin_loss": autocast.like("multi_margin_loss", losses.multi_margin_loss),
    "multilabel_margin_loss": autocast.like("multilabel_margin_loss", losses.multilabel_margin_loss),
    "layer_norm": _norm(F.layer_norm),
    "rms_norm": _norm(F.rms_norm),
}
_WORDS = {"truediv": "div", "getitem": "index", "setitem": "assign"}
_WORDS |= dict.fromkeys(("scaled_dot_product_attention", "scaled_dot_product_flash_attention_for_cpu"), "attention")


class Watcher(TorchFunctionMode):
    """Knows which line of the file, and which function of torch, the running op comes from."""

    def __init__(self, file: Path, library_calls: bool) -> None:
        super().__init__()
        self.is_inside = False  # a function of torch is running
        self.plainer = _PLAINER | {"scaled_dot_product_attention": attention(library_calls)}
        self._file = str(file)
        self._origins = [Origin()]  # one for each call so far
        self._marks = [0]  # for each of those, the number that autograd was to give its next node
        self._variables = {
            line: node.targets[0].id
            for node in ast.walk(ast.parse(file.read_bytes()))
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
            for line in range(node.lineno, (node.end_lineno or 0) + 1)
        }

    def origin(self) -> Origin:
        """The latest call; in the backward pass, the call whose gradient is being taken."""
        if (node := torch._C._current_autograd_node()) is None:
            return self._origins[-1]
        forward = self._origins[bisect.bisect_right(self._marks, node._sequence_nr()) - 1]
        return Origin(forward.op, forward.line, "", forward.call + len(self._origins))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "op").strip("_")
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_filename != self._file:
            frame = frame.f_back
        line = frame.f_lineno if frame.f_back else self._origins[-1].line
        # `radd` and `iadd` are called `add`.
        word = name[1:] if name[1:] in ("add", "sub", "mul", "truediv", "pow", "matmul") else name
        self._origins.append(Origin(_WORDS.get(word, word), line, self._variables.get(line, ""), len(self._origins)))
        self._marks.append(torch._C._autograd._get_sequence_nr())
        self.is_inside = True
        try:
            return self.plainer.get(name, func)(*args, **kwargs or {})
        finally:
            self.is_inside = False
