"""Takes the calls of programs that the user's own code makes: it keeps them as cases, and simulates them."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from translate.gate import tensors
from translate.gate.case import ArrayInput, Case, Invocation, map_arrays
from translate.gate.finders.kernel import recorder
from translate.gate.toolkits import Mode
from translate.gate.toolkits.tilelang import factories
from translate.gate.toolkits.tilelang import simulator as tilelang_simulator
from translate.simulators.memory import Fault
from translate.simulators.ssa import Unreadable
from translate.workers import fake_cuda

_BYTES_KEPT = 2**25  # a larger call keeps its sizes and its small tensors
_CALLS_SAVED = 24  # of each program, by each process
_RECORDING = Mode(lenient=True, blocks=512, max_steps=300_000)


def as_case(kernel: factories.Kernel, arguments: tuple[Any, ...], is_real: bool) -> Case:
    """Only the source's explorer can run it, after making the program anew."""
    assert kernel.code
    named = kernel.named(tensors.from_any_library(arguments))
    is_small = sum(each.nbytes for each in named.values() if isinstance(each, torch.Tensor)) <= _BYTES_KEPT

    def shrunk(_: str, tensor: torch.Tensor) -> Any:
        is_kept = is_small or (tensor.nbytes <= _BYTES_KEPT and not tensor.is_floating_point())
        return tensor if is_kept else ArrayInput(tensors.dtype_name(tensor), tuple(tensor.shape), tensor.stride(), None)

    case = tensors.snapshot(
        kernel.code.co_name, kernel.code.co_firstlineno, (1, 1, 1), map_arrays(named, torch.Tensor, shrunk)
    )
    route = tuple(kernel.code.co_qualname.split(".<locals>."))
    return replace(case, is_real=is_real, program=Invocation(route, (), setting=kernel.seed(named).setting))


def simulate(kernel: factories.Kernel, arguments: tuple[Any, ...], mode: Mode) -> tuple[Any, bool]:
    """What the call returns, and whether all of its blocks ran."""
    named = kernel.named(tensors.from_any_library(arguments))
    outputs = kernel.outputs(named)
    arrays = tensors.as_arrays(named | outputs)
    run = tilelang_simulator.simulate(kernel.prim_func, arrays, mode, kernel.code.co_filename if kernel.code else "")
    return factories.returned(outputs), all(x * y * z <= mode.blocks for x, y, z in run.grids)


class Recorder:
    """Runs inside each Python process of a --run command."""

    def __init__(self, language: str, arch: str, on_gpu: bool, into: str, digests: list[str]) -> None:
        if not on_gpu:
            fake_cuda.install(arch)
        self._on_gpu, self._into, self._digests = on_gpu, Path(into), set(digests)
        self._saved: set[str] = set()
        self._counts: Counter[tuple[str, int]] = Counter()
        self._is_real = True  # every call so far ran whole, so that this one's inputs are the true ones
        factories.watch(self._on_call, searches=on_gpu)

    def _on_call(self, kernel: factories.Kernel, arguments: tuple[Any, ...]) -> Any:
        if kernel.code and not torch.cuda.is_current_stream_capturing():
            self._save(kernel, arguments)
        if self._on_gpu:
            return kernel.real(*arguments)
        was_real = self._is_real
        self._is_real = False  # and so it stays, if the simulation fails
        outline = kernel.outline(kernel.seed(kernel.named(arguments)).setting)
        is_large = max(outline.grids, default=0) > _RECORDING.blocks
        try:
            result, is_whole = simulate(kernel, arguments, replace(_RECORDING, blocks=2) if is_large else _RECORDING)
        except (Fault, Unreadable):  # the command's own checks notice what is missing
            return factories.returned(kernel.outputs(kernel.named(arguments)))
        self._is_real = was_real and is_whole
        return result

    def _save(self, kernel: factories.Kernel, arguments: tuple[Any, ...]) -> None:
        assert kernel.code
        program = recorder.digest_of(kernel.code.co_filename), kernel.code.co_firstlineno
        setting = kernel.seed(kernel.named(arguments)).setting
        key = f"{program} {setting}"
        if program[0] not in self._digests or key in self._saved or self._counts[program] >= _CALLS_SAVED:
            return
        self._saved.add(key)
        self._counts[program] += 1
        traits = {f"{kernel.code.co_qualname} {name} {value!r}" for name, value in setting.items()}
        file = self._into / program[0] / f"{program[1]}-{self._counts[program]:02}-{os.getpid()}.part"
        recorder.save(file, traits, as_case(kernel, arguments, self._is_real))
