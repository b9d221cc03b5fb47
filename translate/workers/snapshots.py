"""Remembers a model's attributes, since an example may call it again in another mode or dtype."""

from typing import Any

import torch


class Snapshot:
    """The values of its tensors are not kept."""

    def __init__(self, model: torch.nn.Module | None = None) -> None:
        parts = model.modules() if model is not None else ()
        tables = (table for part in parts for table in (vars(part), part._parameters, part._buffers, part._modules))
        self._tables: list[tuple[dict[str, Any], dict[str, Any]]] = [(table, dict(table)) for table in tables]
        values = (each for _, before in self._tables for each in before.values())
        self._dtypes = {id(each): each.dtype for each in values if isinstance(each, torch.Tensor)}
        self._converted: dict[int, torch.Tensor] = {}

    def restore(self) -> None:
        for table, before in self._tables:
            table.clear()
            table.update({name: self._as_it_was(value) for name, value in before.items()})

    def is_like(self, other: "Snapshot") -> bool:
        """Whether the model has changed in no more than its modes and dtypes."""
        return self._outline() == other._outline()

    def _outline(self) -> list[dict[str, Any]]:
        return [
            {name: _identity(each) for name, each in table.items() if name != "training"} for _, table in self._tables
        ]

    def _as_it_was(self, value: Any) -> Any:
        """`Module.to` keeps a parameter, and changes its dtype."""
        if not isinstance(value, torch.Tensor) or value.dtype == self._dtypes[id(value)]:
            return value
        if id(value) not in self._converted:
            converted = value.detach().to(self._dtypes[id(value)])
            self._converted[id(value)] = torch.nn.Parameter(converted, value.requires_grad)
        return self._converted[id(value)]


def _identity(value: Any) -> Any:
    return tuple(value.shape) if isinstance(value, torch.Tensor) else id(value)
