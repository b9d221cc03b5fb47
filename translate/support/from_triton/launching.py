"""Lets host code launch a translated kernel as it did Triton's. It replaces parts of `launching`."""

import copy
import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch

from translate.support.from_triton.arguments import PLAIN_TYPES, as_argument, flat_view
from translate.support.shared.graphs import is_tracing
from translate.support.shared.launching import Launcher, device_of, on_stream
from translate.support.shared.timing import time_launch, with_copies
from translate.support.shared.tuning import THIS_THREAD, Choices, Search

# What a launch may tell Triton's compiler. None of these changes more than rounding.
LAUNCH_OPTIONS = {
    *("num_warps", "num_stages", "num_ctas", "maxnreg", "cluster_dims", "launch_pdl", "launch_cooperative_grid"),
    *("enable_fp_fusion", "enable_reflect_ftz", "sanitize_overflow", "debug", "extern_libs", "ptx_options"),
    *("waves_per_eu", "matrix_instr_nonkdim", "kpack", "schedule_hint", "ir_override", "instrumentation_mode"),
}
REJECTIONS = ("cannot build it for these arguments", "an assertion fails", "more shared memory than the GPU has")


def given_option(name: str) -> int | None:
    """An option of the current launch. A tuner's, which come with `num_ctas`, may be only the first that it tries."""
    options = getattr(THIS_THREAD, "options", {})
    return None if options.get("num_ctas") else options.get(name)


def as_asked(choices: Choices) -> Choices:
    """Puts the launch's own `num_warps` and `num_stages` first, where they are among the choices."""
    options = getattr(THIS_THREAD, "options", {})
    warps = options.get("num_warps") or 0
    stages = options.get("num_stages")
    asked = {"num_warps": warps, "threads": 32 * warps, "num_stages": stages, "stages": stages}
    return {
        name: sorted(values, key=lambda each: each != asked[name]) if asked.get(name) else values
        for name, values in choices.items()
    }


def does_not_build(error: BaseException) -> bool:
    """Whether the toolkit rejects a kernel for these constants, as it does tiles that are too large."""
    kinds = tuple(kind for search in Search.__subclasses__() for kind in search.errors if kind is not RuntimeError)
    return isinstance(error, kinds) or any(words in str(error) for words in REJECTIONS)


class Launchable:
    """Gives `kernel[grid](...)` and `kernel.warmup(...)` to whatever has Triton's `run`."""

    run: Callable[..., Any]

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(self.run, grid=grid, warmup=False)

    def warmup(self, *arguments: Any, grid: Any, **keywords: Any) -> Any:
        return self.run(*arguments, grid=grid, warmup=True, **keywords)


class BoundKernel:
    """What a launch returns: the kernel with its constants. Its figures are nominal, as Triton compiled nothing."""

    n_regs = 32
    n_spills = 0
    metadata = SimpleNamespace(shared=1024, num_warps=4)

    def __init__(self, kernel: "KernelLauncher", constants: dict[str, Any]) -> None:
        self.kernel = kernel
        self.constants = constants

    def _init_handles(self) -> None:
        """The kernel is compiled when it is first launched."""

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        return functools.partial(self.launch, grid)

    def launch(self, grid: Sequence[int], *arguments: Any, stream: Any = None) -> None:
        """It takes all of the kernel's arguments, or those that are not constants."""
        names = self.kernel.arg_names
        if len(arguments) != len(names):
            names = [name for name in names if name not in self.constants]
        self.kernel.launch(stream, grid, dict(zip(names, arguments, strict=True)) | self.constants)


