"""The Triton front end."""

import re
from pathlib import Path

import libcst as cst

from translate.compiler.analysis.aliases import complete_roots
from translate.compiler.frontends.assuming import assume_of_parameters
from translate.compiler.frontends.python import layout, places, toolkit
from translate.compiler.frontends.python.evaluator.context import Context
from translate.compiler.frontends.python.names import Resolver
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.frontends.triton import finding, host, signatures, sites
from translate.compiler.frontends.triton.kernels import KernelReader
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk
from translate.compiler.ir.module import MARK, HostReads, Kernel, Module, Span, Surroundings
from translate.core.diagnostics import Diagnostic, Refusal


def read(path: Path, around: Surroundings) -> Module:
    """What cannot be translated is left in the module's `problems`."""
    source = SourceFile(path, around.text)
    resolver = Resolver(source, host.TOOLKIT, {}, around.roots)
    jitted = finding.jitted(resolver)
    kernels = finding.kernels(resolver, jitted, around.called)
    if around.is_excluded:
        outline = layout.describe(source, ir.Program(()), "triton")
        outline.kernels = [Kernel(kernel.name.value, source.location(kernel)) for kernel in kernels]
        return outline
    reader = KernelReader(resolver, kernels, places.imports_relatively(source, around), around.keeps_language)
    outcomes = {
        kernel: Kernel(kernel.name.value, source.location(kernel), _read_kernel(reader, kernel))
        for kernel in kernels
        if not around.refusal_of(source.location(kernel).line)
    }
    may_stay = around.keeps_language and around.changes_least and not around.assume
    unchanged = [kernel for kernel in outcomes if may_stay and finding.is_modern(resolver, kernel)]
    unread = _without_unread(outcomes, unchanged)
    context = reader.context
    program = sites.apart_from_kernels(complete_roots(reader.program()))
    program = walk.map_kernels(program, signatures.as_launched)
    module = layout.describe(source, program, "triton")
    module.is_loosely_typed = True
    module.host_reads = {kernel.origin: _host_reads(context, kernel) for kernel in program.kernels}
    module.kernels = list(outcomes.values())
    module.warnings += unread
    module.unchanged = {each.origin for each in program.kernels if context.definitions[each.origin].node in unchanged}
    module.problems = layout.in_order([problem for kernel in module.kernels for problem in kernel.problems])
    if kernels:  # any other file stays as it is, and serves translated kernels as it did Triton's
        staying = sites.place(module, context, jitted, kernels, unchanged, around)
        refused = [source.lines(kernel) for kernel, outcome in outcomes.items() if outcome.problems]
        _read_host(module, context, list(outcomes), refused, [source.lines(each) for each in staying], around)
    module.read_files = resolver.files_read()
    assume_of_parameters(module, around.assume)
    return module


def _read_kernel(reader: KernelReader, kernel: cst.FunctionDef) -> tuple[Diagnostic, ...]:
    """Returns its problems."""
    try:
        sites.check_decorators(reader.context, kernel)
        reader.read_kernel(kernel)
    except Refusal as error:
        return error.diagnostics
    return ()


def _without_unread(outcomes: dict[cst.FunctionDef, Kernel], unchanged: list[cst.FunctionDef]) -> list[Diagnostic]:
    """A kernel that keeps its text need not be understood. Takes those out with a warning each, if any is left."""
    unread = [kernel for kernel in unchanged if outcomes[kernel].problems]
    dropped = [outcomes.pop(kernel) for kernel in unread] if len(unread) < len(outcomes) else []
    return [
        Diagnostic("W434", f"`{each.name}` is left as it is, unchecked: {each.problems[0].message}", each.location)
        for each in dropped
    ]


def _host_reads(context: Context, kernel: ir.Function) -> HostReads:
    uses = context.uses[kernel.origin]
    texts = {each.captured: each.captured for each in kernel.parameters if each.captured}
    if not uses.is_nested:  # no function around the kernel hides the global
        texts = {text: re.sub(r'^globals\(\)\["(\w+)"\]', r"\1", text) for text in texts}
    return HostReads(texts, uses.assumed, uses.early, settings=uses.settings)


def _read_host(
    module: Module,
    context: Context,
    kernels: list[cst.FunctionDef],
    refused: list[Span],
    staying: list[Span],
    around: Surroundings,
) -> None:
    source, resolver = context.source, context.resolver
    replaced = [each.span for each in module.sites if each.span.start < each.span.end]
    replaced += [each.span for each in module.untranslated] + refused
    functions = {cst.ensure_type(each, cst.FunctionDef).name.value for each in source.find(cst.FunctionDef)}
    staying += layout.statements_binding(source, around.kept | (around.wanted - functions))
    code = host.read(resolver, kernels, replaced, staying, around)
    module.references = code.references
    for kernel in module.program.kernels:
        module.signatures[kernel.origin] = signatures.of(context, kernel, code.has_wrappers, around.keeps_language)
    needed = _named_by_launchers(module) | around.wanted | around.kept
    unneeded = layout.imports_only_for(source, module, replaced)
    helpers = [each.span for each in module.untranslated]
    unneeded -= needed | places.imported_values(resolver, unneeded, helpers)
    stays = code.imported | (source.scope_names() if around.keeps_language else needed)
    if not code.imported and not around.keeps_language:
        module.references += toolkit.import_probes(source, host.toolkit_name)
    for statement, kept_text in toolkit.imports(resolver, host.toolkit_name, unneeded, stays):
        module.import_edits.append(layout.import_edit(source, module, statement, kept_text))
    origins = {name: resolver.origin(path) for name, path in module.imported.items()}
    module.imported = {
        name: path
        for name, path in origins.items()
        if (name not in unneeded if host.toolkit_name(path) is None else name in stays)
    }
    imports = [each.span for each in module.import_edits]
    module.identifiers = layout.identifiers(source, imports + replaced + [each.span for each in module.references])
    module.identifiers |= {each.name for each in module.untranslated} | (needed & source.scope_names())
    if not code.imported and not around.keeps_language:
        module.warnings += layout.imports_needing(resolver, host.TOOLKIT, unneeded | (origins.keys() - module.imported))


def _named_by_launchers(module: Module) -> set[str]:
    """The words of the host code that launchers hold, outside names of support code and attributes."""
    texts = [text for signature in module.signatures.values() for text in signature.defaults.values()]
    for reads in module.host_reads.values():
        texts += [*reads.captured.values(), *(text for text, _ in reads.assumed.values()), *reads.early.values()]
    return {word for text in texts for part in text.split(MARK)[::2] for word in re.findall(r"(?<![.\w])\w+", part)}
