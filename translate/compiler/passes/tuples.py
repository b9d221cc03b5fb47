"""Gives each item of a run-time tuple a variable of its own. A tuple is then only ever unpacked as it is made."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir


def split_tuples(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, _split)


def _split(function: ir.Function) -> ir.Block:
    changed = walk.assigned(function.body)

    def rule(node: Any) -> Any:
        if isinstance(node, ir.Name) and node.id in changed and _is_tuple(node):
            return _items(node)
        if isinstance(node, ir.Op) and node.name == "item" and isinstance(node.args[0], ir.Op):
            position = static.literal(node.args[1])
            return node.args[0].args[position] if node.args[0].name == "tuple" and position is not None else node
        return node

    passed = [p.name for p in function.parameters if p.name.id in changed and _is_tuple(p.name)]
    body = (*(ir.Assign(_items(name), name) for name in passed), *walk.rewrite(function.body, rule))
    return walk.map_statements(body, _flatten)


def _is_tuple(value: ir.Expr) -> bool:
    return isinstance(value.type, ir.Tuple) and not static.is_static(value)


def _items(name: ir.Name) -> ir.Expr:
    if not isinstance(name.type, ir.Tuple):
        return name
    word = name.id.partition("#")[0]
    return static.pack(_items(ir.Name(f"{word}_{n}#{name.id}", kind)) for n, kind in enumerate(name.type.items))


def _flatten(statement: ir.Stmt) -> list[ir.Stmt]:
    if not isinstance(statement, ir.Assign) or isinstance(statement.target, ir.Name):
        return [statement]
    if isinstance(statement.value, ir.Call) or getattr(statement.value, "name", "") in ("reduce", "scan"):
        return [statement]
    pairs = _pairs(statement.target, statement.value)
    targets = tuple(target for target, _ in pairs)
    values = [value for _, value in pairs]
    if any(walk.names(targets[:position]) & walk.names(value) for position, value in enumerate(values)):
        # As in `a, b = b, a`, every value is read before any is written.
        held = [replace(name, id=f"new_{name.id}#held") for name in targets if isinstance(name, ir.Name)]
        pairs = [*zip(held, values, strict=True), *zip(targets, held, strict=True)]
    result: list[ir.Stmt] = [ir.Assign(target, value, location=statement.location) for target, value in pairs]
    if result:
        result[-1] = replace(result[-1], comment=statement.comment)
    return result


def _pairs(target: ir.Expr, value: ir.Expr) -> list[tuple[ir.Expr, ir.Expr]]:
    if not isinstance(target, ir.Op):
        return [(target, value)]
    pairs = []
    for position, item in enumerate(target.args):
        pairs += _pairs(item, build.item(value, position, item.type))
    return pairs
