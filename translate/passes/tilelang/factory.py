"""Shapes each kernel as a function that builds it: constants first, then buffers, then the work."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from translate.ir import buffers, build, static, walk
from translate.ir import nodes as ir
from translate.ir.naming import Namer

Path = tuple[tuple[int, int], ...]  # the arms of compile-time `if`s that lead to a statement
_ALLOCATIONS = ("alloc_fragment", "alloc_shared", "alloc_var")
_COMPUTED_DTYPES = ("promote", "widened", "unsigned", "select")


def arrange(program: ir.Program) -> ir.Program:
    return ir.Program(tuple(map(_arrange, program.functions)))


def _is_constant(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Assign) and static.is_static(statement.target)


def _is_allocation(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Assign) and buffers.is_op(statement.value, *_ALLOCATIONS)


def _in_terms_of(tree: Any, known: set[str]) -> Any:
    """Writes out the named constants that do not exist yet."""
    return walk.rewrite(tree, lambda n: n.definition or n if isinstance(n, ir.Name) and n.id not in known else n)


def _arrange(function: ir.Function) -> ir.Function:
    known = walk.names(tuple(parameter.name for parameter in function.parameters))
    setup: list[ir.Stmt] = []
    rest: list[ir.Stmt] = []
    for statement in function.body:
        if (
            _is_constant(statement)
            and walk.names(value := _in_terms_of(getattr(statement, "value", ()), known)) <= known
        ):
            setup.append(replace(statement, value=value))  # type: ignore[call-arg]
            known |= walk.names(statement)
        elif not _is_allocation(statement):
            rest.append(statement)
    allocations = [_in_terms_of(each, known) for each in function.body if _is_allocation(each)]
    body = _allocate(tuple(rest), allocations)
    namer, dtypes = Namer.of(function), list[ir.Stmt]()
    body = _name_dtypes(body, known, namer, dtypes)
    body = (*setup, *dtypes, *body)
    if not isinstance(function.launch, buffers.Plan):
        return _without_globals(replace(function, body=body))
    if walk.ops(body, "barrier"):  # the compiler would move accesses across it
        written = [
            p.name for p in function.parameters if p.name.id in set(function.launch.writes) - set(function.launch.lists)
        ]
        at = len(setup) + len(dtypes)
        body = (*body[:at], *[buffers.step("may_alias", *written)] * bool(written), *body[at:])
    launch = replace(function.launch, setup=len(setup) + len(dtypes))
    return _without_globals(_expand_arrays(replace(function, body=body, launch=launch), namer))


def _allocate(body: ir.Block, allocations: list[ir.Stmt]) -> ir.Block:
    """A buffer that is used only under a flag is made there, as its size may be void without the flag."""
    homes: dict[str, Path] = {}

    def arms(statement: ir.Stmt, path: Path) -> list[tuple[ir.Block, Path]]:
        is_flag = isinstance(statement, ir.If) and static.is_static(statement.condition)
        return [(arm, (*path, (id(statement), n)) if is_flag else path) for n, arm in enumerate(walk.blocks(statement))]

    def survey(block: ir.Block, path: Path) -> None:
        for statement in block:
            for name in walk.names(walk.header(statement)):
                pairs = zip(homes.get(name, path), path, strict=False)
                homes[name] = tuple(a for a, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
            for arm, inner in arms(statement, path):
                survey(arm, inner)

    def rebuild(block: ir.Block, path: Path, opens: bool) -> ir.Block:
        result = [each for each in allocations if opens and homes.get(walk.targets(each)[0].id) == path]
        result += [ir.Comment("")] * bool(result and not path)
        for statement in block:
            inner = iter([rebuild(arm, own, own != path) for arm, own in arms(statement, path)])
            result.append(walk.map_blocks(statement, lambda _, inner=inner: next(inner)))  # type: ignore[misc]
        return tuple(result)

    survey(body, ())
    return rebuild(body, (), opens=True)


def _name_dtypes(body: ir.Block, known: set[str], namer: Namer, made: list[ir.Stmt]) -> ir.Block:
    """A dtype that has to be worked out is worked out once."""
    names: dict[ir.Expr, ir.Name] = {}

    def visit(node: Any, word: str) -> Any:
        if isinstance(node, tuple):
            return tuple(visit(item, word) for item in node)
        if isinstance(node, ir.Assign):
            word = next(iter(_words(node)), word)
        if isinstance(node, ir.Op) and isinstance(node.type, ir.DType) and node.name in _COMPUTED_DTYPES:
            value = _in_terms_of(node, known)
            if (key := static.resolve(node)) not in names and walk.names(value) <= known:
                value = replace(value, args=visit(value.args, word))
                names[key] = ir.Name(namer.fresh(f"{word}_dtype", f"{word}_type"), node.type)
                made.append(ir.Assign(names[key], value))
            return names.get(key, node)
        return walk.map_children(node, lambda child: visit(child, word)) if isinstance(node, ir.Node) else node

    return visit(body, "result")


def _words(statement: ir.Assign) -> Iterator[str]:
    return (name.id.partition("#")[0].strip("_") for name in walk.targets(statement))


def _expand_arrays(kernel: ir.Function, namer: Namer) -> ir.Function:
    """The kernel is built from each array's shape, strides and dtype."""
    parameters, facts = [], dict[tuple[str, str], ir.Name]()
    for parameter in kernel.parameters:
        name, kind = parameter.name, parameter.name.type
        words: tuple[str, ...] = ("dtype",) if isinstance(kind, ir.Tile) and static.literal(kind.dtype) is None else ()
        if isinstance(kind, ir.Array | ir.ArrayList):
            words = ("shape", "strides" if isinstance(kind, ir.Array) else "layout", "dtype")
        parts = {word: ir.Name(namer.fresh(f"{name.id}_{word}", f"{name.id}_{word}_"), ir.Static()) for word in words}
        facts |= {(name.id, word): part for word, part in parts.items()}
        parameters.append(replace(parameter, parts=tuple(parts.values())))

    def fact(holder: ir.Expr, word: str) -> ir.Expr | None:
        if isinstance(holder, ir.Op) and holder.name == "select":
            a, b = (fact(side, word) for side in holder.args[1:])
            return a and b and ir.Op("select", (holder.args[0], a, b), ir.Static())
        return facts.get((getattr(holder, "id", ""), word))

    def rule(node: Any) -> Any:
        if buffers.is_op(node, "dtype_of"):
            return fact(node.args[0], "dtype") or node
        if buffers.is_op(node, "rank", "is_none") and isinstance(node.args[0].type, ir.Array):
            shape = fact(node.args[0], "shape") or build.op("attribute", node.args, ir.Static(), attribute="shape")
            return build.op("length" if node.name == "rank" else "not", (shape,), node.type)
        if buffers.is_op(node, "list_item"):
            return replace(node, args=(*node.args, fact(node.args[0], "layout"), fact(node.args[0], "dtype")))
        return node

    return replace(kernel, parameters=tuple(parameters), body=walk.rewrite(kernel.body, rule))


def _without_globals(function: ir.Function) -> ir.Function:
    """A module's constants are in reach as they are, and need not be parameters."""
    used = walk.names(function.body)
    constants = [p for p in function.parameters if p.default is not None and p.name.definition]
    dropped = [p for p in constants if p.default == p.name or p.name.id not in used]
    body = walk.substitute(function.body, {p.name.id: buffers.Given(p.name.id, p.name.type) for p in dropped})
    return replace(function, body=body, parameters=tuple(p for p in function.parameters if p not in dropped))
