"""Sees what a call reads and stores apart from tensors, by following the user's code instruction by instruction."""

import contextlib
import importlib
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType, SimpleNamespace
from typing import Any

import torch

from translate.compiler.frontends.torch.tracing import bytecode, libraries
from translate.compiler.frontends.torch.tracing.attributes import Attributes
from translate.compiler.frontends.torch.tracing.bytecode import Instruction, Place
from translate.compiler.frontends.torch.tracing.checks import quoted
from translate.compiler.frontends.torch.tracing.cursor import UNKNOWN, Cursor, is_importing
from translate.compiler.frontends.torch.tracing.functions import Watcher
from translate.compiler.frontends.torch.tracing.instances import Instances
from translate.compiler.frontends.torch.tracing.libraries import Owner
from translate.compiler.frontends.torch.tracing.library_uses import LibraryUses
from translate.compiler.frontends.torch.tracing.numbers import SYMBOLIC
from translate.compiler.frontends.torch.tracing.settings import Settings
from translate.compiler.ir.host_code import use
from translate.workers.calls import patched

_TYPE = Instruction("LOAD_GLOBAL", "type")


class Reads:
    def __init__(self, module: ModuleType, entry: CodeType, settings: Settings, watcher: Watcher) -> None:
        self.settings = settings
        self.library = LibraryUses(self.settings)
        self.arguments: dict[str, Any] = {}  # the entry's
        self.collected: list[str] = []  # its `*args` and `**kwargs`, of which the call makes copies
        self.attribute_names: set[str] = set()  # all that it loaded, of any object
        self.compares_identities = False  # of tensors
        self._module, self._entry, self._watcher = module, entry, watcher
        self._cursor = Cursor()
        self._attributes = Attributes(self.settings, self._cursor, self.library)
        self.builtins = self._attributes.builtins  # what stands in for each, by its name
        self.busy = self._cursor.busy
        self._undo = contextlib.ExitStack()
        self._entry_frame: FrameType | None = None
        self._imported: Any = None

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        outer = sys.gettrace()
        instances = Instances(self.settings, self._cursor, self._undo)
        with self._undo, patched(self.settings, "on_class", instances.patch):
            for kind in self.settings.classes:
                instances.patch(kind)
            sys._getframe().f_trace_opcodes = True  # Python 3.12 reports none unless a frame has asked beforehand
            sys.settrace(self._on_call)
            try:
                yield
            finally:
                sys.settrace(outer)
        if not self._cursor.place.instructions:
            self.settings.refuse("Python reported none of the call's instructions, so what it reads is not known")
        self._note_changes()
        if self.library.reads_any_field:
            for path, value in self.settings.known():
                if type(value) is SimpleNamespace:
                    self.settings.read(f"vars({path})", vars(value))

    def is_by_call(self, frame: FrameType) -> bool:
        """Whether the frame runs the call's own code, and not torch's or the tracer's."""
        return not self._cursor.is_busy and self.settings.owner_of_frame(frame) is not Owner.LIBRARY

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self._cursor.is_busy:
            return None
        code = frame.f_code
        if self.settings.owner_of_frame(frame) is Owner.LIBRARY:
            self.library.enter(frame)
            return None
        is_for_torch = self._watcher.is_inside and self.settings.owner_of_frame(frame) is Owner.PACKAGE
        if is_for_torch or code.co_name in ("<module>", "__del__") or is_importing(frame):
            return None
        with self._cursor.busy():
            self._enter(frame)
        frame.f_trace = self._on_step  # from Python 3.13 on, the next line has no effect without this
        frame.f_trace_opcodes = True
        return self._on_step

    def _enter(self, frame: FrameType) -> None:
        code, settings = frame.f_code, self.settings
        settings.is_lenient = self.settings.owner_of_frame(frame) is Owner.PACKAGE
        self._cursor.top = UNKNOWN
        for name, stand_in in self._attributes.builtins.items():
            if name in code.co_names and name not in frame.f_globals:
                frame.f_globals[name] = stand_in
                self._undo.callback(frame.f_globals.pop, name)
        if code is self._entry and self._entry_frame is None:
            self._entry_frame = frame
            for name in self.arguments:
                if name in code.co_cellvars:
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
        elif code not in settings.functions and path:
            for n, kind in enumerate(type(first).__mro__):
                if getattr(vars(kind).get(code.co_name), "__code__", None) is code:
                    settings.read(f"type({path}).__mro__[{n}].{code.co_name}", getattr(kind, code.co_name))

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
        with self._cursor.busy():
            self.settings.is_lenient = self.settings.owner_of_frame(frame) is Owner.PACKAGE
            if event == "opcode":
                if place := bytecode.places(frame.f_code).get(frame.f_lasti):
                    self._cursor.frame, self._cursor.place = frame, place
                    self._cursor.top = self._instruction(frame, place)
                return self._on_step
            self._note_changes()
            if event != "line":
                self._cursor.top = UNKNOWN
            if event == "return":
                if frame.f_code in self.settings.cached_code:
                    self.settings.note_cached(argument)
                self._cursor.frame = None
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
        self.settings.numbers.are_inspected |= _may_ask_class_of_number(place, self._cursor.top)
        if "LOAD_FAST" in kind and kind != "LOAD_FAST_AND_CLEAR":
            if self.settings.subscripted:
                self.settings.read_item(frame.f_locals.get(name))
            names = name if isinstance(name, tuple) else (name,)  # Python 3.13 joins two instructions
            return [self._local(frame, each, place if each is names[-1] else Place()) for each in names][-1]
        if kind == "LOAD_DEREF":
            return self._free(frame, name, place)
        if kind == "LOAD_GLOBAL":
            return self._global(frame, name, place)
        if kind in bytecode.ATTRIBUTE_LOADS:
            self.attribute_names.add(name)
            return self._attributes.load(self._cursor.top, name, place)
        if kind == "IMPORT_NAME":
            self._import(frame, "." * place[-2].argument + name)
        elif kind == "IMPORT_FROM":
            self._attributes.load(self._imported, name, Place())
        elif kind in ("STORE_ATTR", "DELETE_ATTR"):
            self._attributes.store(self._cursor.top, name)
        elif kind in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            if not self.settings.is_lenient:
                self.settings.refuse_store(name)
        elif kind in ("STORE_DEREF", "DELETE_DEREF") and self._closures(frame, name):
            self.settings.refuse_store(name)
        elif kind == "IS_OP" and not place[-1].is_constant:
            self.compares_identities |= self._cursor.top is UNKNOWN or isinstance(self._cursor.top, torch.Tensor)
        elif kind == "MATCH_CLASS":
            self.library.reads_any_field = True
        return self._cursor.top if (kind, name) == ("COPY", 1) else UNKNOWN

    def _local(self, frame: FrameType, name: str, place: Place) -> Any:
        value = frame.f_locals.get(name, UNKNOWN)
        is_argument = frame is self._entry_frame and name in self.arguments and value is self.arguments[name]
        if is_argument and isinstance(value, dict | list) and place.is_returned():
            self.settings.name(name, value)
        elif frame is self._entry_frame and name in self.collected:
            self.settings.read(name, self.arguments[name])
        elif is_argument:
            self.settings.read(name, value, place)
        elif id(value) in self.settings.containers:
            self.settings.read(self.settings.path_of(value), value, place)
        elif isinstance(value, ModuleType):
            self.settings.name(libraries.module_code(value.__name__), value)
        elif self.settings.path_of(value) == "self" and _is_asked_for_class(place):
            self.settings.expect("self", value)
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
        """Host code for one of the file's variables, which one of the entry's own may hide."""
        is_hidden = name in ("self", *self._entry.co_varnames, *self._entry.co_cellvars)
        return f"globals()[{quoted(name)}]" if is_hidden else name

    def _global_code(self, frame: FrameType, name: str) -> str:
        scope = frame.f_globals
        if scope is vars(self._module):
            return self.variable_code(name)
        for path, function in self.settings.functions.get(frame.f_code, {}).items():
            if function.__globals__ is scope and not self.settings.is_lenient:
                return f"{path}.__globals__[{quoted(name)}]"
        return f"{libraries.module_code(scope['__name__'])}.{name}"

    def _global(self, frame: FrameType, name: str, place: Place) -> Any:
        if name not in frame.f_globals:
            if libraries.is_impure(f"builtins.{name}"):
                self.settings.refuse_impure(name)
            return UNKNOWN
        value, path = frame.f_globals[name], self._global_code(frame, name)
        if value is self._attributes.builtins.get(name, UNKNOWN):  # the file may have a `vars` of its own
            return UNKNOWN
        is_library = self.settings.owner_of(inspect.unwrap(value) if callable(value) else value) is Owner.LIBRARY
        if is_library and callable(value) and self.library.asks_world(libraries.full_name(value), path, value, place):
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


def _may_ask_class_of_number(place: Place, top: Any) -> bool:
    """`top` is the latest value. It is the argument where a call of `type` is given a variable or an attribute."""
    if place[0] == _TYPE:
        return place[1].name not in ("CALL", "BUILD_TUPLE") and place[_past_name(place, 1)] != Instruction("CALL", 1)
    if place[0] == Instruction("CALL", 1) and place[_past_name(place, -1)] == _TYPE:
        return top is UNKNOWN or isinstance(top, SYMBOLIC)
    return place[0].name == "MATCH_CLASS"


def _past_name(place: Place, direction: int) -> int:
    """The distance of the nearest instruction that loads no variable or attribute."""
    distance = direction
    while place[distance].name in ("LOAD_FAST", "LOAD_DEREF", "LOAD_ATTR"):
        distance += direction
    return distance


def _is_asked_for_class(place: Place) -> bool:
    """A class's own attribute, as in `type(self).scale`, is checked by itself."""
    if place[-1] == _TYPE:
        return place[2].name not in bytecode.ATTRIBUTE_LOADS or place[2].argument.startswith("__")
    return place[-1] == Instruction("LOAD_GLOBAL", "isinstance") or place[2].loads_attribute("__name__")
