"""Has torch's pytrees look into a call's objects, such as a cache of keys and values, as they do into its dicts."""

import enum
import sys
from types import ModuleType
from typing import Any

import torch
from torch.utils import _pytree as pytree

_HOLDERS: set[type] = set()
_LIBRARIES = {"torch", "numpy", *sys.stdlib_module_names}


def is_holder(value: Any) -> bool:
    return type(value) in _HOLDERS


def look_into(arguments: Any) -> None:
    """From now on, objects of the classes among these arguments are nodes of a tree."""
    for leaf in pytree.tree_leaves(arguments):
        if _may_hold(leaf) and not _leads_back(leaf, ()):
            if type(leaf) not in _HOLDERS:
                _HOLDERS.add(type(leaf))
                pytree.register_pytree_node(type(leaf), _flatten, _unflatten, flatten_with_keys_fn=_flatten_with_keys)
            look_into(vars(leaf))


def _may_hold(value: Any) -> bool:
    is_special = callable(value) or isinstance(value, torch.Tensor | ModuleType | enum.Enum | dict | list | tuple)
    is_library = type(value).__module__.partition(".")[0] in _LIBRARIES
    has_slots = any(vars(kind).get("__slots__") for kind in type(value).__mro__)
    return hasattr(value, "__dict__") and not (is_special or is_library or has_slots)


def _leads_back(value: Any, outer: tuple[int, ...]) -> bool:
    """A tree has no circle, and no module."""
    inner = pytree.tree_leaves(vars(value), is_leaf=_may_hold)
    if id(value) in outer or any(isinstance(each, torch.nn.Module) for each in inner):
        return True
    return any(_leads_back(each, (*outer, id(value))) for each in inner if _may_hold(each))


def _flatten(holder: Any) -> tuple[list[Any], Any]:
    return list(vars(holder).values()), (type(holder), tuple(vars(holder)))


def _flatten_with_keys(holder: Any) -> tuple[list[tuple[Any, Any]], Any]:
    return [(pytree.GetAttrKey(name), each) for name, each in vars(holder).items()], _flatten(holder)[1]


def _unflatten(values: Any, context: Any) -> Any:
    kind, names = context
    holder = object.__new__(kind)
    vars(holder).update(zip(names, values, strict=True))
    return holder
