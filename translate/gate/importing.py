"""Imports a package's modules in a worker, to see that they load."""

import contextlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import torch

from translate.core.failure import describe
from translate.workers import definitions, fake_cuda

Problem = tuple[str, str, int]  # what went wrong; the file and line, innermost in the folder


def _block(package: str) -> None:
    """The fork server may have loaded it already."""
    for name in [each for each in sys.modules if each.startswith(f"{package}.")]:
        del sys.modules[name]
    parent, _, child = package.rpartition(".")
    if parent in sys.modules:
        vars(sys.modules[parent]).pop(child, None)
    sys.modules[package] = None  # type: ignore[assignment]


class Importer:
    def __init__(self, folder: Path, roots: Sequence[Path], package: str, blocked: str, arch: str) -> None:
        """`package` is the name that the folder itself has to be imported under, if it is a package."""
        self._folder, self._package = folder, package
        sys.path[:0] = map(str, roots)
        if blocked:
            _block(blocked)
        if not torch.cuda.is_available():
            fake_cuda.install(arch)

    def problem_with(self, name: str, file: Path) -> Problem | None:
        """A module that is in no package has no name here, and is loaded by its path."""
        try:
            if self._package and self._package not in sys.modules:
                self._load(self._package, self._folder / "__init__.py")
            if name:
                definitions.define_all(importlib.import_module(name))
            else:
                sys.path.insert(0, str(file.parent))
                with contextlib.ExitStack() as cleanup:
                    cleanup.callback(sys.path.remove, str(file.parent))
                    definitions.define_all(self._load(f"_loose_{len(sys.modules)}", file))
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            inside = [frame for frame in frames if Path(frame.filename).is_relative_to(self._folder)]
            message = describe(error)[:400]
            if not inside:
                return message, str(file), 0
            return message, inside[-1].filename, inside[-1].lineno or 0
        return None

    @staticmethod
    def _load(name: str, file: Path) -> ModuleType:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
        return sys.modules[name]
