"""Finds nodes that move a row's elements about after its reduction, as a rotary embedding does after a norm.

The kernel has no other element of the row at hand, but it can load that one too, and apply the same statistics.
"""

from collections.abc import Mapping

from translate.compiler.graph import graph
from translate.compiler.graph.graph import Node
from translate.compiler.graph.index import Position
from translate.compiler.graph.rounding import Precision
from translate.compiler.graph.terms import Buffer, Stored, Terms, reachable


def stays_in_row(node: Node, at: Position, placed: Mapping[Node, Position], stored: Mapping[Node, Stored]) -> bool:
    """Whether this element needs nothing but what is stored, and the statistics that the kernel has."""
    made_of = graph.ancestors([node], lambda each: each in stored or isinstance(each, graph.Anchor))
    anchors = [each for each in made_of if isinstance(each, graph.Anchor) and each not in stored]
    if not all(isinstance(each, graph.Reduce) and each in placed for each in anchors):
        return False
    # As if the statistics lay in memory, to see which of them are read.
    stand_ins: dict[Node, Stored] = {each: Stored(Buffer("", each.shape, each.dtype)) for each in anchors}
    own = {place.buffer: place.offset(placed[each], each.shape) for each, place in stand_ins.items()}
    element = Terms({**stored, **stand_ins}, {}, Precision(set(), set())).at(node, at)
    loads = (term.data for term in reachable([element]) if term.op == "load")
    return all(own.get(buffer, offset) == offset for buffer, offset in loads)
