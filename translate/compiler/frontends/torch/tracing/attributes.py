"""Attributes of modules, classes and other objects whose class cannot be patched.

They are seen in the user's instructions, and in its calls of `getattr` and the like.
"""

import contextvars
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch

from translate.compiler.frontends.torch.tracing import libraries
from translate.compiler.frontends.torch.tracing.bytecode import Place
from translate.compiler.frontends.torch.tracing.checks import quoted
from translate.compiler.frontends.torch.tracing.cursor import UNKNOWN, Cursor
from translate.compiler.frontends.torch.tracing.libraries import Owner
from translate.compiler.frontends.torch.tracing.library_uses import LibraryUses
from translate.compiler.frontends.torch.tracing.numbers import is_instance
from translate.compiler.frontends.torch.tracing.settings import Settings, attribute_code

_OF_TENSORS = frozenset(dir(torch.Tensor))


class Attributes:
    def __init__(self, settings: Settings, cursor: Cursor, library: LibraryUses) -> None:
        self.builtins: dict[str, Callable[..., Any]] = {
            "getattr": self._getattr,
            "hasattr": self._hasattr,
            "setattr": self._setattr,
            "delattr": self._delattr,
            "vars": self._vars,
            "isinstance": is_instance,
        }
        self._settings, self._cursor, self._library = settings, cursor, library

    def load(self, owner: Any, name: str, place: Place) -> Any:
        """Returns the attribute, if that is known."""
        settings = self._settings
        if owner is UNKNOWN:  # it may be any of them
            for each in self._unpatched():
                if _defines(each, name):
                    self.load(each, name, place)
            return UNKNOWN
        path = settings.path_of(owner)
        if not path:
            is_inherited = settings.path_of(type(owner)) and name not in getattr(owner, "__dict__", ())
            if is_inherited and _defines(type(owner), name):
                self.load(type(owner), name, place)
            return UNKNOWN
        if type(owner) in self._settings.classes or id(owner) in settings.containers or isinstance(owner, tuple):
            return UNKNOWN
        if isinstance(owner, torch.Tensor) and name in _OF_TENSORS:
            return UNKNOWN
        value = getattr(owner, name, UNKNOWN)
        if value is UNKNOWN:
            settings.expect(f"hasattr({path}, {quoted(name)})", False)
        elif isinstance(owner, contextvars.ContextVar) and name == "get":
            self._library.query(f"{path}.get", value, place.constant_arguments())
        elif isinstance(owner, ModuleType) and settings.owner_of(owner) is Owner.LIBRARY:
            self._library.member(owner, name, value, place)
        elif not isinstance(owner, type) or settings.owner_of(owner) is not Owner.LIBRARY:
            if not (isinstance(owner, type) and inspect.isdatadescriptor(value)):
                settings.read_attribute(owner, name, value, place)
        elif libraries.is_impure(libraries.full_name(owner)):
            settings.refuse_impure(libraries.full_name(owner))
        return value

    def store(self, owner: Any, name: str) -> None:
        if owner is UNKNOWN:
            owner = next((each for each in self._unpatched() if name in vars(each)), None)
        if isinstance(owner, torch.Tensor):
            if name not in _OF_TENSORS:
                self._settings.refuse(
                    f"this gives a tensor the attribute `{name}`, which the kernels' results would lack"
                )
        elif self._settings.path_of(owner) and type(owner) not in self._settings.classes:
            self._settings.refuse_store(attribute_code(self._settings.path_of(owner), name))

    def _unpatched(self) -> list[Any]:
        """The user's own."""
        return [
            value
            for _, value in self._settings.known()
            if type(value) is SimpleNamespace
            or (isinstance(value, type | ModuleType | FunctionType) and self._settings.owner_of(value) is Owner.USER)
        ]

    def _getattr(self, owner: Any, name: str, *default: Any) -> Any:
        with self._cursor.busy():
            self.load(owner, name, Place())
        return getattr(owner, name, *default)

    def _hasattr(self, owner: Any, name: str) -> bool:
        return self._getattr(owner, name, UNKNOWN) is not UNKNOWN

    def _setattr(self, owner: Any, name: str, value: Any) -> None:
        with self._cursor.busy():
            self.store(owner, name)
        setattr(owner, name, value)

    def _delattr(self, owner: Any, name: str) -> None:
        with self._cursor.busy():
            self.store(owner, name)
        delattr(owner, name)

    def _vars(self, *owner: Any) -> Any:
        if not owner:
            self._settings.refuse_impure("vars")
            return sys._getframe(1).f_locals
        return self._getattr(owner[0], "__dict__")


def _defines(owner: Any, name: str) -> bool:
    """Whether a namespace, module or function has the attribute, or a class does other than from torch or Python."""
    if not isinstance(owner, type):
        return name in vars(owner)
    own = (kind for kind in owner.__mro__ if not kind.__module__.startswith(("torch.", "builtins")))
    return any(name in vars(kind) for kind in own)
