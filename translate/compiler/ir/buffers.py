"""Lowered code for targets that keep tiles in buffers, and compute them an element at a time.

A buffer is a name whose type is a tile with a shape. Every other run-time expression is a scalar.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import effect

INDEX = ir.Tile(dtypes.INT32)
PRODUCTS = ("gemm", "any_gemm")


@dataclass(frozen=True)
class Given(ir.Expr):
    """A name that no statement binds: a lane, a block index, a setting of the launcher's, or a module's constant."""

    id: str
    type: ir.Type = field(default=INDEX, compare=False)


@dataclass(frozen=True)
class Parallel(ir.For):
    """Runs its body once for each element of a shape, in no order. `stop` holds the shape."""

    lanes: tuple[Given, ...] = ()

    @property
    def extents(self) -> build.Shape:
        assert isinstance(self.stop, ir.Op)
        return self.stop.args


@dataclass(frozen=True)
class FactoryLaunch(ir.Launch):
    """A launch of a kernel that is built anew for each kind of call."""

    setup: int = 0  # how many of the body's first statements run before the kernel is built
    grid: tuple[str, ...] = ()
    blocks: tuple[str, ...] = ()
    bulk: tuple[str, ...] = ()  # the arrays that bulk copies read
    truncated: tuple[str, ...] = ()  # the float32 arrays that it declares as tfloat32
    settings: tuple[str, ...] = ()  # the parameters that the launcher chooses, by its own names for them


def lanes(count: int) -> tuple[Given, ...]:
    """They go by position until the end, so that two loops over one shape agree on them."""
    return tuple(Given(f"#{axis}") for axis in range(count))


def parallel(extents: build.Shape, body: Iterable[ir.Stmt]) -> Parallel:
    counter = ir.Name("_", INDEX)
    return Parallel(counter, static.ZERO, static.pack(extents), static.ONE, tuple(body), lanes=lanes(len(extents)))


def at(memory: ir.Expr, indices: Sequence[ir.Expr]) -> ir.Op:
    """One element of a buffer or an array."""
    return build.op("at", (memory, *(indices or [static.ZERO])), ir.Tile(dtypes.of(memory)))


def step(name: str, *args: ir.Expr, **options: Any) -> ir.Evaluate:
    return ir.Evaluate(build.op(name, args, ir.Static(), **options))


def is_op(node: object, *names: str) -> bool:
    return isinstance(node, ir.Op) and node.name in names


def step_of(statement: ir.Stmt, *names: str) -> ir.Op | None:
    """The statement's op, if it is one of these steps; by default, any step on whole tiles."""
    value = statement.value if isinstance(statement, ir.Evaluate) else None
    if not isinstance(value, ir.Op):
        return None
    matches = value.name in names if names else effect(value.name) in ("overwrite", "accumulate")
    return value if matches else None


def is_buffer(node: object) -> bool:
    return isinstance(node, ir.Name) and bool(build.shape_of(node))


def is_allocation(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Assign) and is_op(statement.value, "alloc_fragment", "alloc_shared", "alloc_var")


def buffers_in(tree: Any) -> list[ir.Name]:
    return list(dict.fromkeys(filter(is_buffer, walk.find(tree, ir.Name))))


def touches_arrays(tree: Any) -> bool:
    return any(isinstance(op.args[0].type, ir.Array) for op in walk.ops(tree, "at", "region"))


def places(statement: ir.Stmt) -> tuple[ir.Expr, ...]:
    """What the statement itself writes to: names, elements or regions."""
    if tile_step := step_of(statement):
        return tile_step.args[-1:]
    if not isinstance(statement, ir.Assign):
        return ()
    target = statement.target
    return target.args if isinstance(target, ir.Op) and target.name == "tuple" else (target,)


def holder(place: ir.Expr) -> ir.Expr:
    """The buffer or array that an element or a region is of."""
    return place.args[0] if isinstance(place, ir.Op) and place.name in ("at", "region") else place


def writes(block: ir.Block) -> set[str]:
    return walk.names(tuple(holder(place) for each in walk.statements(block) for place in places(each)))


def inputs(statement: ir.Stmt) -> tuple[Any, ...]:
    """What the statement itself evaluates."""
    indices = tuple(place.args[1:] for place in places(statement) if isinstance(place, ir.Op) and place.name != "tuple")
    if isinstance(statement, ir.Assign):
        return statement.value, indices
    if isinstance(statement, ir.For):
        return statement.start, statement.stop, statement.step, statement.stages
    tile_step = step_of(statement)
    if tile_step and effect(tile_step.name) == "overwrite":
        return tile_step.args[:-1], tile_step.options, indices
    return (walk.header(statement),)


def reads(block: ir.Block) -> set[str]:
    return walk.names(tuple(map(inputs, walk.statements(block))))


def rename(tree: Any, names: dict[str, str]) -> Any:
    def rule(node: Any) -> Any:
        return replace(node, id=names[node.id]) if isinstance(node, ir.Name | Given) and node.id in names else node

    return walk.rewrite(tree, rule)
