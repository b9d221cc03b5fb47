"""What makes a launch function a kernel's public name: devices, streams and graphs."""

import copy
import functools
import inspect
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from translate.support.shared.graphs import add_to_graph, is_tracing, register
from translate.support.shared.timing import tensors_in, time_launch, with_copies

LOCKS: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def stream_handle(stream: Any) -> int:
    """0 is the default stream."""
    if hasattr(stream, "cuda_stream"):
        return stream.cuda_stream
    if type(stream) is torch.Stream:
        stream = torch.cuda.Stream(stream_id=stream.stream_id, device_index=stream.device_index, device_type=1)
        return stream.cuda_stream
    return 0 if stream in (None, 1) else int(stream)


def current_handle(device: int) -> int:
    return stream_handle(torch.cuda.current_stream(device))


def on_stream(stream: Any, device: int, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Calls `function(stream, ...)`, with that device and stream current. The device -1 is the CPU."""
    if device < 0 and not torch.cuda.is_available():  # under Triton's interpreter
        return function(stream, *arguments, **keywords)
    handle = stream_handle(stream)
    current_device = torch.cuda.current_device()
    if device in (-1, current_device) and handle == current_handle(current_device):  # a switch costs a launch's time
        current = stream if isinstance(stream, torch.cuda.Stream) else torch.cuda.current_stream(current_device)
        return function(current, *arguments, **keywords)
    with torch.cuda.device(device):
        stream = torch.cuda.ExternalStream(handle) if handle else torch.cuda.default_stream()
        with torch.cuda.stream(stream):
            return function(stream, *arguments, **keywords)


def device_of(arguments: Sequence[Any]) -> int:
    if arguments and isinstance(arguments[0], torch.Tensor):
        return arguments[0].get_device()
    return next((tensor.get_device() for tensor in tensors_in(arguments)), -1)


def likeness(grid: Sequence[int], arguments: Sequence[Any]) -> tuple[Any, ...] | None:
    """All that a launch depends on, but for the addresses. None if it has more than arrays and numbers."""
    key: list[Any] = [tuple(grid)]
    for each in arguments:
        if type(each) is int:
            key.append(each)
        elif isinstance(each, torch.Tensor):
            key += each.shape, each.stride(), each.dtype, each.data_ptr() % 16, each.get_device()
        elif type(each) in (float, bool, type(None)):
            key.append(repr(each))  # 1 is not 1.0, and 0.0 is not -0.0
        else:
            return None
    return tuple(key)


def lock_of(function: Callable[..., None]) -> Any:
    """A kernel's tuner keeps the arguments of its call, so threads have to take turns at its launch function."""
    return LOCKS.get(function) or LOCKS.setdefault(function, threading.RLock())


def took_shortcut(function: Callable[..., None], stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> bool:
    """This toolkit's launches are quick as they are."""
    return False


class Launcher:
    """Wraps a function that launches a kernel. It is called as `kernel(stream, grid, *arguments)`."""

    def __init__(self, function: Callable[..., None], writes: Sequence[str]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.names = inspect.getfullargspec(function).args[2:]
        self.writes = writes
        self.name_in_graphs = register(self)
        self._pyfunc = self  # the kernel that a copy with other hints was made from

    def __call__(self, stream: Any, grid: Sequence[int], /, *arguments: Any, **keywords: Any) -> None:
        if keywords:
            arguments = inspect.signature(self.function).bind_partial(stream, grid, *arguments, **keywords).args[2:]
        if is_tracing():
            self.trace(grid, arguments)
        else:
            self.run(stream, grid, arguments)

    def run(self, stream: Any, grid: Sequence[int], arguments: Sequence[Any], /, **captured: Any) -> None:
        if 0 not in grid and (captured or not took_shortcut(self.function, stream, grid, arguments)):
            with lock_of(self.function):
                on_stream(stream, device_of(arguments), self.function, tuple(grid), *arguments, **captured)

    def trace(self, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        """A graph runs its launches in order, on the stream that is current then."""
        add_to_graph(self.name_in_graphs, grid, arguments, self.written(arguments))

    def written(self, arguments: Sequence[Any]) -> list[Any]:
        return [arguments[self.names.index(name)] for name in self.writes]

    def time(self, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> float:
        """The microseconds that one launch takes, on copies of what it writes."""
        copies = functools.partial(with_copies, arguments, self.written(arguments))

        def measure(current: Any) -> float:
            launch = functools.partial(self.run, current, grid)
            launch(copies())  # it may compile and tune
            return time_launch(launch, copies)

        return on_stream(stream, device_of(arguments), measure)

    def replace_hints(self, **hints: Any) -> "Launcher":
        """Hints have no effect, since the kernel tunes itself."""
        return copy.copy(self)


def launcher(writes: Sequence[str]) -> Callable[[Callable[..., None]], Launcher]:
    """`writes` names the arrays that the kernel changes."""
    return functools.partial(Launcher, writes=writes)
