"""TileLang reads whatever a program takes from the code around it once, when it builds the program."""

import contextlib
import copy
import enum
import inspect
import os
import sys
import types
from collections.abc import Callable
from typing import Any

from translate.support.shared.modules import loaded


class Snapshot:
    """Copies a function, and as much of what it reads as could change later."""

    def __init__(self) -> None:
        self.copies: dict[Any, Callable[..., Any]] = {}
        self.twins: dict[int, tuple[Any, Any]] = {}  # each with its original, so that the id stays taken
        self.filled: set[tuple[int, frozenset[str]]] = set()

    def function(self, function: Any) -> Callable[..., Any]:
        if function in self.copies:
            return self.copies[function]
        scope = dict(function.__globals__)
        cells = tuple(map(copy_of_cell, function.__closure__ or ()))
        made = types.FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        made.__kwdefaults__ = function.__kwdefaults__
        self.copies[function] = made
        names = names_in(function.__code__)
        scope.update({name: self.value(scope[name], names) for name in names if name in scope})
        for cell in cells:
            with contextlib.suppress(ValueError):  # it has no value yet
                cell.cell_contents = self.value(cell.cell_contents, names)
        return made

    def value(self, value: Any, names: frozenset[str]) -> Any:
        """`names` are the attributes that may be read."""
        if inspect.isfunction(value):
            return self.function(value) if is_users(value) else value
        if type(value) in (tuple, set):
            return type(value)(self.value(item, names) for item in value)
        if id(value) not in self.twins:
            twin = twin_of(value, names)
            if twin is None:
                return value
            self.twins[id(value)] = self.twins[id(twin)] = twin, value
        twin, _ = self.twins[id(value)]
        if (id(twin), names) not in self.filled:
            self.filled.add((id(twin), names))
            self.fill(twin, names)
        return twin

    def fill(self, twin: Any, names: frozenset[str]) -> None:
        if isinstance(twin, dict | list):
            for key in twin if isinstance(twin, dict) else range(len(twin)):
                twin[key] = self.value(twin[key], names)
            return
        assign: Any = type.__setattr__ if isinstance(twin, type) else object.__setattr__
        for name in names:
            with contextlib.suppress(Exception):  # the code may read that name of another value
                item = getattr(twin, name)
                if inspect.ismodule(twin) or not inspect.isroutine(item):
                    assign(twin, name, self.value(item, names))


def twin_of(value: Any, names: frozenset[str]) -> Any:
    """A shallow copy of a container, or of one of the user's modules, classes or objects. None if it needs none."""
    if isinstance(value, dict | list):
        return copy.copy(value)
    if value is os.environ:
        return dict(value)
    if isinstance(value, enum.Enum | enum.EnumType | str) or hasattr(value, "replace_hints"):
        return None
    read = names.intersection(dir(value)) if value is os or is_users(value) else ()
    if read and inspect.ismodule(value):
        twin = types.ModuleType(value.__name__)
        vars(twin).update(vars(value))
        return twin
    with contextlib.suppress(Exception):  # it cannot be copied
        if not isinstance(value, type):
            return copy.copy(value) if read else None
        if not all(inspect.isroutine(getattr(value, name)) for name in read):
            return type(value.__name__, (value,), {})
    return None


def is_users(value: Any) -> bool:
    """Whether it is the program's, and not part of a library."""
    if type(value).__name__ in ("SimpleNamespace", "Namespace"):
        return True
    home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None) or "builtins"
    package = str(home).partition(".")[0]
    return package not in sys.stdlib_module_names and package not in ("torch", "numpy", "triton", "tilelang", "cuda")


def names_in(code: types.CodeType) -> frozenset[str]:
    inner = (each for each in code.co_consts if inspect.iscode(each))
    return frozenset(code.co_names).union(*map(names_in, inner))


def copy_of_cell(cell: types.CellType) -> types.CellType:
    try:
        return types.CellType(cell.cell_contents)
    except ValueError:
        return types.CellType()


class ModuleValue:
    """A global of a module that needs TileLang. Until the program imports that, nothing can have changed it."""

    def __init__(self, module: str, package: str | None = None, **default: Any) -> None:
        self.module = module
        self.package = package
        self.default = default

    def __dir__(self) -> list[str]:
        return ["value"]

    def __getattr__(self, attribute: str) -> Any:
        if attribute != "value":  # which is no property, so that a snapshot can fix it
            raise AttributeError(attribute)
        (name,) = self.default
        return getattr(loaded(self.module, self.package, **self.default), name)


def require_value(name: str, value: Any, expected: Any) -> None:
    if value != expected:
        raise ValueError(f"`{name}` is {value!r}, and the kernel was translated for {expected!r}: translate it again")
