"""TileLang's dialect for Ascend: what it adds to the language, and what means something else there."""

from functools import partial

from translate.simulators.tilelang.ascend import arithmetic, cores
from translate.simulators.tilelang.scope import Node, Scope, call_name, kind_of, nodes_in

# The gate sets this attribute where a function's last three arguments are a grid, whose blocks the cores take in turn.
WALKS_GRID = "walks_grid"


def is_in_dialect(function: Node) -> bool:
    def shows_it(node: Node) -> bool:
        if kind_of(node) == "SBlock":
            return node.name_hint in cores.REGIONS or "vector_count" in node.annotations
        return kind_of(node) == "Call" and call_name(node).startswith("ascend_")

    return any(map(shows_it, nodes_in(function.body)))


def install(scope: Scope, function: Node) -> None:
    grid = list(function.params)[-3:] if function.attrs.get(WALKS_GRID) else []
    scope.own_statement = partial(cores.Chip(grid).statement, scope)
    scope.own_expression = partial(arithmetic.own_expression, scope)
