"""Keeps track of the objects that a call can reach from outside, and turns what it reads of them into checks.

Each has a path, which is host code that gives it. A value with no path was made during the call.
"""

import collections
import enum
import functools
import inspect
import keyword
import logging
import os
import sys
import weakref
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, TypeVar

import numpy as np
import torch
from torch.utils import _pytree as pytree

from translate.compiler.frontends.torch.tracing import bytecode, libraries
from translate.compiler.frontends.torch.tracing.bytecode import Place
from translate.compiler.frontends.torch.tracing.checks import Check, quoted, support
from translate.compiler.frontends.torch.tracing.libraries import Owner
from translate.compiler.frontends.torch.tracing.numbers import SYMBOLIC, Numbers, symbols_in
from translate.compiler.ir.host_code import use
from translate.compiler.ir.module import MARK
from translate.core.failure import Failure

PLAIN = (type(None), bool, int, float, str)
_MUTABLE = (list, dict, set, collections.deque, bytearray, np.ndarray)
_CACHED = type(functools.cache(print))
_MOST_LISTED = 16  # elements of an array; a longer one is compared by its checksum
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9  # of a class's `__flags__`
_NOWHERE = Place()


def attribute_code(path: str, name: str) -> str:
    is_plain = name.isidentifier() and not keyword.iskeyword(name)
    return f"{path}.{name}" if is_plain else f"getattr({path}, {quoted(name)})"


def child_code(path: str, layer: torch.nn.Module, name: str) -> str:
    children = object.__getattribute__(layer, "_modules")
    is_numbered = type(layer) in (torch.nn.Sequential, torch.nn.ModuleList)
    if is_numbered and list(children) == [str(n) for n in range(len(children))]:
        return f"{path}[{name}]"
    return attribute_code(path, name)


def is_torch_function(value: Any, name: str) -> bool:
    is_function = isinstance(value, FunctionType | MethodType | BuiltinFunctionType | MethodDescriptorType)
    return is_function and support().function_name(value) == f"torch.{name}"


def _is_literal(value: Any) -> bool:
    return type(value) in PLAIN or (type(value) in (tuple, torch.Size) and all(map(_is_literal, value)))


def _has_stable_summary(value: Any) -> bool:
    """A function's or a module's has a package's name, which depends on how the file is imported."""
    if isinstance(value, dict):
        return all(type(key) in PLAIN and _has_stable_summary(each) for key, each in value.items())
    if isinstance(value, tuple | list):
        return all(map(_has_stable_summary, value))
    return not (inspect.isroutine(value) or isinstance(value, (ModuleType, *SYMBOLIC)))


def contents(container: Any) -> Any:
    if isinstance(container, np.ndarray | bytearray):
        return container.tobytes() if isinstance(container, np.ndarray) else bytes(container)
    if isinstance(container, collections.OrderedDict):  # which keeps an order of its own
        return dict(container.items())
    return dict(dict.items(container)) if isinstance(container, dict) else list(container)


@dataclass
class Container:
    """A mutable one, with what it held when the call first met it."""

    path: str
    value: Any
    before: Any
    line: int = 0  # that changed it

    def has_changed(self) -> bool:
        now = contents(self.value)
        if isinstance(now, bytes):
            return now != self.before
        if isinstance(now, dict):
            return list(now) != list(self.before) or any(now[key] is not self.before[key] for key in now)
        return list(map(id, now)) != list(map(id, self.before))


@dataclass
class StoredAttribute:
    owner: Any
    name: str
    line: int
    was_integer: bool  # as a count of steps or of cached tokens is


