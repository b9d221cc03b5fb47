"""Finds the functions that host code may hand to a kernel factory."""

from collections.abc import Iterator

import libcst as cst
from libcst.metadata import Assignment

from translate.compiler.frontends.python.names import Definition, assigned_value
from translate.compiler.frontends.python.source import SourceFile, descendants


def possible_functions(source: SourceFile, node: cst.BaseExpression) -> list[Definition]:
    """Follows names back through assignments, loops, containers and the file's own calls."""
    found: list[Definition] = []
    seen: set[cst.CSTNode] = set()
    pending: list[cst.CSTNode] = [node]
    while pending:
        current = pending.pop(0)
        if current in seen:
            continue
        seen.add(current)
        if isinstance(current, cst.FunctionDef):
            found.append(Definition(source, current))
        else:
            pending.extend(_origins(source, current))
    return found


def _origins(source: SourceFile, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    match node:
        case cst.Name():
            for binding in source.scope(node)[node.value]:
                if isinstance(binding, Assignment):
                    yield from _bound_to(source, binding.node)
        case cst.Attribute():
            yield node.value
            for target in source.find(cst.Attribute):  # self.activation = ...
                same_name = cst.ensure_type(target, cst.Attribute).attr.value == node.attr.value
                if same_name and (value := assigned_value(source, target)):
                    yield value
        case cst.Subscript():
            yield node.value
        case cst.Call():  # a table's .get() or .items(), or a record that holds the function
            yield from (arg.value for arg in node.args)
            if isinstance(node.func, cst.Attribute):
                yield node.func.value
        case cst.IfExp():
            yield from (node.body, node.orelse)
        case cst.BooleanOperation():
            yield from (node.left, node.right)
        case cst.Tuple() | cst.List() | cst.Set() | cst.Dict():
            yield from (element.value for element in node.elements)


def _bound_to(source: SourceFile, target: cst.CSTNode) -> Iterator[cst.CSTNode]:
    if isinstance(target, cst.FunctionDef):
        yield target
    elif isinstance(target, cst.Param):
        yield from _arguments_for(source, target)
    elif value := assigned_value(source, target):
        yield value
    elif loop := next((a for a in source.ancestors(target) if isinstance(a, cst.For | cst.CompFor)), None):
        yield loop.iter


def _arguments_for(source: SourceFile, parameter: cst.Param) -> Iterator[cst.CSTNode]:
    if parameter.default:
        yield parameter.default
    function = source.parents[source.parents[parameter]]
    if not isinstance(function, cst.FunctionDef):
        return
    owner = source.parents.get(source.parents[function])
    positional = [*function.params.posonly_params, *function.params.params]
    if isinstance(owner, cst.ClassDef):
        positional = positional[1:]  # calls do not pass `self`
    called_as = owner.name if isinstance(owner, cst.ClassDef) and function.name.value == "__init__" else function.name
    for call in descendants(source.module):
        if not isinstance(call, cst.Call):
            continue
        name = call.func.attr if isinstance(call.func, cst.Attribute) else call.func
        if not name.deep_equals(called_as):
            continue
        for position, arg in enumerate(call.args):
            by_position = not arg.keyword and positional[position : position + 1] == [parameter]
            if by_position or arg.star or (arg.keyword and arg.keyword.value == parameter.name.value):
                yield arg.value
