"""Marks the arithmetic that is written to wrap, so that no pass takes it for the exact arithmetic of an index.

That is whatever adds or multiplies a very large literal in 32 bits, and all that is computed from the result.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

HASH_CONSTANT = 2**24  # a size or a stride is seldom so large
_RING_OPS = ("add", "sub", "mul", "neg")


def mark_hashes(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, lambda function: _marked(function.body)) if program.takes_pointers else program


def is_narrow(node: Any) -> bool:
    """Whether it is a sum or a product that the kernel may compute in 32 bits."""
    is_computed = isinstance(node, ir.Op) and node.name in _RING_OPS and isinstance(node.type, ir.Tile)
    return is_computed and dtypes.may_be(dtypes.of(node), "int32") and not dtypes.may_be(dtypes.of(node), "float32")


def _marked(body: ir.Block) -> ir.Block:
    variables: set[str] = set()

    def is_hash(value: Any) -> bool:
        if isinstance(value, ir.Name):
            return value.id in variables
        if not isinstance(value, ir.Op) or static.is_static(value):
            return False
        return (is_narrow(value) and any(map(_is_large, value.args))) or any(map(is_hash, value.args))

    def rule(node: Any) -> Any:
        if is_narrow(node) and not node.option("wrapping") and is_hash(node):
            return replace(node, options=(*node.options, ("wrapping", static.TRUE)))
        return node

    assignments = walk.find(body, ir.Assign)
    while True:
        found = {name for each in assignments if is_hash(each.value) for name in walk.names(each.target)}
        if found <= variables:
            return walk.rewrite(body, rule)
        variables |= found


def _is_large(value: ir.Expr) -> bool:
    number = static.literal(build.number_in(value))
    return type(number) is int and abs(number) >= HASH_CONSTANT
