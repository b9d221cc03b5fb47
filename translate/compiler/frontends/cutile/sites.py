"""Decides where each translated function goes, and which device functions are left with no translation."""

import libcst as cst

from translate.compiler.frontends.cutile import host
from translate.compiler.frontends.python.evaluator.context import Context, origin_of
from translate.compiler.frontends.python.names import Definition
from translate.compiler.frontends.python.sites import (
    before_first_user,
    helper_site,
    host_uses,
    kernel_site,
    still_named,
)
from translate.compiler.ir.module import Module, Site, Surroundings, Untranslated
from translate.core.diagnostics import Diagnostic, refuse


def check_decorators(context: Context, kernel: cst.FunctionDef) -> None:
    marker = host.decorator(context.resolver, kernel, "kernel")
    if marker and marker is not kernel.decorators[-1]:
        where = context.source.location(kernel.decorators[-1])
        raise refuse("T103", "a decorator under `@ct.kernel` cannot be translated", where)


def place(
    module: Module, context: Context, kernels: list[cst.FunctionDef], left: list[cst.FunctionDef], around: Surroundings
) -> None:
    """`left` are those of the kernels that are not translated."""
    source = context.source
    origins = dict.fromkeys(function.origin for function in module.program.functions)
    translated = {context.definitions[origin].node for origin in origins if origin in context.definitions}
    device_only = host.device_functions(context.resolver, kernels)
    kept = around.kept
    if around.keeps_kernels:
        kept |= {node.name.value for node in device_only if node not in translated}
        kept |= still_named(context, translated, kernels, kept)
    for origin in origins:
        definition = context.definitions.get(origin)
        node = definition.node if definition and definition.source is source else None
        if not isinstance(node, cst.FunctionDef) or translated & set(source.ancestors(node)):
            module.sites.append(before_first_user(module, context, origin))
        elif node in kernels:
            module.sites.append(_kernel_site(context, origin, node))
        else:
            is_device_only = node in device_only
            calls = [] if is_device_only else host_uses(context, origin, node, {*translated, *device_only, *kernels})
            is_wanted = node.name.value in (kept if is_device_only else kept | around.wanted)
            if origin in context.chosen_by_host and (calls or node.name.value in kept):
                message = f"`{node.name.value}` is both called by other code and handed to a kernel"
                advice = "Give the kernel a function of its own."
                module.problems.append(Diagnostic("T103", message, source.location([*calls, node][0]), advice))
            module.sites.append(helper_site(context, origin, node, is_needed=bool(calls or is_wanted)))
    for node in device_only:
        if node not in translated and node.name.value not in kept:
            origin, where = origin_of(Definition(source, node)), source.location(node)
            note = Diagnostic("W402", f"no kernel calls `{node.name.value}`, so it is kept as a comment", where)
            warning = None if node in context.folded or around.drops_toolkit else note
            module.untranslated.append(
                Untranslated(origin, source.lines(node), node.name.value, source.indent(node), warning=warning)
            )
    if around.drops_toolkit:
        for node in left:
            reason = around.refusal_of(source.location(node).line)
            site = _kernel_site(context, origin_of(Definition(source, node)), node)
            module.untranslated.append(Untranslated(site.origin, site.span, site.name, site.indent, reason))


def _kernel_site(context: Context, origin: str, node: cst.FunctionDef) -> Site:
    return kernel_site(context, origin, node, host.decorator(context.resolver, node, "kernel"))
