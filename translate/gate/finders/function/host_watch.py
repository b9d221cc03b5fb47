"""Watches what host code does apart from launching: what it allocates, computes and patches."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from translate.gate.finders.function import draws
from translate.gate.finders.function.records import INTEGER_POISON
from translate.gate.observation import CallLog
from translate.workers.calls import patched


class Poison(NamedTuple):
    """What new memory is filled with."""

    floating: float
    integer: int


# An element that holds the first in one run and the second in another was never written.
POISONS = (Poison(float("nan"), INTEGER_POISON), Poison(777.0, 37))
_EMPTY = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_FILLED = {form.format(name) for name in ("zeros", "ones", "full") for form in ("{}", "new_{}", "{}_like")}
_MOVING = {"clone", "copy_", "_to_copy", "cat", "stack", "constant_pad_nd", "repeat", "_unsafe_view", "fill_", "zero_"}
_MOVING |= {"lift_fresh", "lift_fresh_copy", "scalar_tensor", "arange", "random_", "randint", "resize_", "set_"}
_LEAVING = {"numpy", "tolist", "__array__", "__dlpack__"}
LIBRARIES = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[3]), "<frozen", "<string>")
_GUARDED = ("time", "statistics", "torch.cuda.streams", "torch.testing", "triton.testing", "translate.")


class HostWatch(TorchDispatchMode):
    only_observes = True  # or else a translation of torch would refuse to run under it

    def __init__(self, log: CallLog, file: str, poison: int | None) -> None:
        super().__init__()
        self.log, self._file, self._poison = log, file, poison
        self.storages_read: set[int] = set()
        self._seeds = draws.Seeds()
        self._started_at: int | None = None  # the line that started its thread

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if self._seeds.is_drawn_by(name, args):
            return self._seeds.draw(args[0])
        result = func(*args, **kwargs or {})
        if func.is_view:
            return result
        if isinstance(result, torch.Tensor) and not func._schema.is_mutable:
            self.log.allocations += 1
            self.log.allocated_bytes += result.numel() * result.itemsize
        if name in _EMPTY and self._poison is not None and not result.is_meta:
            _fill(result, POISONS[self._poison])
        if name in _EMPTY:
            return result
        given = [each for each in pytree.tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        if name not in _FILLED:
            read = given[1:] if name in ("copy_", "fill_", "zero_") else given  # these only write their first
            self.storages_read |= {storage_of(each) for each in read}
        self.note(name, [*given, result])
        return result

    def note(self, name: str, values: list[Any]) -> None:
        if name in _FILLED or name in _MOVING:
            ops = self.log.moved
        elif any(isinstance(each, torch.Tensor) and each.is_floating_point() for each in values):
            ops = self.log.computed
        else:
            ops = self.log.counted
        if name not in ops and (line := self._line()) is not None:
            ops[name] = line

    def _line(self) -> int | None:
        """Where the file asked for it; 0 if another file of the user's did, and None if autograd did."""
        frame: FrameType | None = sys._getframe()
        line = self._started_at
        while frame and frame.f_code.co_name != "_engine_run_backward":
            if frame.f_code.co_filename == self._file:
                return frame.f_lineno
            if not frame.f_code.co_filename.startswith(LIBRARIES):
                line = 0
            frame = frame.f_back
        return line

    @contextlib.contextmanager
    def everywhere(self) -> Iterator[None]:
        """Also in the threads that the code starts, and where values leave torch."""
        start, watch = threading.Thread.start, self

        class Leaving(TorchFunctionMode):
            only_observes = True

            def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
                if getattr(func, "__name__", "") in _LEAVING:
                    watch.note(func.__name__, [args[0]])
                return func(*args, **kwargs or {})

        def watched(thread: threading.Thread) -> None:
            line, work = self._line(), thread.run

            def run() -> None:
                # A library's function may be the thread's whole work, so no frame of the user's need be there.
                inner = HostWatch(self.log, self._file, self._poison)
                inner._started_at = line
                with inner, Leaving():
                    work()

            thread.run = run  # type: ignore[method-assign]
            start(thread)

        with patched(threading.Thread, "start", watched), self, Leaving():
            yield


def _fill(tensor: torch.Tensor, poison: Poison) -> None:
    if not tensor.is_floating_point():
        tensor.fill_(poison.integer)
    elif tensor.itemsize == 1:
        tensor.fill_(min(poison.floating, 224.0))  # within every float8's range; NaN stays NaN
    else:
        tensor.fill_(poison.floating)


def storage_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


class Seal:
    """Remembers the timers, torch's comparisons and the gate's own functions."""

    def __init__(self) -> None:
        modules = [
            each for name, each in list(sys.modules.items()) if name in _GUARDED or name.startswith("translate.")
        ]
        classes = {each for module in modules for each in vars(module).values() if type(each) is type}
        owners: list[ModuleType | type] = [
            *modules,
            *(each for each in classes if each.__module__.startswith(_GUARDED)),
        ]
        self._known = [(owner, name, each) for owner in owners for name, each in vars(owner).items() if callable(each)]
        self._known += [(torch.cuda, name, getattr(torch.cuda, name)) for name in ("Event", "synchronize")]
        self._known += [
            (torch.cuda.Event, name, each) for name, each in vars(torch.cuda.Event).items() if callable(each)
        ]
        self._known += [(torch, name, getattr(torch, name)) for name in ("allclose", "isclose", "equal")]

    def broken(self) -> str:
        changed = (f"{owner.__name__}.{name}" for owner, name, old in self._known if vars(owner).get(name) is not old)
        return next(changed, "")
