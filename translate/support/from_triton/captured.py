"""What a kernel that came from Triton takes from the code around it."""

from collections.abc import Callable
from typing import Any

import torch

from translate.support.from_triton.arguments import as_argument


def described(value: Any) -> str:
    """A value as text that is the same whichever library's dtype it is."""
    value = as_argument(value)
    if isinstance(value, tuple):
        return "(" + ", ".join(map(described, value)) + ")"
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    return getattr(getattr(value, "orig_func", value), "__name__", None) or repr(value)


class Captured:
    """Reads a kernel's globals and closure variables for each launch."""

    # `assumed` gives those that the kernel was translated for, each with the text of its value then.

    def __init__(
        self, values: Callable[[], dict[str, Any]] = dict, assumed: Callable[[], dict[str, tuple[Any, str]]] = dict
    ) -> None:
        self.values = values
        self.assumed = assumed

    def read(self) -> dict[str, Any]:
        for name, (value, expected) in self.assumed().items():
            if value is not ... and (found := described(value)) != expected:
                message = f"`{name}` is {found}, and the kernel was translated for {expected}: translate it again"
                raise ValueError(message)
        return {name: as_argument(value) for name, value in self.values().items()}
