"""Defines each name of a module when it is first used, even if that is inside a function.

A kernel in a large package needs a few constants and helpers of it. To import all that its neighbours import takes
minutes, and libraries that the user may not have.

Python looks for a missing global in the module's `__builtins__`, which may be any mapping. Triton reads a function's
globals itself, so what device code names is defined with it.
"""

import ast
import builtins
import functools
import importlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from translate.workers import definitions, sandbox
from translate.workers.definitions import Execute, Step
from translate.workers.statements import names_read

_MAKES_DEVICE_CODE = re.compile(r"_*(jit|constexpr_function|aggregate|JITFunction)")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_EFFECT = "an effect"  # what a call binds that gives no name a value


def defer(tree: ast.Module, module: ModuleType, execute: Execute) -> None:
    """Runs nothing yet. `execute` is given each part of the tree that comes to be needed."""
    names = _Names(tree, module, execute)
    vars(module).update(__getattr__=names, __builtins__=_Builtins(names))
    if hasattr(module, "__path__"):
        module.__class__ = _Package


class _Names(definitions.Deferred):
    def __init__(self, tree: ast.Module, module: ModuleType, execute: Execute) -> None:
        self._own_getattr: Any = None
        self._own_definitions = {each.name for each in tree.body if isinstance(each, _DEFINITIONS)}
        super().__init__(tree, module, execute)
        self.bound = Counter(name for step in self._pending for name in step.binds)
        for step in self._pending:
            step.binds.add(_label(step))

    def _bound_by(self, statement: ast.stmt) -> set[str]:
        if isinstance(statement, _DEFINITIONS):
            # `@registry.add` completes the registry.
            receivers = {_receiver(each) for each in statement.decorator_list}
            return {statement.name, *receivers & (self._own_definitions | self._assigned)}
        is_call = isinstance(statement, ast.Expr) and _receiver(statement.value) and _may_run(statement.value)
        return super()._bound_by(statement) or ({_EFFECT} if is_call else set())

    def _needs(self, step: Step) -> set[str]:
        at_once = _read_at_once(step)
        rebound = {name for name in step.binds if self.bound[name] > 1} - {_EFFECT, "*"}
        # A global that a function sets must have its first value before that.
        needs = at_once | definitions.globals_set(step.statement) | self._for_device_code(step)
        for other in self._pending:
            if other is step:
                break
            # A call such as `backend.select()` may matter to the later statements that use `backend`.
            is_call = isinstance(other.statement, ast.Expr) and _receiver(other.statement.value) in at_once
            if is_call or (rebound and _read_at_once(other) & rebound):  # the latter has to see the older value
                needs.add(_label(other))
        return needs

    def _for_device_code(self, step: Step) -> set[str]:
        statement = step.statement
        if any(_last_name(each) == "kernel" for each in getattr(statement, "decorator_list", ())):
            return self._with_callees(step.reads)  # cuTile's helpers are plain functions
        if not any(_MAKES_DEVICE_CODE.fullmatch(_last_name(node)) for node in ast.walk(statement)):
            return set()
        given = step.reads & self._functions.keys() if isinstance(statement, ast.Assign) else ()
        return step.reads.union(*(names_read(self._functions[name]) for name in given))  # `kernel = jit(function)`

    def _with_callees(self, names: set[str]) -> set[str]:
        more = names.union(*(names_read(self._functions[name]) for name in names & self._functions.keys()))
        return names if more == names else self._with_callees(more)

    def __call__(self, name: str) -> Any:
        try:
            return super().__call__(name)
        except AttributeError:
            if name.startswith("__"):
                raise
            if any(_has_module(Path(folder), name) for folder in vars(self._module).get("__path__", ())):
                return importlib.import_module(f"{self._module.__name__}.{name}")  # another module would have
            if not self._find_own_getattr():
                raise
        return self._own_getattr(name)

    def _find_own_getattr(self) -> bool:
        if not self._own_getattr and "__getattr__" in self.bound:
            self.demand(["__getattr__"])
            scope = vars(self._module)
            if scope["__getattr__"] is not self:
                self._own_getattr, scope["__getattr__"] = scope["__getattr__"], self
        return bool(self._own_getattr)

    def global_named(self, name: str) -> Any:
        self.demand([name])
        return vars(self._module)[name]


class _Builtins(dict[str, Any]):
    def __init__(self, names: _Names) -> None:
        super().__init__({name: value for name, value in vars(builtins).items() if name not in names.bound})
        self._names = names

    def __missing__(self, name: str) -> Any:
        try:
            return self._names.global_named(name)
        except KeyError:
            return vars(builtins)[name]


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """After `from .norm import norm`, the name is the function's, whenever the module comes to be imported."""
        is_submodule = isinstance(value, ModuleType) and value.__name__ == f"{self.__name__}.{name}"
        if not (is_submodule and name in getattr(vars(self)["__getattr__"], "bound", ())):
            super().__setattr__(name, value)


def _has_module(folder: Path, name: str) -> bool:
    return (folder / f"{name}.py").is_file() or (folder / name / "__init__.py").is_file()


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _receiver(call: ast.expr) -> str:
    """`a` for `a.b`, and for `a.b(...)`."""
    method = call.func if isinstance(call, ast.Call) else call
    return method.value.id if isinstance(method, ast.Attribute) and isinstance(method.value, ast.Name) else ""


def _may_run(call: ast.expr) -> bool:
    """With no sandbox, a call that binds nothing runs only if it is a setting."""
    return not sandbox.obstacle() or (isinstance(call, ast.Call) and _last_name(call.func).startswith("set_"))


def _label(step: Step) -> str:
    """A name by which another step can ask for this one."""
    return f"at {step.statement.lineno}:{step.statement.col_offset}"


@functools.cache
def _read_at_once(step: Step) -> set[str]:
    """The names that it reads outside the bodies of functions."""
    return step.reads & {*_names_outside_functions(step.statement), *step.header_reads}


def _names_outside_functions(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name):
        yield node.id
    for field, value in ast.iter_fields(node):
        if not (field == "body" and isinstance(node, _FUNCTIONS)):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _names_outside_functions(child)
