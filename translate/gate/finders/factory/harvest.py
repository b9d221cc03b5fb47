"""Finds the arguments that the user's own code gives its factories, by running that code with nothing at stake.

Large tensors have no values, kernels do nothing, a statement that fails is passed over, libraries other than a few are
absent, and no program is started. The worker's sandbox keeps the user's files safe.
"""

import ast
import builtins
import contextlib
import functools
import inspect
import itertools
import os
import random
import re
import signal
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from translate.core.facts import KernelFacts
from translate.gate import tensors
from translate.gate.finders.factory.meta_tensors import MetaTensors
from translate.gate.finders.factory.outline import Seed, Setting
from translate.gate.toolkits.tilelang import factories
from translate.workers import auditing, fake_cuda, fake_npu, loading, running, sandbox, tolerant_loading
from translate.workers.libraries import is_users

_LIBRARIES = {"torch", "numpy", "einops", "tilelang", "tvm", "tvm_ffi", "typing_extensions", *sys.stdlib_module_names}
_STEPS, _SECONDS = 4000, 20  # for one entry point
_SEEDS_KEPT, _MADE_PER_KERNEL, _NEIGHBOURS = 4, 5, 4


def _is_device_code(function: ast.FunctionDef) -> bool:
    """A factory counts too: what it refuses must stay refused."""
    inner = (node for node in ast.walk(function) if isinstance(node, ast.FunctionDef))
    return any(re.search(r"\b(jit|prim_func|macro)\b", ast.unparse(each)) for f in inner for each in f.decorator_list)


def _tolerate(tree: ast.Module) -> None:
    tolerant_loading.tolerate_all(tree, _is_device_code)


def _forbid_programs(event: str, args: tuple[Any, ...]) -> None:
    """They would only cost time."""
    if event in auditing.PROGRAMS or event in ("os.kill", "os.killpg"):
        raise PermissionError(f"{event} is not done while looking for arguments")


def _time_is_up(*_: Any) -> None:
    raise tolerant_loading.OutOfSteps


