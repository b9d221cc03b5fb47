"""Makes a call's arguments, and makes the call, in the same way on either side."""

import functools
import math
import zlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from translate.gate.case import DTypeInput
from translate.gate.finders.host_calls.calls import SIZES, Fields, HostCall, Size, Tensor, role_of
from translate.gate.finders.integer_fills import filled

MOST_ELEMENTS = 2**20  # of a tensor that gets values
_FILLS = {"offsets": "offsets", "lengths": "lengths", "indices": "distinct", "pairs": "small", "": "small"}


class TooLarge(Exception):
    pass


class _Record(dict[str, Any]):
    """Its fields are both its attributes and its items."""

    def __init__(self) -> None:
        self.__dict__ = self


def arguments_of(module: ModuleType, call: HostCall) -> dict[str, Any]:
    """By name, with the attributes of objects too."""
    torch.manual_seed(0)
    made = {name: _value(call, name, value) for name, value in call.arguments.items()}
    if call.arguments.get("self") == Fields() and "." in call.entry:
        made["self"] = _bare(getattr(module, call.entry.partition(".")[0]))
    for name, value in made.items():
        owner, _, attribute = name.rpartition(".")
        if call.arguments.get(owner) == Fields() and not _is_computed(made[owner], attribute):
            vars(made[owner])[attribute] = value
    return made


def _bare(kind: type) -> Any:
    """An object whose constructor has not run, since that may take anything."""
    concrete: Any = type(kind)(kind.__name__, (kind,), {}) if getattr(kind, "__abstractmethods__", None) else kind
    concrete.__abstractmethods__ = frozenset()
    made = object.__new__(concrete)
    if isinstance(made, torch.nn.Module):
        torch.nn.Module.__init__(made)
    return made


def _is_computed(owner: Any, attribute: str) -> bool:
    return not isinstance(owner, torch.nn.Module) and hasattr(type(owner), attribute)


def _value(call: HostCall, name: str, value: Any) -> Any:
    match value:
        case Tensor():
            return _tensor(call, name, value)
        case Size():
            return call.size(value.name)
        case Fields():
            return _Record()
        case DTypeInput():
            return getattr(torch, value.name)
        case tuple() | list():
            return type(value)(_value(call, f"{name}[{place}]", item) for place, item in enumerate(value))
    return value


def _tensor(call: HostCall, name: str, tensor: Tensor) -> torch.Tensor:
    shape, dtype = call.shape(tensor), getattr(torch, tensor.dtype)
    if math.prod(shape) > MOST_ELEMENTS and not (call.is_full_size and dtype.is_floating_point):
        raise TooLarge(name)
    if dtype.is_floating_point or dtype.is_complex:
        made = (torch.randn(shape, dtype=dtype if dtype.is_complex else torch.float32) / 2).to(dtype)
    elif tensor.use == "pairs" and shape[1:] == (2,):  # each sequence, with its first tile
        made = torch.stack([torch.arange(shape[0]), torch.zeros(shape[0])], 1).to(dtype)
    elif math.prod(shape):
        dice = np.random.default_rng(zlib.crc32(name.encode()))
        limit = math.prod(shape) if tensor.use == "indices" else _length(call)
        fill = "mask" if dtype == torch.bool else _FILLS[tensor.use]
        made = torch.from_numpy(np.array(filled(dice, fill, shape, limit, 1, tensor.dtype))).to(dtype)
    else:
        made = torch.zeros(shape, dtype=dtype)
    if tensor.hole and dtype.is_signed:
        made.view(-1)[1::3] = tensor.hole
    if tensor.is_transposed and len(shape) > 1:
        made = made.mT.contiguous().mT
    return made.requires_grad_(call.has_backward and dtype.is_floating_point)


def _length(call: HostCall) -> int:
    """What offsets and lengths count along: the first long axis of a tensor of floats."""
    axes = (axis for each in call.tensors().values() if not each.use for axis in each.axes)
    return next((call.size(axis) for axis in axes if role_of(axis) == "length"), SIZES["length"][0])


def run(module: ModuleType, call: HostCall, made: dict[str, Any]) -> Any:
    function: Any = functools.reduce(getattr, call.entry.split("."), module)
    keywords = {name: value for name, value in made.items() if name.isidentifier()}
    positional = []
    for name in call.positional:
        if name not in keywords:
            break
        positional.append(keywords.pop(name))
    positional += [item for name, value in made.items() if name.startswith("*") for item in value]
    result = function(*positional, **keywords)
    outputs = [each for each in tree_leaves(result) if isinstance(each, torch.Tensor) and each.grad_fn]
    if call.has_backward and outputs:
        # Through a loss, since torch imports SymPy to check gradients that it is given.
        torch.stack([(each.float() * torch.randn(each.shape)).sum() for each in outputs]).sum().backward()
    return result


def fill_new_tensors() -> None:
    """No kernel runs here, so what one would have written gets plausible values, which are the same in every run."""
    for owner, names in ((torch, ("empty", "empty_like", "empty_strided")), (torch.Tensor, ("new_empty",))):
        for name in names:
            setattr(owner, name, _filling(getattr(owner, name)))


def _filling(allocate: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    @functools.wraps(allocate)
    def allocate_filled(*args: Any, **kwargs: Any) -> torch.Tensor:
        made = allocate(*args, **kwargs)
        if made.numel() <= MOST_ELEMENTS and not made.is_meta and 0 not in made.stride():
            dice = torch.Generator().manual_seed(made.numel())  # a tuner may allocate on one side only
            values = torch.rand(made.shape, generator=dice) + 0.25 if made.is_floating_point() else torch.zeros(())
            made.data.copy_(values)
        return made

    return allocate_filled
