"""Checks that a call has the sizes and settings that the kernels were made for.

Dynamo traces the `expect` functions, so what they read becomes the guards of its graph.
"""

import ast
import linecache
import re
import sys
from typing import Any

import torch

from translate.support.from_torch.fingerprints import definition, fingerprint
from translate.support.from_torch.summaries import class_name, function_name, hooks, summary, unbound
from translate.support.shared.tracing import at_trace_time


class Unsupported(ValueError):
    """The kernels were not made for this call."""


def unsupported(reason: str) -> Unsupported:
    return Unsupported(f"{reason}. To support this call, translate the source again with it as an --example.")


def require(condition: bool) -> None:
    """Its message quotes the caller's line, with the sizes in it."""
    if condition:
        return
    frame = sys._getframe(1)
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()
    words = re.findall(r"\w+", line)
    sizes = [f"{name} = {n}" for name, n in frame.f_locals.items() if type(n) is int and name in words]
    raise unsupported(f"the kernels {line}, and here {', '.join(sizes)}")


def mismatch(problem: str) -> Unsupported:
    """The error for a check that has failed. Its message begins with the text of the check's first argument."""
    if not torch.compiler.is_dynamo_compiling():
        frame = sys._getframe(2)
        function = definition(frame.f_code)
        for statement in function.body if function else ():
            if statement.lineno == frame.f_lineno:
                return unsupported(ast.unparse(statement.value.args[0]) + problem)
    return unsupported("a setting" + problem)


def difference(value: Any, expected: Any) -> str:
    """Values are compared by their text, since 1 is not 1.0, 0.0 is not -0.0, and a NaN is a NaN."""
    kind = type(expected)
    is_exact = expected is None or kind in (bool, int, str) or (kind is float and expected != 0)
    if is_exact and type(value) is kind and value == expected:
        return ""
    found = summary(value)
    return "" if repr(found) == repr(expected) else f" is {found!r}, and the kernels were made for {expected!r}"


def expect(value: Any, expected: Any) -> None:
    if problem := difference(value, expected):
        raise mismatch(problem)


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


class StridedInput(ValueError):
    pass


def expect_contiguous(*tensors: torch.Tensor) -> None:
    if not all(tensor.is_contiguous() for tensor in tensors):
        raise StridedInput("every input has to be contiguous, because what the source does depends on their strides")
