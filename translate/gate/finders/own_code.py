"""Runs the user's own code with nothing at stake, to see what arguments it gives its kernels.

Large tensors have no values, a statement that fails is passed over, libraries other than a few are absent, and no
program is started. The worker's sandbox keeps the user's files safe.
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
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from translate.gate.finders.factory.meta_tensors import MetaTensors
from translate.workers import auditing, fake_cuda, fake_npu, loading, running, sandbox, tolerant_loading
from translate.workers.libraries import is_users

_LIBRARIES = {"torch", "numpy", "einops", "typing_extensions", *sys.stdlib_module_names}
_STEPS, _SECONDS = 4000, 20  # for one entry point
_NEIGHBOURS = 4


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


def time_is_up(*_: Any) -> None:
    raise tolerant_loading.OutOfSteps


class OwnCode:
    def __init__(self, subject: loading.Subject, arch: str, libraries: Collection[str]) -> None:
        """`libraries` are those that its language needs."""
        self._subject, self._libraries = subject, {*_LIBRARIES, *libraries}
        fake_cuda.install(arch)
        fake_npu.install_for(subject.path)
        running.change_modules(_tolerate)
        self._mode = MetaTensors()
        self._import, builtins.__import__ = builtins.__import__, self._import_few  # type: ignore[assignment]
        torch.save = lambda *args, **kwargs: None  # a large tensor has no values to save
        torch.testing.assert_close = lambda *args, **kwargs: None
        signal.signal(signal.SIGALRM, time_is_up)
        sys.addaudithook(_forbid_programs)

    def run(self, entry: Callable[[], Any]) -> None:
        """Runs one of `entries`, until it ends or raises `OutOfSteps`."""
        random.seed(0)
        np.random.seed(0)
        torch.manual_seed(0)
        tolerant_loading.STEPS.limit = tolerant_loading.STEPS.taken + _STEPS
        signal.alarm(_SECONDS)
        with contextlib.suppress(Exception, SystemExit, tolerant_loading.OutOfSteps), self._mode:
            entry()
        signal.alarm(0)

    def entries(self, is_worth_running: Callable[[Path], bool] = lambda file: True) -> Iterator[Callable[[], Any]]:
        """The file as a script, its functions that need no arguments, and then the files beside it that import it."""
        if sandbox.obstacle():  # nobody asked for any of that
            return
        own = self._subject.path
        mention = rf"^\s*(from|import)\b.*\b{re.escape(own.stem)}\b"
        beside = (file for file in sorted(own.parent.glob("*.py")) if file != own and os.access(file, os.R_OK))
        users = (file for file in beside if re.search(mention, file.read_text(errors="replace"), re.MULTILINE))
        for file in filter(is_worth_running, [own, *itertools.islice(users, _NEIGHBOURS)]):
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
        if top not in self._libraries and not is_relative and is_users((scope or {}).get("__file__")):
            folders = (Path(each) for each in sys.path if is_users(os.path.abspath(each)))
            if not any((each / top).is_dir() or (each / f"{top}.py").is_file() for each in folders):
                raise ImportError(name)
        return self._import(name, scope, *rest, **named)


def _execute(file: Path, module: types.ModuleType) -> None:
    running.report(file)
    running.run(ast.parse(file.read_bytes(), str(file)), module)
