"""Writes the dtype that holds it for each narrow dtype, in code and in types."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import dtypes, walk
from translate.compiler.ir import nodes as ir

HOLDERS = {dtypes.FP4: "uint8", dtypes.SCALE: "uint8", "uint4": "uint8", "int4": "int8"}


def mentions_narrow(function: ir.Function) -> bool:
    values = walk.find((*(each.name for each in function.parameters), *function.body), ir.Expr)
    kinds = {id(kind): kind for value in values if (kind := _dtype_kind(value.type))}
    is_named = any(not HOLDERS.keys().isdisjoint(kind.choices) for kind in kinds.values())
    return is_named or bool(walk.ops(function.body, "scaled"))


def _dtype_kind(kind: ir.Type) -> ir.DType | None:
    kind = kind.element if isinstance(kind, ir.ArrayList) else kind
    kind = kind.dtype.type if isinstance(kind, ir.Tile | ir.Array) else kind
    return kind if isinstance(kind, ir.DType) else None


def erase(function: ir.Function) -> ir.Function:
    eraser = _Eraser()
    parameters = tuple(replace(each, name=eraser.visit(each.name)) for each in function.parameters)
    return replace(function, parameters=parameters, body=eraser.visit(function.body))


class _Eraser:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[Any, Any]] = {}  # each node is kept, so that no other object takes its id

    def visit(self, item: Any) -> Any:
        match item:
            case tuple():
                return tuple(map(self.visit, item))
            case ir.DType():
                return ir.DType(tuple(dict.fromkeys(HOLDERS.get(name, name) for name in item.choices)))
            case ir.Tile():
                return ir.Tile(self.visit(item.dtype), self.visit(item.shape))
            case ir.Array():
                return replace(item, dtype=self.visit(item.dtype))
            case ir.ArrayList():
                return ir.ArrayList(self.visit(item.element))
            case ir.Tuple():
                return ir.Tuple(self.visit(item.items))
            case ir.Const(type=ir.DType()):
                return dtypes.named(HOLDERS.get(item.value, item.value))
            case ir.Node():
                if id(item) not in self._seen:
                    self._seen[id(item)] = item, self._rebuilt(item)
                return self._seen[id(item)][1]
        return item

    def _rebuilt(self, node: Any) -> Any:
        node = walk.map_children(node, self.visit)
        if isinstance(node, ir.Name) and node.definition:
            node = replace(node, definition=self.visit(node.definition))
        if not isinstance(node, ir.Expr):
            return node
        node = replace(node, type=self.visit(node.type))  # type: ignore[type-var]
        is_cast = isinstance(node, ir.Op) and node.name in ("cast", "bitcast")
        return node.args[0] if is_cast and dtypes.equal(dtypes.of(node.args[0]), node.args[1]) else node
