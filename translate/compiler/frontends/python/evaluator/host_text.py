"""Spells a value from outside a kernel as its launcher reaches it."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import libcst as cst

from translate.compiler.frontends.python import places
from translate.compiler.frontends.python.evaluator.frame import Frame, parameter_name
from translate.compiler.frontends.python.evaluator.values import Member, Padding
from translate.compiler.frontends.python.names import Definition, Symbol
from translate.compiler.frontends.python.places import Place
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use

_UNKNOWN: Any = object()

_TOOLKIT_IMPORT = re.compile(r"(?m)^\s*(?:import|from) +cuda\b.*\btile\b")


@dataclass(frozen=True)
class _Read:
    """One dotted name in device code."""

    frame: Frame
    node: cst.Name | cst.Attribute
    place: Place | None  # None for a variable of an enclosing function

    @property
    def label(self) -> str:
        return ".".join(places.dotted(self.node))

    @property
    def key(self) -> str:
        owner = self.place.source if self.place else self.frame.source
        return f"{owner.path}:{'.'.join(self.place.names) if self.place else self.label}"


@dataclass
class _Spelling:
    """How a launcher reaches a value."""

    text: str
    is_name: bool  # cuTile keeps a name from the first compilation, and reads an attribute for each
    early: dict[str, str] = field(default_factory=dict)


def _is_self_contained(it: _Read, place: Place) -> bool:
    return places.is_self_contained(it.frame.reader.resolver, place)


def _spell(it: _Read, value: Any) -> _Spelling:
    """`value` is what the file gives it, `...` if the launcher is only to check that, or `_UNKNOWN`."""
    spelling = _reach(it, value)
    if not it.frame.is_default:
        return spelling
    # A default is evaluated when its function is defined.
    text = spelling.text
    for name, module in spelling.early.items():
        text = module + text.removeprefix(name)
    name = f"default_{parameter_name(it.label)}"
    return _Spelling(name, True, {name: text})


def _reach(it: _Read, value: Any) -> _Spelling:
    reader, place = it.frame.reader, it.place
    is_here = it.frame.source is reader.source
    is_name = isinstance(it.node, cst.Name)
    if place is None:
        return _Spelling(it.label, is_name)
    # A name that the file imports is its own from then on. Only its check is worth dropping the import for.
    home = places.origin_of(reader.resolver, place) if is_here and value is ... else place
    if spelled := places.assigned_as(reader.resolver, home):
        return _Spelling(spelled, is_name)
    needs_toolkit = home.source is not reader.source and _TOOLKIT_IMPORT.search(home.source.text)
    if needs_toolkit and value is not _UNKNOWN and _is_self_contained(it, home):
        (name,) = home.names
        return _Spelling(f"{use('loaded')}({_module_of(it, home.source)}, {name}={_literal(value)}).{name}", is_name)
    if spelled := it.label if is_here else places.imported_as(reader.resolver, place):
        first, dot, rest = spelled.partition(".")
        is_hidden = first in reader.hidden and (not is_here or places.is_global(reader.source, it.node))
        return _Spelling(f'globals()["{first}"]{dot}{rest}' if is_hidden else spelled, is_name)
    alias = f"{parameter_name(reader.resolver.name_of(place.source))}_module"
    imported = f"{use('importlib.import_module')}({_module_of(it, place.source)})"
    return _Spelling(".".join((alias, *place.names)), is_name, {alias: imported})


def _module_of(it: _Read, module: SourceFile) -> str:
    return places.module_arguments(it.frame.reader.resolver, module, it.frame.reader.imports_relatively)


def _literal(value: Any) -> str:
    if value is ...:
        return "..."
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value.type, ir.DType):
        return use(f"torch.{value.value}")
    if isinstance(value.value, Padding):
        return f'{use("Padding")}("{value.value.name}")'
    if isinstance(value.value, float) and not math.isfinite(value.value):
        return f'float("{value.value}")'
    return repr(value.value)


def described(value: Any) -> str:
    """As the support code's function of that name gives it."""
    if isinstance(value, tuple):
        return f"({', '.join(map(described, value))})"
    if isinstance(value, Definition):
        return value.node.name.value if isinstance(value.node, cst.FunctionDef) else "<lambda>"
    if isinstance(value, Symbol):
        return value.path.rpartition(".")[2]
    if isinstance(value.value, Member):
        return value.value.name
    return value.value if isinstance(value.type, ir.DType) else repr(value.value)
