"""Whose code a function is, and what may be assumed of a call into Python's, torch's or numpy's."""

import enum
import re
import sys
import sysconfig
from pathlib import Path
from typing import Any

from translate.compiler.ir.host_code import use


class Owner(enum.Enum):
    USER = enum.auto()
    PACKAGE = enum.auto()  # an installed one, whose caches and other state are its own affair
    LIBRARY = enum.auto()  # Python, torch or numpy, whose code is not looked into


_LIBRARIES = {"torch", "numpy", "sympy", "mpmath", "typing_extensions", "translate"}
_INSTALLED = ("site-packages", "dist-packages")
_STANDARD = Path(sysconfig.get_path("stdlib"))

# Python's modules whose results depend on their arguments alone, or that only report.
_PURE = {
    *("abc", "array", "bisect", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses", "decimal"),
    *("enum", "fractions", "functools", "heapq", "inspect", "itertools", "json", "logging", "math", "numbers"),
    *("operator", "pprint", "re", "statistics", "string", "struct", "textwrap", "types", "typing", "warnings"),
    *("argparse", "weakref", "contextvars", "gc", "hashlib", "zlib", "traceback"),
}
_HARMLESS = (
    *("os.getenv", "os._Environ.get"),  # the environment's variables are noted where they are looked up
    *("_thread.lock", "_thread.RLock", "sys.float_info", "sys.maxsize", "sys.version_info", "sys.stdout", "sys.stderr"),
)
_IMPURE_BUILTINS = {"open", "input", "id", "hash", "eval", "exec", "globals", "locals", "__import__"}
_IMPURE = re.compile(
    r"numpy\.(random\..*|load.*|save.*|fromfile|genfromtxt|memmap)"
    r"|torch\.(.*\.)?(\w*seed(_all)?|\w*rng_state\w*|load|save|set_default_\w+|set_autocast_\w+|\w*mem(ory)?_(?!format)\w+)"
)
# Functions that ask about the process. A call with constant arguments is made again by the output.
_QUERY = re.compile(r"torch\.(.*\.)?_?(is|are|get)_\w+|torch\.cuda\.device_count|torch\.backends\..*(enabled|version)")
_ABOUT_ARGUMENTS = re.compile(r"torch\.(is_(tensor|floating_point|complex|signed|same_size)|get_device|overrides\..*)")
_ALWAYS_TRUE = "torch.cuda.is_available"  # the kernels take tensors on a GPU


def owner_of(module: str, file: str, home: str) -> Owner:
    """`home` is the translated file's module."""
    package = module.partition(".")[0]
    if package == home.partition(".")[0]:
        return Owner.USER
    if package in _LIBRARIES:
        return Owner.LIBRARY
    if any(part in _INSTALLED for part in Path(file).parts):
        return Owner.PACKAGE
    # A user's file may have the name of one of Python's modules.
    is_standard = package in sys.stdlib_module_names and (not file or Path(file).is_relative_to(_STANDARD))
    return Owner.LIBRARY if is_standard else Owner.USER


def full_name(value: Any) -> str:
    """Of a function or class, by the module that defines it. A method goes by its object's class."""
    holder = getattr(value, "__self__", None)
    if holder is not None and not isinstance(holder, type(sys)):
        kind = holder if isinstance(holder, type) else type(holder)
        return f"{kind.__module__}.{kind.__name__}.{getattr(value, '__name__', '')}"
    named = value if hasattr(value, "__name__") else type(value)
    return f"{getattr(named, '__module__', None) or type(value).__module__}.{named.__name__}"


def is_impure(name: str) -> bool:
    """Whether a library's function may give another result on another call, or has an effect that matters."""
    package = name.partition(".")[0].lstrip("_")
    if package in _LIBRARIES:
        return bool(_IMPURE.fullmatch(name))
    if package == "builtins":
        return name.removeprefix("builtins.") in _IMPURE_BUILTINS
    if name.startswith(_HARMLESS):
        return False
    return package not in _PURE or name.endswith(("ContextVar.set", "ContextVar.reset"))


def is_query(name: str) -> bool:
    return bool(_QUERY.fullmatch(name)) and not _ABOUT_ARGUMENTS.fullmatch(name) and name != _ALWAYS_TRUE


def module_code(name: str) -> str:
    """Host code that gives a module."""
    if name.partition(".")[0] == "torch":
        return use("torch") + name.removeprefix("torch")
    return f'{use("module_named")}("{name}")'
