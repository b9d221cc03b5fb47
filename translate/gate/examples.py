"""Evaluates the user's --example expressions inside a loaded module."""

import zlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
import torch

from translate.core.failure import Failure, describe, line_in
from translate.gate import tensors
from translate.gate.case import Array
from translate.simulators.memory import Fault
from translate.simulators.ssa import Unreadable
from translate.workers import examples, sandbox


def evaluate(module: ModuleType, expression: str) -> dict[str, Array]:
    """Every tensor and number in the result, and what became of the tensors that were made for it."""
    return sandbox.with_users_rights(lambda: _evaluate(module, expression))


def _evaluate(module: ModuleType, expression: str) -> dict[str, Array]:
    made: list[torch.Tensor] = []
    torch.manual_seed(zlib.crc32(expression.encode()))
    # torch.empty then gives NaN, so that an output that nothing writes is alike on both sides and unlike any result.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        result = examples.evaluate(module, expression, made)
        torch.cuda.synchronize()
    except (Failure, Fault, Unreadable):
        raise
    except (Exception, SystemExit) as error:
        raise Failure("example", describe(error), line_in(error, module.__file__)) from None
    finally:
        torch._C._set_deterministic_algorithms(False)
    return dict(_leaves("the result", result)) | dict(_leaves("input", made))


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, torch.Tensor):
        yield name, tensors.copy_of(torch.view_as_real(value) if value.is_complex() else value)
    elif isinstance(value, int | float):
        yield name, np.asarray(value, np.float32 if isinstance(value, float) else None)
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{name}[{key!r}]", item)
