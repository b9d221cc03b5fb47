"""Takes the calls of host functions that the user's own code makes, and shrinks them."""

import ast
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from translate.core.facts import KernelFacts
from translate.gate import tensors
from translate.gate.case import DTypeInput
from translate.gate.finders.host_calls import guesses, snapshots
from translate.gate.finders.host_calls.calls import HostCall, SeenCalls, Size, Tensor
from translate.gate.finders.host_calls.entries import entries_of
from translate.gate.finders.host_calls.hints import Entry
from translate.gate.finders.host_calls.scripts import runs_something
from translate.gate.finders.own_code import OwnCode
from translate.gate.toolkits import runner_for
from translate.gate.toolkits.triton import idle
from translate.source import python_files
from translate.workers import loading
from translate.workers.tolerant_loading import OutOfSteps

_SMALL = 8  # a size up to this stays as it is
_SECONDS = 4  # of processor time, for a script that goes on to benchmarks
_CALLS_KEPT = 2  # of each function


class CallWatcher:
    def __init__(self, subject: loading.Subject, arch: str) -> None:
        self._subject = subject
        self._runner = runner_for(subject.language, "", arch, on_gpu=False)
        self._found = SeenCalls()
        self._entries: dict[tuple[str, int], Entry] = {}  # by name and first line
        self._wanted: set[str] = set()  # the kernels that have not been launched
        idle.watch(self._on_launch)
        loading.import_on_demand(subject)
        self._code = OwnCode(subject, arch, [subject.language, "packaging"])

    def watch(self, kernels: list[KernelFacts]) -> SeenCalls:
        for entry in entries_of(python_files.read(self._subject.path)[1], kernels):
            if entry.is_callable:
                self._entries[entry.function.name, entry.first_line] = entry
        self._wanted = {facts.name for facts in kernels}
        for start in self._code.entries(lambda file: runs_something(ast.parse(file.read_bytes()))):
            sys.settrace(self._on_call)
            self._code.run(start)
            sys.settrace(None)
            if not self._wanted or time.process_time() > _SECONDS:
                break
        return self._found

    def _is_ours(self, file: str) -> bool:
        return Path(file).resolve() == self._subject.path

    def _on_call(self, frame: FrameType, event: str, value: Any) -> None:
        code, calls = frame.f_code, self._found.calls
        if time.process_time() > _SECONDS:
            raise OutOfSteps
        entry = self._entries.get((code.co_name, code.co_firstlineno))
        if entry and self._is_ours(code.co_filename) and any(name in self._wanted for name in entry.reaches):
            call = _shrunk(entry, frame.f_locals)
            if call and call not in calls and sum(each.entry == call.entry for each in calls) < _CALLS_KEPT:
                calls.append(call)

    def _on_launch(self, kernel: Any, grid: Sequence[int], arguments: dict[str, Any]) -> None:
        name = kernel.fn.__name__
        if name not in self._wanted or not self._is_ours(kernel.fn.__code__.co_filename):
            return
        self._wanted.remove(name)
        values = {key: self._runner.portable(value) for key, value in arguments.items()}
        if case := snapshots.to_time(name, grid, values):
            self._found.launches[name] = [case]
        if not self._wanted:
            raise OutOfSteps


def _shrunk(entry: Entry, variables: dict[str, Any]) -> HostCall | None:
    """Equal sizes get one name, and so stay equal. What is no tensor and no plain value is guessed."""
    guess = guesses.first_call(entry)
    names: dict[int, str] = {}

    def axis(size: int, name: str) -> str:
        if size > _SMALL and size not in names:
            names[size] = name if name.isidentifier() and name not in names.values() else f"size_{size}"
        return names.get(size, str(size))

    arguments: dict[str, Any] = {}
    for name, value in variables.items():
        if name in entry.hints and isinstance(value, torch.Tensor):
            usual = guesses.value_for(entry, name, "tensor")
            labels = usual.axes if len(usual.axes) == value.ndim else guesses.axes_for(value.ndim)
            is_transposed = value.ndim > 1 and value.stride(-2) == 1 < value.stride(-1)
            axes = tuple(map(axis, value.shape, labels))
            arguments[name] = Tensor(tensors.dtype_name(value), axes, usual.use, is_transposed)

    def described(value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return DTypeInput(str(value).removeprefix("torch."))
        if isinstance(value, tuple | list):
            return tuple(map(described, value))
        return Size(names[value]) if type(value) is int and value in names else value

    for name, value in variables.items():
        if name in entry.hints and snapshots.is_plain({name: described(value)}):
            arguments[name] = described(value)
    return guess.given(**arguments) if arguments else None
