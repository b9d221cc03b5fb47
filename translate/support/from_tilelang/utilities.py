"""TileLang's queries and settings."""

import contextlib
import random
import sys
from typing import Any

import torch

from translate.support.from_tilelang.dtypes import torch_dtype


def seed_everything(seed: int = 42) -> None:
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)
    torch.manual_seed(seed)


def num_sms(device_id: int = 0) -> int:
    return torch.cuda.get_device_properties(device_id).multi_processor_count


def shared_memory_limit(device: Any = None) -> int:
    return torch.cuda.get_device_properties(device or torch.cuda.current_device()).shared_memory_per_block_optin


def fp8_name(fp8_format: str = "e4m3", device: Any = None) -> str:
    if torch.version.hip:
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
