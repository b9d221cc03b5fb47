"""Gives a tile a plain layout again where axes of it were merged, if a reduction may follow.

Triton reduces within a warp as if the lanes along an axis were evenly spaced. After a merge they need not be, and
Triton 3.6 and 3.7 then combine the wrong elements.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir

_REDUCING = ("sum", "prod", "reduce_max", "reduce_min", "argmax", "argmin", "reduce", "extract", "from_bytes")
_RESULT = "return"  # no variable has this name

# A merging op or a variable, with the name of its function.
Value = tuple[str, ir.Op | str]


def settle_merged_axes(program: ir.Program) -> ir.Program:
    reduced = _reduced_values(program)

    def settle(function: ir.Function) -> ir.Block:
        def visit(item: Any) -> Any:
            if isinstance(item, tuple):
                return tuple(map(visit, item))
            if not isinstance(item, ir.Node):
                return item
            node: Any = walk.map_children(item, visit)
            if _merges_axes(item) and (function.name, item) in reduced:
                return build.op("plain_layout", (node,), node.type)
            return node

        return visit(function.body)

    return walk.map_bodies(program, settle)


def _merges_axes(node: Any) -> bool:
    if not isinstance(node, ir.Op):
        return False
    if node.name != "reshape":
        return node.name in ("insert", "to_bytes", "unpack_nibbles")
    old = list(static.squeezed(build.shape_of(node.args[0])))
    new = list(static.squeezed(build.shape_of(node)))
    for end in (0, -1):
        while old and new and static.same(old[end], new[end]):
            del old[end], new[end]
    return len(old) > 1


def _reduced_values(program: ir.Program) -> set[Value]:
    """All that can pass its layout on to a reduction's operand."""
    sources: dict[Value, list[Value]] = defaultdict(list)
    pending: list[Value] = []
    for function in program.functions:
        for target, value in _bindings(program, function):
            sources[target] += _layout_sources(function, value)
        for reduction in walk.ops(function.body, *_REDUCING):
            pending += _layout_sources(function, reduction.args[0])
    reduced: set[Value] = set()
    while pending:
        found = pending.pop()
        reduced.add(found)
        pending += sources.pop(found, [])
    return reduced


def _bindings(program: ir.Program, function: ir.Function) -> Iterator[tuple[Value, ir.Expr]]:
    for node in walk.walk(function.body):
        if isinstance(node, ir.Assign):
            yield from (((function.name, name.id), node.value) for name in walk.targets(node))
        elif isinstance(node, ir.Return) and node.value:
            yield (function.name, _RESULT), node.value
        elif isinstance(node, ir.Call):
            for callee in walk.callees(node):
                arguments = walk.arguments(node, program.function(callee))
                yield from (((callee, name), value) for name, value in arguments.items())


def _layout_sources(function: ir.Function, value: Any) -> Iterator[Value]:
    if isinstance(value, ir.Name):
        yield function.name, value.id
    elif isinstance(value, ir.Call):
        yield from ((callee, _RESULT) for callee in walk.callees(value))
    elif _merges_axes(value):
        yield function.name, value
    elif isinstance(value, ir.Op):
        # A product has a layout of its own, as a load has.
        operands = value.args[2:] if value.name == "dot" else value.args
        for operand in operands:
            yield from _layout_sources(function, operand)
