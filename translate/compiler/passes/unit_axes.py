"""Folds reshapes that only add or drop axes of size 1 into the load or store beside them."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.statements import comment_of


def fold_unit_axes(program: ir.Program) -> ir.Program:
    def fold(function: ir.Function) -> ir.Block:
        return walk.rewrite(_join(function.body, walk.mentions(function.body), is_outermost=True), _fold)

    return walk.map_bodies(program, fold)


def _only_unit_axes(node: Any) -> bool:
    if not (isinstance(node, ir.Op) and node.name == "reshape"):
        return False
    return static.same_shape(static.squeezed(build.shape_of(node)), static.squeezed(build.shape_of(node.args[0])))


def _is_cast(node: Any) -> bool:
    return isinstance(node, ir.Op) and node.name == "cast"


def _retyped(cast: ir.Op, value: ir.Expr) -> ir.Expr:
    return replace(cast, args=(value, cast.args[1]), type=ir.Tile(dtypes.of(cast), build.shape_of(value)))


def _loaded_as(value: ir.Expr, shape: tuple[ir.Expr, ...]) -> ir.Expr | None:
    if isinstance(value, ir.Load) and isinstance(value.access, ir.View):
        return replace(value, type=ir.Tile(dtypes.of(value), shape))
    if isinstance(value, ir.Op) and _is_cast(value) and (inner := _loaded_as(value.args[0], shape)):
        return _retyped(value, inner)
    return None


def _without_new_axes(value: ir.Expr) -> ir.Expr:
    if not isinstance(value, ir.Op):
        return value
    if _only_unit_axes(value):
        return value.args[0]
    return _retyped(value, _without_new_axes(value.args[0])) if _is_cast(value) else value


def _fold(node: Any) -> Any:
    if _only_unit_axes(node):
        return _loaded_as(node.args[0], build.shape_of(node)) or node
    if isinstance(node, ir.Store) and isinstance(node.access, ir.View):
        return replace(node, value=_without_new_axes(node.value))
    return node


def _join(block: ir.Block, in_function: Counter[str], is_outermost: bool = False) -> ir.Block:
    """Folds the reshapes that have a statement of their own. `in_function` counts the mentions of each name."""
    result = [walk.map_blocks(statement, lambda inner: _join(inner, in_function)) for statement in block]
    own = set(in_function) if is_outermost else _own_names(block, in_function)
    positions: defaultdict[str, list[int]] = defaultdict(list)
    for position, statement in enumerate(result):
        for mentioned in walk.names(statement):
            positions[mentioned].append(position)
    for position, statement in enumerate(result):
        if not (isinstance(statement, ir.Assign) and isinstance(statement.target, ir.Name)):
            continue
        name = statement.target
        following = bisect_right(positions[name.id], position)
        later = positions[name.id][following : following + 2]
        if not later:
            continue
        user = result[later[0]]
        is_only_use = len(later) == 1 and name.id in own
        if isinstance(user, ir.Assign) and (user.target == name or is_only_use):
            if joined := _load_then_reshape(statement, user):
                result[position], result[later[0]] = joined
        elif isinstance(user, ir.Store) and is_only_use and _stores(user, name):
            result[position], result[later[0]] = _reshape_then_store(statement, user)
    kept: list[ir.Stmt] = []
    for statement in result:
        is_folded = isinstance(statement, ir.Assign) and statement.target == statement.value  # `x = x` is left of it
        kept += comment_of(statement) if is_folded else [statement]
    return tuple(kept)


def _load_then_reshape(load: ir.Assign, user: ir.Assign) -> tuple[ir.Stmt, ir.Stmt] | None:
    reshapes = [node for node in walk.ops(user.value, "reshape") if node.args[0] == load.target]
    uses = [node for node in walk.find(user.value, ir.Name) if node == load.target]
    if len(uses) != 1 or not reshapes or not _only_unit_axes(reshapes[0]):
        return None
    value = _loaded_as(load.value, build.shape_of(reshapes[0]))
    if value is None:
        return None
    name = replace(uses[0], type=value.type)
    rest = walk.rewrite(user.value, lambda node: name if node is reshapes[0] else node)
    if rest == user.target and not load.comment:
        return replace(load, target=name, value=value, comment=user.comment), replace(user, value=rest, comment="")
    return replace(load, target=name, value=value), replace(user, value=rest)


def _stores(store: ir.Store, name: ir.Name) -> bool:
    value = store.value.args[0] if isinstance(store.value, ir.Op) and _is_cast(store.value) else store.value
    return value == name and isinstance(store.access, ir.View) and name.id not in walk.names(store.access)


def _own_names(block: ir.Block, in_function: Counter[str]) -> set[str]:
    """The variables that an inner block does not hand on, to the code around it or to its own next round."""
    seen: set[str] = set()
    read_first: set[str] = set()
    for statement in walk.statements(block):
        read_first |= walk.reads(statement) - seen
        seen |= walk.names(walk.header(statement))
    return {name for name, count in walk.mentions(block).items() if count == in_function[name]} - read_first


def _reshape_then_store(reshape: ir.Assign, store: ir.Store) -> tuple[ir.Stmt, ir.Stmt]:
    value = _without_new_axes(reshape.value)
    name = replace(reshape.target, type=value.type)  # type: ignore[type-var]
    stored = _retyped(store.value, name) if isinstance(store.value, ir.Op) else name
    return replace(reshape, target=name, value=value), replace(store, value=stored)
