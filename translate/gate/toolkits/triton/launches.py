"""Stands in for Triton's driver and timer, so that `kernel[grid](...)` and `triton.autotune` run as they are."""

import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
import triton
from triton.runtime.autotuner import Autotuner

from translate.core.resources import rules
from translate.gate import tensors
from translate.gate.toolkits import Mode, Run, execute
from translate.gate.toolkits.launches import Built, Launch, Toolkits, tensors_in
from translate.gate.toolkits.triton.compiler import Compiled, StandIn, lines_above
from translate.gate.toolkits.triton.target import flatten
from translate.simulators.machine import Grid
from translate.simulators.memory import Memory

_HINTS = {"num_warps": 4, "num_stages": 3, "num_ctas": 1}


def install(toolkits: Toolkits) -> None:
    addressed = _watch_addresses()

    def run(compiled: Compiled, grid: Grid, args: tuple[Any, ...]) -> None:
        function = compiled.source.fn
        named = dict(zip(function.arg_names, args, strict=True))

        def ops() -> list[str]:
            return [op.name for op in stand_in.program_of(compiled).entry.walk()]

        def simulate(mode: Mode) -> Run:
            held = tensors_in(named)
            if "tt.int_to_ptr" in ops():
                held |= {f"the tensor at {key:#x}": each for key, each in list(addressed.items())}
            arrays = {name: tensors.as_array(each) for name, each in held.items()}
            program = stand_in.program_of(compiled)
            bound = program.bind(list(flatten(compiled.signature, args)))
            return execute(program, Memory(arrays, virtual=False), tensors.as_grid(grid), bound, mode)

        place = function.fn.__name__, function.fn.__code__.co_filename, lines_above(function) + 1
        hints = {name: compiled.options.get(name) or default for name, default in _HINTS.items()}
        built = Built(compiled.cubin, compiled.stages, compiled.shared)
        toolkits.launched(Launch("triton", *place, named, hints, ops, simulate, lambda: built, compiled.stream))

    stand_in = StandIn("", toolkits.arch, run, lambda: toolkits.builds)
    triton.compiler.compile = triton.compile
    card = rules("architectures")[toolkits.arch]
    properties = {"multiprocessor_count": card["processors"], "max_shared_mem": card["shared"]}
    properties |= {"max_num_regs": 2**16, "warpSize": 32}
    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device=0: torch.cuda.current_stream().cuda_stream,
        get_current_target=stand_in.target,
        get_active_torch_device=lambda: torch.device("cpu"),
        get_device_interface=lambda: torch.cuda,
        get_benchmarker=lambda: _bench,
        utils=SimpleNamespace(get_device_properties=lambda device: properties),
    )
    triton.runtime.driver.set_active(driver)
    triton.testing.do_bench = triton.testing.do_bench_cudagraph = _bench
    _steer_searches(toolkits)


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
    prune, bench = Autotuner.prune_configs, Autotuner._bench

    def pruned(tuner: Any, kwargs: Any) -> list[Any]:
        configs = list(prune(tuner, kwargs))
        first = toolkits.search(len(configs))
        tuner.has_winner = tuner.cache_results = False
        return configs[first:] + configs[:first]

    def benched(tuner: Any, *args: Any, **kwargs: Any) -> list[float]:
        times = [2.0] * 3 if tuner.has_winner else bench(tuner, *args, **kwargs)
        tuner.has_winner |= times[0] == 1.0  # what `_bench` gives; a configuration that fails gets infinity
        return times

    Autotuner.prune_configs, Autotuner._bench = pruned, benched
