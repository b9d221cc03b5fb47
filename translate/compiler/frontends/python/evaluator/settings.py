"""Reads the values that device code takes from the code around it.

cuTile reads them when it compiles a kernel, and the program may have changed them by then. So each becomes a parameter
that the launcher fills in. One that decides the form of the translation keeps its value, and the launcher checks it.
"""

from dataclasses import replace
from typing import Any

import libcst as cst

from translate.compiler.frontends.python import constants, places
from translate.compiler.frontends.python.evaluator.frame import Frame, Uses, parameter_name
from translate.compiler.frontends.python.evaluator.host_text import (
    _UNKNOWN,
    _is_self_contained,
    _Read,
    _spell,
    _Spelling,
    described,
)
from translate.compiler.frontends.python.evaluator.values import HostValue, Member, Padding, Value, from_symbol
from translate.compiler.frontends.python.names import Definition, Meaning, Symbol
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import Setting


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
