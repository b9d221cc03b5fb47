"""Finds a grid by growing one, for as long as its blocks keep out of each other's way."""

import itertools
import math
import random
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from translate.gate.case import Array
from translate.simulators.machine import Grid, Machine, all_blocks, sampled_blocks
from translate.simulators.memory import Fault
from translate.simulators.open_memory import OpenMemory, Touches
from translate.simulators.triton_source import SourceProgram

_MOST_STEPS = 40_000  # of one block
_ENOUGH_WORK = 12_000  # steps, past which a grid grows no further
_ELEMENTS_PER_STEP = 100  # moving so many takes as long
_MOST_IDLE = 3  # slabs in a row, as beside the diagonal of a triangle
_SAMPLED, _FAR = 6, 256
_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Footprint:
    """What some blocks did to one array."""

    reads: Array = field(default_factory=lambda: _NONE)
    updates: Array = field(default_factory=lambda: _NONE)
    writes: Array = field(default_factory=lambda: _NONE)  # in order, and each once
    written: Array = field(default_factory=lambda: _NONE)

    @classmethod
    def of(cls, touches: Touches) -> "Footprint":
        parts = touches.reads, touches.updates, touches.writes, touches.written
        reads, updates, writes, written = (np.concatenate(each) if each else _NONE for each in parts)
        offsets, latest = np.unique(writes[::-1], return_index=True)
        return cls(reads, updates, offsets, written[::-1][latest])

    def with_other(self, other: "Footprint") -> "Footprint":
        reads, updates, writes, written = map(list, zip(vars(self).values(), vars(other).values(), strict=True))
        return self.of(Touches(reads, updates, writes, written))

    def races_with(self, other: "Footprint") -> bool:
        """Two blocks may write the same value, or both update."""
        for one, two in (self, other), (other, self):
            pairs = (one.writes, two.reads), (one.writes, two.updates), (one.updates, two.reads)
            if any(a.size and b.size and np.isin(b, a, kind="sort").any() for a, b in pairs):
                return True
        if not (self.writes.size and other.writes.size):
            return False
        _, own, others = np.intersect1d(self.writes, other.writes, assume_unique=True, return_indices=True)
        return not np.array_equal(self.written[own], other.written[others], equal_nan=True)

    def offsets(self) -> Array:
        return np.concatenate([self.reads, self.updates, self.writes])

    def changes(self) -> int:
        return int(self.writes.size + self.updates.size)


Footprints = dict[str, Footprint]


class Prober:
    """Runs a kernel's blocks on endless arrays, and adds up what they touch."""

    def __init__(self, program: SourceProgram, memory: OpenMemory, bound: dict[str, Any]) -> None:
        self._program, self._memory, self._bound = program, memory, bound
        self._machine = Machine(program, memory)
        self.most_steps = _MOST_STEPS
        self.trace = self._machine.trace
        self.race: Fault | None = None  # that ended an axis at one block

    def whole(self, grid: Grid) -> Footprints:
        return self._with_blocks({}, grid, all_blocks(grid))

    def sample(self, grid: Grid) -> Footprints:
        """Of a large grid: its corners, and some blocks between. They may race."""
        corners = itertools.product(*({0, size // 2, size - 1} for size in grid))
        return self.apart(grid, sorted({*((x, y, z) for x, y, z in corners), *sampled_blocks(grid, _SAMPLED)}))

    def apart(self, grid: Grid, blocks: list[Grid]) -> Footprints:
        """All that these blocks touch, as if they only read it."""
        found: Footprints = {}
        for block in blocks:
            for name, own in self._with_blocks({}, grid, [block]).items():
                found[name] = Footprint(np.concatenate([own.offsets(), found.get(name, Footprint()).reads]))
        return found

    def end_of(self, axis: int, most: int) -> int:
        """The first power of two along an axis at which a block has no work of its own. 0 if there is none."""
        found, index = self.whole((1, 1, 1)), 1
        while index < most:
            x, y, z = (index * (each == axis) for each in range(3))
            try:
                before, found = found, self._with_blocks(found, (1, 1, 1), [(x, y, z)])
            except Fault as fault:
                return 0 if fault.kind == "bounds" and index >= _FAR else index  # its offsets may wrap
            if changes(found) == changes(before):
                return index
            index *= 2
        return 0

    def grown(self, most_blocks: int, generator: random.Random) -> tuple[Grid, Footprints]:
        """Takes one axis after another. It may end an axis on blocks that do nothing, as hosts often do."""
        sizes, axes = [1, 1, 1], list(self._program.grid_axes)
        generator.shuffle(axes)
        found = self.whole((1, 1, 1))
        for done, axis in enumerate(axes, 1):
            room = max(most_blocks // math.prod(sizes) >> (len(axes) - done), 2)
            found = self._along(axis, room, sizes, found, keeps_idle=generator.random() < 0.3)
        return (sizes[0], sizes[1], sizes[2]), found

    def _along(self, axis: int, room: int, sizes: list[int], found: Footprints, keeps_idle: bool) -> Footprints:
        """Makes `sizes[axis]` as large as will do."""
        latest, idle = found, 0
        for index in range(1, room):
            if idle > _MOST_IDLE or (index > 1 and self._work() > _ENOUGH_WORK):
                break
            ranges = [[index] if each == axis else range(size) for each, size in enumerate(sizes)]
            slab = [(x, y, z) for x, y, z in itertools.product(*ranges)]
            reached = len(self.trace.reached)
            try:
                before, latest = latest, self._with_blocks(latest, (1, 1, 1), slab)
            except Fault as fault:
                self.race = fault if index == 1 and fault.kind == "race" else self.race
                break
            is_new = changes(latest) > changes(before) or len(self.trace.reached) > reached
            idle = 0 if is_new else idle + 1
            if idle <= keeps_idle:
                sizes[axis], found = index + 1, latest
        return found

    def _work(self) -> int:
        return self._machine.trace.steps + self._memory.elements_moved // _ELEMENTS_PER_STEP

    def _with_blocks(self, earlier: Footprints, grid: Grid, blocks: list[Grid]) -> Footprints:
        found, machine = dict(earlier), self._machine
        for block in blocks:
            self._memory.touches = defaultdict(Touches)
            machine.max_steps = machine.trace.steps + self.most_steps
            machine.launch(grid, self._bound, [block])
            for name, touches in self._memory.touches.items():
                own = Footprint.of(touches)
                if name in found and not machine.trace.synchronised and own.races_with(found[name]):
                    race = Fault(f"two blocks race on `{name}`", "race", name)
                    race.line, race.block = touches.line, block
                    raise race
                found[name] = found[name].with_other(own) if name in found else own
        return found


def changes(footprints: Footprints) -> int:
    return sum(each.changes() for each in footprints.values())