class Harvester:
    def __init__(self, subject: loading.Subject, arch: str) -> None:
        self._subject = subject
        self._kernels: list[KernelFacts] = []
        self._seeds: dict[int, list[Seed]] = {}  # by the line of each program
        self._made = 0
        fake_cuda.install(arch)
        fake_npu.install_for(subject.path)
        factories.watch(self._on_call, False, self._on_made)
        factories.watch_attempts(self._on_attempt)
        self._steps = tolerant_loading.STEPS
        running.change_modules(_tolerate)
        self._mode = MetaTensors()
        self._import, builtins.__import__ = builtins.__import__, self._import_few  # type: ignore[assignment]
        torch.save = lambda *args, **kwargs: None  # a large tensor has no values to save
        torch.testing.assert_close = lambda *args, **kwargs: None
        signal.signal(signal.SIGALRM, _time_is_up)
        sys.addaudithook(_forbid_programs)

    def seeds(self, kernels: list[KernelFacts]) -> dict[int, list[Seed]]:
        """For each program's line, the calls that were seen, those that reached the kernel first."""
        self._kernels = kernels
        self._seeds = {each.location.line: [] for each in kernels}
        for entry in self._entries():
            random.seed(0)
            np.random.seed(0)
            torch.manual_seed(0)
            self._steps.limit = self._steps.taken + _STEPS
            self._made = 0
            signal.alarm(_SECONDS)
            with contextlib.suppress(Exception, SystemExit, tolerant_loading.OutOfSteps), self._mode:
                entry()
            signal.alarm(0)
            if all(self._seeds.values()):
                break
        # Factories of one file tend to call the same thing by the same name.
        shared = {
            name: value for found in self._seeds.values() for seed in found[:1] for name, value in seed.setting.items()
        }
        by_use = {line: sorted(found, key=lambda seed: not seed.is_called) for line, found in self._seeds.items()}
        return {line: found or [Seed(shared)] for line, found in by_use.items()}

    def _entries(self) -> Iterator[Callable[[], Any]]:
        """The file as a script, its functions that need no arguments, and then the files beside it that import it."""
        if sandbox.obstacle():  # nobody asked for any of that
            return
        own = self._subject.path
        mention = rf"^\s*(from|import)\b.*\b{re.escape(own.stem)}\b"
        beside = (file for file in sorted(own.parent.glob("*.py")) if file != own and os.access(file, os.R_OK))
        users = (file for file in beside if re.search(mention, file.read_text(errors="replace"), re.MULTILINE))
        for file in itertools.chain([own], itertools.islice(users, _NEIGHBOURS)):
            module = loading.empty_module(self._subject, file)
            module.__name__ = "__main__"
            sys.modules["__main__"] = module
            sys.argv = [str(file)]
            yield functools.partial(_execute, file, module)
            functions = [each for each in vars(module).values() if isinstance(each, types.FunctionType)]
            for function in (each for each in functions if each.__code__.co_filename == str(file)):
                if all(each.default is not each.empty for each in inspect.signature(function).parameters.values()):
                    yield function

    def _import_few(self, name: str, scope: Any = None, *rest: Any, **named: Any) -> Any:
        """Other libraries are slow to load, and what they would do is unknown."""
        top = name.partition(".")[0]
        is_relative = len(rest) > 2 and rest[2]  # after the locals and the list of names comes the level
        if top not in _LIBRARIES and not is_relative and is_users((scope or {}).get("__file__")):
            folders = (Path(each) for each in sys.path if is_users(os.path.abspath(each)))
            if not any((each / top).is_dir() or (each / f"{top}.py").is_file() for each in folders):
                raise ImportError(name)
        return self._import(name, scope, *rest, **named)

    def _is_ours(self, code: types.CodeType | None) -> bool:
        return bool(code and Path(code.co_filename).resolve() == self._subject.path)

    def _keep(self, facts: KernelFacts, seed: Seed) -> None:
        """A seed that says less than another is dropped."""
        found = self._seeds[facts.location.line]
        if not any(seed.setting.items() <= each.setting.items() and each.is_called >= seed.is_called for each in found):
            found[:] = [each for each in found if not each.setting.items() <= seed.setting.items()]
            if len(found) < _SEEDS_KEPT:
                found.append(seed)

    def _note(self, kernel: factories.Kernel, seed: Seed) -> None:
        if not (kernel.code and self._is_ours(kernel.code)):
            return
        around = kernel.code.co_qualname.split(".<locals>.")[:-1]
        for facts in self._kernels:
            if kernel.is_defined_at(facts.route[-1], facts.location.line):
                self._keep(facts, seed)
            elif around and around == list(facts.route[:-1]):
                self._keep(facts, Seed(seed.setting, choices=seed.choices))  # its factory made another program

    def _on_attempt(self, code: types.CodeType, setting: Setting) -> None:
        for facts in self._kernels if self._is_ours(code) else ():
            if code.co_name in facts.route[: max(len(facts.route) - 1, 1)]:
                self._keep(facts, Seed(setting))

    def _on_made(self, kernel: factories.Kernel) -> None:
        self._note(kernel, kernel.seed({}))
        self._made += 1
        if self._made > _MADE_PER_KERNEL * len(self._kernels) * (1 if all(self._seeds.values()) else 3):
            raise tolerant_loading.OutOfSteps

    def _on_call(self, kernel: factories.Kernel, arguments: tuple[Any, ...]) -> Any:
        named = kernel.named(arguments)
        seed = kernel.seed(named)
        for name, value in named.items():
            if isinstance(value, torch.Tensor) and not (value.is_meta or value.is_floating_point()):
                seed.integers[name] = tensors.copy_of(value)
        self._note(kernel, seed)
        return factories.returned({name: each.zero_() for name, each in kernel.outputs(named).items()})


def _execute(file: Path, module: types.ModuleType) -> None:
    running.report(file)
    running.run(ast.parse(file.read_bytes(), str(file)), module)
