"""Ops that are left to torch."""

from typing import Any

from torch.utils import _pytree as pytree

from translate.compiler.frontends.torch.lowering.table import Result, lowers
from translate.compiler.graph import graph
from translate.compiler.graph.builder import Builder
from translate.compiler.graph.graph import Node

FASTER_IN_LIBRARY = {name: f"aten.{name}.default" for name in ("convolution", "convolution_backward")}


@lowers("library")
def library_call(g: Builder, out: Result, op: str, *args: Any, **options: Any) -> list[Node | None]:
    leaves, structure = pytree.tree_flatten((list(args), options))

    def arguments(operands: list[Any]) -> Any:
        given = iter(operands)
        return pytree.tree_unflatten([next(given) if isinstance(each, Node) else each for each in leaves], structure)

    nodes = tuple(each for each in leaves if isinstance(each, Node))
    call = graph.LibraryCall((), "bool", nodes, op=op, arguments=arguments, origin=g.origin)
    for result in (None if out.is_absent else out, *out.others):
        if result:
            call.outcome(result.shape, result.dtype)
        else:
            call.outcomes.append(None)
    return list(call.outcomes)
