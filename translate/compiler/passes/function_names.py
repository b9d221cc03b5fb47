"""Gives functions their final names, and merges the variants of a helper that came out the same."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, renaming, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.core.diagnostics import refuse


def name_functions(program: ir.Program, in_place: set[str], namer: Namer) -> tuple[ir.Program, dict[str, str]]:
    """The renamed program, and each old name's new one.

    `in_place` holds the origins that replace their source, and so keep its name.
    """
    names: dict[str, str] = {}
    result: list[ir.Function] = []
    for function in program.functions:
        function = replace(function, body=relink(function.body, names))
        siblings = [other for other in result if other.origin == function.origin and not other.launch]
        duplicate = next((other for other in siblings if text_of(other) == text_of(function)), None)
        if duplicate:
            names[function.name] = duplicate.name
            continue
        name = function.name.partition("#")[0]
        if siblings:
            name = _variant_name(program, function, namer)
        elif function.origin not in in_place:
            is_hidden = any(name in renaming.variables(caller) for caller in _callers(program, function))
            name = namer.fresh(f"{name}_jit") if is_hidden else namer.fresh(name, f"{name}_jit")
        names[function.name] = name
        result.append(replace(function, name=name))
    return ir.Program(tuple(result)), names


def _variant_name(program: ir.Program, function: ir.Function, namer: Namer) -> str:
    """Names a helper's second or later variant after a function that calls it."""
    name = function.name.partition("#")[0]
    calls = [call for caller in program.functions for call in walk.find(caller.body, ir.Call)]
    if any(target.name == function.name for call in calls for target in call.targets):
        raise refuse(
            "T103", f"the host chooses `{name}`, so it cannot also be called with other types", function.location
        )
    callers = [caller.name.partition("#")[0] for caller in _callers(program, function)]
    return namer.fresh(*(f"{name}_for_{caller.strip('_')}" for caller in callers or ["others"]))


def _callers(program: ir.Program, function: ir.Function) -> list[ir.Function]:
    return [each for each in program.functions if ir.FunctionRef(function.name) in walk.find(each.body, ir.FunctionRef)]


def relink(body: ir.Block, names: Mapping[str, str]) -> ir.Block:
    """The body, calling each function by its new name."""

    def rule(node: Any) -> Any:
        return ir.FunctionRef(names[node.name]) if isinstance(node, ir.FunctionRef) else node

    return walk.rewrite(body, rule)


def text_of(function: ir.Function) -> object:
    """Equal for two functions that would be printed alike."""
    parameters = tuple(parameter.name for parameter in function.parameters)
    constants = tuple(map(static.is_static, walk.find((parameters, function.body), ir.Name)))
    ranks = tuple(len(build.shape_of(op)) for op in walk.ops(function.body, "expand"))
    return function.parameters, function.body, constants, ranks