class Settings:
    def __init__(
        self, module: ModuleType, entry: CodeType, is_traced: Callable[[torch.Tensor], bool], numbers: Numbers
    ) -> None:
        support()  # loading it must not be traced
        self.numbers = numbers
        self.checks: dict[str, Check] = {}
        self.containers: dict[int, Container] = {}
        self.stored_keys: dict[tuple[int, Any], int] = {}  # with the id of their dict, and the line
        self.stored_attributes: dict[tuple[int, str], StoredAttribute] = {}  # by the id of their object
        self.functions: dict[CodeType, dict[str, Any]] = collections.defaultdict(dict)  # by path, with inner code too
        self.inputs_read: dict[str, None] = {}  # the paths of the tensors among them
        self.cached_code: set[CodeType] = set()  # of functions whose caches were emptied
        self.classes: list[type] = []  # those that can be patched, of the objects that have paths
        self.on_class: Callable[[type], None] = lambda kind: None
        self.subscripted: tuple[str, list[Any]] | None = None  # by the variable that is loaded next
        self.indices: set[int] = set()  # those that such lists were given
        self.items: dict[str, str] = {}  # the path that the call took to each of those items
        self.lists_read: set[str] = set()  # whole
        self.in_arguments: Collection[int] = ()  # the ids of the containers and objects that those are made of
        self.refusal: Failure | None = None
        self.line = 0  # of the file, that is running
        self.is_lenient = False  # an installed package is running
        self._objects: dict[int, tuple[str, Any]] = {}
        self._opened: set[str] = set()  # paths that have been dealt with
        self._owners: dict[int, tuple[Owner, Any]] = {}  # by the id of a scope, which is kept alive
        self._module, self._entry, self._is_traced = module, entry, is_traced

    def add(self, function: str, subject: str, *expected: Any, attribute: str = "") -> None:
        check = Check(function, subject, expected, attribute)
        self.checks.setdefault(repr(check), check)

    def expect(self, path: str, value: Any) -> None:
        self.add("expect", path, support().summary(value))

    def path_of(self, value: Any) -> str:
        return self._objects.get(id(value), ("",))[0]

    def known(self) -> Iterator[tuple[str, Any]]:
        return iter(list(self._objects.values()))

    def owner_of(self, value: Any) -> Owner:
        """Of a module, function or class; or else of the value's class."""
        if isinstance(value, ModuleType):
            return self.owner_of_scope(vars(value))
        function = value.__func__ if isinstance(value, MethodType) else value
        if isinstance(function, FunctionType):
            return self.owner_of_scope(function.__globals__)
        module = inspect.getmodule(value if isinstance(value, type) else type(value))
        return self.owner_of_scope(vars(module)) if module else Owner.USER

    def owner_of_scope(self, scope: dict[str, Any]) -> Owner:
        if "__file__" not in scope and scope.get("__name__") not in sys.modules:  # generated, as a named tuple's is
            return Owner.LIBRARY
        return _owner(scope.get("__name__") or "", scope.get("__file__") or "", self._module.__name__)

    def owner_of_frame(self, frame: FrameType) -> Owner:
        scope = frame.f_globals
        if id(scope) not in self._owners:
            self._owners[id(scope)] = self.owner_of_scope(scope), scope
        return self._owners[id(scope)][0]

    def _watch(self, kind: type) -> None:
        if kind not in self.classes and kind.__flags__ & _HEAP_TYPE and not kind.__flags__ & _IMMUTABLE_TYPE:
            self.classes.append(kind)
            self.on_class(kind)

    def name(self, path: str, value: Any) -> None:
        """Gives an object a path, and checks nothing of it yet."""
        if id(value) in self._objects:
            return
        self._objects[id(value)] = path, value
        if isinstance(value, _MUTABLE):
            self.containers[id(value)] = Container(path, value, contents(value))
        if type(value) in (SimpleNamespace, FunctionType):
            self.name(f"vars({path})", vars(value))  # so that a store into it shows
        if isinstance(value, torch.nn.Module):
            for name, child in object.__getattribute__(value, "_modules").items():
                if child is not None:
                    self.name(child_code(path, value, name), child)
        if not isinstance(value, type | ModuleType | torch.Tensor):
            is_library = self.owner_of(value) is Owner.LIBRARY
            if not is_library or hasattr(value, "__dict__"):
                self._watch(type(value))
            if not is_library:
                self.name(f"type({path})", type(value))

    def read(self, path: str, value: Any, place: Place = _NOWHERE) -> None:
        """The call has got hold of this value. `place` is the instruction that gave it."""
        if _is_literal(value) or isinstance(value, torch.dtype):
            self.expect(path, value)
        elif isinstance(value, SYMBOLIC):
            self.numbers.note_read(value)
        elif isinstance(value, torch.Tensor):
            self._tensor(path, value)
        elif isinstance(value, _CACHED):
            self._cached(path, value, place)
        elif self._matters(value) and not self._in_part(path, value, place) and path not in self._opened:
            self._opened.add(path)
            self._whole(path, value)

    def _matters(self, value: Any) -> bool:
        is_cache = self.is_lenient and isinstance(value, _MUTABLE) and id(value) not in self._objects
        is_cache = is_cache and id(value) not in self.in_arguments
        return not (is_cache or isinstance(value, logging.Logger | TypeVar) or value is os.environ)

    def read_attribute(self, owner: Any, name: str, value: Any, place: Place) -> None:
        path = self.path_of(owner)
        if _is_literal(value):
            self.add("expect", path, support().summary(value), attribute=name)
        elif isinstance(owner, torch.nn.Module) and object.__getattribute__(owner, "_modules").get(name) is value:
            self.read(child_code(path, owner, name), value)
        elif is_torch_function(value, name) and self.owner_of(inspect.unwrap(value)) is Owner.LIBRARY:
            self.add("expect_unpatched", path, name)
        else:
            self.read(attribute_code(path, name), value, place)

    def read_children(self, layer: torch.nn.Module) -> None:
        path, children = self.path_of(layer), layer._modules
        if child_code(path, layer, "0").endswith("]"):
            self.expect(f"len({path})", len(children))
        else:
            self.expect(f"list({path}._modules)", list(children))
        for name, child in children.items():
            self.read(child_code(path, layer, name), child)

    def call_layer(self, layer: torch.nn.Module) -> None:
        path, hooks = self.path_of(layer), support().hooks(layer)
        self.read(f"{use('global_hooks')}()", support().global_hooks())
        is_stock = type(layer).__call__ is torch.nn.Module.__call__ and "forward" not in vars(layer)
        is_patched = self.owner_of(layer) is Owner.LIBRARY and self.owner_of(layer.forward) is not Owner.LIBRARY
        if is_stock and not hooks and not is_patched:
            self.add("expect_layer", path, support().summary(layer))
        else:
            self.read(f"{use('hooks')}({path})", hooks)
            is_usual = type(layer).__call__ is torch.nn.Module.__call__
            self.expect(f"type({path}).__call__ is {use('torch')}.nn.Module.__call__", is_usual)

    def _tensor(self, path: str, tensor: torch.Tensor) -> None:
        if self.path_of(tensor):
            self.inputs_read[self.path_of(tensor)] = None
        elif not self._is_traced(tensor):  # ops refuse it, so that only these can matter
            with torch._C.DisableTorchFunction():
                self.expect(f"{path}.shape", tensor.shape)
                self.expect(f"{path}.dtype", tensor.dtype)

    def _in_part(self, path: str, container: Any, place: Place) -> bool:
        """Notes what is needed of a container, if the next instructions show that to be less than all of it."""
        if type(container) not in (dict, list, collections.OrderedDict):
            return False
        self.name(path, container)
        is_dict = isinstance(container, dict)
        if place[1].name == "STORE_FAST":  # its uses are seen one by one
            self._same(path, container)
            return True
        if not is_dict and place[1].loads_attribute("append"):
            return True
        is_in_argument = path.partition(".")[0] in set(self._entry.co_varnames) - {path, "self"}
        if not is_dict and is_in_argument and (place[1].name, place[2].name) == ("LOAD_FAST", "BINARY_SUBSCR"):
            self.subscripted = path, container
            return True
        if not is_dict or self.containers[id(container)].path != path:
            return False
        is_get = place[1].loads_attribute("get") and place.after(1).constant_arguments()
        is_item = place[1].is_constant and place[2].name in ("BINARY_SUBSCR", "STORE_SUBSCR")
        key = place[2 if is_get else 1].argument
        if not (is_get or is_item) or type(key) not in PLAIN:
            return False
        before = self.containers[id(container)].before
        if is_item and place[2].name == "STORE_SUBSCR":
            self.stored_keys[id(container), key] = self.line
        elif (id(container), key) in self.stored_keys:
            return True
        elif key in before:
            self.read(f"{path}[{quoted(key)}]", before[key], place.after(2) if is_item else _NOWHERE)
        else:
            self.expect(f"{quoted(key)} in {path}", False)
        return True

    def read_item(self, index: Any) -> None:
        """Of the list that is being `subscripted`. A layer finds its part of a cache so, by a number of its own."""
        assert self.subscripted
        (path, container), self.subscripted = self.subscripted, None
        position = index.node.hint if isinstance(index, torch.SymInt) else index
        is_plain = type(position) is int and 0 <= position < len(container)
        code = ""
        if is_plain and not self.containers[id(container)].has_changed():
            code = self.numbers.as_index(index) if isinstance(index, torch.SymInt) else str(index)
        if not code:
            self.read(path, container)
            return
        self.indices.add(position)
        self.read(f"{path}[{code}]", container[position])
        # Its tensors have their paths already, and one path has to do for all that reach them.
        first = self.items.setdefault(f"{path}[{position}]", f"{path}[{code}]")
        if first != f"{path}[{code}]" or sum(each.startswith(f"{path}[") for each in self.items) > 1:
            self.lists_read.add(path)
            self.expect(code, position)

    def _same(self, path: str, value: Any) -> None:
        """What is read of an object is checked by its first path, so any other has to lead to the same object."""
        if (first := self.path_of(value)) != path:
            self.expect(f"{path} is {first}", True)

    def _whole(self, path: str, value: Any) -> None:
        if isinstance(value, FunctionType | MethodType) or inspect.isroutine(value):
            self._function(path, value)
            return
        self.name(path, value)
        if isinstance(value, tuple | list | dict):
            self._items(path, value)
        elif isinstance(value, np.ndarray | np.generic):
            self._array(path, value)
        elif isinstance(value, set | frozenset) and any(map(callable, value)):
            self.expect(f"sorted(each.__name__ for each in {path})", sorted(each.__name__ for each in value))
        elif isinstance(value, set | frozenset):
            self.expect(f"sorted(map(repr, {path}))", sorted(map(repr, value)))
        elif isinstance(value, enum.Enum | int | float | str):
            self.expect(f"repr({path})", repr(value))
        elif isinstance(value, ModuleType) and self.owner_of(value) is Owner.LIBRARY:
            self.expect(path, value)
        elif isinstance(value, ModuleType):
            self._same(path, value)
        else:
            self._object(path, value)

    def _items(self, path: str, container: Any) -> None:
        self.lists_read.add(path)
        items = self.containers[id(container)].before if id(container) in self.containers else tuple(container)
        keys = list(items) if isinstance(items, dict) else range(len(items))
        is_listed = _has_stable_summary(items)
        if is_listed:
            self.expect(path, items)
        elif isinstance(items, dict) and all(type(key) in PLAIN for key in keys):
            self.expect(f"list({path})", keys)
        else:
            self.expect(f"len({path})", len(items))
        if symbols_in(container):  # which has kept its summary from saying what it is
            self.expect(f"type({path})", type(container))
        if type(container) not in (tuple, list, dict):
            self._same(path, container)
        for n, key in enumerate(keys):
            if type(key) in PLAIN:
                item = f"{path}[{quoted(key)}]"
            else:
                self.read(f"list({path})[{n}]", key)
                item = f"list({path}.values())[{n}]"
            if not (is_listed and _is_literal(items[key])):
                self.read(item, items[key])

    def _array(self, path: str, array: Any) -> None:
        if array.dtype.kind not in "biuf":
            self.refuse(f"`{path}` is an array of {array.dtype}, which cannot be checked")
        elif array.size <= _MOST_LISTED:
            self.expect(f"({path}.dtype.name, {path}.tolist())", (array.dtype.name, array.tolist()))
        else:
            self.expect(f"({path}.dtype.name, {path}.shape)", (array.dtype.name, array.shape))
            self.expect(f"{use('zlib')}.crc32({path}.tobytes())", zlib.crc32(array.tobytes()))

    def _function(self, path: str, function: Any) -> None:
        holder = getattr(function, "__self__", None)
        if not (holder is None or isinstance(holder, ModuleType) or path.rpartition(".")[0] == self.path_of(holder)):
            self.read(f"{path}.__self__", holder)
        code = getattr(function, "__code__", None)
        if code is not None and self.owner_of(function) is not Owner.LIBRARY:
            self._python_function(path, function, code)
        elif hasattr(function, "__wrapped__") and self.owner_of(inspect.unwrap(function)) is not Owner.LIBRARY:
            self.expect(path, function)
            self.read(f"{path}.__wrapped__", function.__wrapped__)
        elif libraries.is_impure(libraries.full_name(function)):
            self.refuse_impure(libraries.full_name(function))
        elif support().summary(function).startswith("translate."):  # it stands in for one of torch's
            if hasattr(function, "__wrapped__"):
                self.expect(f"{path}.__name__", function.__name__)
        elif code is not None or (isinstance(function, BuiltinFunctionType) and not self.path_of(holder)):
            self.expect(path, function)
        elif path != f"{self.path_of(holder)}.{function.__name__}":
            self.expect(f"{path}.__name__", function.__name__)

    def _python_function(self, path: str, function: Any, code: CodeType) -> None:
        for each in bytecode.nested(code):
            self.functions[each][path] = function
        self.name(path, function)
        if code is self._entry:  # the output has another body for it
            return
        if self.owner_of(function) is Owner.PACKAGE:
            self.expect(path, function)
            return
        self.add("expect_code", path, support().fingerprint(code))
        for defaults in ("__defaults__", "__kwdefaults__"):
            if getattr(function, defaults):
                self.read(f"{path}.{defaults}", getattr(function, defaults))

    def _object(self, path: str, value: Any) -> None:
        is_library = self.owner_of(value) is Owner.LIBRARY
        self.expect(path, value)
        if isinstance(value, functools.partial):
            for part in ("func", "args", "keywords"):
                self.read(f"{path}.{part}", getattr(value, part))
        elif isinstance(value, weakref.ref):
            self.read(f"{path}()", value())
        elif isinstance(value, collections.deque):
            self.read(f"list({path})", list(value))
        elif isinstance(value, collections.abc.Iterator):
            self.refuse_impure(path)
        elif isinstance(value, torch.jit.ScriptFunction):
            self.expect(f"{path}.name", value.name)
        elif is_library and callable(value) and not isinstance(value, type) and hasattr(value, "__name__"):
            self.expect(f"{path}.__name__", value.__name__)
        elif is_library and _shows_its_value(value):
            self.expect(f"repr({path})", repr(value))
        else:
            self._same(path, value)

    def _cached(self, path: str, function: Any, place: Place) -> None:
        """What a function with a cache returns outlives the call, and may have been changed since it was made."""
        self.read(f"{path}.__wrapped__", function.__wrapped__)
        if self.owner_of(function.__wrapped__) is not Owner.USER:
            return
        arguments = place.constant_arguments()
        if arguments is not None and function.cache_info().currsize:
            result = function(*arguments)
            if not any(isinstance(each, torch.Tensor) for each in pytree.tree_leaves(result)):
                self.read(f"{path}({', '.join(map(quoted, arguments))})", result)
                return
        function.cache_clear()  # so that it runs, and what it reads is seen
        self.cached_code.add(inspect.unwrap(function).__code__)

    def note_cached(self, result: Any) -> None:
        """A function with a cache has returned this, for arguments that the output cannot name."""
        if isinstance(result, tuple):
            for each in result:
                self.note_cached(each)
        elif type(result) not in PLAIN and not isinstance(result, torch.Tensor | torch.dtype):
            self.refuse(f"a cache keeps this {type(result).__name__}, which may be changed; pass it as an argument")

    def refuse(self, message: str) -> None:
        """It is raised after the call, which might otherwise catch it."""
        self.refusal = self.refusal or Failure("T103", message.replace(MARK, ""), self.line)

    def refuse_store(self, path: str) -> None:
        self.refuse(
            f"this assigns `{path}`; the output can store only into an object's attribute, or a dict or list argument"
        )

    def refuse_impure(self, name: str) -> None:
        if not self.is_lenient or "random" in name:
            self.refuse(
                f"this uses `{name}`, which may give another result on each call; "
                "use it outside the function, and pass a tensor or a setting"
            )


_owner = functools.cache(libraries.owner_of)


def _shows_its_value(value: Any) -> bool:
    """Whether it is one of a library's opaque values, such as a range or a `Fraction`, which its text describes."""
    has_fields = hasattr(value, "__dict__") or isinstance(value, torch.device)
    return not has_fields and " at 0x" not in repr(value)
