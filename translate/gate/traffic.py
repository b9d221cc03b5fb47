"""Counts the memory traffic of a model's submodules in eager torch, and how much of it fusing could save."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from translate.core.failure import Failure, describe, line_in
from translate.workers import calls, fake_cuda, loading, sandbox
from translate.workers.examples import evaluate

PRELOAD = ("torch._dynamo",)
Sizes = dict[int, int]  # the bytes of tensors, by their storage


def _sizes(value: Any) -> Sizes:
    tensors = (each for each in pytree.tree_leaves(value) if isinstance(each, torch.Tensor))
    return {each.untyped_storage()._cdata: min(each.nbytes, each.untyped_storage().nbytes()) for each in tensors}


@dataclass
class _Call:
    """A fused module still reads what it is given, writes what it returns, and stores a product's operands."""

    ops: int = 0
    moved: int = 0
    given: Sizes = field(default_factory=dict)
    made: Sizes = field(default_factory=dict)
    operands: set[int] = field(default_factory=set)

    def least(self, result: Any) -> int:
        returned = _sizes(result).keys() & self.made.keys()
        stored = sum(2 * self.made[each] for each in self.operands & self.made.keys() - returned)
        return sum(self.given.values()) + sum(self.made[each] for each in returned) + stored


class _Counter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.running: list[_Call] = []
        self._alive: list[Any] = []  # so that no storage's address is used twice

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        read, written = _sizes((args, kwargs)), _sizes(result)
        if func.is_view or not written or "empty" in func.__name__ or "_unsafe_view" in func.__name__:
            return result
        self._alive.append((args, result))
        if func.overloadpacket in (torch.ops.aten.embedding, torch.ops.aten.index):  # they read only what they give
            read = {storage: min(size, sum(written.values())) for storage, size in read.items()}
        for call in self.running:
            call.ops += 1
            call.moved += sum(read.values()) + sum(written.values())
            call.given |= {storage: size for storage, size in read.items() if storage not in call.made}
            call.made |= written
            if func.overloadpacket in flop_registry or "attention" in func.__name__:
                call.operands.update(read)
        return result


def traffic_by_class(file: Path, examples: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each class of module that the examples call, with the sums over its calls."""
    fake_cuda.install("sm_90")
    rows: dict[type, dict[str, Any]] = {}
    counter, call = _Counter(), torch.nn.Module._call_impl

    def counted(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        counter.running.append(own := _Call())
        result = call(module, *args, **kwargs)
        counter.running.pop()
        kind = type(module)
        blank = {"class": f"{kind.__module__}:{kind.__name__}", "calls": 0, "ops": 0, "bytes": 0, "saved_bytes": 0}
        row = rows.setdefault(kind, blank | ({"class": kind.__name__} if kind.__module__ == loaded.__name__ else {}))
        for name, count in zip(list(blank)[1:], (1, own.ops, own.moved, own.moved - own.least(result)), strict=True):
            row[name] += max(count, 0)
        return result

    def run() -> None:
        with contextlib.ExitStack() as modes:
            for each in (calls.on_cpu(), calls.quick_recurrence(), FakeTensorMode(allow_non_fake_inputs=True), counter):
                modes.enter_context(each)
            modes.enter_context(calls.patched(torch.nn.Module, "_call_impl", counted))
            for expression in examples or [calls.default_example(loaded, "Model")]:
                evaluate(loaded, expression, [])

    try:
        loaded = loading.load(loading.Subject("torch", file, file, ()), True, 0)
        sandbox.with_users_rights(run) if examples else run()
    except (Exception, SystemExit) as error:
        raise Failure("G205", f"the example fails: {describe(error)[:600]}", line_in(error, file)) from None
    return list(rows.values())
