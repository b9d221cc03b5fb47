"""Runs host code on meta tensors, so that any size is cheap."""

import math
import sys
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_REAL_ELEMENTS = 2**16  # lengths, offsets and masks are smaller, and decide other sizes
_META = torch.device("meta")


def skip_torch_compiler() -> None:
    """Some ops and decorators import it only to switch it off, and that takes seconds."""
    torch._dynamo = sys.modules.setdefault("torch._dynamo", SimpleNamespace(disable=_unchanged))  # type: ignore[arg-type]
    torch.compile = torch.compiler.disable = _unchanged


class MetaTensors(TorchDispatchMode):
    only_observes = True  # or else a translation of torch would refuse to run under it

    def __init__(self) -> None:
        super().__init__()
        skip_torch_compiler()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        leaves = tree_leaves((args, kwargs))
        tensors = [each for each in leaves if isinstance(each, torch.Tensor)]
        if any(each.is_meta or each.numel() > _REAL_ELEMENTS for each in tensors):
            if op is torch.ops.aten._local_scalar_dense.default:
                return torch.ones((), dtype=args[0].dtype).item()
            is_in_place = op._schema.is_mutable and isinstance(args[0], torch.Tensor)
            return args[0] if is_in_place and torch.Tag.inplace_view not in op.tags else _on_meta(op, args, kwargs)
        counts = [each.numel() for each in tensors] + [abs(each) for each in leaves if type(each) is int]
        if math.prod(filter(None, counts)) > _REAL_ELEMENTS and _is_large(op, args, kwargs):
            return _on_meta(op, args, kwargs)
        return op(*args, **kwargs | ({"device": torch.device("cpu")} if kwargs.get("device") else {}))


def _is_large(op: Any, args: Any, kwargs: Any) -> bool:
    try:
        results = [] if op._schema.is_mutable else tree_leaves(_on_meta(op, args, kwargs))
    except (RuntimeError, NotImplementedError):  # its size depends on the values
        return False
    return any(isinstance(each, torch.Tensor) and each.numel() > _REAL_ELEMENTS for each in results)


def _on_meta(op: Any, args: Any, kwargs: Any) -> Any:
    args, kwargs = tree_map_only(torch.Tensor, lambda tensor: tensor.to(_META), (args, kwargs))
    takes_device = any(each.name == "device" and each.kwarg_only for each in op._schema.arguments)
    if "generator" in kwargs:
        kwargs["generator"] = None
    if takes_device:
        kwargs["device"] = _META
    return op(*args, **kwargs)


def _unchanged(function: Any = None, *args: Any, **kwargs: Any) -> Any:
    return function or _unchanged
