"""Applies `--assume` to a launch. Its conditions are about the factory, so the host code checks them."""

from collections.abc import Collection
from dataclasses import replace

import libcst as cst

from translate.compiler.analysis.whole_boxes import mark_whole_boxes
from translate.compiler.frontends.assuming import with_layouts
from translate.compiler.frontends.python.names import Resolver
from translate.compiler.frontends.tilelang import syntax
from translate.compiler.frontends.tilelang.kernels import Translated
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.conditions import Condition, read_conditions
from translate.compiler.ir.host_code import use

_OPEN_SIZES = ("T.dynamic", "T.symbolic", "T.const")


def conditions_at(resolver: Resolver, launch: cst.With, assumed: Collection[str]) -> list[Condition]:
    """Those that name only parameters of the functions around the launch, and sizes that those leave open."""
    conditions = read_conditions(assumed)
    source = resolver.main
    names: set[str] = set()
    for function in source.ancestors(launch) if conditions else ():
        if not isinstance(function, cst.FunctionDef):
            continue
        parameters = function.params
        names |= {each.name.value for each in (*parameters.posonly_params, *parameters.params)}
        names |= {each.name.value for each in parameters.kwonly_params}
        for node in syntax.own_nodes(function.body):
            if isinstance(node, cst.Assign) and _is_open_size(resolver, node.value):
                targets = syntax.targets(node.targets[0].target)
                names |= {each.value for each in targets if isinstance(each, cst.Name)}
    return [each for each in conditions if names >= set(each.names)]


def _is_open_size(resolver: Resolver, value: cst.BaseExpression) -> bool:
    if isinstance(value, cst.Tuple):
        return all(_is_open_size(resolver, each.value) for each in value.elements)
    name = syntax.name_of(resolver, resolver.main, value.func) if isinstance(value, cst.Call) else ""
    return syntax.short(name) in _OPEN_SIZES


def assuming(launch: Translated, conditions: list[Condition], assumed: Collection[str]) -> Translated:
    names = {}
    for each in conditions:
        for name in each.names:
            kind = ir.Array if name in each.arrays else ir.Number | ir.Tile
            found = (given.id for given, text in launch.texts.items() if text == name and isinstance(given.type, kind))
            names[name] = next(found, f"the host's {name}")
    kernel = mark_whole_boxes(launch.function, conditions, names, launch.equal, takes_empty_arrays=True)
    checks = [f"{use('require_sizes')}({', '.join(each.arguments())})" for each in conditions]
    return replace(launch, function=with_layouts(kernel, assumed), checks=[*checks, *launch.checks])
