"""Makes cases in which the source needs more than 32 bits, though they touch little: a far block, row or sequence.

A short move shows how fast each op's integers grow. A long one then takes the source's addresses and 64-bit ops
past 2**31, while none of its 32-bit ops wraps. Such cases are only simulated, in their first block and their last.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from translate.core.facts import KernelFacts
from translate.core.failure import Failure
from translate.gate.case import Array, ArrayInput, Case, has_room_for_huge_strides
from translate.gate.finders.pointer import layouts, moves
from translate.gate.finders.pointer.moves import Move, Tables
from translate.gate.finders.pointer.tables import PERIOD
from translate.gate.toolkits.triton.source import KernelRunner, Pointer
from translate.simulators.machine import Grid, Machine
from translate.simulators.magnitudes import MeasuredProgram, is_wide, products_and_sums
from translate.simulators.memory import Fault
from translate.simulators.open_memory import OpenMemory, Touches
from translate.simulators.ssa import Op
from translate.simulators.triton_source import SourceProgram

_WIDE = 2**31
_FURTHEST, _FURTHEST_IF_CRAMPED = 2**42, 2**35  # in bytes, of all arrays together
_ROOM = 2**46  # of addresses, for several copies of such a case
_SHORT_MOVES = (12 * PERIOD, 96)  # most counts divide both, and the first leaves what tables hold as it was
_NEARER = 17  # steps, for a number that moves by 16
_MOST_ELEMENTS = 200_000  # of an array
_MOST_STEPS = 20_000  # of a block
_MOST_BASES, _MOST_CASES = 3, 10  # and of each base


@dataclass(frozen=True)
class Base:
    """A case that was evidence, with the tables that its arrays repeat."""

    kernel: Any
    case: Case
    tables: Tables
    lines: frozenset[int] = frozenset()  # that the target reached. It may have several forms of the same code.


@dataclass
class _Reach:
    """What some blocks did."""

    largest: dict[Op, int]
    offsets: dict[str, Array]
    busy: set[int]  # the places among them of those that wrote
    steps: int


def cases_of(runner: KernelRunner, facts: KernelFacts, bases: Sequence[Base]) -> Iterator[Case]:
    """From the few bases that have most of the kernel's wide ops. They keep their constants, and so compile little."""
    programs = {id(each): runner.program(each.kernel, _pointers(each.case, lambda _: 0)) for each in bases}
    usable = (each for each in bases if not programs[id(each)].is_persistent)
    left = [(each, _wide_lines(programs[id(each)]) | {(line, "") for line in each.lines}) for each in usable]
    covered: set[tuple[int, str]] = set()
    for _ in range(_MOST_BASES if left else 0):
        base, lines = max(left, key=lambda entry: len(entry[1] - covered))
        if lines <= covered:
            return
        covered |= lines
        yield from _Search(runner, facts, base, programs[id(base)]).cases()


def _wide_lines(program: SourceProgram) -> set[tuple[int, str]]:
    return {(op.line, op.name) for op in program.steps if is_wide(op) or op.name == "arith.extsi"}


def _pointers(case: Case, address_of: Callable[[str], int]) -> dict[str, Any]:
    return case.arguments | {name: Pointer.to(each.dtype, address_of(name)) for name, each in case.arrays().items()}


def _ends(grid: Grid) -> list[Grid]:
    """The last block, and the first."""
    return [(grid[0] - 1, grid[1] - 1, grid[2] - 1), (0, 0, 0)]


