"""Takes a host descriptor apart, for a kernel that gets its fields one by one."""

from typing import Any


def descriptor_field(descriptor: Any, field: str, axis: int, rank: int) -> int:
    """Its `shape`, `strides` or `block_shape` along one axis. A tensor has none, and the kernel then reads none."""
    if not hasattr(descriptor, "block_shape"):
        return 1
    if len(descriptor.shape) != rank or getattr(descriptor, "padding", "zero") != "zero":
        raise ValueError(f"the kernel was translated for a descriptor of {rank} dimensions that pads with zero")
    if descriptor.strides[-1] != 1 or getattr(descriptor, "round_f32_to_tf32", False):
        raise ValueError("the kernel was translated for a descriptor whose last stride is 1, and that rounds nothing")
    return int(getattr(descriptor, field)[axis])
