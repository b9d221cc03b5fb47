"""Reads the values that device code takes from the code around it.

cuTile reads them when it compiles a kernel, and the program may have changed them by then. So each becomes a parameter
that the launcher fills in. One that decides the form of the translation keeps its value, and the launcher checks it.
"""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any

import libcst as cst

from translate.compiler.frontends.cutile.frame import Frame, Uses, parameter_name
from translate.compiler.frontends.cutile.values import HostValue, Member, Padding, Value, from_symbol
from translate.compiler.frontends.python import constants, places
from translate.compiler.frontends.python.names import Definition, Meaning, Resolver, Symbol
from translate.compiler.frontends.python.places import Place
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.module import HostReads, Setting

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


def read(frame: Frame, node: cst.Name | cst.Attribute, meaning: Meaning) -> Value:
    """A name or dotted name that is neither the function's own nor a library's."""
    resolver, source = frame.reader.resolver, frame.source
    first = places.dotted(node)[0]
    is_shared = places.is_global(source, node) or bool(resolver.imported(source, first, source.scope(node)))
    it = _Read(frame, node, places.place_of(resolver, source, node) if is_shared else None)
    try:
        value = meaning if isinstance(meaning, Definition) else _from_python(constants.value_of(resolver, meaning))
    except constants.Unknown:
        return HostValue(it.label, node, frame, _note(it, _spell(it, _UNKNOWN), None))
    if isinstance(value, Symbol) or (isinstance(value, Definition) and _is_own_name(it, value)):
        return value
    if first == it.label and places.is_fixed(resolver, source, first, node, with_globals=frame.is_default):
        if frame.is_default or not (isinstance(value, ir.Const) and isinstance(value.type, ir.Number)):
            return value
        # A named number keeps its name, as a parameter that defaults to it.
        return frame.thread(ir.Parameter(ir.Name(first, value.type, value), default=value, captured=first))
    frame.reader.met.add(it.key)
    if it.key in frame.reader.assumed or not _may_vary(it, value):
        frame.uses.add(Uses({it.label: (_early(it, _spell(it, ...)), described(value))}))
        return value
    frame.reader.left_open.add(it.key)
    return _parameters(it, _spell(it, value), value, "")


def _from_python(value: Any) -> Value:
    if isinstance(value, tuple):
        return tuple(map(_from_python, value))
    return from_symbol(value) if isinstance(value, Symbol) else static.const(value)


def _is_own_name(it: _Read, function: Definition) -> bool:
    """Whether the name is the one that the function's `def` binds, and not a variable that holds the function."""
    place = it.place and places.origin_of(it.frame.reader.resolver, it.place)
    return isinstance(function.node, cst.FunctionDef) and function.node.name.value == (
        place.names[-1] if place else it.label
    )


def _may_vary(it: _Read, value: Value) -> bool:
    """Whether a parameter can stand for it."""
    if isinstance(value, tuple):
        return all(_may_vary(it, item) for item in value)
    if not isinstance(value, ir.Const) or value.value == "tfloat32":
        return False
    if type(value.value) is int and not dtypes.fits_int32(value.value):  # its size decides its dtype
        return False
    if isinstance(value.value, Padding):  # a file's own name for one is kept, since a known padding allows bulk copies
        return not (it.place and it.place.source is it.frame.source and _is_self_contained(it, it.place))
    return not isinstance(value.value, Member)


def _is_self_contained(it: _Read, place: Place) -> bool:
    return places.is_self_contained(it.frame.reader.resolver, place)


def _parameters(it: _Read, spelling: _Spelling, value: Any, index: str) -> Value:
    if isinstance(value, tuple):
        length = f"len({_early(it, spelling)}{index})", str(len(value))
        it.frame.uses.add(Uses({f"len({it.label}{index})": length}))
        return tuple(_parameters(it, spelling, item, f"{index}[{n}]") for n, item in enumerate(value))
    text = _note(it, replace(spelling, text=spelling.text + index), value, index)
    kind = ir.DType() if isinstance(value.type, ir.DType) else ir.Number("any")
    return it.frame.thread(ir.Parameter(ir.Name(parameter_name(it.label + index), kind), captured=text))


def _early(it: _Read, spelling: _Spelling) -> str:
    it.frame.uses.early |= spelling.early
    it.frame.uses.attributes |= not (spelling.is_name or it.frame.is_default)
    return spelling.text


def _note(it: _Read, spelling: _Spelling, usual: ir.Expr | None, index: str = "") -> str:
    """Records all that the launcher and the gate need to know of a captured value. Returns its text."""
    frame, text = it.frame, _early(it, spelling)
    setting = Setting(usual)
    if it.place and not frame.is_default:
        if not index:
            module = "" if it.place.source is frame.reader.source else frame.reader.resolver.name_of(it.place.source)
            setting = Setting(usual, module, it.place.names)
        if spelling.is_name:
            frame.uses.labels[text] = it.label + index
            frame.uses.readers.setdefault(text, set()).add((frame.source, _helper_of(frame)))
    frame.uses.settings[text] = setting
    return text


def _helper_of(frame: Frame) -> cst.FunctionDef | None:
    """The module-level helper that a frame is part of. None for a kernel, and for what a factory makes anew."""
    top = frame.source.top_statement(frame.node)
    return top if isinstance(top, cst.FunctionDef) and top in frame.reader.helpers else None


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


def for_launchers(program: ir.Program, resolver: Resolver, uses: dict[str, Uses]) -> dict[str, HostReads]:
    """What each kernel's launcher reads, by the kernel's origin."""

    def is_shared(source: SourceFile, helper: cst.CSTNode | None, kernel: ir.Function) -> bool:
        """Whether another kernel may compile the helper first."""
        others = (each for origin, each in uses.items() if origin != kernel.origin)
        is_used = any((source, helper) in readers for each in others for readers in each.readers.values())
        return helper is not None and (source is not resolver.main or is_used or uses[kernel.origin].is_nested)

    def text_for(captured: str, kernel: ir.Function) -> str:
        readers = uses[kernel.origin].readers.get(captured, set())
        shared = [(source, helper) for source, helper in readers if is_shared(source, helper, kernel)]
        name = uses[kernel.origin].labels.get(captured)
        keys = sorted(
            f'"{resolver.name_of(source)}.{helper.name.value}: {name}"' for source, helper in shared if helper
        )
        own = ["None"] if len(shared) < len(readers) else []
        text = captured if uses[kernel.origin].is_nested else re.sub(r'^globals\(\)\["(\w+)"\]', r"\1", captured)
        return f"{use('first_seen')}({', '.join([text, *keys, *own])})" if shared else text

    found = {}
    for kernel in program.kernels:
        own = uses[kernel.origin]
        texts = {p.captured: text_for(p.captured, kernel) for p in kernel.parameters if p.captured}
        found[kernel.origin] = HostReads(texts, own.assumed, own.early, own.attributes, own.settings)
    return found
