"""Sees what a call reads and stores apart from tensors.

The user's code is followed instruction by instruction. Classes written in Python are also patched, which shows what
torch's own code reads of a layer.
"""

import contextlib
import contextvars
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch

from translate.frontends.host_code import use
from translate.frontends.torch.tracing import bytecode, libraries
from translate.frontends.torch.tracing.bytecode import Place
from translate.frontends.torch.tracing.checks import quoted
from translate.frontends.torch.tracing.libraries import Owner
from translate.frontends.torch.tracing.settings import Settings, attribute_code
from translate.ir.module import MARK
from translate.workers.calls import patched
from translate.workers.failure import Failure

_UNKNOWN: Any = object()
_NORMS = (torch.nn.LayerNorm.forward.__code__, torch.nn.RMSNorm.forward.__code__)
# What torch reads of a layer only to call it, or to look up its attributes.
_OF_TORCH = {*vars(torch.nn.Module()), "_compiled_call_impl", "__dict__"}
_OF_TORCH -= {"training", "_modules", "_parameters", "_buffers"}
_OF_TENSORS = frozenset(dir(torch.Tensor))
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9  # of a class's `__flags__`
_BY_NAME = ("getattr", "hasattr", "setattr", "delattr", "vars")
_READ_ANY_FIELD = ("operator.attrgetter", "copy.copy", "copy.deepcopy")
_LOOK_UP_VARIABLE = type(os.environ).__getitem__.__code__
_LIST_VARIABLES = type(os.environ).__iter__.__code__
_SET_VARIABLE = type(os.environ).__setitem__.__code__


