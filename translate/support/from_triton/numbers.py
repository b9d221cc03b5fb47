"""For an argument that is a tensor in one of a kernel's modes, and a number in another."""

from typing import Any

from translate.support.from_triton.arguments import checked_scalar


def number_or_zero(dtype: str, name: str, value: Any) -> Any:
    """Where it is given a tensor, the kernel leaves the number alone."""
    return checked_scalar(dtype, name, value if isinstance(value, int | float) else 0)
