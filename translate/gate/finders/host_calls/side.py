"""A file's host code in a worker, where kernels do nothing: the source's, or the translation's."""

import os
import signal
import sys
import traceback
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from translate.core.failure import describe, line_in
from translate.gate import tensors
from translate.gate.case import Array
from translate.gate.finders.factory.meta_tensors import skip_torch_compiler
from translate.gate.finders.host_calls import making, snapshots
from translate.gate.finders.host_calls.calls import HostCall, HostRun
from translate.gate.finders.host_calls.repairs import Stop
from translate.gate.finders.own_code import time_is_up
from translate.gate.toolkits import runner_for
from translate.gate.toolkits.triton import idle
from translate.gate.toolkits.triton.toolkit import TritonToolkit
from translate.source.emitted import support_names
from translate.workers import definitions, fake_cuda, loading
from translate.workers.libraries import is_users
from translate.workers.tolerant_loading import MISSING, OutOfSteps

_SECONDS = 10  # for one call, with the modules that it loads
_MOST_LAUNCHES = 24  # of one call


@dataclass
class Attempt:
    """One call, with what only its own worker can use."""

    call: HostCall
    run: HostRun = field(default_factory=HostRun)
    made: dict[str, Any] = field(default_factory=dict)  # its arguments
    stops: list[Stop] = field(default_factory=list)  # where it failed, outermost first
    returns: dict[int, Stop] = field(default_factory=dict)  # where functions returned, by their first lines
    is_too_large: bool = False
    cannot_load: bool = False  # a definition that it needs fails, which no argument will mend


class HostSide:
    def __init__(self, subject: loading.Subject, arch: str) -> None:
        self._subject, self._file = subject, str(subject.path)
        self._attempt = Attempt(HostCall("", (), {}))
        self._launching: Collection[int] = ()  # the first lines of the functions that lead to a launch
        fake_cuda.install(arch)
        making.fill_new_tensors()
        skip_torch_compiler()
        os.environ["DISABLE_AUTOTUNE"] = "1"
        signal.signal(signal.SIGALRM, time_is_up)
        self._source_runner = runner_for(subject.beside or subject.language, "", arch, on_gpu=False)
        idle.watch(self._on_source_launch)
        self._toolkits = TritonToolkit.installed
        assert self._toolkits
        self._toolkits.forgets_choices = True
        self._module = loading.load_on_demand(subject)
        if subject.beside:
            self._watch_launchers(arch)

    def _watch_launchers(self, arch: str) -> None:
        runner = runner_for(self._subject.language, self._file, arch, on_gpu=True, is_target=True)
        base = support_names(self._subject.path.read_text(errors="replace")).get("Launcher")
        if base is None:  # every kernel is launched as its source was
            return
        definitions.demand(self._module, [base])
        runner.adopt(self._module, self._subject.kernels)

        def on_launch(kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
            if not fake_cuda.is_timed_outside():
                self._note(kernel.__name__, grid, dict(zip(runner.parameters(kernel), arguments, strict=True)))

        runner.intercept(on_launch)

    def _on_source_launch(self, kernel: Any, grid: Sequence[int], arguments: dict[str, Any]) -> None:
        if kernel.fn.__code__.co_filename == self._file and kernel.fn.__module__ == self._module.__name__:
            self._note(kernel.fn.__name__, grid, arguments)

    def _note(self, name: str, grid: Sequence[int], arguments: dict[str, Any]) -> None:
        launches = self._attempt.run.launches
        if name not in self._subject.kernels or min(grid) < 1:
            return
        if len(launches) >= _MOST_LAUNCHES:
            raise making.TooLarge(name)
        snapshot = snapshots.to_time if self._attempt.call.is_full_size else snapshots.to_check
        if case := snapshot(name, grid, {key: self._source_runner.portable(each) for key, each in arguments.items()}):
            launches.append(case)

    def run(self, call: HostCall) -> HostRun:
        return self.attempt(call).run

    def attempt(self, call: HostCall) -> Attempt:
        attempt = self._attempt = Attempt(call)
        assert self._toolkits
        self._toolkits.pick = call.pick
        signal.alarm(_SECONDS)
        try:
            attempt.made = making.arguments_of(self._module, call)
            sys.settrace(self._trace)
            result = making.run(self._module, call, attempt.made)
            attempt.run.results = _arrays_in([result, attempt.made])
        except (Exception, SystemExit, OutOfSteps) as error:
            attempt.run.error, attempt.run.line = describe(error)[:600], line_in(error, self._file)
            attempt.run.is_late = isinstance(error, OutOfSteps)
            attempt.is_too_large = isinstance(error, making.TooLarge)
            frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
            attempt.cannot_load = any(frame.f_code.co_name == "<module>" for frame in frames)
            attempt.stops = [_stop_of(frame) for frame in frames if _is_readable(frame.f_code.co_filename)]
        finally:
            sys.settrace(None)
            signal.alarm(0)
        attempt.run.missed_imports = len(MISSING)
        return attempt

    def _trace(self, frame: FrameType, event: str, value: Any) -> Any:
        """A function may return without a launch: it gives up, falls back to torch, or takes another kernel."""
        if frame.f_code.co_firstlineno not in self._launching or frame.f_code.co_filename != self._file:
            return None
        frame.f_trace_lines = False
        if event == "return":
            self._attempt.returns[frame.f_code.co_firstlineno] = _stop_of(frame)
        return self._trace


def _is_readable(file: str) -> bool:
    return is_users(file) and os.path.isfile(file)


def _stop_of(frame: FrameType) -> Stop:
    return Stop(frame.f_code.co_filename, frame.f_lineno, frame.f_lasti, frame.f_globals, dict(frame.f_locals))


def _arrays_in(values: Any) -> list[Array]:
    small = (each for each in tree_leaves(values) if torch.is_tensor(each) and each.numel() <= making.MOST_ELEMENTS)
    return [tensors.copy_of(each) for each in small if not (each.is_complex() or each.is_meta)]
