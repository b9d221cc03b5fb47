"""The cuTile front end."""

from pathlib import Path

import libcst as cst

from translate.compiler.analysis.aliases import complete_roots
from translate.compiler.frontends.assuming import assume_of_parameters
from translate.compiler.frontends.cutile import api, host, launchers, sites
from translate.compiler.frontends.cutile.dialect import CuTile
from translate.compiler.frontends.cutile.precision import round_constants
from translate.compiler.frontends.cutile.type_aliases import dead_aliases
from translate.compiler.frontends.cutile.values import TOOLKIT, toolkit_name
from translate.compiler.frontends.python import layout, places, toolkit
from translate.compiler.frontends.python.dependencies import Dependencies
from translate.compiler.frontends.python.evaluator.context import Context
from translate.compiler.frontends.python.evaluator.kernels import Evaluator
from translate.compiler.frontends.python.names import Resolver
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir.module import Kernel, Module, Reference, Span, Surroundings
from translate.core.diagnostics import Diagnostic, Refusal

# Their counterparts serve kernels of either language, so they are rewritten even in code that a cuTile file needs.
_BRIDGED = ("launch", "assign_launch", "rehint", "search")


def read(path: Path, around: Surroundings) -> Module:
    """What cannot be translated is left in the module's `problems`."""
    source = SourceFile(path, around.text)
    resolver = Resolver(source, TOOLKIT, {TOOLKIT: api.public_names()}, around.roots)
    kernels = host.kernels(resolver)
    evaluator = Evaluator(CuTile(), resolver, kernels, places.imports_relatively(source, around))
    left = [kernel for kernel in kernels if around.refusal_of(source.location(kernel).line)]
    outcomes = {
        kernel: Kernel(kernel.name.value, source.location(kernel), _read_kernel(evaluator, kernel))
        for kernel in kernels
        if kernel not in left
    }
    context = evaluator.context
    program = complete_roots(round_constants(evaluator.program()))
    module = layout.describe(source, program, "cutile")
    module.is_loosely_typed = True
    module.host_reads = launchers.host_reads(program, context)
    module.kernels = list(outcomes.values())
    sites.place(module, context, kernels, left, around)
    refused = [kernel for kernel, outcome in outcomes.items() if outcome.problems]
    _read_host(module, context, refused, left if around.keeps_kernels else [], around)
    module.problems += [problem for kernel in module.kernels for problem in kernel.problems]
    module.problems = layout.in_order(module.problems)
    module.read_files = resolver.files_read()
    assume_of_parameters(module, around.assume)
    return module


def _read_kernel(evaluator: Evaluator, kernel: cst.FunctionDef) -> tuple[Diagnostic, ...]:
    """Returns its problems."""
    try:
        sites.check_decorators(evaluator.context, kernel)
        evaluator.read_kernel(kernel)
    except Refusal as error:
        return error.diagnostics
    return ()


def _device_code(context: Context, staying: list[cst.FunctionDef]) -> list[Span]:
    """The lines of all that is for cuTile's own compiler, in a file where these kernels stay on it."""
    if not staying:
        return []
    source, resolver = context.source, context.resolver
    needed = Dependencies(source).with_needs(kernel for kernel in staying if source.top_statement(kernel) is kernel)
    helpers = host.device_functions(resolver, host.kernels(resolver))
    return [source.lines(node) for node in (*staying, *needed, *helpers)]


def _read_host(
    module: Module,
    context: Context,
    refused: list[cst.FunctionDef],
    staying: list[cst.FunctionDef],
    around: Surroundings,
) -> None:
    """Any value of the host code may reach a kernel that stays on cuTile, so then only the launches are rewritten."""
    source, resolver = context.source, context.resolver
    replaced = [each.span for each in module.sites] + [each.span for each in module.untranslated]
    replaced += [source.lines(kernel) for kernel in refused]
    if not refused and not staying:
        aliases = [*dead_aliases(resolver, replaced, around.wanted | around.kept), *host.reexports(resolver)]
        module.references += [Reference(span, "text", source.location(source.module), "") for span in aliases]
        replaced += aliases
    untouched = _device_code(context, staying)
    kept = layout.statements_binding(source, around.kept)
    needs_toolkit = bool(staying)
    for node, name in host.toolkit_uses(resolver, source.module):
        span = source.span(node)
        if any(each.contains(span) for each in (*replaced, *untouched)):
            continue
        found = host.reference(resolver, node, name)
        is_kept = any(each.contains(span) for each in kept) or (staying and isinstance(found, Reference))
        if is_kept and getattr(found, "role", "") not in _BRIDGED:
            needs_toolkit = True
        elif isinstance(found, Reference):
            module.references.append(found)
        elif around.drops_toolkit:
            # What is assigned to becomes an attribute of the stand-in.
            owner = getattr(node, "value", node) if isinstance(source.parents[node], cst.AssignTarget) else node
            module.references.append(Reference(source.span(owner), "unavailable", source.location(node), found.message))
        else:
            module.problems.append(found)
    tests = host.identity_tests(resolver)
    skipped = [*replaced, *kept, *untouched]
    module.references += [test for test in tests if not any(each.contains(test.span) for each in skipped)]
    if not staying:
        module.references += toolkit.import_probes(source, toolkit_name)
    unneeded = layout.imports_only_for(source, module, [span for span in replaced if span.start < span.end])
    helpers = [each.span for each in module.untranslated]
    helpers += [source.span(each) for each in context.helpers if around.wanted and each in source.parents]
    unneeded -= around.wanted | places.imported_values(resolver, unneeded, helpers)
    module.imported = {name: path for name, path in module.imported.items() if name not in unneeded}
    stays = around.kept | (source.scope_names() if needs_toolkit else set())
    for statement, kept_text in toolkit.imports(resolver, toolkit_name, unneeded, stays):
        module.import_edits.append(layout.import_edit(source, module, statement, kept_text))
    imports = [each.span for each in module.import_edits]
    module.identifiers = layout.identifiers(source, imports + replaced + [each.span for each in module.references])
    module.identifiers |= {each.name for each in module.untranslated}
    module.warnings += layout.imports_needing(resolver, TOOLKIT, unneeded)
