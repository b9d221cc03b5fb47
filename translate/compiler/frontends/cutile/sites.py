"""Decides where each translated function goes, and which device functions are left with no translation."""

import itertools
from collections.abc import Collection

import libcst as cst
from libcst.metadata import Assignment

from translate.compiler.frontends.cutile import host
from translate.compiler.frontends.python.evaluator.context import Context, origin_of
from translate.compiler.frontends.python.names import Definition
from translate.compiler.ir import walk
from translate.compiler.ir.module import Module, Site, Span, Surroundings, Untranslated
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
        kept |= _still_named(context, translated, kernels, kept)
    for origin in origins:
        definition = context.definitions.get(origin)
        node = definition.node if definition and definition.source is source else None
        if not isinstance(node, cst.FunctionDef) or translated & set(source.ancestors(node)):
            module.sites.append(_before_first_user(module, context, origin))
        elif node in kernels:
            module.sites.append(_kernel_site(context, origin, node))
        else:
            is_device_only = node in device_only
            calls = [] if is_device_only else _host_uses(context, origin, node, {*translated, *device_only, *kernels})
            is_wanted = node.name.value in (kept if is_device_only else kept | around.wanted)
            if origin in context.chosen_by_host and (calls or node.name.value in kept):
                message = f"`{node.name.value}` is both called by other code and handed to a kernel"
                advice = "Give the kernel a function of its own."
                module.problems.append(Diagnostic("T103", message, source.location([*calls, node][0]), advice))
            module.sites.append(_helper_site(context, origin, node, is_needed=bool(calls or is_wanted)))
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


def _still_named(
    context: Context, translated: Collection[cst.CSTNode], kernels: list[cst.FunctionDef], kept: frozenset[str]
) -> set[str]:
    """The translated helpers whose originals the rest of the file needs."""
    source = context.source
    functions = {node for node in translated if isinstance(node, cst.FunctionDef) and node in source.parents}
    helpers = {node.name.value for node in functions if node not in kernels}
    mentions = [
        (node.value, functions.intersection(source.ancestors(node)))
        for node in source.find(cst.Name)
        if isinstance(node, cst.Name) and node.value in helpers
    ]
    found = set(kept)
    while True:
        replaced = {node for node in functions if node in kernels or node.name.value not in found}
        named = {name for name, holders in mentions if not holders & replaced}
        if named <= found:
            return found
        found |= named


def _before_first_user(module: Module, context: Context, origin: str) -> Site:
    """Lifted and imported helpers go before the first statement that needs them."""
    program, source = module.program, context.source
    user = next(k for k in program.kernels if any(f.origin == origin for f in walk.reachable(program, k)))
    kernel = context.definitions[user.origin].node
    start = source.lines_with_comments(source.top_statement(kernel)).start
    return Site(origin, Span(start, start))


def _kernel_site(context: Context, origin: str, node: cst.FunctionDef) -> Site:
    source, marker = context.source, host.decorator(context.resolver, node, "kernel")
    span = Span(source.lines(marker or node).start, source.lines(node).end)
    around = (each for each in source.ancestors(node) if isinstance(each, cst.ClassDef | cst.FunctionDef))
    classes = itertools.takewhile(lambda each: isinstance(each, cst.ClassDef), around)
    owner = "".join(f"{each.name.value}." for each in reversed(list(classes)))
    return Site(origin, span, source.indent(node), source.lines(node).start, owner, name=node.name.value)


def _helper_site(context: Context, origin: str, node: cst.FunctionDef, is_needed: bool) -> Site:
    """The translation replaces a helper, or follows it if other code still needs the original."""
    lines = context.source.lines(node)
    beside = is_needed and origin not in context.chosen_by_host
    span = Span(lines.end, lines.end) if beside else lines
    return Site(origin, span, context.source.indent(node), beside=beside, name=node.name.value)


def _host_uses(context: Context, origin: str, node: cst.FunctionDef, device: set[cst.CSTNode]) -> list[cst.CSTNode]:
    source = context.source
    uses: list[cst.CSTNode] = [
        access.node
        for binding in source.scope(node)[node.name.value]
        if isinstance(binding, Assignment) and binding.node is node
        for access in binding.references
        if not device & set(source.ancestors(access.node))
    ]
    if origin in context.chosen_by_host:  # handing it over is no call
        return [use for use in uses if getattr(source.parents[use], "func", None) is use]
    return uses
