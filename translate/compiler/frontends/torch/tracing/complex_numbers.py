"""Complex tensors, as a rotary embedding uses them. Each is a real tensor with one more axis, of two parts."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from translate.compiler.frontends.errors import Unsupported

_SAME = ("alias", "detach", "clone", "_to_copy", "view_as_complex", "view_as_real")
_RESHAPES = ("view", "_unsafe_view", "unsqueeze", "squeeze")
_ALONG_AN_AXIS = ("slice", "select", "index_select")


def _joined(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.stack(torch.broadcast_tensors(real, imaginary), -1)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """Both parts in one expression: (p, q) * r + (-q, p) * s."""
    signs = torch.arange(2, dtype=a.dtype) * 2 - 1
    return a * b[..., :1] + a.flip(-1) * signs * b[..., 1:]


_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "mul": _product,
    "add": torch.add,
    "sub": torch.sub,
    "neg": torch.neg,
    "_conj": lambda a: a * (1 - torch.arange(2, dtype=a.dtype) * 2),
    "complex": _joined,
    "polar": lambda length, angle: _joined(length * angle.cos(), length * angle.sin()),
}


def as_pairs(name: str, args: list[Any], result: Tensor, pair_of: Callable[[Tensor], Tensor]) -> Tensor:
    """The op, on real tensors. `result` has the shape and dtype that it gives."""
    operands = [each for each in args if isinstance(each, Tensor)]
    parts = {each.dtype.to_real() for each in (*operands[: 2 if name in _FORMULAS else 1], result)}
    is_mixed = len({each.is_complex() for each in operands}) > 1 or len(operands) < len(args)
    if len(parts) > 1 or (name in _FORMULAS and is_mixed) or (name == "_to_copy" and not args[0].is_complex()):
        raise Unsupported(f"`{name}` of a complex tensor is supported only with others of its dtype", "T102")
    first, *rest = (pair_of(each) if isinstance(each, Tensor) and each.is_complex() else each for each in args)
    if name in _FORMULAS:
        return _FORMULAS[name](first, *rest)
    if name in _SAME and (result.is_complex() or name == "view_as_real"):
        return first.clone() if name in ("clone", "_to_copy") else torch.ops.aten.alias(first)
    if name in _RESHAPES:
        return first.reshape(*result.shape, 2)
    if name == "expand":
        return first.expand(*result.shape, 2)
    if name == "index":
        return torch.ops.aten.index(first, *rest)
    if name in _ALONG_AN_AXIS:
        return getattr(torch.ops.aten, name)(first, rest[0] % args[0].dim(), *rest[1:])
    if name == "transpose":
        return first.transpose(*(axis % args[0].dim() for axis in rest))
    raise Unsupported(f"`{name}` of a complex tensor is not supported", "T102")
