"""Decides where each translated function goes, and which jitted functions stay on Triton."""

from collections.abc import Collection
from dataclasses import replace

import libcst as cst

from translate.compiler.frontends.python.evaluator.context import Context, origin_of
from translate.compiler.frontends.python.names import Definition
from translate.compiler.frontends.python.sites import before_first_user, helper_site, kernel_site
from translate.compiler.frontends.python.source import SourceFile, descendants
from translate.compiler.frontends.triton import finding
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.module import Module, Surroundings, Untranslated
from translate.core.diagnostics import Diagnostic, refuse

Functions = Collection[cst.FunctionDef]


def check_decorators(context: Context, kernel: cst.FunctionDef) -> None:
    marker = finding.marker(context.resolver, kernel)
    if kernel.decorators and marker is not kernel.decorators[-1]:
        where = context.source.location(kernel.decorators[-1])
        raise refuse("T103", "a decorator under `triton.jit` cannot be translated", where)


def apart_from_kernels(program: ir.Program) -> ir.Program:
    """Where a kernel is called as a helper too, that translation needs a place and a name of its own."""
    origins = {kernel.origin for kernel in program.kernels}
    functions = (
        replace(each, origin=f"{each.origin} as a helper") if each.origin in origins and not each.launch else each
        for each in program.functions
    )
    return ir.Program(tuple(functions))


def place(
    module: Module, context: Context, jitted: Functions, kernels: Functions, unchanged: Functions, around: Surroundings
) -> set[cst.FunctionDef]:
    """Returns the jitted functions whose text stays as it is, as that of the `unchanged` kernels does."""
    source = context.source
    left = [kernel for kernel in kernels if around.refusal_of(source.location(kernel).line)]
    origins = dict.fromkeys(function.origin for function in module.without_unchanged(module.program).functions)
    translated = {context.definitions[origin].node for origin in origins if origin in context.definitions}
    helpers = [node for node in jitted if node not in kernels]
    roots = [*unchanged, *(() if around.drops_toolkit else left)]
    staying = _staying(context, jitted, helpers, translated, roots, around)
    for origin in origins:
        definition = context.definitions.get(origin)
        node = definition.node if definition and definition.source is source else None
        if isinstance(node, cst.FunctionDef) and node in kernels:
            module.sites.append(kernel_site(context, origin, node, finding.marker(context.resolver, node)))
        elif isinstance(node, cst.FunctionDef) and _has_own_place(source, node, translated):
            module.sites.append(helper_site(context, origin, node, is_needed=node in staying or node not in jitted))
        else:
            module.sites.append(before_first_user(module, context, origin))
    for node in helpers:
        if node not in translated and node not in staying:
            origin, where = origin_of(Definition(source, node)), source.location(node)
            note = Diagnostic("W402", f"no kernel calls `{node.name.value}`, so it is kept as a comment", where)
            warning = None if node in context.folded or module.problems or left else note
            module.untranslated.append(
                Untranslated(origin, source.lines(node), node.name.value, source.indent(node), warning=warning)
            )
    for node in left if around.drops_toolkit else ():
        reason = around.refusal_of(source.location(node).line)
        lines = source.lines(node)
        origin = origin_of(Definition(source, node))
        module.untranslated.append(Untranslated(origin, lines, node.name.value, source.indent(node), reason))
    return staying


def _staying(
    context: Context,
    jitted: Functions,
    helpers: Functions,
    translated: Collection[cst.CSTNode],
    left: Functions,
    around: Surroundings,
) -> set[cst.FunctionDef]:
    """The kernels that are left, the helpers that other code hands to Triton or imports, and all that those call."""
    source = context.source
    needed = around.kept | around.wanted | _exported(source)
    callers = {
        helper: [
            next((each for each in source.ancestors(use) if each in jitted), None)
            for use in finding.mentions(source, helper)
        ]
        for helper in helpers
    }

    def is_needed(helper: cst.FunctionDef) -> bool:
        if origin_of(Definition(source, helper)) in context.chosen_by_host:
            return False
        if helper.name.value in needed or len(helper.decorators) != 1 or _is_conditional(source, helper):
            return True
        return None in callers[helper] or (around.keeps_language and helper not in translated)

    staying = {*left, *filter(is_needed, helpers)}
    while called := {each for each in helpers if staying.intersection(callers[each])} - staying:
        staying |= called
    return staying


def _has_own_place(source: SourceFile, helper: cst.FunctionDef, translated: Collection[cst.CSTNode]) -> bool:
    """One under an `if` has not, since its translation may stand for the definitions of other branches too."""
    return not _is_conditional(source, helper) and not any(each in translated for each in source.ancestors(helper))


def _is_conditional(source: SourceFile, function: cst.FunctionDef) -> bool:
    """Whether it stands under an `if` or a `try` of the module's."""
    around = list(source.ancestors(function))
    return len(around) > 1 and not any(isinstance(each, cst.FunctionDef | cst.ClassDef) for each in around)


def _exported(source: SourceFile) -> set[str]:
    """The names in `__all__`."""
    lists = (source.top_statement(each) for each in source.find(cst.Name) if getattr(each, "value", "") == "__all__")
    return {node.raw_value for each in lists for node in descendants(each) if isinstance(node, cst.SimpleString)}
