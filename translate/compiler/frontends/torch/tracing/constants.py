"""Works out the tensors that are made of written-out numbers alone, so that `.item()` has an answer."""

import contextlib
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils import _pytree as pytree

_LARGEST = 1024  # elements


class Constants:
    def __init__(self) -> None:
        self._values: dict[int, torch.Tensor] = {}  # by the id of a traced tensor, which the recorder keeps alive

    def note(self, traced: torch.Tensor, values: torch.Tensor) -> None:
        self._values[id(traced)] = values

    def has_all(self, arguments: Any) -> bool:
        leaves = pytree.tree_leaves(arguments)
        is_symbolic = any(isinstance(each, torch.SymInt | torch.SymFloat) for each in leaves)
        return not is_symbolic and all(id(each) in self._values for each in leaves if isinstance(each, torch.Tensor))

    def result(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        args, kwargs = pytree.tree_map_only(torch.Tensor, lambda each: self._values[id(each)], (args, kwargs))
        with unset_fake_temporarily():
            return op(*args, **kwargs)

    def follow(self, op: Any, args: Any, kwargs: dict[str, Any], traced: Any) -> None:
        """The op has given `traced`."""
        if op._schema.is_mutable:  # any of them may be a view of what it changed
            self._values.clear()
            return
        if not isinstance(traced, torch.Tensor) or not self.has_all((args, kwargs)):
            return
        is_small = type(traced.numel()) is int and traced.numel() <= _LARGEST
        is_repeatable = torch.Tag.nondeterministic_seeded not in op.tags and "empty" not in op.__name__
        if is_small and is_repeatable:
            with contextlib.suppress(RuntimeError):
                self.note(traced, self.result(op, args, kwargs))
