"""Finds the AMD GPU that torch would use, from what its driver lists, so that a draft need not wait for torch."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from translate.core import installed
from translate.core.resources import rules

TOPOLOGY = Path("/sys/class/kfd/kfd/topology/nodes")


def has_driver() -> bool:
    """Many a laptop has the driver, and a torch that cannot use it."""
    return TOPOLOGY.is_dir() and "rocm" in (installed.version("torch") or "")


def visible_variable() -> str:
    """HIP reads CUDA's variable only where its own is not set."""
    return "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ and has_driver() else "CUDA_VISIBLE_DEVICES"


def local_arch() -> str | None:
    """That of the first visible GPU, if the table of architectures has it."""
    if not has_driver():
        return None
    visible = _chosen(_chosen(list(_architectures()), "ROCR_VISIBLE_DEVICES"), visible_variable())
    return visible[0] if visible and visible[0] in rules("architectures") else None


def _architectures() -> Iterator[str]:
    for node in sorted(TOPOLOGY.glob("[0-9]*"), key=lambda each: int(each.name)):
        with contextlib.suppress(OSError, ValueError, KeyError):  # a container may not read the GPUs that it lacks
            properties = dict(line.split() for line in (node / "properties").read_text().splitlines())
            if version := int(properties["gfx_target_version"]):  # 0 for a CPU
                yield f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"


def _chosen(cards: list[str], variable: str) -> list[str]:
    """A GPU that the variable names by its UUID is taken to be like the others."""
    numbers = os.environ.get(variable)
    if numbers is None or numbers.startswith("GPU-"):
        return cards
    return [cards[int(each)] for each in numbers.split(",") if each.strip().isdecimal() and int(each) < len(cards)]
