"""The places in a file where translated functions go."""

import itertools
from collections.abc import Collection

import libcst as cst
from libcst.metadata import Assignment

from translate.compiler.frontends.python.evaluator.context import Context
from translate.compiler.ir import walk
from translate.compiler.ir.module import Module, Site, Span


def still_named(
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


def before_first_user(module: Module, context: Context, origin: str) -> Site:
    """Lifted and imported helpers go before the first statement that needs them."""
    program, source = module.program, context.source
    user = next(k for k in program.kernels if any(f.origin == origin for f in walk.reachable(program, k)))
    kernel = context.definitions[user.origin].node
    start = source.lines_with_comments(source.top_statement(kernel)).start
    return Site(origin, Span(start, start))


def kernel_site(context: Context, origin: str, node: cst.FunctionDef, marker: cst.Decorator | None) -> Site:
    """`marker` is the decorator that makes it a kernel. Those above it stay."""
    source = context.source
    span = Span(source.lines(marker or node).start, source.lines(node).end)
    around = (each for each in source.ancestors(node) if isinstance(each, cst.ClassDef | cst.FunctionDef))
    classes = itertools.takewhile(lambda each: isinstance(each, cst.ClassDef), around)
    owner = "".join(f"{each.name.value}." for each in reversed(list(classes)))
    return Site(origin, span, source.indent(node), source.lines(node).start, owner, name=node.name.value)


def helper_site(context: Context, origin: str, node: cst.FunctionDef, is_needed: bool) -> Site:
    """The translation replaces a helper, or follows it if other code still needs the original."""
    lines = context.source.lines(node)
    beside = is_needed and origin not in context.chosen_by_host
    span = Span(lines.end, lines.end) if beside else lines
    return Site(origin, span, context.source.indent(node), beside=beside, name=node.name.value)


def host_uses(context: Context, origin: str, node: cst.FunctionDef, device: set[cst.CSTNode]) -> list[cst.CSTNode]:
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
