"""Reads the module-level values that a kernel uses.

TileLang reads them when it builds a program, and they may have changed by then. So what the file gives them is only a
hint, and each is an argument. One that decides the form of the translation keeps its value, and the launch checks it.
"""

import re
from dataclasses import replace

import libcst as cst
from libcst.metadata import GlobalScope

from translate.compiler.frontends.python import places
from translate.compiler.frontends.python.places import Place
from translate.compiler.frontends.tilelang import host_text, syntax
from translate.compiler.frontends.tilelang.frame import Frame
from translate.compiler.frontends.tilelang.values import Host, Value, dtype_named, is_dtype, is_number, meaning_of
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use


def of_global(frame: Frame, name: str, at: cst.CSTNode, host: Host) -> Value:
    """A name of the file's own. It is certain if the program is built on import, from this file alone."""
    resolver, source = frame.reading.resolver, frame.source
    holders = [each for each in source.ancestors(frame.reading.launch) if isinstance(each, cst.FunctionDef)]
    is_built_on_import = len(holders) == 1 and "T.prim_func" in syntax.decorators(resolver, source, holders[0])
    if is_built_on_import and places.is_fixed(resolver, source, name, at, with_globals=True):
        return host
    return opened(frame, host.text, host.wish, host.meaning)


def of_module(frame: Frame, place: Place, spelled: str, value: Value) -> Value:
    """A value of another module. `spelled` is how the file itself names it, if it does."""
    resolver, settings = frame.reading.resolver, frame.w.lessons.settings
    if value is not None and not _is_data(value):
        return value
    wish = place.names[-1]
    needs_toolkit = "tilelang" in place.source.text and places.is_self_contained(resolver, place)
    default = _literal(frame, value) if needs_toolkit and not places.assigned_as(resolver, place) else ""
    imported = places.imported_as(resolver, place)
    at_launch = resolver.main.scope(frame.reading.launch)[imported.partition(".")[0]]
    spelled = spelled or (imported if all(isinstance(each.scope, GlobalScope) for each in at_launch) else "")
    if spelled and not default:
        return opened(frame, spelled, wish, value)
    module = resolver.name_of(place.source)
    arguments = places.module_arguments(resolver, place.source, settings.imports_relatively)
    stem = module.rpartition(".")[2]
    if default:
        name = f"{stem}_{wish}_value"
        settings.definitions[name] = f"{use('ModuleValue')}({arguments}, {wish}={default})"
        return opened(frame, f"{name}.value", wish, value, label=f"{module}.{wish}")
    settings.definitions[f"{stem}_module"] = f"{use('importlib.import_module')}({arguments})"
    return opened(frame, ".".join((f"{stem}_module", *place.names)), wish, value, label=f"{module}.{wish}")


def as_defined(frame: Frame, node: cst.BaseExpression, value: Value) -> Value:
    """A value in the default of a plain module-level function is the one that it had on import."""
    source = frame.source
    parameter = next((each for each in source.ancestors(node) if isinstance(each, cst.Param)), None)
    is_default = parameter and parameter.default in (node, *source.ancestors(node))
    if not (parameter and is_default and isinstance(value, Host) and value.meaning is None) or frame.is_loose:
        return value
    function = source.parents[source.parents[parameter]]
    if not isinstance(function, cst.FunctionDef) or function is not source.top_statement(node):
        return value
    if syntax.is_macro(frame.reading.resolver, source, function):  # TileLang defines it anew for each use
        return value
    name = "default_" + "_".join(re.findall(r"\w+", value.text))
    frame.w.lessons.settings.definitions[name] = value.text
    return replace(value, text=name)


def opened(frame: Frame, text: str, wish: str, usual: Value, label: str = "") -> Value:
    """The value of this host code, which the files give as `usual`."""
    parameters, settings = frame.w.parameters, frame.w.lessons.settings
    known = meaning_of(usual)
    if known is None or not _is_data(known):
        return parameters.host(text, wish, meaning=usual)
    label = label or text
    if isinstance(known, tuple):
        settings.require(f"len({label})", f"len({text})", str(len(known)))
        items = (opened(frame, f"{text}[{n}]", f"{wish}_{n}", item, f"{label}[{n}]") for n, item in enumerate(known))
        return parameters.host(text, wish, meaning=tuple(items))
    settings.met.add(text)
    number = known.value if isinstance(known, ir.Const) else None
    is_special = dtype_named(known) == "tfloat32" or (type(number) is int and not dtypes.fits_int32(number))
    if (is_special or text in settings.assumed) and (expected := _literal(frame, known)):
        settings.require(label, text, expected)
        return parameters.host(text, wish, meaning=known)
    if type(number) is int:
        frame.w.lessons.given.setdefault(text, set()).add(number)
    kind = type(number).__name__ if isinstance(number, bool | float) else getattr(known, "kind", "any")
    # A power of two is taken for a tuning knob, as a factory's argument is.
    is_knob = is_number(known) and frame.w.sizes.is_power(known)
    return parameters.host(text, wish, kind=kind, is_given=is_knob)


def _is_data(value: Value) -> bool:
    """Whether it is a number, a string, a dtype or a tuple that is known when the program is built."""
    value = meaning_of(value)
    if isinstance(value, Host):
        return bool(value.text) and not value.is_dynamic
    return isinstance(value, tuple) or is_dtype(value) or (isinstance(value, ir.Expr) and static.is_static(value))


def _literal(frame: Frame, value: Value) -> str:
    """Host code for a value that depends on nothing. Empty for any other."""
    value = meaning_of(value)
    if isinstance(value, tuple):
        items = [_literal(frame, item) for item in value]
        return host_text.tuple_of(items) if all(items) else ""
    if isinstance(value, ir.Expr):
        value = frame.w.parameters.literal(value)
        return host_text.of(value, {}) if value else ""
    return frame.w.parameters.text(value) if dtype_named(value) else ""