class Reads:
    def __init__(self, module: ModuleType, entry: CodeType, is_traced: Callable[[torch.Tensor], bool]) -> None:
        self.settings = Settings(module, entry, is_traced, self.refuse, self._watch)
        self.arguments: dict[str, Any] = {}  # the entry's
        self.collected: list[str] = []  # its `*args` and `**kwargs`, of which the call makes copies
        self.refusal: Failure | None = None
        self.asks_grad_mode = False
        self.compares_identities = False  # of tensors
        self.torch_functions: dict[tuple[ModuleType, str], None] = {}
        self._module, self._entry = module, entry
        self._classes: list[type] = []
        self._patched: set[type] = set()
        self._undo: contextlib.ExitStack | None = None
        self._is_busy = False  # what is read now is read by this class, and not by the call
        self._owners: dict[int, tuple[Owner, Any]] = {}  # by the id of a scope, which is kept alive
        self._entry_frame: FrameType | None = None
        self._frame: FrameType | None = None
        self._place = Place()
        self._top: Any = _UNKNOWN  # the value that the last instruction left on the stack
        self._imported: Any = None
        self._reads_any_field = False

    def refuse(self, message: str) -> None:
        """It is raised after the call, which might otherwise catch it."""
        self.refusal = self.refusal or Failure("T103", message.replace(MARK, ""), self.settings.line)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        outer = sys.gettrace()
        with contextlib.ExitStack() as self._undo:
            self._undo.callback(self._patched.clear)
            for kind in self._classes:
                self._patch(kind)
            sys._getframe().f_trace_opcodes = True  # Python 3.12 reports none unless a frame has asked beforehand
            sys.settrace(self._on_call)
            try:
                yield
            finally:
                sys.settrace(outer)
        self._undo = None
        self._note_changes()
        if self._reads_any_field:
            for path, value in self.settings.known():
                if type(value) is SimpleNamespace:
                    self.settings.read(f"vars({path})", vars(value))

    @contextlib.contextmanager
    def _busy(self) -> Iterator[None]:
        was_busy, self._is_busy = self._is_busy, True
        try:
            yield
        finally:
            self._is_busy = was_busy

    def _owner(self, frame: FrameType) -> Owner:
        scope = frame.f_globals
        if id(scope) not in self._owners:
            self._owners[id(scope)] = self.settings.owner_of_scope(scope), scope
        return self._owners[id(scope)][0]

    # Calls and instructions.

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self._is_busy:
            return None
        code = frame.f_code
        if self._owner(frame) is Owner.LIBRARY:
            if code is _LOOK_UP_VARIABLE or code is _LIST_VARIABLES or code is _SET_VARIABLE:
                self._environment(frame)
            elif code.co_name == "forward" and frame.f_back and self._owner(frame.f_back) is Owner.USER:
                self._inherited_forward(frame)
            return None
        if code.co_name == "<module>" or _is_importing(frame):
            return None
        with self._busy():
            self._enter(frame)
        frame.f_trace_opcodes = True
        return self._on_step

    def _inherited_forward(self, frame: FrameType) -> None:
        kind = frame.f_code.co_qualname.partition(".")[0]
        if getattr(torch.nn, kind, None) is frame.f_globals.get(kind, _UNKNOWN):
            self.settings.add("expect_unpatched", f"{use('torch')}.nn.{kind}", "forward")

    def _environment(self, frame: FrameType) -> None:
        caller = frame.f_back
        while caller and caller.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
            caller = caller.f_back
        if not caller or self._owner(caller) is Owner.LIBRARY or _is_importing(caller):
            return
        if frame.f_code is not _LOOK_UP_VARIABLE:
            self.refuse("this lists or sets the environment's variables; look them up by name")
            return
        name = frame.f_locals["key"]
        self.settings.expect(f"{use('os')}.environ.get({quoted(name)})", os.environ.get(name))

    def _enter(self, frame: FrameType) -> None:
        code, settings = frame.f_code, self.settings
        settings.is_lenient = self._owner(frame) is Owner.PACKAGE
        self._top = _UNKNOWN
        for name in _BY_NAME:
            if name in code.co_names and name not in frame.f_globals and self._undo:
                frame.f_globals[name] = getattr(self, f"_{name}")
                self._undo.callback(frame.f_globals.pop, name)
        if code is self._entry and self._entry_frame is None:
            self._entry_frame = frame
            for name in self.arguments:
                if name in code.co_cellvars or name in self.collected:
                    settings.read(name, self.arguments[name])
            return
        if settings.is_lenient:
            return
        # Operators and `super()` find a method without reading an attribute.
        first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        path = settings.path_of(first)
        method = inspect.getattr_static(type(first), code.co_name, None)
        if path and getattr(method, "__code__", None) is code and code.co_name.startswith("__"):
            settings.read(f"type({path}).{code.co_name}", method)
        elif code not in settings.functions and "<" not in code.co_qualname:
            self._by_qualified_name(frame)

    def _by_qualified_name(self, frame: FrameType) -> None:
        first, *rest = frame.f_code.co_qualname.split(".")
        path, value = self._global_code(frame, first), frame.f_globals.get(first)
        for name in rest:
            path, value = f"{path}.{name}", getattr(value, name, None)
        if isinstance(value, property):
            path, value = f"{path}.fget", value.fget
        if callable(value):
            self.settings.read(path, value)

    def _on_step(self, frame: FrameType, event: str, argument: Any) -> Any:
        with self._busy():
            self.settings.is_lenient = self._owner(frame) is Owner.PACKAGE
            if event == "opcode":
                if place := bytecode.places(frame.f_code).get(frame.f_lasti):
                    self._frame, self._place = frame, place
                    self._top = self._instruction(frame, place)
                return self._on_step
            self._note_changes()
            if event != "line":
                self._top = _UNKNOWN
            if event == "return":
                if frame.f_code in self.settings.cached_code:
                    self.settings.note_cached(argument)
                self._frame = None
                self.settings.line = self._line_from(frame.f_back)
            else:
                self.settings.line = self._line_from(frame)
        return self._on_step

    def _line_from(self, frame: FrameType | None) -> int:
        while frame and frame.f_code.co_filename != self._module.__file__:
            frame = frame.f_back
        return frame.f_lineno if frame else self.settings.line

    def _note_changes(self) -> None:
        for container in self.settings.containers.values():
            if not container.line and container.has_changed():
                container.line = self.settings.line

    def _instruction(self, frame: FrameType, place: Place) -> Any:
        """Notes what it is about to read or store. Returns the value that it gives, if that is known."""
        kind, name = place[0].name, place[0].argument
        if "LOAD_FAST" in kind and kind != "LOAD_FAST_AND_CLEAR":
            names = name if isinstance(name, tuple) else (name,)  # Python 3.13 joins two instructions
            return [self._local(frame, each, place if each is names[-1] else Place()) for each in names][-1]
        if kind == "LOAD_DEREF":
            return self._free(frame, name, place)
        if kind == "LOAD_GLOBAL":
            return self._global(frame, name, place)
        if kind in bytecode.ATTRIBUTE_LOADS:
            return self._attribute(self._top, name, place)
        if kind == "IMPORT_NAME":
            self._import(frame, "." * place[-2].argument + name)
        elif kind == "IMPORT_FROM":
            self._attribute(self._imported, name, Place())
        elif kind in ("STORE_ATTR", "DELETE_ATTR"):
            self._store(self._top, name)
        elif kind in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            if not self.settings.is_lenient:
                self._refuse_store(name)
        elif kind in ("STORE_DEREF", "DELETE_DEREF") and self._closures(frame, name):
            self._refuse_store(name)
        elif kind == "IS_OP" and not place[-1].is_constant:
            self.compares_identities |= self._top is _UNKNOWN or isinstance(self._top, torch.Tensor)
        elif kind == "MATCH_CLASS":
            self._reads_any_field = True
        return self._top if (kind, name) == ("COPY", 1) else _UNKNOWN

    # Variables.

    def _local(self, frame: FrameType, name: str, place: Place) -> Any:
        value = frame.f_locals.get(name, _UNKNOWN)
        is_argument = frame is self._entry_frame and name in self.arguments and value is self.arguments[name]
        if is_argument and isinstance(value, dict | list) and place.is_returned():
            self.settings.name(name, value)
        elif is_argument:
            self.settings.read(name, value, place)
        elif id(value) in self.settings.containers:
            self.settings.read(self.settings.path_of(value), value, place)
        elif isinstance(value, ModuleType):
            self.settings.name(libraries.module_code(value.__name__), value)
        return value

    def _closures(self, frame: FrameType, name: str) -> dict[str, Any]:
        """The functions from outside the call that the frame may have this variable from."""
        if name not in frame.f_code.co_freevars:
            return {}
        functions = self.settings.functions.get(frame.f_code, {})
        return {path: each for path, each in functions.items() if name in each.__code__.co_freevars}

    def _free(self, frame: FrameType, name: str, place: Place) -> Any:
        closures = self._closures(frame, name) if name != "__class__" else {}
        for path, function in closures.items():
            cell = function.__closure__[function.__code__.co_freevars.index(name)]
            self.settings.read(f"{use('closure')}({path}, {quoted(name)})", cell.cell_contents, place)
        return self._local(frame, name, place)

    def variable_code(self, name: str) -> str:
        """Host code for one of the file's variables, which a parameter may hide."""
        return f"globals()[{quoted(name)}]" if name in self.arguments or name == "self" else name

    def _global_code(self, frame: FrameType, name: str) -> str:
        scope = frame.f_globals
        if scope is vars(self._module):
            return self.variable_code(name)
        for path, function in self.settings.functions.get(frame.f_code, {}).items():
            if function.__globals__ is scope and not self.settings.is_lenient:
                return f"{path}.__globals__[{quoted(name)}]"
        return f"{libraries.module_code(scope['__name__'])}.{name}"

    def _global(self, frame: FrameType, name: str, place: Place) -> Any:
        if name in _BY_NAME:
            return _UNKNOWN
        if name not in frame.f_globals:
            if libraries.is_impure(f"builtins.{name}"):
                self.settings.refuse_impure(name)
            return _UNKNOWN
        value, path = frame.f_globals[name], self._global_code(frame, name)
        is_library = self.settings.owner_of(inspect.unwrap(value) if callable(value) else value) is Owner.LIBRARY
        if is_library and callable(value) and self._calls_library(libraries.full_name(value), path, value, place):
            return value
        if isinstance(value, ModuleType) and is_library:
            self.settings.name(libraries.module_code(value.__name__), value)
        elif isinstance(value, type) and value.__name__ == name:
            self.settings.name(path, value)
        # Of an installed package's functions, only those that a layer calls are likely to be replaced.
        elif not (self.settings.is_lenient and callable(value) and frame.f_code.co_name != "forward"):
            self.settings.read(path, value, place)
        return value

    def _import(self, frame: FrameType, name: str) -> None:
        with contextlib.suppress(ImportError):
            self._imported = importlib.import_module(name, frame.f_globals.get("__package__"))
            self.settings.name(libraries.module_code(self._imported.__name__), self._imported)

    # Attributes of modules, classes and other objects whose class cannot be patched.

    def _unpatched(self) -> list[Any]:
        """The user's own."""
        return [
            value
            for _, value in self.settings.known()
            if type(value) is SimpleNamespace
            or (isinstance(value, type | ModuleType | FunctionType) and self.settings.owner_of(value) is Owner.USER)
        ]

    def _attribute(self, owner: Any, name: str, place: Place) -> Any:
        settings = self.settings
        if owner is _UNKNOWN:  # it may be any of them
            for each in self._unpatched():
                if _defines(each, name):
                    self._attribute(each, name, place)
            return _UNKNOWN
        path = settings.path_of(owner)
        if not path:
            is_inherited = settings.path_of(type(owner)) and name not in getattr(owner, "__dict__", ())
            if is_inherited and _defines(type(owner), name):
                self._attribute(type(owner), name, place)
            return _UNKNOWN
        if type(owner) in self._patched or id(owner) in settings.containers or isinstance(owner, tuple):
            return _UNKNOWN
        if isinstance(owner, torch.Tensor) and name in _OF_TENSORS:
            return _UNKNOWN
        value = getattr(owner, name, _UNKNOWN)
        if value is _UNKNOWN:
            settings.expect(f"hasattr({path}, {quoted(name)})", False)
        elif isinstance(owner, contextvars.ContextVar) and name == "get":
            self._query(f"{path}.get", value, place.constant_arguments())
        elif isinstance(owner, ModuleType) and settings.owner_of(owner) is Owner.LIBRARY:
            self._library_member(owner, name, value, place)
        elif not isinstance(owner, type) or settings.owner_of(owner) is not Owner.LIBRARY:
            if not (isinstance(owner, type) and inspect.isdatadescriptor(value)):
                settings.read_attribute(owner, name, value, place)
        elif libraries.is_impure(libraries.full_name(owner)):
            settings.refuse_impure(libraries.full_name(owner))
        return value

    def _library_member(self, module: ModuleType, name: str, value: Any, place: Place) -> None:
        full_name, path = f"{module.__name__}.{name}", f"{self.settings.path_of(module)}.{name}"
        if isinstance(value, ModuleType):
            self.settings.name(libraries.module_code(value.__name__), value)
        elif full_name.startswith("torch.backends.") and not callable(value):
            self.settings.read(path, value, place)
        elif value is not os.environ and not self._calls_library(full_name, path, value, place):
            self.torch_functions[module, name] = None

    def _calls_library(self, name: str, path: str, function: Any, place: Place) -> bool:
        """Whether it is a function that asks about the world, which is then dealt with."""
        self._reads_any_field |= name in _READ_ANY_FIELD
        if name == "torch.is_grad_enabled":
            self.asks_grad_mode = True
        elif libraries.is_impure(name):
            self.settings.refuse_impure(name)
        elif libraries.is_query(name):
            arguments = place.constant_arguments()
            if arguments is None and name.startswith(("torch.cuda.", "torch.is_autocast_enabled")):
                arguments = []  # it is given a tensor's device
            self._query(path, function, arguments)
        else:
            return False
        return True

    def _query(self, path: str, function: Any, arguments: list[Any] | None) -> None:
        """The output asks the same question, which it can if the arguments are constants."""
        if arguments is None:
            self.settings.refuse_impure(path)
            return
        with contextlib.suppress(Exception):  # the call is about to meet the same error
            code, answer = f"{path}({', '.join(map(quoted, arguments))})", function(*arguments)
            if path.endswith("get_device_properties"):  # the answer stands in for one of another class
                self.settings.name(code, answer)
            else:
                self.settings.read(code, answer)

    def _store(self, owner: Any, name: str) -> None:
        if owner is _UNKNOWN:
            owner = next((each for each in self._unpatched() if name in vars(each)), None)
        if isinstance(owner, torch.Tensor):
            if name not in _OF_TENSORS:
                self.refuse(f"this gives a tensor the attribute `{name}`, which the kernels' results would lack")
        elif self.settings.path_of(owner) and type(owner) not in self._patched:
            self._refuse_store(attribute_code(self.settings.path_of(owner), name))

    def _refuse_store(self, path: str) -> None:
        self.refuse(
            f"this assigns `{path}`; kernels can only change a tensor in place, or store into a dict or list argument"
        )

    # The call's own `getattr` and the like.

    def _getattr(self, owner: Any, name: str, *default: Any) -> Any:
        with self._busy():
            self._attribute(owner, name, Place())
        return getattr(owner, name, *default)

    def _hasattr(self, owner: Any, name: str) -> bool:
        return self._getattr(owner, name, _UNKNOWN) is not _UNKNOWN

    def _setattr(self, owner: Any, name: str, value: Any) -> None:
        with self._busy():
            self._store(owner, name)
        setattr(owner, name, value)

    def _delattr(self, owner: Any, name: str) -> None:
        with self._busy():
            self._store(owner, name)
        delattr(owner, name)

    def _vars(self, *owner: Any) -> Any:
        if not owner:
            self.settings.refuse_impure("vars")
            return sys._getframe(1).f_locals
        return self._getattr(owner[0], "__dict__")

    # Instances of classes that are written in Python.

    def _watch(self, kind: type) -> None:
        if kind not in self._classes and not kind.__flags__ & _IMMUTABLE_TYPE and kind.__flags__ & _HEAP_TYPE:
            self._classes.append(kind)
            if self._undo:
                self._patch(kind)

    def _patch(self, kind: Any) -> None:
        get, assign, delete = kind.__getattribute__, kind.__setattr__, kind.__delattr__

        def get_attribute(owner: Any, name: str) -> Any:
            if self._is_busy or type(owner) is not kind or not self.settings.path_of(owner):
                return get(owner, name)
            return self._get(owner, name, get, sys._getframe(1))

        def set_attribute(owner: Any, name: str, value: Any) -> None:
            self._set(owner, name, value)
            assign(owner, name, value)

        def delete_attribute(owner: Any, name: str) -> None:
            self._set(owner, name, _UNKNOWN)
            delete(owner, name)

        assert self._undo
        self._undo.enter_context(patched(kind, "__getattribute__", get_attribute))
        self._undo.enter_context(patched(kind, "__setattr__", set_attribute))
        self._undo.enter_context(patched(kind, "__delattr__", delete_attribute))
        self._patched.add(kind)

    def _set(self, owner: Any, name: str, value: Any) -> None:
        path = self.settings.path_of(owner)
        if not path or self._is_busy:
            return
        # `self.total += x` assigns a tensor that has only changed in place.
        if value is _UNKNOWN or getattr(owner, name, _UNKNOWN) is not value:
            self._refuse_store(attribute_code(path, name))

    def _get(self, owner: Any, name: str, get: Callable[[Any, str], Any], reader: FrameType) -> Any:
        settings, kind = self.settings, type(owner)
        path = settings.path_of(owner)
        place = self._place if reader is self._frame and self._place[0].loads_attribute(name) else Place()
        getter = getattr(getattr(kind, name, None), "fget", None)
        if isinstance(getter, FunctionType) and settings.owner_of(getter) is not Owner.LIBRARY:
            with self._busy():
                settings.read(f"type({path}).{name}.fget", getter)
            return get(owner, name)
        try:
            try:
                value = get(owner, name)
            except AttributeError:
                if not hasattr(kind, "__getattr__"):
                    raise
                value = kind.__getattr__(owner, name)  # type: ignore[attr-defined]
        except AttributeError:
            if not name.startswith("__"):
                settings.expect(f"hasattr({path}, {quoted(name)})", False)
            raise
        with self._busy():
            self._note(owner, name, value, reader, place)
        if place[0].name:
            self._top = value
        return value

    def _note(self, owner: Any, name: str, value: Any, reader: FrameType, place: Place) -> None:
        settings = self.settings
        is_by_torch = reader.f_globals.get("__name__", "").startswith("torch.")
        if isinstance(owner, torch.nn.Module):
            if name == "_call_impl":
                return settings.call_layer(owner)
            if name == "_modules":
                return settings.read_children(owner)
            if name == "normalized_shape" and reader.f_code in _NORMS and owner.weight is not None:
                return None  # the weight's shape stands in for it
            is_general = getattr(value, "__func__", None) is vars(torch.nn.Module).get(name, _UNKNOWN)
            if (is_by_torch and name in _OF_TORCH) or is_general:
                return None
        if name == "__reduce_ex__":  # it is being copied
            for field in (*getattr(owner, "__dict__", ()), *getattr(owner, "__slots__", ())):
                settings.read_attribute(owner, field, getattr(owner, field, None), Place())
        elif name in ("__dict__", "__name__") or not name.startswith("__"):
            settings.read_attribute(owner, name, value, place)
        return None


def _defines(owner: Any, name: str) -> bool:
    """Whether a namespace, module or function has the attribute, or a class does other than from torch or Python."""
    if not isinstance(owner, type):
        return name in vars(owner)
    own = (kind for kind in owner.__mro__ if not kind.__module__.startswith(("torch.", "builtins")))
    return any(name in vars(kind) for kind in own)


def _is_importing(frame: FrameType | None) -> bool:
    """Whether a module that the call imports is still being run."""
    while frame:
        if frame.f_code.co_name == "_find_and_load":
            return True
        frame = frame.f_back
    return False
