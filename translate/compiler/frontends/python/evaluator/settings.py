"""Reads the values that device code takes from the code around it.

A toolkit reads them when it compiles a kernel, and the program may have changed them by then. So each becomes a
parameter that the launcher fills in. One that decides the form of the translation keeps its value, and the launcher
checks it.
"""

from dataclasses import replace
from typing import Any

import libcst as cst

from translate.compiler.frontends.python import constants, places
from translate.compiler.frontends.python.evaluator.frame import Frame, parameter_name
from translate.compiler.frontends.python.evaluator.host_text import (
    CHECKED,
    UNKNOWN,
    OuterName,
    Spelling,
    described,
    spell,
)
from translate.compiler.frontends.python.evaluator.values import HostValue, Member, Value
from translate.compiler.frontends.python.names import Computed, Definition, Meaning, Symbol
from translate.compiler.ir import dtypes
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import Setting


def read(frame: Frame, node: cst.Name | cst.Attribute, meaning: Meaning) -> Value:
    """A name or dotted name that is neither the function's own nor a library's."""
    context, source = frame.context, frame.source
    resolver = context.resolver
    first = places.dotted(node)[0]
    is_shared = places.is_global(source, node) or bool(resolver.imported(source, first, source.scope(node)))
    outer = OuterName(frame, node, places.place_of(resolver, source, node) if is_shared else None)
    try:
        value = _value_in_file(frame, meaning)
    except constants.Unknown:
        text = _record_capture(outer, spell(outer, UNKNOWN), usual=None)
        return HostValue(outer.label, node, frame, text)
    if isinstance(value, Symbol) or (isinstance(value, Definition) and _is_own_name(outer, value)):
        return value

    if first == outer.label and places.is_fixed(resolver, source, first, node, with_globals=frame.is_default):
        if frame.is_default or not (isinstance(value, ir.Const) and isinstance(value.type, ir.Number)):
            return value
        # A named number keeps its name, as a parameter that defaults to it.
        name = ir.Name(first, value.type, value)
        return frame.add_capture(ir.Parameter(name, default=value, captured=first))

    context.met.add(outer.key)
    if outer.key in context.assumed or not _may_vary(outer, value):
        text = _record_use(outer, spell(outer, CHECKED))
        frame.uses.assume(outer.label, text, described(value))
        return value
    context.left_open.add(outer.key)
    return _as_parameters(outer, spell(outer, value), value, index="")


def _value_in_file(frame: Frame, meaning: Meaning) -> Value:
    if isinstance(meaning, Definition):
        return meaning
    resolver = frame.context.resolver
    match meaning:
        case Computed(source, cst.Call(marker, [arg])) if (
            resolver.symbol(source, marker) in frame.dialect.constant_markers
        ):
            meaning = Computed(source, arg.value)
    value = constants.value_of(resolver, meaning)
    return constants.from_python(value, frame.dialect.library_value)


def _is_own_name(outer: OuterName, function: Definition) -> bool:
    """Whether the name is the one that the function's `def` binds, and not a variable that holds the function."""
    name = outer.label
    if outer.place:
        name = places.origin_of(outer.frame.context.resolver, outer.place).names[-1]
    return isinstance(function.node, cst.FunctionDef) and function.node.name.value == name


def _may_vary(outer: OuterName, value: Value) -> bool:
    """Whether a parameter can stand for it."""
    if isinstance(value, tuple):
        return all(_may_vary(outer, item) for item in value)
    if not isinstance(value, ir.Const) or value.value in ("tfloat32", *dtypes.NARROW):
        return False
    if type(value.value) is int and not dtypes.fits_int32(value.value):  # its size decides its dtype
        return False
    if isinstance(value.value, Member):
        # A file's own name for a member is kept, since a known one allows more: a known padding, bulk copies.
        return bool(value.value.host_code) and not _is_fixed_by_own_file(outer)
    return True


def _is_fixed_by_own_file(outer: OuterName) -> bool:
    if outer.place is None or outer.place.source is not outer.frame.source:
        return False
    return places.is_self_contained(outer.frame.context.resolver, outer.place)


def _as_parameters(outer: OuterName, spelling: Spelling, value: Any, index: str) -> Value:
    """One for each number or dtype in the value. `index` leads from the name to this part of it, as `[0][1]` does."""
    if isinstance(value, tuple):
        text = _record_use(outer, spelling)
        outer.frame.uses.assume(f"len({outer.label}{index})", f"len({text}{index})", str(len(value)))
        return tuple(_as_parameters(outer, spelling, item, f"{index}[{n}]") for n, item in enumerate(value))
    text = _record_capture(outer, replace(spelling, text=spelling.text + index), value, index)
    kind = ir.DType() if isinstance(value.type, ir.DType) else ir.Number("any")
    name = ir.Name(parameter_name(outer.label + index), kind)
    return outer.frame.add_capture(ir.Parameter(name, captured=text))


def _record_use(outer: OuterName, spelling: Spelling) -> str:
    """Records what the launcher needs in order to evaluate this text, and returns the text."""
    frame = outer.frame
    frame.uses.early |= spelling.early
    frame.uses.attributes |= not (spelling.is_name or frame.is_default)
    return spelling.text


def _record_capture(outer: OuterName, spelling: Spelling, usual: ir.Expr | None, index: str = "") -> str:
    """Records all that the launcher and the gate need to know of a captured value. Returns its text."""
    frame, place = outer.frame, outer.place
    text = _record_use(outer, spelling)
    setting = Setting(usual)
    if place and not frame.is_default:
        if not index:
            module = "" if place.source is frame.context.source else frame.context.resolver.name_of(place.source)
            setting = Setting(usual, module, place.names)
        if spelling.is_name:
            frame.uses.labels[text] = outer.label + index
            frame.uses.readers.setdefault(text, set()).add((frame.source, _helper_of(frame)))
    frame.uses.settings[text] = setting
    return text


def _helper_of(frame: Frame) -> cst.FunctionDef | None:
    """The module-level helper that a frame is part of. None for a kernel, and for what a factory makes anew."""
    top = frame.source.top_statement(frame.node) if frame.node in frame.source.parents else None
    return top if isinstance(top, cst.FunctionDef) and top in frame.context.helpers else None
