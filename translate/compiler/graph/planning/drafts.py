"""What the planner of each kind of kernel hands to the scheduler."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from translate.compiler.graph.graph import Node
from translate.compiler.graph.index import Position
from translate.compiler.graph.planning.memory import Memory
from translate.compiler.graph.planning.regions import Region
from translate.compiler.graph.plans import Plan, Store
from translate.compiler.graph.terms import Term, Terms
from translate.compiler.ir.schedule import Choice

FUSE = Choice("fuse", (True, False), default=True)  # whether an anchor's kernel takes in what is around it


@dataclass
class Draft:
    """A kernel whose stores are not yet chosen. `finish` takes them, and gives its plan."""

    region: Region
    terms: Terms
    finish: Callable[[list[Store]], Plan]
    besides: dict[Node, tuple[Position, Term]] = field(default_factory=dict)  # to store, though outside the region


def grown(memory: Memory, region: Region, later: Sequence[Node]) -> Terms:
    """Lets the region take in what follows, and returns the terms for it."""
    if memory.choose(FUSE, region.anchor):
        region.grow(later, memory.stored)
    return memory.terms(region.placed, region.reread)
