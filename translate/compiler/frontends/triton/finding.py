"""Finds a file's jitted functions, and which of them are kernels."""

import re
from collections.abc import Collection, Iterator

import libcst as cst
from libcst.metadata import Assignment

from translate.compiler.frontends.python.names import Definition, Resolver
from translate.compiler.frontends.python.source import SourceFile, descendants

_JIT = ("triton.jit", "triton.runtime.jit", "triton.runtime.jit.jit")
_BLOCK_POINTER = re.compile("make_block_ptr|advance")
_PRODUCT = re.compile("dot")
_WRITE = re.compile(r"store|_?\w*descriptor_store|store_tensor_descriptor|scatter|atomic_\w+")


def is_jit(resolver: Resolver, source: SourceFile, node: cst.BaseExpression) -> bool:
    """Whether the expression is `triton.jit`, bare or with its options."""
    has_options = isinstance(node, cst.Call) and all(each.keyword or each.star == "**" for each in node.args)
    return resolver.symbol(source, node.func if isinstance(node, cst.Call) and has_options else node) in _JIT


def marker(resolver: Resolver, function: cst.FunctionDef) -> cst.Decorator | None:
    return next((each for each in function.decorators if is_jit(resolver, resolver.main, each.decorator)), None)


def jit_calls(resolver: Resolver) -> Iterator[tuple[cst.Call, cst.FunctionDef]]:
    """Each `triton.jit(function)` of a function of this file."""
    source = resolver.main
    for call in (cst.ensure_type(node, cst.Call) for node in source.find(cst.Call)):
        if call.args and not call.args[0].keyword and is_jit(resolver, source, call.func):
            meaning = resolver.meaning(source, call.args[0].value)
            if (
                isinstance(meaning, Definition)
                and meaning.source is source
                and isinstance(meaning.node, cst.FunctionDef)
            ):
                yield call, meaning.node


def jitted(resolver: Resolver) -> list[cst.FunctionDef]:
    source = resolver.main
    functions = (cst.ensure_type(node, cst.FunctionDef) for node in source.find(cst.FunctionDef))
    found = {each for each in functions if marker(resolver, each)} | {each for _, each in jit_calls(resolver)}
    return sorted(found, key=source.span)


def mentions(source: SourceFile, function: cst.FunctionDef) -> list[cst.CSTNode]:
    """The names that may stand for the function."""
    bindings = (each for each in source.scope(function)[function.name.value] if isinstance(each, Assignment))
    return [access.node for each in bindings if each.node is function for access in each.references]


def kernels(resolver: Resolver, functions: list[cst.FunctionDef], called: Collection[str]) -> list[cst.FunctionDef]:
    """Those of the jitted functions that are launched, and those that write memory and that no other one calls.

    `called` are the names that other files call.
    """
    source = resolver.main

    def is_kernel(function: cst.FunctionDef) -> bool:
        uses = mentions(source, function)
        on_host = [use for use in uses if not set(source.ancestors(use)).intersection(functions)]
        if any(_is_launch(source, use) for use in on_host):
            return True
        is_helper = len(on_host) < len(uses) or function.name.value in called or _returns_value(function)
        return not is_helper and calls(resolver, Definition(source, function), _WRITE)

    return list(filter(is_kernel, functions))


def _is_launch(source: SourceFile, name: cst.CSTNode) -> bool:
    parent = source.parents[name]
    if isinstance(parent, cst.Attribute):
        return parent.attr.value in ("run", "warmup")
    return isinstance(parent, cst.Subscript) and parent.value is name


def _returns_value(function: cst.FunctionDef) -> bool:
    return any(isinstance(node, cst.Return) and node.value for node in descendants(function.body))


def calls(resolver: Resolver, function: Definition, names: re.Pattern[str]) -> bool:
    """Whether it, or a helper of its, calls a function or a method of such a name."""
    seen = {function.node}
    pending = [function]
    while pending:
        caller = pending.pop()
        for callee in (node.func for node in descendants(caller.node.body) if isinstance(node, cst.Call)):
            last = getattr(callee, "attr", callee)
            if isinstance(last, cst.Name) and names.fullmatch(last.value):
                return True
            meaning = resolver.meaning(caller.source, callee)
            if isinstance(meaning, Definition) and meaning.node not in seen:
                seen.add(meaning.node)
                pending.append(meaning)
    return False


def is_modern(resolver: Resolver, kernel: cst.FunctionDef) -> bool:
    """Whether it would gain nothing in Triton: it has no block pointer, and no product that lacks descriptors."""
    definition = Definition(resolver.main, kernel)
    if calls(resolver, definition, _BLOCK_POINTER):
        return False
    has_descriptors = any(_is_descriptor_load(node) for node in descendants(kernel.body))
    return has_descriptors or not calls(resolver, definition, _PRODUCT)


def _is_descriptor_load(node: cst.CSTNode) -> bool:
    """Only a descriptor's `load` takes a list first."""
    match node:
        case cst.Call(func=cst.Attribute(attr=cst.Name("load")), args=[cst.Arg(cst.List()), *_]):
            return True
    return False
