"""Counts the work of eager torch, op by op, on tensors that have no memory."""

from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from translate.gate import tensors


def _tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


class WorkCounter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.ops: dict[str, dict[str, Any]] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        name = func.overloadpacket.__name__
        read, written = _tensors_in(args), _tensors_in(result)
        if read and not (func.is_view or "empty" in name or name == "_unsafe_view"):
            blank = {
                "name": name,
                "dtype": tensors.dtype_name(read[0]),
                "launches": 0,
                "bytes": 0,
                "written_bytes": 0,
                "flops": 0,
            }
            row = self.ops.setdefault(name, blank)
            row["launches"] += 1
            row["bytes"] += sum(each.numel() * each.itemsize for each in (*read, *written))
            row["written_bytes"] += sum(each.numel() * each.itemsize for each in written)
            if count_flops := flop_registry.get(func.overloadpacket):
                row["flops"] += count_flops(*args, **kwargs or {}, out_val=result)
        return result
