"""Attributes of instances of classes that are written in Python.

Those classes are patched while the call runs, which also shows what torch's own code reads of a layer.
"""

import contextlib
import inspect
import sys
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

import torch

from translate.compiler.frontends.torch.tracing.bytecode import Place
from translate.compiler.frontends.torch.tracing.checks import quoted
from translate.compiler.frontends.torch.tracing.cursor import UNKNOWN, Cursor
from translate.compiler.frontends.torch.tracing.libraries import Owner
from translate.compiler.frontends.torch.tracing.settings import Settings, StoredAttribute, attribute_code
from translate.workers.calls import is_depthwise, patched

_NORMS = (torch.nn.LayerNorm.forward.__code__, torch.nn.RMSNorm.forward.__code__)
# What torch reads of a layer only to call it, or to look up its attributes.
_OF_TORCH = {*vars(torch.nn.Module()), "_compiled_call_impl", "__dict__"}
_OF_TORCH -= {"training", "_modules", "_parameters", "_buffers"}


class Instances:
    def __init__(self, settings: Settings, cursor: Cursor, undo: contextlib.ExitStack) -> None:
        self._settings, self._cursor, self._undo = settings, cursor, undo

    def patch(self, kind: Any) -> None:
        get, assign, delete = kind.__getattribute__, kind.__setattr__, kind.__delattr__
        is_plain = all("__setattr__" not in vars(each) or self._is_stock(each) for each in kind.__mro__)

        def get_attribute(owner: Any, name: str) -> Any:
            is_outer = type(owner) is kind and self._settings.path_of(owner)
            if self._cursor.is_busy or not is_outer or (id(owner), name) in self._settings.stored_attributes:
                return get(owner, name)
            return self._get(owner, name, get, sys._getframe(1))

        def set_attribute(owner: Any, name: str, value: Any) -> None:
            self._set(owner, name, value, is_plain)
            with self._cursor.busy() if is_plain else contextlib.nullcontext():  # torch looks into its own tables
                assign(owner, name, value)

        def delete_attribute(owner: Any, name: str) -> None:
            self._set(owner, name, UNKNOWN, is_plain)
            delete(owner, name)

        self._undo.enter_context(patched(kind, "__getattribute__", get_attribute))
        self._undo.enter_context(patched(kind, "__setattr__", set_attribute))
        self._undo.enter_context(patched(kind, "__delattr__", delete_attribute))

    def _is_stock(self, kind: type) -> bool:
        """Whether the `__setattr__` that it has is Python's, torch's, or the one that `patch` put there."""
        return self._settings.owner_of(vars(kind)["__setattr__"]) is Owner.LIBRARY

    def _set(self, owner: Any, name: str, value: Any, is_plain: bool) -> None:
        """With `is_plain`, the assignment runs none of the user's code."""
        path = self._settings.path_of(owner)
        if not path or self._cursor.is_busy:
            return
        with self._cursor.busy():
            old = getattr(owner, name, UNKNOWN)
            if old is value and isinstance(value, torch.Tensor):  # `self.total += x` has only changed it in place
                return
            if value is UNKNOWN or not is_plain or inspect.isdatadescriptor(getattr(type(owner), name, None)):
                self._settings.refuse_store(attribute_code(path, name))
                return
        stored = StoredAttribute(owner, name, self._settings.line, type(old) is int)
        self._settings.stored_attributes.setdefault((id(owner), name), stored)

    def _get(self, owner: Any, name: str, get: Callable[[Any, str], Any], reader: FrameType) -> Any:
        settings, kind = self._settings, type(owner)
        path = settings.path_of(owner)
        place = (
            self._cursor.place
            if reader is self._cursor.frame and self._cursor.place[0].loads_attribute(name)
            else Place()
        )
        getter = getattr(getattr(kind, name, None), "fget", None)
        if isinstance(getter, FunctionType) and settings.owner_of(getter) is not Owner.LIBRARY:
            with self._cursor.busy():
                settings.read(f"type({path}).{name}.fget", getter)
            return get(owner, name)
        try:
            try:
                value = get(owner, name)
            except AttributeError:
                if not hasattr(kind, "__getattr__"):
                    raise
                value = kind.__getattr__(owner, name)
        except AttributeError:
            if not name.startswith("__"):
                settings.expect(f"hasattr({path}, {quoted(name)})", False)
            raise
        with self._cursor.busy():
            if name == "groups" and is_depthwise(owner) and reader.f_code.co_name == "_conv_forward":
                settings.expect(f"{path}.groups == {path}.weight.shape[0]", True)
                return owner.weight.shape[0]  # so that layers of any width share a kernel
            value = settings.numbers.of_attribute(attribute_code(path, name), name, value)
            self._note(owner, name, value, reader, place)
        if place[0].name:
            self._cursor.top = value
        return value

    def _note(self, owner: Any, name: str, value: Any, reader: FrameType, place: Place) -> None:
        settings = self._settings
        is_by_torch = reader.f_globals.get("__name__", "").startswith("torch.")
        if isinstance(owner, torch.nn.Module):
            if name == "_call_impl":
                return settings.call_layer(owner)
            if name == "_modules":
                return settings.read_children(owner)
            if name == "normalized_shape" and reader.f_code in _NORMS and owner.weight is not None:
                return None  # the weight's shape stands in for it
            is_general = getattr(value, "__func__", None) is vars(torch.nn.Module).get(name, UNKNOWN)
            if (is_by_torch and name in _OF_TORCH) or is_general:
                return None
        if name == "__reduce_ex__":  # it is being copied
            for field in (*getattr(owner, "__dict__", ()), *getattr(owner, "__slots__", ())):
                settings.read_attribute(owner, field, getattr(owner, field, None), Place())
        elif name in ("__dict__", "__name__") or not name.startswith("__"):
            settings.read_attribute(owner, name, value, place)
        return None
