"""TileLang's queries and settings."""

import contextlib
import functools
import random
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from translate.support.from_tilelang.dtypes import DTypeName, torch_dtype


def seed_everything(seed: int = 42) -> None:
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)
    torch.manual_seed(seed)


def num_sms(device_id: int = 0) -> int:
    return torch.cuda.get_device_properties(device_id).multi_processor_count


def shared_memory_limit(device: Any = None) -> int:
    card = torch.cuda.get_device_properties(device or torch.cuda.current_device())
    return getattr(card, "shared_memory_per_block_optin", None) or card.shared_memory_per_multiprocessor  # on ROCm


def compute_version(target: Any = None) -> str:
    return "{}.{}".format(*torch.cuda.get_device_capability())


def version_numbers(version: str) -> tuple[int, int]:
    major, minor = version.split(".")
    return int(major), int(minor)


def current_target(target: Any = "auto", return_object: bool = False) -> Any:
    """The kernels compute what their sources do under CUDA, on any card. So host code takes that path too."""
    attributes = {"arch": "sm_" + compute_version().replace(".", ""), "thread_warp_size": 32}
    return SimpleNamespace(kind=SimpleNamespace(name="cuda"), attrs=attributes) if return_object else "cuda"


def is_cuda_target(target: Any) -> bool:
    return True


def is_other_target(target: Any) -> bool:
    return False


def elements_per_metadata(a_dtype: Any, meta_dtype: Any) -> int:
    """Of a sparse matrix. Four bits describe a group of four elements, or of two 32-bit ones."""
    return DTypeName(meta_dtype).bits // 4 * (2 if DTypeName(a_dtype).bits == 32 else 4)


def tilelang_macro(define: Callable[[], Any]) -> Any:
    """For kernels that are still in TileLang. Only a call from one of those loads the toolkit."""
    defined = functools.cache(define)

    @functools.wraps(define)
    def macro(*args: Any, **options: Any) -> Any:
        return defined()(*args, **options)

    return macro


def unchanged(function: Any) -> Any:
    return function


def fp8_name(fp8_format: str = "e4m3", device: Any = None) -> str:
    if torch.version.hip and not torch.cuda.get_device_properties(device).gcnArchName.startswith("gfx950"):
        return f"float8_{fp8_format}fnuz"
    return "float8_e4m3fn" if fp8_format == "e4m3" else f"float8_{fp8_format}"


def fp8_dtype(fp8_format: str = "e4m3", device: Any = None) -> torch.dtype:
    return torch_dtype(fp8_name(fp8_format))


def have_count(counts: Any, first: int, length: int, arrivals: int) -> bool:
    """Whether so many arrivals complete a phase of each of these barriers."""
    counts = [counts] if isinstance(counts, int) else counts
    return all(count == arrivals for count in counts[first : first + length])


def no_passes(*args: Any, **options: Any) -> contextlib.AbstractContextManager[None]:
    """TileLang's passes do not run, so there is nothing to instrument."""
    return contextlib.nullcontext()


def ignore(*args: Any, **options: Any) -> None:
    pass
