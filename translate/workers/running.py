"""Runs the top level of the user's modules, imported ones too, and reports those that did more than define things."""

import ast
import functools
import importlib.machinery
from collections.abc import Callable, Collection
from pathlib import Path
from types import ModuleType

from translate.core.failure import Failure
from translate.workers import definitions, on_demand, sandbox, tolerant_loading
from translate.workers.libraries import is_claimed, is_users
from translate.workers.statements import only_defines

_changes: list[Callable[[ast.Module], None]] = []
_listeners: list[Callable[[Path], None]] = []


def start(listener: Callable[[Path], None] | None = None) -> None:
    """From now on the user's modules are imported through `run`. The listener hears of each one that is reported."""
    if listener:
        _listeners.append(listener)
    _take_over_imports()


@functools.cache
def _take_over_imports() -> None:
    loader = importlib.machinery.SourceFileLoader
    real = loader.exec_module

    def exec_module(self: importlib.machinery.SourceFileLoader, module: ModuleType) -> None:
        if is_users(self.path):
            vars(module).setdefault("__file__", self.path)
            run_imported(ast.parse(self.get_data(self.path), self.path), module)
        else:
            real(self, module)

    loader.exec_module = exec_module  # type: ignore[method-assign,assignment]
    tolerant_loading.install()


def change_modules(change: Callable[[ast.Module], None]) -> None:
    """Applies `change` to each module that is run from now on."""
    _changes.append(change)


def report(file: Path) -> None:
    for listener in _listeners:
        listener(file)


def run(tree: ast.Module, module: ModuleType, wanted: Collection[str] = ()) -> None:
    """With no sandbox, it runs only what the `wanted` names need, and the like for each name that is read later."""
    _take_over_imports()
    if sandbox.obstacle():
        definitions.defer(tree, module, _execute)
        definitions.demand(module, wanted)
    else:
        _execute(tree, module)


def run_imported(tree: ast.Module, module: ModuleType) -> None:
    if is_claimed(str(module.__file__)):
        run_on_demand(tree, module)
    else:
        run(tree, module)


def run_on_demand(tree: ast.Module, module: ModuleType) -> None:
    """Runs nothing yet. Each name is defined when it is first used."""
    _take_over_imports()
    on_demand.defer(tree, module, _execute_tolerantly)


def _execute_tolerantly(tree: ast.Module, module: ModuleType) -> None:
    tolerant_loading.note_missing_imports(tree)
    _execute(tree, module)


def _execute(tree: ast.Module, module: ModuleType) -> None:
    file = str(module.__file__)
    if not only_defines(tree):
        report(Path(file))
    for change in _changes:
        change(tree)
    tree.body = tolerant_loading.tolerate_denials(tree.body)
    with sandbox.unasked():
        exec(compile(tree, file, "exec", dont_inherit=True), vars(module))


def with_denials(failure: Failure) -> Failure:
    """A statement that was passed over may be why the user's code fails."""
    notes = [f"the sandbox stopped the top-level statement at {each}" for each in tolerant_loading.DENIALS.values()][:1]
    if failure.kind in ("load", "rejected", "example"):
        notes += [f"an import was passed over at {each}" for each in tolerant_loading.MISSING[-1:]]
    if not notes:
        return failure
    return Failure(failure.kind, "\n  note: ".join([failure.message, *notes]), failure.line, failure.raised)
