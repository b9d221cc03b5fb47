"""What the user's code takes from Python, torch and numpy: functions, settings and environment variables."""

import contextlib
import os
from types import FrameType, ModuleType
from typing import Any

import torch

from translate.compiler.frontends.torch.tracing import libraries
from translate.compiler.frontends.torch.tracing.bytecode import Place
from translate.compiler.frontends.torch.tracing.checks import quoted
from translate.compiler.frontends.torch.tracing.cursor import UNKNOWN, is_importing
from translate.compiler.frontends.torch.tracing.libraries import Owner
from translate.compiler.frontends.torch.tracing.settings import Settings
from translate.compiler.ir.host_code import use

_READ_ANY_FIELD = ("operator.attrgetter", "copy.copy", "copy.deepcopy")
_LOOK_UP_VARIABLE = type(os.environ).__getitem__.__code__
_LIST_VARIABLES = type(os.environ).__iter__.__code__
_SET_VARIABLE = type(os.environ).__setitem__.__code__


class LibraryUses:
    def __init__(self, settings: Settings) -> None:
        self.asks_grad_mode = False
        self.reads_any_field = False  # of a namespace, in a way that is not seen
        self.functions: dict[tuple[ModuleType, str], None] = {}
        self._settings = settings

    def enter(self, frame: FrameType) -> None:
        """A library's function is being called."""
        code = frame.f_code
        if code is _LOOK_UP_VARIABLE or code is _LIST_VARIABLES or code is _SET_VARIABLE:
            self._environment(frame)
        elif code.co_name == "forward" and frame.f_back and self._settings.owner_of_frame(frame.f_back) is Owner.USER:
            self._inherited_forward(frame)

    def _inherited_forward(self, frame: FrameType) -> None:
        kind = frame.f_code.co_qualname.partition(".")[0]
        if getattr(torch.nn, kind, None) is frame.f_globals.get(kind, UNKNOWN):
            self._settings.add("expect_unpatched", f"{use('torch')}.nn.{kind}", "forward")

    def _environment(self, frame: FrameType) -> None:
        caller = frame.f_back
        while caller and caller.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
            caller = caller.f_back
        if not caller or self._settings.owner_of_frame(caller) is Owner.LIBRARY or is_importing(caller):
            return
        if frame.f_code is not _LOOK_UP_VARIABLE:
            self._settings.refuse("this lists or sets the environment's variables; look them up by name")
            return
        name = frame.f_locals["key"]
        self._settings.expect(f"{use('os')}.environ.get({quoted(name)})", os.environ.get(name))

    def member(self, module: ModuleType, name: str, value: Any, place: Place) -> None:
        full_name, path = f"{module.__name__}.{name}", f"{self._settings.path_of(module)}.{name}"
        if isinstance(value, ModuleType):
            self._settings.name(libraries.module_code(value.__name__), value)
        elif full_name.startswith("torch.backends.") and not callable(value):
            self._settings.read(path, value, place)
        elif value is not os.environ and not self.asks_world(full_name, path, value, place):
            self.functions[module, name] = None

    def asks_world(self, name: str, path: str, function: Any, place: Place) -> bool:
        """Whether it is a function that asks about the world, which is then dealt with."""
        self.reads_any_field |= name in _READ_ANY_FIELD
        if name == "torch.is_grad_enabled":
            self.asks_grad_mode = True
        elif libraries.is_impure(name):
            self._settings.refuse_impure(name)
        elif libraries.is_query(name):
            arguments = place.constant_arguments()
            if arguments is None and name.startswith(("torch.cuda.", "torch.is_autocast_enabled")):
                arguments = []  # it is given a tensor's device
            self.query(path, function, arguments)
        else:
            return False
        return True

    def query(self, path: str, function: Any, arguments: list[Any] | None) -> None:
        """The output asks the same question, which it can if the arguments are constants."""
        if arguments is None:
            self._settings.refuse_impure(path)
            return
        with contextlib.suppress(Exception):  # the call is about to meet the same error
            code, answer = f"{path}({', '.join(map(quoted, arguments))})", function(*arguments)
            if path.endswith("get_device_properties"):  # the answer stands in for one of another class
                self._settings.name(code, answer)
            else:
                self._settings.read(code, answer)
