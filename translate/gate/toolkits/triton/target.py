"""Runs emitted Triton kernels, always through their launchers: for real, or by simulating their TTIR."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import triton

from translate.core.failure import Failure, describe
from translate.gate import tensors
from translate.gate.case import named_arrays
from translate.gate.toolkits import Mode, Run, as_variant, execute, moving_options, stages, unplanned
from translate.gate.toolkits.launchers import LauncherRunner
from translate.gate.toolkits.triton.compiler import Compiled, StandIn, lines_above
from translate.simulators.machine import Grid
from translate.simulators.memory import Fault, Memory
from translate.simulators.triton import Descriptor
from translate.workers import fake_cuda


class TritonRunner(LauncherRunner):
    def __init__(self, file: str, arch: str, on_gpu: bool) -> None:
        super().__init__()
        self._file = file
        self._stand_in = None if on_gpu else StandIn(file, arch, self._run)
        self._functions: list[Any] = []  # in the order in which they were made
        self._job: tuple[dict[str, Any], Grid, Mode] | None = None
        self._runs: list[Run] = []
        self._built: list[bytes] = []
        make = triton.JITFunction.__init__

        def remember(function: Any, *args: Any, **kwargs: Any) -> None:
            make(function, *args, **kwargs)
            if function.fn.__code__.co_filename == file:
                self._functions.append(function)

        triton.JITFunction.__init__ = remember

    def functions(self, name: str) -> list[Any]:
        return [function for function in self._functions if function.fn.__name__ == name]

    def function_in(self, launcher: Any) -> Any:
        return launcher.fn

    def launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        try:
            self._real_call(kernel, stream, grid, *map(self.native, arguments))
        except triton.CompilationError as error:
            raise rejection(error, self._functions) from None

    def simulate(self, kernel: Any, grid: Grid, arguments: dict[str, Any], mode: Mode) -> Run:
        os.environ["DISABLE_AUTOTUNE"] = "0" if mode.tunes else "1"
        assert self._stand_in
        moves_blocks = moving_options(kernel, grid, mode, {"num_stages"})
        if mode.falls_back:
            kernel, mode = as_variant(kernel, mode, moves_blocks)
        self._job = dict(named_arrays(arguments, np.ndarray)), grid, mode
        self._runs = []
        try:
            with self._stand_in.offering_tma(not mode.falls_back):
                self._call(kernel, grid, arguments)
        finally:
            self._job = None
        if len(self._runs) != 1:
            raise Fault(f"the launcher ran the kernel {len(self._runs)} times")
        return replace(self._runs[0], has_variant=bool(moves_blocks))

    def build(self, kernel: Any, arguments: dict[str, Any]) -> bytes:
        assert self._stand_in
        os.environ["DISABLE_AUTOTUNE"] = "1"
        with self._stand_in.building():
            self._call(unplanned(kernel), (1, 1, 1), arguments)
        return self._built.pop()

    def _call(self, kernel: Any, grid: Grid, arguments: dict[str, Any]) -> None:
        as_tensors = tensors.as_tensors(arguments)
        try:
            self.launch(kernel, torch.cuda.current_stream(), grid, list(as_tensors.values()))
        except (
            RuntimeError,
            TypeError,
            ValueError,
            LookupError,
            AttributeError,
            AssertionError,
            triton.TritonError,
        ) as error:
            raise Failure("rejected", describe(error)) from error

    def _run(self, compiled: Compiled, grid: Grid, args: tuple[Any, ...]) -> None:
        if compiled.program is None:
            self._built.append(stages.keep(compiled.source.fn.fn.__name__, lambda: compiled.stages, compiled.cubin))
        if compiled.program is None or self._job is None:
            return
        arrays, asked, mode = self._job
        known = {array.ctypes.data for array in arrays.values()}
        scratch = [arg for arg in args if isinstance(arg, torch.Tensor) and arg.data_ptr() not in known]
        memory = Memory(
            arrays | {f"launcher's {n}": tensors.as_array(tensor) for n, tensor in enumerate(scratch)}, virtual=False
        )
        bound = compiled.program.bind(list(flatten(compiled.signature, args)))
        if fake_cuda.is_timing():
            # One timed run is enough to show whether tuning touches the caller's arrays.
            if mode.tunes:
                execute(compiled.program, memory, grid, bound, replace(mode, lenient=True))
                self._job = arrays, asked, replace(mode, tunes=False)
            return
        parts = max(grid[2], 1) if asked[2] == 1 else 1  # the launcher may split each block along a free last axis
        run = execute(compiled.program, memory, grid, bound, mode, parts)
        run.has_fallback = any(str(kind).startswith("tensordesc") for kind in compiled.signature)
        run.goals |= compiled.goals
        run.trace.reached |= compiled.reached
        self._runs.append(run)


def rejection(error: Any, functions: Iterable[Any]) -> Failure:
    """The innermost cause, at the innermost line of these jitted functions."""
    line, message = 0, ""
    while error is not None:
        function = next((f for f in functions if f.src == getattr(error, "src", None)), None)
        if function and hasattr(error.node, "lineno"):
            line = lines_above(function) + error.node.lineno
        text = error.error_message if isinstance(error, triton.CompilationError) else describe(error)
        message, error = text or message, error.__cause__
    return Failure("rejected", re.sub(r"\s+", " ", message or "a compile-time assertion fails"), line)


def flatten(kinds: Sequence[Any], values: Sequence[Any]) -> Iterator[Any]:
    """The arguments as the TTIR takes them."""
    for kind, value in zip(kinds, values, strict=True):
        if isinstance(kind, tuple):
            yield from flatten(kind, value)
        elif kind.startswith("tensordesc"):
            source = Descriptor(value.base.data_ptr(), value.shape, value.strides, value.padding == "nan")
            yield from itertools.chain([source], value.shape, value.strides)
        elif kind != "constexpr":
            yield value.data_ptr() if isinstance(value, torch.Tensor) else value
