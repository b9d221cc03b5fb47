"""Spells a value from outside a kernel as its launcher reaches it."""

import math
from dataclasses import dataclass, field
from typing import Any

import libcst as cst

from translate.compiler.frontends.python import places
from translate.compiler.frontends.python.evaluator.frame import Frame, parameter_name
from translate.compiler.frontends.python.evaluator.values import Member
from translate.compiler.frontends.python.names import Definition, Symbol
from translate.compiler.frontends.python.places import Place
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use

UNKNOWN: Any = object()  # only the running program has the value
CHECKED: Any = object()  # the launcher only checks that the value is still the file's


@dataclass(frozen=True)
class OuterName:
    """One name or dotted name in device code that is neither the function's own nor a library's."""

    frame: Frame
    node: cst.Name | cst.Attribute
    place: Place | None  # None for a variable of an enclosing function

    @property
    def label(self) -> str:
        return ".".join(places.dotted(self.node))

    @property
    def key(self) -> str:
        """The same wherever the value is read."""
        if self.place is None:
            return f"{self.frame.source.path}:{self.label}"
        return f"{self.place.source.path}:{'.'.join(self.place.names)}"


@dataclass
class Spelling:
    text: str
    is_name: bool  # a toolkit may keep a name from the first compilation, and read an attribute for each
    early: dict[str, str] = field(default_factory=dict)  # globals that the text needs, each with its definition


def spell(outer: OuterName, value: Any) -> Spelling:
    """`value` is what the file gives the name, or `CHECKED`, or `UNKNOWN`."""
    spelling = _reach(outer, value)
    if not outer.frame.is_default:
        return spelling
    # A default is evaluated when its function is defined.
    text = spelling.text
    for name, module in spelling.early.items():
        text = module + text.removeprefix(name)
    name = f"default_{parameter_name(outer.label)}"
    return Spelling(name, is_name=True, early={name: text})


def _reach(outer: OuterName, value: Any) -> Spelling:
    context, place = outer.frame.context, outer.place
    resolver = context.resolver
    is_here = outer.frame.source is context.source
    is_name = isinstance(outer.node, cst.Name)
    if place is None:
        return Spelling(outer.label, is_name)

    # A name that the file imports is its own from then on. Only its check is worth dropping the import for.
    home = places.origin_of(resolver, place) if is_here and value is CHECKED else place
    if spelled := places.assigned_as(resolver, home):
        return Spelling(spelled, is_name)

    needs_toolkit = home.source is not context.source and context.dialect.imports_toolkit(home.source)
    if needs_toolkit and value is not UNKNOWN and places.is_self_contained(resolver, home):
        (name,) = home.names
        module = places.module_arguments(resolver, home.source, context.imports_relatively)
        return Spelling(f"{use('loaded')}({module}, {name}={_literal(value)}).{name}", is_name)

    spelled = outer.label if is_here else places.imported_as(resolver, place)
    if spelled:
        first, dot, rest = spelled.partition(".")
        is_hidden = first in context.hidden and (not is_here or places.is_global(context.source, outer.node))
        return Spelling(f'globals()["{first}"]{dot}{rest}' if is_hidden else spelled, is_name)

    alias = f"{parameter_name(resolver.name_of(place.source))}_module"
    module = places.module_arguments(resolver, place.source, context.imports_relatively)
    imported = f"{use('importlib.import_module')}({module})"
    return Spelling(".".join((alias, *place.names)), is_name, early={alias: imported})


def _literal(value: Any) -> str:
    if value is CHECKED:
        return "..."
    if isinstance(value, tuple):
        items = ", ".join(map(_literal, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value.type, ir.DType):
        return use(f"torch.{value.value}")
    if isinstance(value.value, Member):
        return value.value.host_code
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
