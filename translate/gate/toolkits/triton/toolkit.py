"""Stands in for Triton's driver and timer, so that `kernel[grid](...)` and `triton.autotune` run as they are."""

import gc
import itertools
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import torch
import triton
from triton.runtime.autotuner import Autotuner

from translate.core.failure import Failure, describe
from translate.core.resources import rules
from translate.gate import tensors
from translate.gate.toolkits import Mode, Run, execute, warp_size
from translate.gate.toolkits.launches import Built, Launch, Toolkit, Toolkits, tensors_in
from translate.gate.toolkits.triton.compiler import Compiled, StandIn, lines_above, parsed_functions
from translate.simulators.machine import Grid
from translate.simulators.memory import Memory
from translate.simulators.triton import Descriptor

_HINTS = {"num_warps": 4, "num_stages": 3, "num_ctas": 1}


class TritonToolkit(Toolkit):
    installed: Toolkits | None = None  # those of this process, once Triton is among them

    def __init__(self, toolkits: Toolkits) -> None:
        self._toolkits = TritonToolkit.installed = toolkits
        file = toolkits.emitted or toolkits.source
        self._addressed = {} if file else _watch_addresses()
        self._stand_in = StandIn(file, toolkits.arch, self._launch, lambda: toolkits.builds, bool(toolkits.source))
        _replace_driver(toolkits, self._stand_in.target)
        triton.testing.do_bench = triton.testing.do_bench_cudagraph = _bench
        _steer_searches(toolkits)

    @staticmethod
    def rejection(error: Any, file: str) -> Failure | None:
        """The innermost cause, at the innermost line of the file."""
        if not isinstance(error, triton.CompilationError):
            return None
        jitted = parsed_functions() or [each for each in gc.get_objects() if issubclass(type(each), triton.JITFunction)]
        by_text = {each.src: each for each in jitted if each.fn.__code__.co_filename == file}
        line, message = 0, ""
        while error is not None:
            function = by_text.get(getattr(error, "src", None))
            if function and hasattr(error.node, "lineno"):
                line = lines_above(function) + error.node.lineno
            text = error.error_message if isinstance(error, triton.CompilationError) else describe(error)
            message, error = text or message, error.__cause__
        return Failure("rejected", re.sub(r"\s+", " ", message or "a compile-time assertion fails"), line)

    def _launch(self, compiled: Compiled, grid: Grid, args: tuple[Any, ...]) -> None:
        function, blocks = compiled.source.fn, tensors.as_grid(grid)
        if 0 in blocks:  # which only loads the kernel
            return
        named = dict(zip(function.arg_names, args, strict=True))

        def ops() -> list[str]:
            return [op.name for op in self._stand_in.front_end_of(compiled).program.entry.walk()]

        def simulate(mode: Mode) -> Run:
            front_end = self._stand_in.front_end_of(compiled)
            memory = self._memory(named, takes_addresses=bool(self._addressed) and "tt.int_to_ptr" in ops())
            bound = front_end.program.bind(list(flatten(compiled.signature, args)))
            run = execute(front_end.program, memory, blocks, bound, mode)
            run.has_fallback = any(str(kind).startswith("tensordesc") for kind in compiled.signature)
            run.goals |= front_end.goals
            run.trace.reached |= front_end.reached
            return run

        self._toolkits.launched(
            Launch(
                language="triton",
                name=function.fn.__name__,
                file=function.fn.__code__.co_filename,
                line=lines_above(function) + 1,
                arguments=named,
                settings={name: compiled.options.get(name) or default for name, default in _HINTS.items()},
                ops=ops,
                simulate=simulate,
                build=lambda: Built(compiled.cubin, lambda: compiled.stages, compiled.shared),
                stream=compiled.stream,
                grid=blocks,
            )
        )

    def _memory(self, arguments: dict[str, Any], takes_addresses: bool) -> Memory:
        """All that a launch may reach."""
        given, held = self._toolkits.given, tensors_in(arguments)
        if takes_addresses:
            held |= {f"the tensor at {key:#x}": each for key, each in list(self._addressed.items())}
        if given:
            known = {array.ctypes.data for array in given.values()}
            held = {f"the launcher's {name}": each for name, each in held.items() if each.data_ptr() not in known}
        return Memory({**given, **{name: tensors.as_array(each) for name, each in held.items()}}, virtual=False)


