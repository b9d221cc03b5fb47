"""Stands in for torch_npu, on top of the stand-in for CUDA. It has only what torch_npu has."""

import functools
import types
from pathlib import Path
from typing import Any

import torch

_LIKE_CUDA = (
    *("is_available", "is_initialized", "is_bf16_supported", "is_current_stream_capturing", "init", "synchronize"),
    *("device", "device_count", "current_device", "set_device", "get_device_name", "get_device_properties"),
    *("Stream", "ExternalStream", "Event", "stream", "current_stream", "default_stream"),
    *("manual_seed", "manual_seed_all", "get_rng_state", "set_rng_state", "empty_cache", "mem_get_info"),
    *("memory_allocated", "max_memory_allocated", "reset_peak_memory_stats"),
)


class _Npu(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _LIKE_CUDA:
            raise AttributeError(f"module 'torch.npu' has no attribute '{name}' without an NPU")
        return getattr(torch.cuda, name)

    @staticmethod
    def get_device_capability(device: Any = None) -> None:
        return None


def install_for(file: Path) -> None:
    """If the file is written for Ascend, whatever card it is checked for."""
    if b"tilelang.ascend" in file.read_bytes():
        install()


@functools.cache  # once is enough
def install() -> None:
    torch.utils.rename_privateuse1_backend("npu")  # so that it is a device's name
    torch.npu = _Npu("torch.npu")
    torch.Tensor.npu = lambda self, *args, **kwargs: self
    torch.Tensor.is_npu = property(lambda self: True)
    torch.nn.Module.npu = lambda self, *args, **kwargs: self
    # The source's autocast, which the gate turns on for CUDA, stands for the NPU's.
    for name in ("is_autocast_enabled", "get_autocast_dtype"):
        setattr(torch, name, functools.partial(_as_cuda, getattr(torch, name)))
    make = torch.autocast.__init__
    torch.autocast.__init__ = lambda *args, **kwargs: _as_cuda(make, *args, **kwargs)


def _as_cuda(function: Any, *args: Any, **kwargs: Any) -> Any:
    def renamed(value: Any) -> Any:
        return "cuda" if isinstance(value, str) and value == "npu" else value

    return function(*map(renamed, args), **{name: renamed(value) for name, value in kwargs.items()})
