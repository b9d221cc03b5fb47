"""How host code knows a kernel's parameters."""

from dataclasses import replace

import libcst as cst

from translate.compiler.frontends.python.evaluator.context import Context
from translate.compiler.frontends.triton import finding, host
from translate.compiler.ir import dtypes
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use
from translate.compiler.ir.module import Signature


def _definition(context: Context, kernel: ir.Function) -> cst.FunctionDef:
    return cst.ensure_type(context.definitions[kernel.origin].node, cst.FunctionDef)


def _parameters(node: cst.FunctionDef) -> list[cst.Param]:
    return [*node.params.posonly_params, *node.params.params]


def as_launched(kernel: ir.Function) -> ir.Function:
    """Callers pass arguments by the source's names, and may pass one tensor for several."""

    def as_passed(each: ir.Parameter) -> ir.Parameter:
        if each.computed or each.captured:
            return each
        name = each.known_as or each.name.id
        return replace(each, known_as=name, may_alias=isinstance(each.name.type, ir.Array))

    return replace(kernel, parameters=tuple(map(as_passed, kernel.parameters)))


def of(context: Context, kernel: ir.Function, has_wrappers: bool, keeps_language: bool) -> Signature:
    source, resolver = context.source, context.resolver
    node = _definition(context, kernel)
    parameters = _parameters(node)
    annotations = {each.name.value: source.code(each.annotation.annotation) for each in parameters if each.annotation}
    return Signature(
        names=tuple(each.name.value for each in parameters),
        defaults={each.name.value: host.default_text(resolver, each.default) for each in parameters if each.default},
        constants=tuple(name for name, text in annotations.items() if "constexpr" in text),
        adapter=use("JitKernel") if has_wrappers else "",
        head=_head(context, kernel, set(annotations)) if keeps_language else "",
    )


def _head(context: Context, kernel: ir.Function, annotated: set[str]) -> str:
    """The text from `@triton.jit` to the colon. A scalar that was read as 64 bits wide is marked so."""
    source = context.source
    node = _definition(context, kernel)
    marker = finding.marker(context.resolver, node)
    calls = {source.code(call.func) for call, function in finding.jit_calls(context.resolver) if function is node}
    if not isinstance(node.body, cst.IndentedBlock) or not (marker or len(calls) == 1):
        return ""
    start = source.lines(marker or node).start
    text = source.text[start : source.span(node.body.header).end].rstrip()
    wide = {each.known_as for each in kernel.parameters if each.name.type == ir.Tile(dtypes.INT64)} - annotated
    for parameter in reversed(_parameters(node)):
        if parameter.name.value in wide:
            end = source.span(parameter.name).end - start
            text = f"{text[:end]}: {use('tl.int64')}{text[end:]}"
    return text if marker else f"{source.indent(node)}@{calls.pop()}\n{text}"
