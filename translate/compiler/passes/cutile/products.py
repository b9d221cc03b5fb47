"""Steers cuTile away from slow forms of a pointer kernel's products.

- It lays a tile of addresses out as it did the loaded indices that go into them, and then moves the whole tile through
  shared memory. Indices that are put together from scalars have no layout of their own.
- It writes a right operand that was computed from a load to shared memory one element at a time. As the left operand
  of the transposed product, that stays in registers. The launcher times both.
- It uses no tensor cores for a result too small to share among four warps. It does for a batch of two.
"""

from dataclasses import replace
from typing import Any, TypeGuard

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.ir.ops import is_elementwise
from translate.compiler.ir.schedule import TIMED, Choice, Context
from translate.compiler.passes.cutile.tiles import beside_products
from translate.compiler.passes.launch import with_knob

_SWAP = ir.Name("SWAP_OPERANDS", ir.Number("bool"))
SWAP = Choice("swap", (TIMED, False, True), default=TIMED)


def spread_indices(program: ir.Program) -> ir.Program:
    with_dot = beside_products(program) if program.takes_pointers else set()

    def change(loop: ir.Stmt) -> list[ir.Stmt]:
        if not (isinstance(loop, ir.For) and not static.is_static(loop.counter)):
            return [loop]
        indices = _in_addresses_of_matrices(loop.body)
        return [replace(loop, body=walk.map_statements(loop.body, lambda each: [_spread(each, indices)]))]

    return walk.map_bodies(program, lambda f: walk.map_statements(f.body, change) if f.name in with_dot else f.body)


def _in_addresses_of_matrices(body: ir.Block) -> set[str]:
    loads = (load for load in walk.find(body, ir.Load) if len(static.squeezed(build.shape_of(load))) > 1)
    found = walk.names(tuple(load.access.indices for load in loads if isinstance(load.access, ir.Gather)))
    for statement in reversed(walk.find(body, ir.Assign)):
        if walk.names(statement.target) & found and not walk.accesses(statement.value):
            found |= walk.names(statement.value)
    return found


def _spread(statement: ir.Stmt, indices: set[str]) -> ir.Stmt:
    match statement:
        case ir.Assign(ir.Name(name), value) if name in indices and not walk.ops(value, "from_scalars"):
            loads = [load for load in walk.find(value, ir.Load) if _is_vector_of_integers(load)]
            rebuilt = {id(load): build.op("from_scalars", (load,), load.type) for load in loads}
            return walk.rewrite(statement, lambda node: rebuilt.get(id(node), node))
    return statement


def _is_vector_of_integers(load: ir.Load) -> bool:
    return len(static.squeezed(build.shape_of(load))) == 1 and dtypes.may_be(dtypes.of(load), "int32", "int64")


def offer_swaps(program: ir.Program, context: Context) -> ir.Program:
    def change(loop: ir.Stmt) -> list[ir.Stmt]:
        return [replace(loop, body=_with_swaps(loop.body, {}))] if isinstance(loop, ir.For) else [loop]

    def offer(kernel: ir.Function) -> ir.Function:
        body = walk.map_statements(kernel.body, change)
        if body == kernel.body or _SWAP.id in Namer.of(kernel).taken:
            return kernel
        swap = context.choose(SWAP, kernel.name)
        return with_knob(replace(kernel, body=body), _SWAP, (False, True) if swap == TIMED else (swap,))

    return walk.map_kernels(program, offer) if program.takes_pointers else program


def fill_tensor_cores(program: ir.Program) -> ir.Program:
    def rule(node: Any) -> Any:
        is_small = _is_plain_product(node) and all(static.literal(size) in (None, 16) for size in build.shape_of(node))
        return replace(node, name="steered_dot") if is_small else node

    return walk.rewrite_program(program, rule) if program.takes_pointers else program


def _is_plain_product(node: Any) -> TypeGuard[ir.Op]:
    is_product = isinstance(node, ir.Op) and node.name == "dot" and len(node.args) == 3 and not node.options
    return is_product and len(build.shape_of(node)) == 2


def _with_swaps(block: ir.Block, kinds: dict[str, set[str]]) -> ir.Block:
    """`kinds` says how each matrix may have come about: `loaded`, `scaled` after that, or as some `other` result."""
    result = []
    for statement in block:
        if isinstance(statement, ir.Assign):
            value = statement.value
            if _is_plain_product(value):
                left, right = (_kinds(operand, kinds) for operand in value.args[:2])
                if "loaded" in left and "scaled" in right:
                    statement = replace(statement, value=replace(value, name="steered_dot", args=(*value.args, _SWAP)))
            kinds |= dict.fromkeys(walk.names(statement.target), _kinds(value, kinds))
        elif isinstance(statement, ir.If):
            then, otherwise = dict(kinds), dict(kinds)
            statement = replace(
                statement, then=_with_swaps(statement.then, then), otherwise=_with_swaps(statement.otherwise, otherwise)
            )
            kinds |= {name: then.get(name, set()) | otherwise.get(name, set()) for name in then | otherwise}
        result.append(statement)
    return tuple(result)


def _kinds(value: ir.Expr, kinds: dict[str, set[str]]) -> set[str]:
    match value:
        case _ if len(static.squeezed(build.shape_of(value))) < 2:
            return set()
        case ir.Load() | ir.Op("load_strided"):
            return {"loaded"}
        case ir.Name(name):
            return kinds.get(name, {"other"})
        case ir.Op("select", (_, a, b)):
            return _kinds(a, kinds) | _kinds(b, kinds)
        case ir.Op("cast" | "permute", (inner, _)):
            return _kinds(inner, kinds)
        case ir.Op(name, args) if is_elementwise(name) or name == "where":
            found = set().union(*(_kinds(arg, kinds) for arg in args))
            return {"scaled"} if found and "other" not in found else {"other"}
    return {"other"}
