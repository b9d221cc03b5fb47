"""Checks that a call has the sizes and settings that the kernels were made for.

Dynamo traces the `expect` functions, so what they read becomes the guards of its graph.
"""

import math
import os
from collections.abc import Sequence
from typing import Any

import torch

from translate.support.from_torch.fingerprints import fingerprint
from translate.support.from_torch.summaries import class_name, function_name, hooks, summary, unbound
from translate.support.shared.tracing import at_trace_time


class Unsupported(ValueError):
    """The kernels were not made for this call. In a message, `{}` stands for what the check was given first."""


def require(condition: bool) -> None:
    if not condition:
        raise Unsupported("the kernels need {}")


def mismatch(problem: str) -> Unsupported:
    return Unsupported("{}" + problem)


def is_plainly_equal(value: Any, expected: Any) -> bool:
    kind = type(expected)
    if type(value) is not kind:
        return False
    if kind is tuple or kind is list:
        return len(value) == len(expected) and all(map(is_plainly_equal, value, expected))
    return (expected is None or kind in (int, bool, str) or (kind is float and expected != 0)) and value == expected


def difference(value: Any, expected: Any) -> str:
    """Values are compared by their text, since 1 is not 1.0, 0.0 is not -0.0, and a NaN is a NaN."""
    if is_plainly_equal(value, expected):
        return ""
    found = summary(value)
    return "" if repr(found) == repr(expected) else f" is {found!r}, and the kernels were made for {expected!r}"


def expect(value: Any, expected: Any) -> None:
    if problem := difference(value, expected):
        raise mismatch(problem)


def expect_number(value: Any, kind: type) -> Any:
    """For one that the kernels take at run time."""
    if kind is float and not (type(value) is float and abs(value) < math.inf):
        raise mismatch(" has to be a finite float")
    if kind is int and not (type(value) is int and 0 <= value < 2**30):
        raise mismatch(" has to be an integer from 0 to 2**30")
    return value


@at_trace_time
def has_code(function: Any, expected: str) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and fingerprint(code) == expected


def expect_code(function: Any, expected: str) -> None:
    if not has_code(unbound(function), expected):
        raise mismatch(" is not the function that the kernels were made for")


def expect_unpatched(owner: Any, *names: str) -> None:
    """Checks that these functions are still torch's own."""
    for name in names:
        if function_name(unbound(getattr(owner, name))) != "torch." + name:
            raise mismatch(f".{name} has been replaced, and the kernels were made for torch's own")


def expect_layer(layer: Any, kind: str, /, **settings: Any) -> None:
    """Checks that a call of the layer would run its class's `forward` and nothing else, with these settings."""
    found = class_name(type(layer))
    if found != kind:
        raise mismatch(f" is of class {found}, and the kernels were made for {kind}")
    if hooks(layer):
        raise mismatch(" has hooks, which the kernels would not run")
    if type(layer).__call__ is not torch.nn.Module.__call__:
        raise mismatch(" has a `__call__` of its own, which the kernels would not run")
    forward = layer.forward
    is_own = "forward" not in layer.__dict__ or getattr(forward, "__self__", None) is layer
    if not is_own or (kind.startswith("torch.") and not function_name(unbound(forward)).startswith("torch.")):
        raise mismatch(".forward has been replaced, and the kernels were made for its class's own")
    for name, expected in settings.items():
        if problem := difference(getattr(layer, name), expected):
            raise mismatch(f".{name}{problem}")


def expect_contiguous(*tensors: torch.Tensor) -> None:
    if not all(tensor.is_contiguous() for tensor in tensors):
        raise Unsupported("every input has to be contiguous, because what the source does depends on their strides")


def expect_order(tensor: torch.Tensor, order: Sequence[int]) -> None:
    if not tensor.permute(order).is_contiguous():
        raise mismatch(f" has to lie in memory with its axes in the order {order}")


@at_trace_time
def is_in_interpreter() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


def gpu_of(tensor: Any) -> torch.device:
    if not (isinstance(tensor, torch.Tensor) and (tensor.is_cuda or is_in_interpreter())):
        raise mismatch(" has to be a tensor on a GPU")
    return tensor.device


@at_trace_time
def is_plain_tensor(kind: type) -> bool:
    """Any other subclass may give the source's ops a meaning of its own."""
    traced = torch._subclasses.FakeTensor, torch._subclasses.functional_tensor.FunctionalTensor
    return kind is torch.Tensor or kind is torch.nn.Parameter or kind in traced


def expect_tensor(tensor: Any, device: torch.device, dtype: torch.dtype, shape: Sequence[int | None]) -> Any:
    """Returns its shape. None stands for any size but zero."""
    expect_plain(tensor, device, dtype)
    return expect_shape(tensor.shape, shape)


def expect_rows(tensor: Any, device: torch.device, dtype: torch.dtype, shape: Sequence[int | None]) -> Any:
    """The same, for a tensor that may have any number of leading axes."""
    expect_plain(tensor, device, dtype)
    return expect_shape(folded_shape(tensor.shape, len(shape)), shape)


def folded_shape(shape: Sequence[int], rank: int) -> Sequence[int]:
    if len(shape) in (0, rank):
        return shape
    return [*[1] * (rank - 2), math.prod(shape[:-1]), shape[-1]]


def expect_plain(tensor: Any, device: torch.device, dtype: torch.dtype) -> None:
    if not isinstance(tensor, torch.Tensor) or tensor.device != device:
        raise mismatch(" has to be a tensor on the same GPU as the others")
    if not is_plain_tensor(type(tensor)) or tensor.layout != torch.strided or tensor.is_nested:
        raise mismatch(" has to be a plain, dense tensor")
    if tensor.dtype != dtype:
        raise mismatch(f" has to be {dtype}, and is {tensor.dtype}")


def expect_shape(shape: Sequence[int], wanted: Sequence[int | None]) -> Sequence[int]:
    if not has_shape(shape, wanted):
        if torch.compiler.is_dynamo_compiling():  # it cannot print a size that is symbolic
            raise mismatch(" has another shape than the kernels take")
        raise mismatch(f" has to be {wanted} and not empty, and is {list(shape)}")
    return shape


def has_shape(shape: Sequence[int], wanted: Sequence[int | None]) -> bool:
    if len(shape) != len(wanted):
        return False
    for size, each in zip(shape, wanted, strict=True):  # noqa: SIM110 (a generator takes twice as long)
        if size == 0 or not (each is None or size == each):
            return False
    return True
