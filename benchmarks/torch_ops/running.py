"""Translates samples and runs the drafts, all in this process, which saves starting a worker for each."""

import importlib.util
import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch
from samples import Sample
from torch import Tensor
from torch.utils import _pytree as pytree

from translate.compiler import convert
from translate.compiler.frontends import torch as front_end
from translate.compiler.frontends.torch import fusing
from translate.compiler.ir.module import Module, Surroundings
from translate.gate import tensors as gate_tensors
from translate.gate.case import map_arrays
from translate.gate.toolkits import DEFAULT_ARCH, Mode, runner_for
from translate.workers import fake_cuda

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
_HEAD = "import math\n\nimport torch\nimport torch.nn.functional as F\n\n\n"
_NUMBERS = itertools.count()
Function = Callable[..., list[Any]]


class _NoWorker:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def call(self, name: str, *args: Any) -> Any:
        with mock.patch.object(fake_cuda, "install"), mock.patch.object(sys, "path", list(sys.path)):
            return fusing.fuse(*args)

    def close(self) -> None:
        pass


def _imported(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Source:
    """A file with one function, which returns the result of each sample."""

    def __init__(self, samples: Sequence[Sample], folder: Path, backward: bool) -> None:
        self.samples, self.backward = samples, backward
        self.tensors: list[Tensor] = []
        self.owners: list[int] = []  # the sample that brought each tensor
        names: dict[object, str] = {}
        results = []
        for number, sample in enumerate(samples):
            # Samples share their tensors, unless each needs a gradient of its own.
            keys = [(id(each), number if backward else 0) for each in sample.tensors]
            for key, tensor in zip(keys, sample.tensors, strict=True):
                if key not in names:
                    names[key] = f"t{len(names)}"
                    self.tensors.append(tensor)
                    self.owners.append(number)
            results.append(f"        {sample.text.format(*map(names.get, keys))},\n")
        self.path = folder / f"sample_{next(_NUMBERS)}.py"
        self.path.write_text(f"{_HEAD}def run({', '.join(names.values())}):\n    return [\n{''.join(results)}    ]\n")
        self.eager: Function = _imported(self.path).run

    def sample_at(self, line: int) -> int | None:
        """Which sample stands on a line of the file."""
        at = line - _HEAD.count("\n") - 3
        return at if 0 <= at < len(self.samples) else None

    def read(self) -> Module:
        """Raises a `Refusal`."""
        made = (f"torch.empty({list(each.shape)}, dtype={each.dtype})" for each in self.tensors)
        around = Surroundings(calls=(f"run({', '.join(made)})",), backward=self.backward)
        with mock.patch.object(front_end, "Worker", _NoWorker):
            return convert.read(self.path, "torch", around)

    def translated(self, module: Module, target: str) -> Function:
        path = self.path.with_stem(f"{self.path.stem}_{target}")
        path.write_text(convert.alone(convert.lower_module(module, target), target).text)
        return _imported(path).run if ON_GPU else _simulated(path, target)

    def results(self, function: Function, tensors: Sequence[Tensor], device: str) -> list[list[Tensor]]:
        """For each sample, on the CPU: its results, and then the gradients of its tensors."""
        given = [each.to(device, copy=True) for each in tensors]
        for each in given:
            each.requires_grad_(self.backward and each.is_floating_point())
        found = [[leaf for leaf in pytree.tree_leaves(each) if isinstance(leaf, Tensor)] for each in function(*given)]
        if self.backward:
            outputs = [leaf for each in found for leaf in each if leaf.requires_grad]
            torch.autograd.backward(outputs, [_gradient(each) for each in outputs])
            for owner, each in zip(self.owners, given, strict=True):
                found[owner].append(torch.zeros_like(each) if each.grad is None else each.grad)
        return [[leaf.detach().cpu() for leaf in each] for each in found]


def _gradient(like: Tensor) -> Tensor:
    """Numbers that every float dtype holds exactly."""
    return ((torch.arange(like.numel()) * 7 % 11 - 4.5) / 4).reshape(like.shape).to(like)


def _simulated(path: Path, target: str) -> Function:
    runner = runner_for(target, str(path), DEFAULT_ARCH, False, True)
    module = _imported(path)
    runner.adopt(module, ())

    def launch(kernel: Any, stream: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        named = dict(zip(runner.parameters(kernel), arguments, strict=False))
        arrays = map_arrays(named, Tensor, lambda _, each: gate_tensors.as_array(each))
        runner.simulate(kernel, gate_tensors.as_grid(grid), arrays, Mode())

    runner.intercept(launch)
    return module.run


def prepare() -> None:
    with torch.backends.__allow_nonbracketed_mutation():  # OpInfo freezes the flags
        torch.backends.cudnn.allow_tf32 = False
    if not ON_GPU:
        fake_cuda.install(DEFAULT_ARCH)


def is_gpu_lost() -> bool:
    """After a device-side assertion or a bad address, nothing more runs in this process."""
    try:
        torch.zeros(1, device=DEVICE).cpu()
    except RuntimeError:
        return True
    return False
