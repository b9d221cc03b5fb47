"""Copies a product's operand first, if it would be slow to read where it is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from translate.compiler.graph import graph
from translate.compiler.graph.graph import Node, View
from translate.compiler.graph.host_plans import Operand
from translate.compiler.graph.index import Axes, Axis, Index, flat, splitting, whole_axes
from translate.compiler.graph.planning.memory import Memory
from translate.compiler.graph.sizes import ONE, ZERO, product
from translate.compiler.graph.terms import direct_parts, reachable
from translate.compiler.ir.schedule import AUTO, Choice

# With more rows in the other operand than these, several blocks read each element, or many do.
_FEW, _MANY = 64, 256
PACK = Choice("pack", (AUTO, False, True), default=AUTO)  # whether a product's operand is copied first


@dataclass(frozen=True)
class Use:
    """How a kernel reads an operand."""

    anchor: Node
    side: int
    inner: int  # which of its axes is summed over
    reuse: int  # how many results each element counts towards
    is_tf32: bool


@dataclass(frozen=True)
class _Reading:
    is_scattered: bool  # its tiles are no boxes
    is_computed: bool  # they are more than a load
    is_turned: bool  # its inner axis is not contiguous


def prepared(memory: Memory, operand: Node, use: Use, store: Callable[[Node], None]) -> Node:
    """The operand as the kernel is to read it. `store` plans a kernel that stores a node."""
    pack = memory.g.context.choose(PACK, f"{use.anchor.origin.site}/{use.side}")
    if pack is False or getattr(operand, "kind", "") in ("gathered", "patches"):
        return operand
    reading = splitting(partial(_reading, memory, operand, use.inner))
    base = graph.under_views(operand)
    is_whole = product(base.shape).hint <= product(operand.shape).hint
    is_slow = (reading.is_scattered and use.reuse > _FEW) or (reading.is_computed and use.reuse >= _MANY)
    must_turn = use.is_tf32 and reading.is_turned and use.reuse >= _MANY
    is_worth_storing = base in memory.results or (is_slow and is_whole)
    if reading.is_computed and is_worth_storing and base not in memory.stored and not must_turn:
        store(base)  # all that read it share that copy
        return prepared(memory, operand, use, store)
    if pack == AUTO and not (is_slow or must_turn):
        return operand
    g = memory.g
    g.origin = use.anchor.origin
    is_transposed = isinstance(operand, View) and operand.kind == "permute" and operand.detail[-1] < operand.detail[-2]
    turns = use.inner == -2 if use.is_tf32 else is_transposed
    kept = g.keep(g.transpose(operand) if turns else operand)
    if kept not in memory.stored:
        store(kept)
    return g.transpose(kept) if turns else kept


def companions(memory: Memory, node: Node, products: Iterable[graph.Product]) -> list[Node]:
    """The other operands of these products that one kernel can store with the node, and so read less."""

    def sources(each: Node) -> set[Node]:
        found = memory.unstored([each])
        return {source for source in found if source in memory.stored and product(source.shape) == product(each.shape)}

    if not isinstance(node, graph.Map):
        return []
    operands = dict.fromkeys(graph.under_views(arg) for each in products for arg in each.args)
    alike = (each for each in operands if isinstance(each, graph.Map) and each.shape == node.shape and each is not node)
    ready = (each for each in alike if each not in memory.stored and memory.is_available(each))
    return [each for each in ready if sources(each) & sources(node)]


def view_of(memory: Memory, node: Node) -> Operand | None:
    """If it is a strided view of a buffer, whose axes are each one run."""
    at = whole_axes(node.shape)
    term = memory.terms().to_convert(node, at)
    if term.op != "load" or term.data[0].dtype != node.dtype or any(term.data[1].parts()):
        return None
    buffer, offset = term.data
    if offset == flat(at, node.shape) and product(node.shape) == product(buffer.shape):
        return Operand(buffer, node.shape)
    # An axis of size 1 gets the stride that it would have as the outermost.
    strides = tuple(offset.step(index.terms[0][0]) if index.terms else product(buffer.shape) for index in at)
    is_plain = all(each.is_natural and each != ZERO for each in strides) and ONE in strides
    return Operand(buffer, node.shape, strides, offset.start) if is_plain else None


def _reading(memory: Memory, operand: Node, inner: int, axes: Axes) -> _Reading:
    own = [Axis(key, size, False) for key, size in zip("xy", operand.shape[-2:], strict=True)]
    element = memory.terms().to_convert(operand, (*axes.position(operand.shape[:-2])[0], *map(Index.of, own)))
    offsets = [term.data[1] for term in reachable([element]) if term.op == "load"]
    varying = [each for each in offsets if direct_parts(each) or each.axes().issuperset(own)]
    return _Reading(
        is_scattered=any(any(offset.parts()) for offset in varying),
        is_computed=bool(varying) and (element.op != "load" or element.data[0].dtype != operand.dtype),
        is_turned=any(offset.step(own[inner]) != ONE for offset in varying),
    )
