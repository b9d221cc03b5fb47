"""Gives tensors on the CPU, and those with no memory, a GPU's autocast. The CPU's own treats many ops otherwise."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.utils import _pytree as pytree

# A GPU runs the first in autocast's dtype, the second in their widest, and any other op with a rule in float32.
NARROWED = {
    *("linear", "matmul", "mm", "bmm", "mv", "addmm", "addmv", "addr", "addbmm", "baddbmm", "einsum", "prelu"),
    *("linalg_vecdot", "linalg_multi_dot", "chain_matmul", "scaled_dot_product_attention"),
    *("convolution", "_convolution", *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3))),
    *("conv_tbc", "lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"),
}
_PROMOTED = {
    *("addcdiv", "addcmul", "atan2", "bilinear", "cross", "dot", "vdot", "grid_sampler", "index_put", "scatter_add"),
    "tensordot",
}
_KEY = torch._C.DispatchKey.AutocastCPU


def setting() -> torch.dtype | None:
    """The dtype that autocast is set to, if it is on."""
    return torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else None


def set_to(dtype: torch.dtype | None) -> contextlib.AbstractContextManager[Any]:
    return torch.autocast("cuda", dtype, cache_enabled=False) if dtype else contextlib.nullcontext()


@contextlib.contextmanager
def as_on_gpu() -> Iterator[None]:
    """Inside it, `torch.autocast` for either device acts on every tensor, by a GPU's rules."""
    _replace_rules()
    with (
        torch._C._IncludeDispatchKeyGuard(_KEY),
        mock.patch.object(torch, "set_autocast_enabled", _on_both(torch._C.set_autocast_enabled)),
        mock.patch.object(torch, "set_autocast_dtype", _on_both(torch._C.set_autocast_dtype)),
    ):
        yield


def _on_both(set_for: Callable[[str, Any], None]) -> Callable[[str, Any], None]:
    def set_both(device: str, value: Any) -> None:
        set_for("cpu", value)
        set_for("cuda", value)

    return set_both


@functools.cache  # the rules last as long as the library does
def _replace_rules() -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    on_gpu, on_cpu = (_known_to(key) for key in ("AutocastCUDA", "AutocastCPU"))
    with warnings.catch_warnings(action="ignore"):  # torch warns of the first rule that is replaced
        for name in on_gpu | on_cpu:
            packet, _, overload = name.partition(".")
            op = getattr(getattr(torch.ops.aten, packet), overload or "default")
            rule = like(packet, op) if name in on_gpu else torch.library.fallthrough_kernel
            library.impl(name, rule, "AutocastCPU", allow_override=True)
    return library


def _known_to(key: str) -> set[str]:
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return {name.removeprefix("aten::") for name in names if name.startswith("aten::")}


def _is_eligible(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point() and value.dtype != torch.float64


def like(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, under autocast's rule for the op of this name."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        narrow = setting()
        if narrow is None:
            return function(*args, **kwargs)
        if name == "binary_cross_entropy":
            raise RuntimeError("binary_cross_entropy is unsafe to autocast; use binary_cross_entropy_with_logits")
        leaves = pytree.tree_leaves((args, kwargs))
        has_float32 = any(_is_eligible(each) and each.dtype == torch.float32 for each in leaves)
        dtype = narrow if name in NARROWED or (name in _PROMOTED and not has_float32) else torch.float32
        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_KEY)), torch._C.DisableTorchFunction():
            if not any(isinstance(each, torch.dtype) for each in leaves):  # an op that is told its dtype keeps that
                args, kwargs = pytree.tree_map_only(_is_eligible, lambda each: each.to(dtype), (args, kwargs))
            return function(*args, **kwargs)

    return call