TOOLKIT = TritonToolkit


def flatten(kinds: Sequence[Any], values: Sequence[Any]) -> Iterator[Any]:
    """The arguments as the TTIR takes them."""
    for kind, value in zip(kinds, values, strict=True):
        if isinstance(kind, tuple):
            yield from flatten(kind, value)
        elif kind.startswith("tensordesc"):
            rounds = getattr(value, "round_f32_to_tf32", False)
            source = Descriptor(value.base.data_ptr(), value.shape, value.strides, value.padding == "nan", rounds)
            yield from itertools.chain([source], value.shape, value.strides)
        elif kind != "constexpr":
            yield value.data_ptr() if kind.startswith("*") else value


def _replace_driver(toolkits: Toolkits, target: Callable[[], Any]) -> None:
    card = rules("architectures")[toolkits.arch]
    properties = {"multiprocessor_count": card["processors"], "max_shared_mem": card["shared"]}
    properties |= {"max_num_regs": 2**16, "warpSize": warp_size(toolkits.arch)}
    driver = SimpleNamespace(
        get_current_device=lambda: int(toolkits.builds),  # each device has its own compiled kernels
        get_current_stream=lambda device=0: torch.cuda.current_stream().cuda_stream,
        get_current_target=target,
        get_active_torch_device=lambda: torch.device("cpu"),
        get_device_interface=lambda: torch.cuda,
        get_benchmarker=lambda: _bench,
        utils=SimpleNamespace(get_device_properties=lambda device: properties),
    )
    triton.runtime.driver.set_active(driver)


def _watch_addresses() -> "weakref.WeakValueDictionary[int, torch.Tensor]":
    """The tensors whose address was asked for. A kernel may reach them through a table."""
    by_address = weakref.WeakValueDictionary[int, torch.Tensor]()
    address_of = torch.Tensor.data_ptr

    def data_ptr(tensor: torch.Tensor) -> int:
        address = address_of(tensor)
        by_address.setdefault(address, tensor)
        return address

    torch.Tensor.data_ptr = data_ptr
    return by_address


def _bench(call: Callable[[], Any], *args: Any, quantiles: Any = None, **options: Any) -> Any:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    try:
        call()
    finally:
        end.record()
    return [1.0] * len(quantiles) if quantiles else 1.0


def _steer_searches(toolkits: Toolkits) -> None:
    """Configurations run from the picked one on, until one works. The rest lose without being compiled."""
    prune, bench, run = Autotuner.prune_configs, Autotuner._bench, Autotuner.run

    def run_tuned(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        kept = tuner.cache
        tuner.cache = {} if toolkits.forgets_choices else kept
        try:
            return run(tuner, *args, **kwargs)
        finally:
            tuner.cache = kept

    def pruned(tuner: Any, kwargs: Any) -> list[Any]:
        configs = list(prune(tuner, kwargs))
        first = toolkits.search(len(configs))
        tuner.has_winner = tuner.cache_results = False
        return configs[first:] + configs[:first]

    def benched(tuner: Any, *args: Any, **kwargs: Any) -> list[float]:
        times = [2.0] * 3 if tuner.has_winner else bench(tuner, *args, **kwargs)
        tuner.has_winner |= times[0] == 1.0  # what `_bench` gives; a configuration that fails gets infinity
        return times

    Autotuner.prune_configs, Autotuner._bench, Autotuner.run = pruned, benched, run_tuned
