"""Takes the arithmetic of a kernel's addresses, masks and ranges to be exact, as raising them to boxes does.

Arithmetic that wraps is hidden from TileLang, which then cannot tell that neighbouring lanes read neighbouring
elements. What passes through a remainder or an op on bits still wraps, since a hash counts on that.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.tilelang.pointers import takes_pointers
from translate.compiler.passes.tilelang.wrapping import marked

_ARITHMETIC = ("add", "sub", "mul", "neg", "cdiv", "floordiv", "trunc_div", "min", "max")
_CARRIERS = ("cast", "full", "multiple_of", "reshape", "expand", "broadcast", "permute", "where", "select", "tuple")
_TESTS = (*static.COMPARISONS, "logical_and", "logical_or", "not")


def keep_addresses_exact(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, lambda each: _Addresses().exact(each.body) if takes_pointers(each) else each.body)


class _Addresses:
    def __init__(self) -> None:
        self.variables: set[str] = set()  # those that reach an address, a mask or a range

    def exact(self, body: ir.Block) -> ir.Block:
        while True:
            count = len(self.variables)
            body = walk.rewrite(body, self._rule)
            if len(self.variables) == count:
                return body

    def _rule(self, node: Any) -> Any:
        match node:
            case ir.View():
                return replace(node, array=self._index(node.array), offsets=tuple(map(self._index, node.offsets)))
            case ir.Gather():
                mask = node.mask and self._index(node.mask)
                return replace(node, indices=tuple(map(self._index, node.indices)), mask=mask)
            case ir.For():
                return replace(node, start=self._index(node.start), stop=self._index(node.stop))
            case ir.Assign(ir.Name(name)) if name in self.variables:
                return replace(node, value=self._index(node.value))
        return node

    def _index(self, value: ir.Expr) -> ir.Expr:
        if isinstance(value, ir.Name):
            self.variables.add(value.id)
        if not isinstance(value, ir.Op) or static.is_static(value) or not _passes_on(value):
            return value
        is_exact = value.name in _ARITHMETIC or (value.name == "cast" and dtypes.always(dtypes.of(value), "int64"))
        op = marked(value, wraps=False) if is_exact else value
        return replace(op, args=tuple(map(self._index, op.args)))


def _passes_on(op: ir.Op) -> bool:
    """Whether its operands are indices if it is one. Narrow and unsigned integers are data."""
    if not isinstance(op.type, ir.Tile):
        return op.name in ("strided", "tuple")
    if dtypes.always(op.type.dtype, "bool"):
        return op.name in (*_TESTS, *_CARRIERS, "and", "or", "invert")
    return op.name in (*_ARITHMETIC, *_CARRIERS) and dtypes.may_be(op.type.dtype, "int32", "int64")
