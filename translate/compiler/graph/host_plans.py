"""What the scheduler asks of the host code, apart from launching one kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from translate.compiler.graph.plans import Plan
from translate.compiler.graph.sizes import ZERO, Shape, Size, Variable
from translate.compiler.graph.terms import Buffer


@dataclass
class Operand:
    buffer: Buffer
    shape: Shape  # as which it is passed
    strides: Shape | None = None  # unless it is the whole buffer, packed
    start: Size = ZERO


@dataclass(kw_only=True)
class LibraryPlan(Plan):
    """A call of one of torch's ops."""

    op: str
    function: str  # this and `orders` are as in `graph.LibraryCall`
    orders: Sequence[tuple[int, ...] | None]
    line: int
    arguments: Any  # its positional ones and its keywords, among which the `inputs` stand
    inputs: list[Operand]
    results: list[Buffer | None]

    def read(self) -> list[Buffer]:
        return list(dict.fromkeys(each.buffer for each in self.inputs))

    def written(self) -> list[Buffer]:
        return [each for each in self.results if each]

    def rename(self, old: Buffer, new: Buffer, start: Size = ZERO) -> None:
        for each in self.inputs:
            each.buffer = new if each.buffer is old else each.buffer
        self.results = [new if each is old else each for each in self.results]


@dataclass(kw_only=True)
class HostLoopPlan(Plan):
    counter: Variable
    count: Size
    body: list[Plan]
    states: list[Buffer]  # which one round hands to the next
    following: dict[Buffer, Buffer]  # where a round leaves a state, unless it changes that in place
    kept: list[Buffer] = field(default_factory=list)  # others that the last round leaves behind
    stacks: list[Buffer] = field(default_factory=list)  # each round fills one row

    def read(self) -> list[Buffer]:
        own = {buffer for plan in self.body for buffer in plan.written()}
        outer = (buffer for plan in self.body for buffer in plan.read() if buffer not in own)
        return list(dict.fromkeys([*self.states, *outer]))

    def written(self) -> list[Buffer]:
        return [*self.states, *self.kept, *self.stacks]

    def rename(self, old: Buffer, new: Buffer, start: Size = ZERO) -> None:
        """Only for a buffer that it does not write."""
        for plan in self.body:
            plan.rename(old, new, start)
