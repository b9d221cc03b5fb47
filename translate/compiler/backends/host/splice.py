"""Builds the output file as a list of edits to the source text."""

import re
from collections.abc import Iterable
from typing import Protocol

from translate.compiler.backends.host.imports import Wanted, insertions
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.ir.module import (
    Links,
    Module,
    Reference,
    Site,
    Span,
    Untranslated,
)
from translate.core.diagnostics import Location
from translate.core.languages import TRACED
from translate.source.emitted import SUPPORT_BEGINS, SUPPORT_ENDS

Edit = tuple[Span, str]


class Backend(Protocol):
    def function(self, function: ir.Function, indent: str) -> list[str]: ...
    def kernel(self, kernel: ir.Function, site: Site) -> tuple[list[str], list[str]]:
        """The kernel itself, and the function that launches it."""

    def reference(self, reference: Reference) -> str: ...
    def support(self) -> str: ...
    def imports(self) -> Wanted: ...
    def on_device(self, text: str) -> str:
        """Host code, with torch's name for the card that the file is for."""

    def provide(self, piece: str) -> str:
        """Makes a piece of support code part of the file, and gives its name there."""


def splice(module: Module, program: ir.Program, backend: Backend, links: Links, absolute_imports: bool = False) -> str:
    def written(text: str) -> str:
        return re.sub(r"\r\n?|\n", module.newline, backend.on_device(text))

    edits = [(reference.span, written(backend.reference(reference))) for reference in module.references]
    for site in [*_of_own_helpers(module, program), *module.sites]:
        functions = [function for function in program.functions if function.origin == site.origin]
        functions = [function for function in functions if function.name not in links.functions]
        edits += [(span, written(text)) for span, text in _functions(site, functions, backend)]
    edits += [(each.span, written(_as_comment(module, each, backend))) for each in module.untranslated]
    edits += _imports(module, backend, absolute_imports)

    support = re.sub(r"(?m)^(    )+", lambda match: module.indent * (len(match[0]) // 4), backend.support())
    added = insertions(module, {**backend.imports(), **_borrowed(program, links)})
    if support:
        added.append((module.code_start, _support_block(module, support)))
    inserted = [(Span(at, at), written(text)) for at, text in added]
    text = _apply(module.text, [*inserted, *edits])
    return text if module.language == TRACED else backend.on_device(text)  # the checks know traced code by its text


def _of_own_helpers(module: Module, program: ir.Program) -> list[Site]:
    """The functions that passes wrote have no place in the source, and go where its code starts."""
    placed = {site.origin for site in module.sites}
    origins = dict.fromkeys(function.origin for function in program.functions if function.origin not in placed)
    return [Site(origin, Span(module.code_start, module.code_start), beside=True) for origin in origins]


def _borrowed(program: ir.Program, links: Links) -> Wanted:
    """The functions of other files that this file's own functions call."""
    bodies = tuple(function.body for function in program.functions if function.name not in links.functions)
    called = {reference.name for reference in walk.find(bodies, ir.FunctionRef)}
    return {name: place for name, place in links.functions.items() if name in called}


def _support_block(module: Module, support: str) -> str:
    """The support code between its markers, with blank lines to set it off from the code around it."""
    before = module.text[: module.code_start]
    after = module.text[module.code_start :]
    lead = "" if before[-1:] in "\r\n" else "\n"
    is_spaced = "\n" in after.removesuffix(after.lstrip())
    return f"{lead}\n\n{SUPPORT_BEGINS}\n{support}\n\n\n{SUPPORT_ENDS}\n" + ("" if is_spaced else "\n")


def _functions(site: Site, functions: list[ir.Function], backend: Backend) -> list[Edit]:
    gap = "\n" if site.indent else "\n\n"
    edits = []
    texts = []
    for function in functions:
        if function.launch:
            kernel, lines = backend.kernel(function, site)
            top = site.span.start if site.top is None else site.top
            edits += [(Span(top, top), "\n".join(kernel) + "\n" + gap)] if kernel else []
        else:
            lines = backend.function(function, site.indent)
        texts.append("\n".join(lines) + "\n")
    text = gap.join(texts)
    if text and site.beside:
        text = gap + text
    elif text and site.span.start == site.span.end:
        text += gap
    return [*edits, (site.span, text)]


def _as_comment(module: Module, function: Untranslated, backend: Backend) -> str:
    span = function.span
    name = function.name
    indent = function.indent
    lines = [
        f"{indent}# {line.removeprefix(indent)}".rstrip()
        for line in re.split(r"\r\n?|\n", module.text[span.start : span.end].rstrip())
    ]
    if function.refusal:
        stand_in = backend.reference(Reference(span, "unavailable", Location(""), function.refusal))
        lines += [f"{indent}@{stand_in}.instead_of", f"{indent}def {name}(): ...", ""]
        return "\n".join([f"{indent}# This kernel was not translated, and launching it raises an error.", *lines])
    note = f"{indent}# No kernel calls this device function at run time, so it was not translated."
    body = f'{indent}{module.indent}raise NotImplementedError("{name} was not translated")'
    return "\n".join([note, *lines, f"{indent}def {name}(*args, **kwargs):", body, ""])


def _imports(module: Module, backend: Backend, absolute: bool) -> list[Edit]:
    target = backend.reference(Reference(Span(0, 0), "module_name", Location("")))
    edits = {each.span: f"__import__({target})" if each.is_probe else each.text for each in module.import_edits}
    for name, full in module.relative_imports if absolute else ():
        if statement := next((span for span in edits if span.contains(name)), None):
            edits[statement] = edits[statement].replace(module.text[name.start : name.end], full, 1)
        else:
            edits[name] = full
    return list(edits.items())


def _apply(text: str, edits: Iterable[Edit]) -> str:
    """Insertions at one place keep their order, and come before a replacement that starts there."""
    position = 0
    parts = []
    for span, replacement in sorted(edits, key=lambda edit: edit[0]):
        if span.start >= position:
            parts += [text[position : span.start], replacement]
            position = span.end
    return "".join([*parts, text[position:]])
