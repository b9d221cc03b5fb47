"""Asserts what Triton's compiler checks of tiles' sizes, for a target that would take sizes which do not fit.

Only sizes that are spelled differently get an assertion, so most kernels get none.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.ops import is_elementwise
from translate.compiler.passes.statements import with_blocks

Conditions = Callable[[ir.Node], Iterator[ir.Expr]]
_NETWORKS = ("sort", "topk", "flip")  # these exchange the elements whose positions differ in some bits


def require_powers_of_two(program: ir.Program) -> ir.Program:
    return _required(program, _powers_of_two, "this tile's size must be a power of two")


def require_agreeing_sizes(program: ir.Program) -> ir.Program:
    return _required(program, _agreements, "the sizes of these tiles do not agree")


def _required(program: ir.Program, conditions: Conditions, message: str) -> ir.Program:
    def checked(block: ir.Block, known: frozenset[ir.Expr]) -> ir.Block:
        result: list[ir.Stmt] = []
        for statement in block:
            header = walk.header(statement)
            for test in dict.fromkeys(_wherever_compiled(header, conditions)):
                if test not in known and static.literal(test) is not True:
                    check = build.op("static_assert", (test, static.const(message)), ir.Static())
                    result.append(ir.Evaluate(check, location=statement.location))
                    known |= {test}
            result.append(with_blocks(header, [checked(inner, known) for inner in walk.blocks(statement)]))
        return tuple(result)

    return walk.map_bodies(program, lambda each: checked(each.body, frozenset())) if program.takes_pointers else program


def _wherever_compiled(tree: Any, conditions: Conditions) -> Iterator[ir.Expr]:
    if isinstance(tree, tuple):
        yield from (test for item in tree for test in _wherever_compiled(item, conditions))
    elif isinstance(tree, ir.Op) and tree.name in walk.LAZY_OPS and static.is_static(tree.args[0]):
        first = static.resolve(tree.args[0])
        skips = (first,) if tree.name == "logical_or" else (build.negate(first), first)
        for is_skipped, operand in zip(skips, tree.args[1:], strict=False):
            yield from (_either(is_skipped, test) for test in _wherever_compiled(operand, conditions))
    elif isinstance(tree, ir.Node):
        yield from _wherever_compiled(walk.children(tree), conditions)
        yield from conditions(tree)


def _powers_of_two(node: ir.Node) -> Iterator[ir.Expr]:
    if isinstance(node, ir.Op) and node.name in _NETWORKS:
        size = static.resolve(build.shape_of(node.args[0])[node.option("axis") if node.name == "flip" else -1])
        yield _equal(static.integer("and", size, static.integer("sub", size, static.ONE)), static.ZERO)


def _agreements(node: ir.Node) -> Iterator[ir.Expr]:
    match node:
        case ir.Store(ir.Gather() as gather, value):
            yield from _broadcasts(value, *gather.indices)
        case ir.Atomic(access=ir.Gather() as gather):
            yield from _broadcasts(*node.values, *gather.indices)
        case ir.Gather(mask=ir.Expr() as mask):
            yield from _broadcasts(mask, *node.indices)
        case ir.Op("dot", (a, b, *_)):
            yield from _differing(build.shape_of(a)[-1], build.shape_of(b)[-2], _equal)
        case ir.Op("broadcast", (value, _)):
            yield from _broadcasts(value, node)
        case ir.Op("reshape", (value, _)):
            yield from _same_count(build.shape_of(value), build.shape_of(node))
        case ir.Op(name, args) if name == "where" or is_elementwise(name):
            yield from _broadcasts(*args)


def _same_count(old: build.Shape, new: build.Shape) -> Iterator[ir.Expr]:
    before, after = (sorted(static.squeezed(tuple(map(static.resolve, shape))), key=repr) for shape in (old, new))
    yield from _differing(static.product(before), static.product(after), _equal)


def _broadcasts(*values: ir.Expr) -> Iterator[ir.Expr]:
    for shapes in itertools.combinations(map(build.shape_of, values), 2):
        for a, b in zip(*map(reversed, shapes), strict=False):
            if 1 not in (static.literal(a), static.literal(b)):
                yield from _differing(a, b, _equal_or_one)


def _differing(a: ir.Expr, b: ir.Expr, relation: Callable[[ir.Expr, ir.Expr], ir.Expr]) -> Iterator[ir.Expr]:
    if not static.same(a, b):
        yield relation(*sorted(map(static.resolve, (a, b)), key=repr))


def _equal_or_one(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return _either(_equal(a, b), _equal(static.integer("min", a, b), static.ONE))


def _equal(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return static.integer("eq", a, b)


def _either(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return static.fold(build.elementwise("logical_or", a, b))
