"""Three of the layers, written in Helion (`pip install helion`). Its search has half a minute for each kernel."""

import math
from collections.abc import Callable
from typing import Any

import helion
import helion.language as hl
import torch

kernel = helion.kernel(static_shapes=True, autotune_effort="quick", autotune_budget_seconds=30)


@kernel
def add_norm(x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    normed, summed = torch.empty_like(x), torch.empty_like(x)
    for rows in hl.tile(x.size(0)):
        total = x[rows, :] + residual[rows, :]
        summed[rows, :] = total
        wide = total.to(torch.float32)
        scale = torch.rsqrt(torch.mean(wide * wide, dim=-1, keepdim=True) + 1e-6)
        normed[rows, :] = (wide * scale).to(x.dtype) * weight[None, :]
    return normed, summed


@kernel
def gated(x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    out = x.new_empty([x.size(0), gate.size(1)])
    for rows, columns in hl.tile(out.size()):
        gates = hl.zeros([rows, columns], dtype=torch.float32)
        values = hl.zeros([rows, columns], dtype=torch.float32)
        for inner in hl.tile(x.size(1)):
            left = x[rows, inner]
            gates = hl.dot(left, gate[inner, columns], acc=gates)
            values = hl.dot(left, up[inner, columns], acc=values)
        out[rows, columns] = (gates * torch.sigmoid(gates) * values).to(x.dtype)
    return out


@kernel
def causal(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """Each is [heads, tokens, width]."""
    width = hl.specialize(q.size(2))
    scale = math.log2(math.e) / math.sqrt(width)
    out = torch.empty_like(q)
    for head, rows in hl.tile([q.size(0), q.size(1)], block_size=[1, None]):
        queries = q[head.begin, rows, :]
        top = hl.full([rows], float("-inf"), dtype=torch.float32)
        weight = hl.zeros([rows], dtype=torch.float32)
        total = hl.zeros([rows, width], dtype=torch.float32)
        for keys in hl.tile(rows.end):
            scores = hl.dot(queries, k[head.begin, keys, :].T, out_dtype=torch.float32) * scale
            scores = torch.where(rows.index[:, None] >= keys.index[None, :], scores, float("-inf"))
            new_top = torch.maximum(top, torch.amax(scores, -1))
            shares, decay = torch.exp2(scores - new_top[:, None]), torch.exp2(top - new_top)
            weight = weight * decay + torch.sum(shares, -1)
            total = hl.dot(shares.to(v.dtype), v[head.begin, keys, :], acc=total * decay[:, None])
            top = new_top
        out[head.begin, rows, :] = (total / weight[:, None]).to(q.dtype)
    return out


def _attention(*matrices: torch.Tensor) -> torch.Tensor:
    return causal(*(each.flatten(0, 1) for each in matrices)).view_as(matrices[0])


# Each takes the layer and its inputs, and gives the function to call with those.
LAYERS: dict[str, Callable[..., Callable[..., Any]]] = {
    "add_norm": lambda layer, *_: lambda x, residual: add_norm(x, residual, layer.weight),
    "mlp": lambda layer, *_: lambda x: layer.down(gated(x, layer.gate.weight.T, layer.up.weight.T)),
    "attention": lambda *_: _attention,
}
