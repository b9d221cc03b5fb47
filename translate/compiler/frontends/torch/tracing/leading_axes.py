"""Finds whether a call treats all axes but the last alike, so that its kernels serve any number of them."""

import sys
from collections.abc import Iterable, Sequence
from types import FrameType
from typing import Any

import torch
from torch.utils import _pytree as pytree

from translate.compiler.frontends.torch.tracing import bytecode
from translate.compiler.frontends.torch.tracing.recorder import Recorder
from translate.compiler.frontends.torch.tracing.sharing import refs_in
from translate.compiler.frontends.torch.tracing.size_conditions import is_elementwise
from translate.compiler.frontends.torch.tracing.steps import Ref

_QUERIES = ("dtype", "device", "is_cuda", "requires_grad", "is_floating_point", "is_contiguous", "is_nested")
_ALSO_ELEMENTWISE = (
    *("to", "float", "half", "bfloat16", "double", "type_as", "contiguous", "detach", "dropout", "where"),
    *("truediv", "rtruediv", "radd", "rsub", "rmul", "rpow", "leaky_relu", "softplus", "hardswish", "elu"),
)
_ALONG_AN_AXIS = {
    "softmax": 1,
    "log_softmax": 1,
    "glu": 1,
    "cumsum": 1,
    "cat": 1,
    "chunk": 2,
    "split": 2,
    "normalize": 2,
}
_REDUCTIONS = ("sum", "mean", "amax", "amin", "var", "std", "logsumexp", "norm")
_NORMS = ("layer_norm", "rms_norm")


class LeadingAxes:
    def __init__(self) -> None:
        self.are_free = True
        self._batched: dict[int, torch.Tensor] = {}  # the tensors that have them, by id

    def start(self, arguments: Sequence[torch.Tensor]) -> None:
        """Those have them whose leading sizes are the first one's, in the example."""
        sizes = [[n.node.hint if isinstance(n, torch.SymInt) else n for n in each.shape[:-1]] for each in arguments]
        self._batched = {id(each): each for each, own in zip(arguments, sizes, strict=True) if own and own == sizes[0]}

    def has(self, tensor: Any) -> bool:
        return id(tensor) in self._batched

    def refs(self, recorder: Recorder, seen: Iterable[int]) -> set[Ref]:
        """Those that have them, or none. Of the tensors whose ids were `seen`, none may have got them unnoticed."""
        batched = set(map(recorder.ref, self._batched.values()))
        derived = set(batched)
        for step in recorder.steps:
            if derived.intersection(refs_in((step.args, step.options))):
                derived.update(refs_in(step.results))
        return batched if self.are_free and recorder.refs_by_id(seen) & derived <= batched else set()

    def note(self, name: str, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
        """A call of one of torch's functions."""
        tensors = [each for each in pytree.tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        if not (self.are_free and any(map(self.has, tensors))) or name in _QUERIES:
            return
        self.are_free = self._ignores_them(name.strip("_"), args, kwargs, tensors)
        if name in ("to", "type_as") or (name.endswith("_") and not name.endswith("__")):  # these go by their first
            self.are_free &= self.has(args[0]) or name in ("to", "type_as")
            result = result if self.has(args[0]) else None
        results = pytree.tree_leaves(result) if self.are_free else ()
        self._batched |= {id(each): each for each in results if isinstance(each, torch.Tensor)}

    def _ignores_them(
        self, name: str, args: Sequence[Any], kwargs: dict[str, Any], tensors: list[torch.Tensor]
    ) -> bool:
        others = [each for each in tensors if not self.has(each)]
        if name in (*_NORMS, "linear", "matmul"):
            if not self.has(args[0]) or len(others) != len(tensors) - 1:
                return False
            ranks = [each.dim() for each in others]
            if name in _NORMS:
                return len(args[1]) == 1
            return ranks[0] == 2 and all(rank <= 1 for rank in ranks[1:])
        if name in _ALONG_AN_AXIS:
            return not others and _is_last(kwargs.get("dim", args[_ALONG_AN_AXIS[name] :][:1]))
        if name in _REDUCTIONS:
            axes = kwargs.get("dim", () if name == "norm" else args[1:2])
            return _is_last(axes) and kwargs.get("keepdim") is True
        if name == "getitem":
            return isinstance(args[1], tuple) and [type(each) for each in args[1]] == [type(...), slice]
        if name == "size":
            return _is_last(kwargs.get("dim", args[1:]))
        if name == "shape":
            return _takes_last_size(sys._getframe())
        return (name in _ALSO_ELEMENTWISE or is_elementwise(name)) and all(each.dim() <= 1 for each in others)


def _is_last(axes: Any) -> bool:
    return [each if type(each) is int else None for each in pytree.tree_leaves(axes)] == [-1]


def _takes_last_size(frame: FrameType | None) -> bool:
    """Whether the user's code is at `.shape[-1]`."""
    while frame and frame.f_globals.get("__name__", "").startswith(__package__ or ""):
        frame = frame.f_back
    place = bytecode.running(frame) if frame else bytecode.Place()
    return (
        place[0].loads_attribute("shape")
        and place[1].is_constant
        and (place[1].argument, place[2].name) == (-1, "BINARY_SUBSCR")
    )
