"""Sorts a model's submodules into kinds, each of which one file can serve."""

from collections import Counter
from collections.abc import Iterable, Iterator

import torch

Named = dict[str, torch.nn.Module]


def kind_of(module: torch.nn.Module) -> object:
    """Sizes do not count, since kernels take them at run time."""
    tensors = (*module.named_parameters(), *module.named_buffers())
    parts = tuple((name, type(each)) for name, each in module.named_modules())
    return parts, tuple((name, each.dtype, each.dim()) for name, each in tensors)


def by_kind(modules: Named) -> list[Named]:
    groups: dict[object, Named] = {}
    for name, module in modules.items():
        groups.setdefault(kind_of(module), {})[name] = module
    return list(groups.values())


def children_of(modules: Named) -> Named:
    return {
        f"{name}.{word}".lstrip("."): child for name, each in modules.items() for word, child in each.named_children()
    }


def worth_trying(modules: Named) -> Named:
    """Each of them that is a block, and the blocks inside the others."""
    found: Named = {}
    while modules:
        found |= {name: each for name, each in modules.items() if _is_block(each)}
        modules = children_of({name: each for name, each in modules.items() if name not in found})
    return found


def _is_block(module: torch.nn.Module) -> bool:
    """One of torch's own layers is a single op already, and a stack of blocks costs more than one of them."""
    is_stock = type(module).__module__.startswith("torch.nn.")
    is_container = type(module).forward is torch.nn.Module.forward
    if is_container or (is_stock and not any(True for _ in module.children())):
        return False
    return all(count == 1 for count in Counter(map(kind_of, _stacked(module.modules()))).values())


def _stacked(modules: Iterable[torch.nn.Module]) -> Iterator[torch.nn.Module]:
    """The items of their lists that have parts of their own."""
    lists = (each for each in modules if isinstance(each, torch.nn.ModuleList | torch.nn.Sequential))
    return (item for each in lists for item in each if any(True for _ in item.children()))
