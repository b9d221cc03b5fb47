"""Functions that take their tensors themselves."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from translate.support.from_tilelang.builds import Builds, specialized, traceable
from translate.support.from_tilelang.profiler import Profiler
from translate.support.from_tilelang.samples import KernelParam, samples_for
from translate.support.from_tilelang.snapshots import Snapshot
from translate.support.shared.foreign import as_tensor
from translate.support.shared.graphs import is_tracing
from translate.support.shared.timing import with_copies


def eager(function: Any = None, run_time: Any = None, **options: Any) -> Any:
    """For a function that takes its tensors itself. `run_time` has its scalars, and its tensors' dynamic axes."""
    if function is None:
        return functools.partial(eager, run_time=run_time)
    builds = Builds(function)
    run_time = run_time or {}

    def built_for(name: str, value: Any) -> Any:
        if name not in run_time:
            return value.shape if isinstance(value, torch.Tensor) else value
        axes = run_time[name]
        if not axes or value is None:
            return None
        return tuple(size for axis, size in enumerate(value.shape) if axis not in axes)

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        args = tuple(arg if type(arg) is torch.Tensor else as_tensor(arg) for arg in args)
        kwargs = {name: as_tensor(value) for name, value in kwargs.items()}
        key = tuple(built_for(name, value) for name, value in builds.named(args, kwargs).items())
        if is_tracing():
            key = specialized(key)
            args, kwargs = with_constants(args, kwargs)
        return builds.get(key, lambda: Snapshot().function(function))(*args, **kwargs)

    def with_constants(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        bound = inspect.signature(function).bind(*args, **kwargs)
        for name in bound.arguments.keys() - run_time.keys():
            bound.arguments[name] = specialized(bound.arguments[name])
        return bound.args, bound.kwargs

    call = traceable(run, is_factory=False)
    call.run_time = run_time
    call.compile = functools.partial(Compiled, call)
    return call


class Compiled:
    """An eager function whose other arguments are settled, so that it takes its tensors and scalars alone."""

    def __init__(self, function: Any, *args: Any, **kwargs: Any) -> None:
        signature = inspect.signature(function)
        known = {name: value for name, value in kwargs.items() if name in signature.parameters}
        given = signature.bind_partial(*args, **known).arguments
        passed = [name for name, value in given.items() if torch.is_tensor(value) or name in function.run_time]
        self.function: Callable[..., Any] = Snapshot().function(inspect.unwrap(function))
        self.settled = {name: value for name, value in given.items() if name not in passed}
        self.names = [name for name in signature.parameters if name not in self.settled]
        self.last = [given[name] for name in passed]  # the arguments of the last call
        self.call = traceable(self.run, is_factory=False)

    def __call__(self, *args: Any) -> Any:
        return self.call(*args)

    def run(self, *given: Any) -> Any:
        args = [as_tensor(arg) for arg in given]
        if not is_tracing():
            self.last = args
        return self.function(**dict(zip(self.names, args, strict=False)), **self.settled)

    def parameters(self) -> list[KernelParam]:
        return [KernelParam(t.shape, t.dtype) if torch.is_tensor(t) else KernelParam((), type(t)) for t in self.last]

    def sample_inputs(self, supply_type: Any = None) -> list[Any]:
        """Made-up floats, and copies of the caller's other values, which may be indices."""
        made = samples_for(self.parameters(), supply_type)
        pairs = zip(made, with_copies(self.last, self.last), strict=True)
        return [new if torch.is_tensor(old) and old.is_floating_point() else old for new, old in pairs]

    def get_profiler(self, *args: Any, **options: Any) -> Profiler:
        if not self.last:
            raise RuntimeError("call it once first: its profiler takes the tensors of the last call")
        return Profiler(self, lambda: self.last)

    def get_kernel_source(self, *args: Any, **options: Any) -> str:
        return "".join(inspect.findsource(self.function.__code__)[0])
