"""The cuTile front end."""

from pathlib import Path

import libcst as cst
from libcst.metadata import Access, Assignment

from translate.diagnostics import Diagnostic, Location, Refusal, refuse
from translate.frontends import layout
from translate.frontends.cutile import api, host
from translate.frontends.cutile.functions import Reader
from translate.frontends.cutile.values import TOOLKIT
from translate.frontends.names import Resolver
from translate.frontends.source import SourceFile
from translate.ir import nodes as ir
from translate.ir import walk
from translate.ir.module import Module, Reference, Site, Span


def read(path: Path) -> Module:
    source = SourceFile(path)
    resolver = Resolver(source, TOOLKIT, api.public_names())
    kernels = host.kernels(resolver)
    if not kernels:
        raise refuse("T107", "this file defines no cuTile kernel", Location(str(path)))
    reader, problems = Reader(resolver), list[Diagnostic]()
    for kernel in kernels:
        try:
            reader.kernel(kernel)
        except Refusal as error:
            problems.extend(error.diagnostics)
    everything = ir.Program(tuple(reader.functions))
    used = {function.name for kernel in everything.kernels for function in walk.reachable(everything, kernel)}
    module = layout.describe(source, ir.Program(tuple(f for f in everything.functions if f.name in used)))
    _place_functions(module, reader, kernels)
    problems += _read_host(module, reader, kernels, report_device_calls=not problems)
    if problems:
        raise Refusal(
            *sorted(set(problems), key=lambda p: (p.location.file, p.location.line) if p.location else ("", 0))
        )
    return module


def _place_functions(module: Module, reader: Reader, kernels: list[cst.FunctionDef]) -> None:
    source = reader.source
    origins = dict.fromkeys(function.origin for function in module.program.functions)
    device_code = {reader.definitions[origin].node for origin in origins if origin in reader.definitions}
    for origin in origins:
        definition = reader.definitions.get(origin)
        is_here = (
            definition and definition.source is source and not device_code & set(source.ancestors(definition.node))
        )
        if definition and is_here and isinstance(definition.node, cst.FunctionDef):
            module.sites.append(_site_of(reader, origin, definition.node, definition.node in kernels, device_code))
            continue
        # Lifted and imported helpers go before the first statement that needs them.
        users = [
            k for k in module.program.kernels if any(f.origin == origin for f in walk.reachable(module.program, k))
        ]
        kernel = reader.definitions[users[0].origin].node
        start = source.lines_with_comments([kernel, *source.ancestors(kernel)][-2]).start
        module.sites.append(Site(origin, Span(start, start)))


def _site_of(
    reader: Reader, origin: str, node: cst.FunctionDef, is_kernel: bool, device: set[cst.FunctionDef | cst.Lambda]
) -> Site:
    source, resolver = reader.source, reader.resolver
    lines, indent = source.lines(node), source.indent(node)
    if is_kernel:
        marker = host.decorator(resolver, node, "kernel")
        if marker and marker is not node.decorators[-1]:
            raise refuse(
                "T103", "a decorator under `@ct.kernel` cannot be translated", source.location(node.decorators[-1])
            )
        call = marker.decorator if marker else None
        hints = [Span(source.span(arg).start, source.span(arg.value).end) for arg in getattr(call, "args", ())]
        start = source.lines(marker).start if marker else lines.start
        return Site(origin, Span(start, lines.end), indent, tuple(hints))
    uses: list[Access] = [
        access
        for binding in source.scope(node)[node.name.value]
        if isinstance(binding, Assignment) and binding.node is node
        for access in binding.references
    ]
    host_uses = [use.node for use in uses if not device & set(source.ancestors(use.node))]
    if origin in reader.chosen_by_host:
        host_uses = [use for use in host_uses if getattr(source.parents[use], "func", None) is use]
    needs_device = any(host.is_device_only(name) for _, name in host.toolkit_uses(resolver, node.body))
    if host_uses and not needs_device:  # the host goes on calling it, so the translation stands beside it
        if origin in reader.chosen_by_host:
            message = f"`{node.name.value}` is both called by host code and handed to a kernel"
            raise refuse("T103", message, source.location(host_uses[0]), "Give the kernel a function of its own.")
        return Site(origin, Span(lines.end, lines.end), indent, beside=True)
    return Site(origin, lines, indent)


def _read_host(
    module: Module, reader: Reader, kernels: list[cst.FunctionDef], report_device_calls: bool
) -> list[Diagnostic]:
    source, problems = reader.source, []
    replaced = [site.span for site in module.sites] + [source.span(kernel.body) for kernel in kernels]
    hints = [hint for site in module.sites for hint in site.hints]
    unreached: dict[cst.FunctionDef, None] = {}
    for node, name in host.toolkit_uses(reader.resolver, source.module):
        span = source.span(node)
        if any(each.contains(span) for each in replaced) and not any(hint.contains(span) for hint in hints):
            continue
        if host.is_device_only(name):
            owner = next((a for a in source.ancestors(node) if isinstance(a, cst.FunctionDef)), None)
            if owner:
                unreached[owner] = None
                continue
        found = host.reference(source, node, name)
        module.references.append(found) if isinstance(found, Reference) else problems.append(found)
    for function in unreached if report_device_calls else ():
        span, where = source.lines(function), source.location(function)
        module.references = [each for each in module.references if not span.contains(each.span)]
        problems = [
            each
            for each in problems
            if each.location and not 0 <= each.location.line - where.line < source.code(function).count("\n")
        ]
        module.untranslated.append((span, function.name.value, source.indent(function)))
        if function not in reader.folded:
            message = f"no kernel in this file calls `{function.name.value}`, so it is kept as a comment"
            module.warnings.append(Diagnostic("W402", message, where))
    module.references += host.import_probes(source)
    unneeded = layout.imports_only_for(source, module, [span for span in replaced if span.start < span.end], hints)
    module.imported = {name: path for name, path in module.imported.items() if name not in unneeded}
    for statement, span, kept in host.toolkit_imports(source, unneeded):
        line = source.parents[statement]
        is_leading = any(each.span.contains(span) for each in module.leading_imports)
        module.toolkit_imports.append((source.lines(line) if is_leading and not kept else span, kept, is_leading))
    imports = [span for span, _, _ in module.toolkit_imports]
    module.identifiers = layout.identifiers(source, imports + replaced + [each.span for each in module.references])
    module.warnings += layout.imports_needing(reader.resolver, TOOLKIT, unneeded)
    return problems
