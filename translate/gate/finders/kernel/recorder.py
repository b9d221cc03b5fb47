"""Runs inside each Python process of a --run command, and saves the launches that it makes."""

import contextlib
import hashlib
import math
import os
import pickle
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from translate.core.failure import Failure
from translate.gate import tensors
from translate.gate.case import Case, DescriptorInput, DTypeInput, named_arrays
from translate.gate.toolkits import Mode, runner_for
from translate.simulators.memory import Fault
from translate.simulators.ssa import Unreadable
from translate.workers import fake_cuda, sealing

_LAUNCHES_SAVED = 24  # of each kernel, by each process
_SMALL_BYTES, _MAX_BYTES = 2**23, 2**27  # only the first launch of a kernel is saved if it is not small
_WHOLE_BLOCKS, _SAMPLED_BLOCKS = 512, 16
_MODE = Mode(lenient=True, blocks=_WHOLE_BLOCKS, max_steps=300_000)
_PLAIN = (bool, int, float, str, type(None), DTypeInput, DescriptorInput, torch.dtype, torch.Tensor)


@cache
def digest_of(file: str) -> str:
    try:
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()
    except OSError:
        return ""


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if type(value) in (list, tuple) else isinstance(value, _PLAIN)


def _traits(arrays: dict[str, torch.Tensor], values: dict[str, Any]) -> set[str]:
    """What sets a launch apart from others: its dtypes, and those numbers that are small enough to be switches."""
    traits = {f"{name} {tensor.dtype} {tensor.numel() > 1}" for name, tensor in arrays.items()}
    numbers = {name: value for name, value in values.items() if isinstance(value, int | float)}
    return traits | {f"{name} {value if value in range(9) else 'other'}" for name, value in numbers.items()}


def save(file: Path, traits: set[str], case: Case) -> None:
    """The traits come first, to be read without the arrays. The file is named `.case` only once it is whole."""
    file.parent.mkdir(exist_ok=True)
    with file.open("wb") as stream:
        pickle.dump((case.kernel, traits), stream)
        stream.write(sealing.dumps(case))
    file.rename(file.with_suffix(".case"))


class Recorder:
    def __init__(self, language: str, arch: str, on_gpu: bool, into: str, digests: list[str]) -> None:
        if not on_gpu:
            fake_cuda.install(arch)
        self._runner = runner_for(language, "", arch, on_gpu)
        self._on_gpu, self._into, self._digests = on_gpu, Path(into), set(digests)
        self._sizes: dict[tuple[Any, ...], int] = {}  # of the smallest launch of each kind that was saved
        self._counts: Counter[tuple[str, str]] = Counter()
        self._is_real = True  # every launch so far ran whole, so that this one's inputs are the true ones
        self._runner.intercept(self._on_launch)

    def _on_launch(self, kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        named = dict(zip(self._runner.parameters(kernel), map(tensors.from_any_library, arguments), strict=False))
        if not torch.cuda.is_current_stream_capturing():
            self._save(self._runner.function_of(kernel), grid, named)
        if self._on_gpu:
            self._runner.launch(kernel, stream, grid, arguments)
            return
        arrays = tensors.as_arrays({name: self._runner.portable(value) for name, value in named.items()})
        is_whole = math.prod(grid) <= _WHOLE_BLOCKS
        mode = _MODE if is_whole else replace(_MODE, blocks=2)
        was_real = self._is_real
        self._is_real = False  # and so it stays, if the simulation fails
        with contextlib.suppress(Fault, Failure, Unreadable):  # the command's own checks notice what is missing
            self._runner.simulate(kernel, tensors.as_grid(grid), arrays, mode)
            self._is_real = was_real and is_whole

    def _save(self, function: Any, grid: Sequence[int], named: dict[str, Any]) -> None:
        digest = digest_of(function.__code__.co_filename)
        kernel = digest, function.__name__
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        closure = {name: self._runner.portable(cell.cell_contents) for name, cell in cells}
        values = {name: self._runner.portable(value) for name, value in named.items()}
        if digest not in self._digests or not _is_plain(list(values.values())):
            return
        arrays = dict(named_arrays(values, torch.Tensor))
        size = sum(tensor.nbytes for tensor in arrays.values())
        traits = _traits(arrays, closure | values)
        kind = (*kernel, *sorted(traits))
        is_new = kind not in self._sizes or size < self._sizes[kind] / 2 or self._counts[kernel] < 4
        limit = _SMALL_BYTES if self._counts[kernel] else _MAX_BYTES
        if not is_new or size > limit or self._counts[kernel] >= _LAUNCHES_SAVED:
            return
        self._sizes[kind] = min(size, self._sizes.get(kind, size))
        self._counts[kernel] += 1
        case = replace(tensors.snapshot(function.__name__, 0, tensors.as_grid(grid), values), is_real=self._is_real)
        if "<locals>" in function.__qualname__ and _is_plain(list(closure.values())):
            case = replace(case, closure=tensors.snapshot(function.__name__, 0, case.grid, closure).arguments)
        file = self._into / digest / f"{function.__name__}-{self._counts[kernel]:02}-{os.getpid()}.part"
        save(file, traits, replace(case, blocks=48 if math.prod(grid) <= 48 else _SAMPLED_BLOCKS))
