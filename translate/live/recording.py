"""Saves the calls that a kind of submodule gets, as examples that a worker can make again."""

from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

_MOST_CALLS = 6


class Recording:
    def __init__(self, class_name: str, folder: Path) -> None:
        self.examples: list[str] = []
        self.needs_gradients = False
        self.problem = ""  # that kept a call from being saved
        self._class_name, self._folder = class_name, folder
        self._seen: set[object] = set()

    def add(self, module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        leaves, structure = pytree.tree_flatten((args, kwargs))
        autocast = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else None
        key = str(structure), *map(_kind_of_argument, leaves), module.training, autocast, torch.is_grad_enabled()
        if key in self._seen or len(self.examples) == _MOST_CALLS:
            return
        self._seen.add(key)
        file = self._folder / f"call_{id(self)}_{len(self.examples)}.pt"
        try:
            torch.save((module, *pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs))), file)
        except Exception as error:  # pickle raises many kinds
            self.problem = f"it cannot be handed to another process: {error}"
            return
        call = f"(lambda m, args, kwargs: setattr(m, '__class__', {self._class_name}) or m(*args, **kwargs))"
        if autocast:
            call = f"torch.autocast('cuda', {autocast}){call}"
        if not torch.is_grad_enabled():
            call = f"torch.no_grad()({call})"
        self.examples.append(f"{call}(*torch.load({str(file)!r}, map_location='cpu', weights_only=False))")

    def note_result(self, result: Any) -> None:
        self.needs_gradients |= any(getattr(each, "requires_grad", False) for each in pytree.tree_leaves(result))


def _kind_of_argument(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        return value.dtype, *(min(size, 2) for size in value.shape)
    return repr(value) if isinstance(value, bool | str | None) else type(value)