class _Search:
    def __init__(self, runner: KernelRunner, facts: KernelFacts, base: Base, program: SourceProgram) -> None:
        self._runner, self._facts, self._base = runner, facts, base
        self._case, self._axes = base.case, program.grid_axes
        self._may_pass = products_and_sums(program)
        self._measured: dict[Any, MeasuredProgram] = {}
        self._most_steps = _MOST_STEPS
        self._furthest = _FURTHEST if has_room_for_huge_strides(_ROOM) else _FURTHEST_IF_CRAMPED
        self._passed: set[Op] = set()  # the wide ops that a case has taken past 2**31, in blocks that have work
        self._passed_idly: set[Op] = set()
        self._near = _Reach({}, {}, set(), 0)

    def cases(self) -> Iterator[Case]:
        if not self._find_busy_corner():
            return
        self._most_steps = 2 * self._near.steps + 200  # a move must not lengthen a loop
        found = (self._far_case(*each) for each in self._measured_moves())
        yield from itertools.islice(filter(None, itertools.chain(found, self._from_first_block())), _MOST_CASES)

    def _from_first_block(self) -> Iterator[Case | None]:
        """If that takes another branch than the last."""
        last = self._reach(Move(), 0, is_last_enough=True)
        if last and any(map(is_wide, self._near.largest.keys() - last.largest.keys() - self._passed)):
            self._case = replace(self._case, grid=(1, 1, 1))
            self._near = self._reach(Move(), 0) or self._near
            yield from (self._far_case(*each) for each in self._measured_moves())

    def _find_busy_corner(self) -> bool:
        """Cuts the grid, if its last block has no work."""
        whole = self._base.case.grid
        grids = [whole, *(moves.longer(whole, axis, -1) for axis in range(3) if whole[axis] > 1), (1, 1, 1)]
        for grid in grids:
            self._case = replace(self._base.case, grid=grid)
            if (near := self._reach(Move(), 0)) and 0 in near.busy:
                self._near = near
                return True
        return False

    def _measured_moves(self) -> Iterator[tuple[Move, int, _Reach]]:
        """Each with the length of a short one, and what that reached. Those that leave blocks idle come last."""
        idle = []
        for move, steps, reach in self._short_moves():
            if self._is_busy(move, reach):
                yield move, steps, reach
            else:
                idle.append((move, steps, reach))
        yield from idle

    def _short_moves(self) -> Iterator[tuple[Move, int, _Reach]]:
        facts, case = self._facts, self._case
        for axis in self._axes:
            plain = list(self._tried(Move(axis)))
            yield from plain
            if axis == 0 or not (plain and self._is_busy(plain[0][0], plain[0][2])):  # the first may be several axes
                yield from (each for move in moves.with_sizes(axis, facts, case) for each in self._tried(move))
        for move in moves.of_tables(facts, case, self._base.tables, self._near.offsets):
            yield from self._tried(move)
        left = self._near.largest.keys() & self._may_pass - self._passed
        for move in moves.of_numbers(facts, case, {op.line for op in left}):
            yield from self._tried(move)

    def _tried(self, move: Move) -> Iterator[tuple[Move, int, _Reach]]:
        """Nothing, if the source is undefined even on a short move."""
        for steps in _SHORT_MOVES:
            reach = self._reach(move, steps, is_last_enough=move.axis is not None)
            if not reach:
                return
            if not self._wraps(reach):
                yield move, steps, reach
                return

    def _is_busy(self, move: Move, reach: _Reach) -> bool:
        return reach.busy >= (self._near.busy if move.axis is None else {0})

    def _wraps(self, reach: _Reach) -> bool:
        """A hash may, as it did before the move."""
        narrow = (op for op, largest in reach.largest.items() if largest >= _WIDE and not is_wide(op))
        return any(self._near.largest.get(op, 0) < _WIDE for op in narrow)

    def _reach(self, move: Move, steps: int, is_last_enough: bool = False) -> _Reach | None:
        """None if the source is undefined there."""
        case = move.applied(self._case, steps)
        starts = {name: each.offset for name, each in case.arrays().items()}
        memory = OpenMemory(move.applied_to(self._base.tables, steps), starts)
        reach, offsets = _Reach({}, {}, set(), 0), defaultdict[str, list[Array]](list)
        try:
            front_end, bound = self._runner.bound(self._base.kernel, _pointers(case, memory.address_of))
            if front_end.program not in self._measured:
                self._measured[front_end.program] = MeasuredProgram(front_end.program)
            program = self._measured[front_end.program]
            program.largest, machine = reach.largest, Machine(program, memory)
            for place, block in enumerate(_ends(case.grid)[: 1 if is_last_enough else 2]):
                memory.touches, machine.trace.steps, machine.max_steps = defaultdict(Touches), 0, self._most_steps
                reach.steps = max(reach.steps, machine.launch(case.grid, bound, [block]).steps)
                for name, touches in memory.touches.items():
                    offsets[name] += [*touches.reads, *touches.updates, *touches.writes]
                    reach.busy |= {place} if touches.updates or touches.writes else set()
        except (Fault, Failure):
            return None
        reach.offsets = {name: np.concatenate(each) for name, each in offsets.items()}
        return reach

    def _far_case(self, move: Move, short: int, reach: _Reach) -> Case | None:
        steps = self._steps_worth_taking(move, short, reach)
        # An op may grow unevenly, as after a division, or faster than it began.
        for each in (steps, steps - 1, steps - _NEARER, steps // 2, steps // 64) if steps > _NEARER else ():
            far = self._reach(move, each)
            if far and not self._wraps(far) and self._bytes_reached(far) <= self._furthest * 9 // 8:
                wide = {op for op, largest in far.largest.items() if largest >= _WIDE} & self._wanted(move, far)
                case = self._with_arrays(move, each, far) if wide else None
                if case:
                    (self._passed if self._is_busy(move, far) else self._passed_idly).update(wide)
                return case
        return None

    def _wanted(self, move: Move, reach: _Reach) -> set[Op]:
        """An idle block makes no access, so it shows only the arithmetic that keeps it idle."""
        wide = {op for op, near in self._near.largest.items() if is_wide(op) and near < _WIDE} - self._passed
        return wide if self._is_busy(move, reach) else {op for op in wide - self._passed_idly if op.name != "tt.addptr"}

    def _steps_worth_taking(self, move: Move, short: int, reach: _Reach) -> int:
        """Just enough for every wanted op that can pass 2**31. 0 if none can."""

        def steps_to(limit: int, near: int, moved: int) -> int:
            """The fewest with which it gets there."""
            return -(-(limit - near) * short // (moved - near))

        growing = {op: (near, reach.largest.get(op, 0)) for op, near in self._near.largest.items() if near < _WIDE}
        crossings = {op: steps_to(_WIDE, near, moved) for op, (near, moved) in growing.items() if moved > near}
        limits = [move.most_steps(self._case), *(steps - 1 for op, steps in crossings.items() if not is_wide(op))]
        if (moved := self._bytes_reached(reach)) > (near := self._bytes_reached(self._near)):
            limits.append(steps_to(self._furthest, near, moved))
        possible = [steps for op in self._wanted(move, reach) if (steps := crossings.get(op, math.inf)) <= min(limits)]
        return int(min(*limits, max(possible) * 9 // 8)) if possible else 0

    def _bytes_reached(self, reach: _Reach) -> int:
        tables = self._base.tables
        return sum(int(each.max()) * tables[name].itemsize for name, each in reach.offsets.items())

    def _with_arrays(self, move: Move, steps: int, reach: _Reach) -> Case | None:
        """Once one array is long, all are: a target may compile anew for each set of long ones."""
        case, tables = move.applied(self._case, steps), move.applied_to(self._base.tables, steps)
        is_long = any(each.max() >= _WIDE for each in reach.offsets.values())
        arrays: dict[str, ArrayInput] = {}
        for name, old in case.arrays().items():
            shape, strides = layouts.sparse_shape_for(reach.offsets.get(name, np.zeros(1, np.int64)))
            if is_long and max(strides) < _WIDE:
                shape, strides = (2, *shape), (_WIDE, *strides)
            if math.prod(shape) > _MOST_ELEMENTS:
                return None
            arrays[name] = layouts.filled(tables[name], shape, strides, old.offset)
        return replace(case, arguments=case.arguments | arrays, blocks=2, is_probe=True, is_real=False)
