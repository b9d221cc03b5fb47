"""Finds and changes the numbers and flags among a call's arguments, and those of its module's constructor."""

from collections.abc import Mapping
from typing import Any

from torch.utils import _pytree as pytree

from translate.gate.case import Scalar

OF_THE_MODULE = "the module's "


def scalars_in(arguments: Mapping[str, Any], prefix: str = "") -> dict[str, Scalar]:
    return {
        f"{prefix}{name}{pytree.keystr(path)}": leaf
        for name, value in arguments.items()
        for path, leaf in pytree.tree_leaves_with_path(value)
        if type(leaf) in (bool, int, float)
    }


def with_scalars(arguments: Mapping[str, Any], changes: Mapping[str, Scalar], prefix: str = "") -> dict[str, Any]:
    def changed(name: str, value: Any) -> Any:
        return pytree.tree_map_with_path(lambda path, leaf: changes.get(name + pytree.keystr(path), leaf), value)

    return {name: changed(prefix + name, value) if changes else value for name, value in arguments.items()}


def other_values(value: Scalar) -> list[Scalar]:
    """The likeliest to be valid come first."""
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [value + 1, value - 1] if abs(value) < 4 else [value // 2, value * 2]
    # A share stays one, and an epsilon grows until it shows.
    return [round(value * 0.7, 6)] if 0.01 <= abs(value) < 1e4 else [-0.3 if value < 0 else 0.3]
