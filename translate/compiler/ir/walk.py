"""Visiting and rebuilding IR trees."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import Effect, effect

T = TypeVar("T")
LAZY_OPS = ("select", "logical_and", "logical_or")  # they may skip an operand, so it cannot be computed ahead of them
_FIELDS: dict[type, tuple[str, ...]] = {ir.Const: ()}


def _child_fields(kind: type) -> tuple[str, ...]:
    if kind not in _FIELDS:
        _FIELDS[kind] = tuple(f.name for f in fields(kind) if f.compare)
    return _FIELDS[kind]


def walk(tree: Any) -> list[ir.Node]:
    """Every node in a node or tuple, children first: for expressions, the order of evaluation."""
    found: list[ir.Node] = []
    _collect(tree, found)
    return found


def _collect(tree: Any, found: list[ir.Node]) -> None:
    if isinstance(tree, tuple):
        for item in tree:
            _collect(item, found)
    elif isinstance(tree, ir.Node):
        for name in _child_fields(type(tree)):
            _collect(getattr(tree, name), found)
        found.append(tree)


def find(tree: Any, kind: type[T]) -> list[T]:
    return [node for node in walk(tree) if isinstance(node, kind)]


def ops(tree: Any, *names: str) -> list[ir.Op]:
    return [node for node in walk(tree) if isinstance(node, ir.Op) and node.name in names]


def children(node: ir.Node) -> tuple[Any, ...]:
    return tuple(getattr(node, name) for name in _child_fields(type(node)))


def map_children(node: T, change: Callable[[Any], Any]) -> T:
    old = {name: getattr(node, name) for name in _child_fields(type(node))}
    changed = {name: new for name, value in old.items() if (new := change(value)) is not value}
    return replace(node, **changed) if changed else node  # type: ignore[type-var]


def rewrite(tree: T, rule: Callable[[Any], Any]) -> T:
    """Applies `rule` to every node, children first."""

    def visit(item: Any) -> Any:
        if isinstance(item, tuple):
            new = tuple(visit(part) for part in item)
            return item if all(a is b for a, b in zip(item, new, strict=True)) else new
        return rule(map_children(item, visit)) if isinstance(item, ir.Node) else item

    return visit(tree)


def substitute(tree: T, values: Mapping[str, ir.Expr]) -> T:
    return rewrite(tree, lambda node: values.get(node.id, node) if isinstance(node, ir.Name) else node)


def blocks(statement: ir.Stmt) -> tuple[ir.Block, ...]:
    if isinstance(statement, ir.If):
        return statement.then, statement.otherwise
    return (statement.body,) if isinstance(statement, ir.For | ir.While) else ()


def map_blocks(statement: ir.Stmt, change: Callable[[ir.Block], ir.Block]) -> ir.Stmt:
    if isinstance(statement, ir.If):
        return replace(statement, then=change(statement.then), otherwise=change(statement.otherwise))
    if isinstance(statement, ir.For | ir.While):
        return replace(statement, body=change(statement.body))
    return statement


def header(statement: ir.Stmt) -> ir.Stmt:
    """The statement without the blocks inside it."""
    return map_blocks(statement, lambda _: ())


def statements(block: ir.Block) -> Iterator[ir.Stmt]:
    """Every statement, nested ones too, in the order of the text."""
    for statement in block:
        yield statement
        for inner in blocks(statement):
            yield from statements(inner)


def map_statements(block: ir.Block, change: Callable[[ir.Stmt], Iterable[ir.Stmt]]) -> ir.Block:
    """Replaces each statement, inner ones first, by any number of others."""
    result: list[ir.Stmt] = []
    for statement in block:
        result += change(map_blocks(statement, lambda inner: map_statements(inner, change)))
    return tuple(result)


def map_bodies(program: ir.Program, change: Callable[[ir.Function], ir.Block]) -> ir.Program:
    return ir.Program(tuple(replace(function, body=change(function)) for function in program.functions))


def map_all_statements(program: ir.Program, change: Callable[[ir.Stmt], Iterable[ir.Stmt]]) -> ir.Program:
    return map_bodies(program, lambda function: map_statements(function.body, change))


def map_kernels(program: ir.Program, change: Callable[[ir.Function], ir.Function]) -> ir.Program:
    """Replaces each kernel, and leaves the helpers."""
    return ir.Program(tuple(change(function) if function.launch else function for function in program.functions))


def rewrite_program(program: ir.Program, rule: Callable[[Any], Any]) -> ir.Program:
    return map_bodies(program, lambda function: rewrite(function.body, rule))


def names(tree: Any) -> set[str]:
    return {node.id for node in find(tree, ir.Name)}


def mentions(tree: Any) -> Counter[str]:
    """How often each name is read or bound."""
    return Counter(node.id for node in find(tree, ir.Name))


def targets(statement: ir.Stmt) -> list[ir.Name]:
    """The names that the statement itself binds."""
    if isinstance(statement, ir.Assign):
        return find(statement.target, ir.Name)
    return [statement.counter] if isinstance(statement, ir.For) else []


def assigned(block: ir.Block) -> set[str]:
    return {name.id for statement in statements(block) for name in targets(statement)}


def reads(statement: ir.Stmt) -> set[str]:
    """The names that the statement itself reads."""
    if isinstance(statement, ir.Assign):
        return names(statement.value)
    if isinstance(statement, ir.For):
        return names((statement.start, statement.stop, statement.step, statement.stages))
    return names(header(statement))


def ops_with(tree: Any, *effects: Effect) -> list[ir.Op]:
    return [op for op in find(tree, ir.Op) if effect(op.name) in effects]


def has_effects(tree: Any) -> bool:
    """Whether it has to run even if its result is unused. Any call may have to, and no mere read does."""
    return any(
        isinstance(node, ir.Atomic | ir.Call | ir.Store)
        or (isinstance(node, ir.Op) and effect(node.name) not in (None, "read"))
        for node in walk(tree)
    )


def always_jumps(block: ir.Block) -> bool:
    """Whether control never reaches the end of the block."""
    return any(
        isinstance(statement, ir.Return | ir.Break | ir.Continue)
        or (isinstance(statement, ir.If) and always_jumps(statement.then) and always_jumps(statement.otherwise))
        for statement in block
    )


def reachable(program: ir.Program, function: ir.Function) -> list[ir.Function]:
    """The function and everything that it calls."""
    found = {function.name: function}
    for reference in find(function.body, ir.FunctionRef):
        if reference.name not in found:
            found |= {callee.name: callee for callee in reachable(program, program.function(reference.name))}
    return list(found.values())


def accesses(tree: Any) -> list[tuple[ir.Access, ir.Node]]:
    """Each memory access, with the load, store or atomic that makes it."""
    return [(node.access, node) for node in walk(tree) if isinstance(node, ir.Load | ir.Store | ir.Atomic)]


def roots(array: ir.Expr) -> frozenset[str]:
    kind = array.type.element if isinstance(array.type, ir.ArrayList) else array.type
    return kind.roots if isinstance(kind, ir.Array) else frozenset()


def with_parameters(function: ir.Function, extra: Iterable[ir.Name]) -> ir.Function:
    """Adds parameters at the end of those that have no default."""
    declared = (*function.parameters, *map(ir.Parameter, extra))
    return replace(function, parameters=tuple(sorted(declared, key=lambda parameter: parameter.default is not None)))


def callees(call: ir.Call) -> list[str]:
    return [reference.name for reference in (call.callee, *call.targets) if isinstance(reference, ir.FunctionRef)]


def arguments(call: ir.Call, callee: ir.Function) -> dict[str, ir.Expr]:
    """The call's arguments by parameter name. Parameters left to their defaults are absent."""
    return {parameter.name.id: value for parameter, value in zip(callee.parameters, call.args, strict=False)}
