"""Shapes each kernel as a function that builds it: constants first, then buffers, then the work."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from translate.compiler.ir import buffers, build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.statements import with_blocks
from translate.compiler.passes.tilelang.pointers import takes_pointers

Path = tuple[tuple[int, int], ...]  # the branches of compile-time `if`s, and the unrolled loops, around a statement
_UNROLLED = -1  # in a path, in place of a branch
_COMPUTED_DTYPES = ("promote", "widened", "unsigned", "select")


def arrange(program: ir.Program) -> ir.Program:
    return ir.Program(tuple(map(_arrange, program.functions)))


def _in_terms_of(tree: Any, known: set[str]) -> Any:
    """Writes out the named constants that do not exist yet."""

    def rule(node: Any) -> Any:
        if isinstance(node, ir.Name) and node.id not in known and node.definition:
            return node.definition
        return node

    return walk.rewrite(tree, rule)


def _arrange(function: ir.Function) -> ir.Function:
    known = walk.names(tuple(parameter.name for parameter in function.parameters))
    setup: list[ir.Stmt] = []
    rest: list[ir.Stmt] = []
    for statement in function.body:
        if isinstance(statement, ir.Assign) and static.is_static(statement.target):
            value = _in_terms_of(statement.value, known)
            if walk.names(value) <= known:
                setup.append(replace(statement, value=value))
                known |= walk.names(statement)
                continue
        if not buffers.is_allocation(statement):
            rest.append(statement)
    allocations = [_in_terms_of(each, known) for each in function.body if buffers.is_allocation(each)]
    body = _allocate(tuple(rest), allocations)
    namer = Namer.of(function)
    named_dtypes, body = _name_dtypes(body, known, namer)
    setup += named_dtypes
    launch = function.launch
    if not isinstance(launch, buffers.FactoryLaunch):
        return _without_globals(replace(function, body=(*setup, *body)))
    written = [p.name for p in function.parameters if p.name.id in set(launch.writes) - set(launch.lists)]
    has_barrier = walk.ops_with((*setup, *body), "barrier")  # the compiler would move accesses across it
    if written and has_barrier and not takes_pointers(function):
        body = (buffers.step("may_alias", *written), *body)
    kernel = replace(function, body=(*setup, *body), launch=replace(launch, setup=len(setup)))
    return _without_globals(_expand_arrays(kernel, namer))


def _common_start(a: Path, b: Path) -> Path:
    length = 0
    while length < min(len(a), len(b)) and a[length] == b[length]:
        length += 1
    return a[:length]


def _allocate(body: ir.Block, allocations: list[ir.Stmt]) -> ir.Block:
    """A buffer that is used only under a flag is made there, as its size may be void without the flag.

    So is one whose size an unrolled loop counts.
    """
    paths: dict[str, Path] = {}
    counters: set[str] = set()

    def branches(statement: ir.Stmt, path: Path) -> list[tuple[ir.Block, Path]]:
        is_flag = isinstance(statement, ir.If) and static.is_static(statement.condition)
        if isinstance(statement, ir.For) and static.is_static(statement.counter):
            counters.add(statement.counter.id)
            return [(statement.body, (*path, (id(statement), _UNROLLED)))]
        if not is_flag:
            return [(block, path) for block in walk.blocks(statement)]
        return [(block, (*path, (id(statement), side))) for side, block in enumerate(walk.blocks(statement))]

    def survey(block: ir.Block, path: Path) -> None:
        for statement in block:
            for name in walk.names(walk.header(statement)):
                paths[name] = _common_start(paths.get(name, path), path)
            for branch, inner in branches(statement, path):
                survey(branch, inner)

    def rebuild(block: ir.Block, path: Path, opens: bool) -> ir.Block:
        result = [each for each in allocations if opens and paths.get(walk.targets(each)[0].id) == path]
        if result and not path:
            result.append(ir.Comment(""))
        for statement in block:
            rebuilt = [rebuild(branch, inner, opens=inner != path) for branch, inner in branches(statement, path)]
            result.append(with_blocks(statement, rebuilt))
        return tuple(result)

    survey(body, ())
    for allocation in allocations:
        name = walk.targets(allocation)[0].id
        while paths.get(name) and paths[name][-1][1] == _UNROLLED and not walk.names(allocation) & counters:
            paths[name] = paths[name][:-1]
    return rebuild(body, (), opens=True)


def _name_dtypes(body: ir.Block, known: set[str], namer: Namer) -> tuple[list[ir.Stmt], ir.Block]:
    """Statements that work out each computed dtype once, and the body that uses their names."""
    assignments: list[ir.Stmt] = []
    names: dict[ir.Expr, ir.Name] = {}

    def visit(node: Any, word: str) -> Any:
        if isinstance(node, tuple):
            return tuple(visit(item, word) for item in node)
        if isinstance(node, ir.Assign):
            word = next(iter(_words(node)), word)
        if isinstance(node, ir.Op) and isinstance(node.type, ir.DType) and node.name in _COMPUTED_DTYPES:
            value = _in_terms_of(node, known)
            key = static.resolve(node)
            if key not in names and walk.names(value) <= known:
                value = replace(value, args=visit(value.args, word))
                names[key] = ir.Name(namer.fresh(f"{word}_dtype", f"{word}_type"), node.type)
                assignments.append(ir.Assign(names[key], value))
            return names.get(key, node)
        return walk.map_children(node, lambda child: visit(child, word)) if isinstance(node, ir.Node) else node

    body = visit(body, "result")
    return assignments, body


def _words(statement: ir.Assign) -> Iterator[str]:
    words = (name.id.partition("#")[0].strip("_") for name in walk.targets(statement))
    return filter(str.isidentifier, words)


def _fact_words(kind: ir.Type, has_pointers: bool) -> tuple[str, ...]:
    """What the kernel's builder has to be told of a parameter of this type."""
    if isinstance(kind, ir.Array):
        return ("dtype",) if has_pointers else ("shape", "strides", "dtype")
    if isinstance(kind, ir.ArrayList):
        return "shape", "layout", "dtype"
    return ("dtype",) if isinstance(kind, ir.Tile) and static.literal(kind.dtype) is None else ()


def _expand_arrays(kernel: ir.Function, namer: Namer) -> ir.Function:
    """The kernel is built from each array's shape, strides and dtype."""
    parameters = []
    facts: dict[tuple[str, str], ir.Name] = {}
    for parameter in kernel.parameters:
        name = parameter.name
        words = _fact_words(name.type, takes_pointers(kernel))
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
