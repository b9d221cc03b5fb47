"""Finds elementwise nodes to store before an anchor, since working them out again and again would cost more."""

from collections.abc import Iterator, Sequence

from translate.compiler.graph import graph
from translate.compiler.graph.graph import Node
from translate.compiler.graph.planning.memory import Memory
from translate.compiler.graph.sizes import product
from translate.compiler.ir.schedule import Choice

_MOST_SUMMED = 2
_MOST_JOINED = 3
# How many elementwise ops in a row several kernels may each work out.
LONGEST_REPEATED = Choice("longest_repeated", (8, 32, 128), default=32)


def cuts_before(memory: Memory, anchor: Node, later: Sequence[Node]) -> Iterator[Node]:
    """Each has to be stored before the next is asked for."""
    yield from _long_chain(memory, anchor)
    yield from _long_sum(memory, anchor, later)
    yield from _wide_joins(memory, anchor)


def _long_chain(memory: Memory, anchor: Node) -> Iterator[Node]:
    """The end of a long chain that later nodes read too. Else each round of a loop repeats all before it."""
    lengths: dict[Node, int] = {}
    for node in memory.unstored(anchor.args[:2]):
        before = 0 if node in memory.stored else max((lengths[arg] for arg in node.args), default=0)
        lengths[node] = before + 1 if isinstance(node, graph.Map) else before
    for node, length in reversed(lengths.items()):
        may_be_long = isinstance(node, graph.Map) and length > min(map(int, LONGEST_REPEATED.values))
        is_repeated = may_be_long and any(user.serial > anchor.serial for user in memory.users.get(node, ()))
        if is_repeated and length > memory.choose(LONGEST_REPEATED, anchor):
            yield node
            return


def _long_sum(memory: Memory, anchor: Node, later: Sequence[Node]) -> Iterator[Node]:
    """A residual stream, once it adds up several layers' results. Else each layer would read them all."""
    following = next((node for node in later if isinstance(node, graph.Product)), None)
    nodes = memory.unstored(anchor.args[:2]) if following else []
    read: dict[Node, set[Node]] = {}
    for node in nodes:
        read[node] = {node} if node in memory.stored else set().union(*(read[arg] for arg in node.args))
    for node in reversed(nodes):
        if not isinstance(node, graph.Map) or node in memory.stored:
            continue
        size = product(node.shape).hint
        layers = [each for each in read[node] if product(each.shape).hint >= size and not isinstance(each, graph.Input)]
        is_carried_on = following and any(user.serial > following.serial for user in memory.users.get(node, ()))
        if is_carried_on and len(layers) > _MOST_SUMMED:
            yield node
            return


def _wide_joins(memory: Memory, anchor: Node) -> Iterator[Node]:
    """A `cat` of many parts before a reduction, whose loop would hold the addresses of all of them."""
    for node in memory.unstored(anchor.args) if isinstance(anchor, graph.Reduce) else ():
        if isinstance(node, graph.Concat) and len(node.args) > _MOST_JOINED and node not in memory.stored:
            yield node
