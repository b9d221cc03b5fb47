"""Writes the checks of the user's conditions: in the entry, or in the constructor whose integers they name."""

import ast
from collections.abc import Collection

import libcst as cst

from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.ir.conditions import Condition, read_conditions
from translate.compiler.ir.host_code import call, use
from translate.compiler.ir.module import Reference, Span
from translate.core.assumptions import KEEP_SHAPE, Assumptions, is_readable
from translate.core.diagnostics import refuse

Values = dict[str, str]  # host code for each name, in terms of the entry's parameters


def condition_checks(
    source: SourceFile, entry: cst.FunctionDef | cst.ClassDef, function: cst.FunctionDef, assumed: Collection[str]
) -> tuple[list[str], list[Reference]]:
    """The first lines of the function's new body, and the edits of the constructor."""
    methods = entry.body.body if entry is not function else ()
    constructor = next((m for m in methods if isinstance(m, cst.FunctionDef) and m.name.value == "__init__"), None)
    unit = source.module.default_indent
    lines: list[str] = []
    edits = []
    for text in Assumptions(tuple(assumed)).conditions:
        values = _names_in(source, function)
        condition = next(iter(read_conditions([text])), None)
        if condition and values.keys() >= set(condition.names):
            indent = source.indent(function) + unit
            check = call(use("require_sizes"), condition.arguments(values), indent, unit)
            lines += [line.removeprefix(indent) for line in check.split("\n")]
        elif condition and constructor and set(_parameters(constructor)) >= set(condition.names):
            edits.append(_at_start(source, constructor, condition))
        else:
            advice = "Name the entry's arguments and the sizes that it unpacks, or else the constructor's integers."
            message = f"--assume {text!r} names something that the output cannot check"
            raise refuse("T004", message, source.location(entry), advice)
    return lines, edits


def _parameters(function: cst.FunctionDef) -> list[str]:
    parameters = function.params
    return [each.name.value for each in (*parameters.posonly_params, *parameters.params, *parameters.kwonly_params)]


def _at_start(source: SourceFile, function: cst.FunctionDef, condition: Condition) -> Reference:
    statements = function.body.body
    first = statements[1] if function.get_docstring() is not None and len(statements) > 1 else statements[0]
    if isinstance(function.body, cst.SimpleStatementSuite):  # the body is on the line of the `def`
        start = source.span(first).start
        text = f"{use('require_sizes')}({', '.join(condition.arguments())}); "
    else:
        start = source.lines_with_comments(first).start
        unit = source.module.default_indent
        text = call(use("require_sizes"), condition.arguments(), source.indent(function) + unit, unit) + "\n"
    return Reference(Span(start, start), "text", source.location(function), text)


def _names_in(source: SourceFile, function: cst.FunctionDef) -> Values:
    """Its parameters, and what it works out from their shapes. A name keeps its first meaning."""
    scope = {name: name for name in _parameters(function)}
    found = dict(scope)
    tree = ast.parse(cst.Module([function]).code)
    for node in sorted((each for each in ast.walk(tree) if isinstance(each, ast.Assign)), key=lambda each: each.lineno):
        unpacked = dict(_unpacked(node.targets[0], node.value, scope))
        assigned = {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and type(each.ctx) is ast.Store}
        scope = {name: value for name, value in scope.items() if name not in assigned} | unpacked
        found = scope | found
    return found


def _unpacked(target: ast.expr, value: ast.expr, scope: Values) -> list[tuple[str, str]]:
    match target, value:
        case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
            return [each for pair in zip(targets, values, strict=True) for each in _unpacked(*pair, scope)]
        case ast.Name(name), ast.Call(ast.Attribute(ast.Name(tensor), method)) if method in KEEP_SHAPE:
            return [(name, scope[tensor])] if tensor in scope else []
    code = _in_terms_of(value, scope)
    if code and isinstance(target, ast.Name):
        return [(target.id, code)]
    items = target.elts if code and isinstance(target, ast.Tuple | ast.List) else []
    star = next((at for at, each in enumerate(items) if isinstance(each, ast.Starred)), len(items))
    names = ((at, each.id) for at, each in enumerate(items) if isinstance(each, ast.Name))
    return [(name, f"{code}[{at if at < star else at - len(items)}]") for at, name in names]


def _in_terms_of(value: ast.expr, scope: Values) -> str:
    """Empty unless it is arithmetic on sizes."""
    text = f"({ast.unparse(value)}) == 0"
    condition = next(iter(read_conditions([text])), None) if is_readable(text) else None
    if not (condition and isinstance(condition.tree, ast.Compare) and scope.keys() >= set(condition.names)):
        return ""

    class Substitution(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.parse(scope.get(node.id, node.id), mode="eval").body

    return ast.unparse(Substitution().visit(condition.tree.left))
