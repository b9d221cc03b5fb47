"""Renames a function's variables, and tells whether two functions differ in nothing else."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk


def variables(function: ir.Function) -> list[str]:
    """In the order in which they first appear."""
    declared = tuple(parameter.name for parameter in function.parameters)
    return list(dict.fromkeys(name.id for name in walk.find((declared, function.body), ir.Name)))


def renamed(function: ir.Function, names: Mapping[str, str]) -> ir.Function:
    """Types name variables too: the sizes of a tile, and the roots of an array."""
    done: dict[int, Any] = {}  # nodes are shared, types most of all

    def visit(item: Any) -> Any:
        if id(item) not in done:
            done[id(item)] = rebuilt(item)
        return done[id(item)]

    def rebuilt(item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(visit, item))
        return with_new_parts(item) if isinstance(item, ir.Node | ir.Type | ir.Parameter) else item

    def with_new_parts(item: Any) -> Any:
        parts = {each.name: visit(getattr(item, each.name)) for each in fields(item)}
        if isinstance(item, ir.Name):
            parts["id"] = names.get(item.id, item.id)
        if isinstance(item, ir.Array):
            parts["roots"] = frozenset(names.get(root, root) for root in item.roots)
        return replace(item, **parts)

    launch = function.launch and replace(function.launch, hints=visit(function.launch.hints))
    return replace(function, parameters=visit(function.parameters), body=visit(function.body), launch=launch)


def canonical_form(function: ir.Function) -> str:
    """The same for functions that differ only in their variables' names. Unlike `==`, it takes in every type."""
    numbered = renamed(function, {name: f"v{n}" for n, name in enumerate(variables(function))})
    return repr((numbered.parameters, numbered.body, numbered.launch, numbered.indices_fit))