class KernelLauncher(Launcher, Launchable):
    """A launch function that host code calls as `kernel[grid](...)`."""

    def __init__(
        self,
        function: Callable[..., None],
        writes: Sequence[str],
        constants: Sequence[str] = (),
        renamed: Mapping[str, str] | None = None,
        captured: Any = None,
    ) -> None:
        super().__init__(function, writes)
        self.fn = function
        self.arg_names = self.names = [(renamed or {}).get(name, name) for name in self.names]
        self.defaults = dict(zip(reversed(self.names), reversed(function.__defaults__ or ()), strict=False))
        self.keywords = {*self.names, *LAUNCH_OPTIONS}
        self.constants = constants
        self.outer_values = captured

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        """Triton's `run`, which always has `grid=`. Without that it is the `run` of any launcher."""
        if "grid" not in keywords:
            return self.start(*arguments)
        grid = keywords.pop("grid")
        is_warmup = keywords.pop("warmup", False)
        named = self.bind(arguments, keywords)
        if not is_warmup:
            self.launch(None, grid(named) if callable(grid) else grid, named)
        return BoundKernel(self, {name: named[name] for name in self.constants})

    def bind(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        """The arguments and the launch options, by name."""
        given = dict(zip(self.names, arguments, strict=False), **keywords)
        if len(given) < len(arguments) + len(keywords):
            raise TypeError(f"{self.fn.__name__}() got too many arguments, or one of them twice")
        if not self.keywords.issuperset(keywords):
            raise TypeError(f"{self.fn.__name__}() got unexpected keywords: {sorted(keywords.keys() - self.keywords)}")
        named = self.defaults | given
        if missing := [name for name in self.names if name not in named]:
            raise TypeError(f"{self.fn.__name__}() is missing arguments: {missing}")
        return named

    def launch(self, stream: Any, grid: Sequence[int], named: dict[str, Any]) -> None:
        if named.get("launch_cooperative_grid"):
            raise ValueError(f"{self.fn.__name__}: a translated kernel cannot promise that all its blocks run at once")
        arguments = [named[name] for name in self.names]
        if is_tracing():
            self(None, grid, *arguments)
            return
        if stream is None and (device := device_of(arguments)) >= 0:
            stream = torch.cuda.current_stream(device)
        elif stream is None and torch.cuda.is_available():
            stream = torch.cuda.current_stream()
        blocks = tuple(map(operator.index, grid))
        THIS_THREAD.options = {name: named.get(name) for name in ("num_warps", "num_stages", "num_ctas")}
        times = getattr(THIS_THREAD, "trial_times", None)
        if times is None:
            self(stream, blocks, *arguments)
        else:  # a tuner is trying a configuration
            times.append(0.0 if 0 in blocks else self.time(stream, blocks, arguments))

    def start(self, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        if not PLAIN_TYPES.issuperset(map(type, arguments)):
            arguments = as_argument(arguments)
        super().run(stream, grid, arguments, **(self.outer_values.read() if self.outer_values else {}))

    def trace(self, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        super().trace(grid, [as_argument(each) for each in arguments])

    def time(self, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> float:
        """A copy has to hold all that a pointer can reach."""
        arguments = as_argument(arguments)
        arrays = [flat_view(each) for each in arguments]

        def copies() -> list[Any]:
            return list(map(on_memory, arguments, with_copies(arrays, self.written(arrays))))

        def measure(current: Any) -> float:
            launch = functools.partial(self.start, current, grid)
            launch(copies())  # it may compile and tune
            return time_launch(launch, copies)

        return on_stream(stream, device_of(arrays), measure)

    @property
    def signature(self) -> inspect.Signature:
        """As the source's kernel had it."""
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        defaults = {name: self.defaults.get(name, inspect.Parameter.empty) for name in self.names}
        return inspect.Signature([inspect.Parameter(name, kind, default=each) for name, each in defaults.items()])


def on_memory(argument: Any, memory: Any) -> Any:
    """The argument, or a descriptor like it, on other memory."""
    if not hasattr(argument, "block_shape"):
        return memory
    descriptor = copy.copy(argument)
    descriptor.base = memory
    return descriptor


def launcher(writes: Sequence[str], **facts: Any) -> Callable[[Callable[..., None]], Launcher]:
    """`writes` names the arrays that the kernel changes. `renamed` gives the names by which callers know parameters."""
    return functools.partial(KernelLauncher, writes=writes, **facts)
