"""Spells the block shape of a caller's descriptor in the kernel's own constants, and asserts that they agree.

Two sizes that are spelled differently may be broadcast, so each op on both would otherwise get a shape of its own.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.sizes import respelled, sizes_in
from translate.compiler.passes.statements import with_blocks

_MISMATCH = "a descriptor's block shape differs from the tiles that it is used with"


def settle_block_shapes(program: ir.Program) -> ir.Program:
    def settled(kernel: ir.Function) -> ir.Function:
        computed = {each.name.id for each in kernel.parameters if each.computed}
        given = computed & walk.names(tuple(map(static.resolve, sizes_in(kernel.body))))
        return replace(kernel, body=_Settler(given).body(kernel.body)) if given else kernel

    return walk.map_kernels(program, settled)


class _Settler:
    def __init__(self, given: set[str]) -> None:
        self.given = given  # the constants that the launch function reads off descriptors
        self.partners: dict[str, ir.Expr] = {}

    def body(self, body: ir.Block) -> ir.Block:
        met = defaultdict(set)
        for larger in walk.ops(tuple(sizes_in(respelled(body, self._change))), "max"):
            for size, other in (larger.args, larger.args[::-1]):
                if isinstance(size, ir.Name) and size.id in self.given and not self._is_given(other):
                    met[size.id].add(static.resolve(other))
        self.partners = {name: others.pop() for name, others in met.items() if len(others) == 1}
        return self._block(body, frozenset())

    def _is_given(self, size: ir.Expr) -> bool:
        return bool(walk.names(static.resolve(size)) & self.given)

    def _change(self, node: ir.Expr) -> ir.Expr | None:
        match node:
            case ir.Op("select", (_, ir.Name(name), own)) if name in self.given and isinstance(node.type, ir.Number):
                return own  # the kernel makes a descriptor of its own where it is given a pointer
            case ir.Name(name):
                return self.partners.get(name)
        return None

    def _block(self, block: ir.Block, asserted: frozenset[ir.Expr]) -> ir.Block:
        result: list[ir.Stmt] = []
        for statement in block:
            head = walk.header(statement)
            pairs = [(size, respelled(size, self._change)) for size in _numbers(head)]
            head = respelled(head, self._change)
            if isinstance(head, ir.Store) and isinstance(head.access, ir.View):
                stored = self._stored_shape(head.access, head.value)
                pairs += zip(head.access.shape, stored, strict=True)
                head = replace(head, access=replace(head.access, shape=stored))
            for size, own in pairs:
                test = static.integer("eq", static.resolve(size), static.resolve(own))
                if self._is_given(size) and not static.same(size, own) and test not in asserted:
                    check = build.op("static_assert", (test, static.const(_MISMATCH)), ir.Static())
                    result.append(ir.Evaluate(check, location=statement.location))
                    asserted |= {test}
            bodies = [self._block(inner, asserted) for inner in walk.blocks(statement)]
            result.append(with_blocks(head, bodies))
        return tuple(result)

    def _stored_shape(self, view: ir.View, value: ir.Expr) -> build.Shape:
        """A descriptor stores only tiles of its own shape."""
        shape = build.shape_of(value)
        if len(shape) != len(view.shape):
            return view.shape
        return tuple(own if self._is_given(size) else size for size, own in zip(view.shape, shape, strict=True))


def _numbers(tree: Any) -> list[ir.Expr]:
    """The compile-time numbers that it spells out, and of a broadcast size each side."""
    if isinstance(tree, tuple):
        return [number for item in tree for number in _numbers(item)]
    is_larger = isinstance(tree, ir.Op) and tree.name == "max"
    if isinstance(tree, ir.Expr) and isinstance(tree.type, ir.Number) and not is_larger:
        return [tree]
    return _numbers(walk.children(tree)) if isinstance(tree, ir.Node) else []
