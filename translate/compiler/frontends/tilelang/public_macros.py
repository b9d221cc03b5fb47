"""Macros that other code can reach. They stay TileLang's, for the kernels that still are, and load it when called."""

import textwrap

import libcst as cst

from translate.compiler.frontends.python.names import Resolver
from translate.compiler.frontends.python.source import descendants
from translate.compiler.frontends.tilelang import syntax
from translate.compiler.frontends.tilelang.values import Function, toolkit_name
from translate.compiler.ir.host_code import use

_DECORATOR = "tilelang_macro"


def deferred(resolver: Resolver, function: cst.FunctionDef) -> str:
    """The definition, inside a function that imports the toolkit for it."""
    source, name = resolver.main, function.name.value
    indent, step, lines = source.indent(function), source.module.default_indent, source.lines(function)
    roots = {each.value for each in descendants(function) if isinstance(each, cst.Name)}
    paths = {root: resolver.imported(source, root, source.scope(function)) for root in sorted(roots)}
    imports = "".join(
        f"{indent}{step}{syntax.import_of(root, path)}\n" for root, path in paths.items() if toolkit_name(path)
    )
    body = textwrap.indent(source.text[lines.start : lines.end].rstrip("\n"), step)
    return f"{indent}@{use(_DECORATOR)}\n{indent}def {name}():\n{imports}\n{body}\n\n{indent}{step}return {name}\n"


def unwrapped(function: Function) -> Function:
    """The macro itself, where an output is read as a source."""
    node, source = function.node, function.source
    marks = [source.code(each.decorator).strip("_") for each in getattr(node, "decorators", ())]
    inner = [each for each in syntax.own_nodes(node.body) if isinstance(each, cst.FunctionDef)]
    return Function(source, inner[0], function.outer) if marks == [_DECORATOR] and len(inner) == 1 else function
