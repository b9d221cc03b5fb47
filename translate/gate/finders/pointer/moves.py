"""The directions in which a case can be pushed, so that its offsets grow and its work does not."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from translate.core.facts import KernelFacts, ParameterFacts
from translate.gate.case import Array, Case
from translate.simulators.machine import Grid

Tables = Mapping[str, Array]
_ALIGNED = 16
_MOST_NUMBER = 2**31 - 2**20  # so that a size stays in 32 bits to the end of its last tile
_MOST_SIZES, _MOST_NUMBERS = 4, 8


@dataclass(frozen=True)
class Move:
    """What one step adds: a block along an axis, and so much to some numbers and to each entry of some tables."""

    axis: int | None = None
    numbers: Mapping[str, int] = field(default_factory=dict)
    tables: Tables = field(default_factory=dict)

    def most_steps(self, case: Case) -> int:
        """A grid may pass the card's limit on its second and third axes. That stands for larger constants."""
        limits = [(_MOST_NUMBER - case.arguments[name]) // step for name, step in self.numbers.items()]
        return min([2**31 - 1 - (0 if self.axis is None else case.grid[self.axis]), *limits])

    def applied(self, case: Case, steps: int) -> Case:
        """But for the arrays."""
        grown = {name: _grown(case.arguments[name], steps * by) for name, by in self.numbers.items()}
        return replace(case, grid=longer(case.grid, self.axis, steps), arguments=case.arguments | grown)

    def applied_to(self, tables: Tables, steps: int) -> Tables:
        moved = {name: (tables[name] + steps * by).astype(tables[name].dtype) for name, by in self.tables.items()}
        return {**tables, **moved}


def _grown(number: int, more: int) -> int:
    """It stays a multiple of 16 or none, so that neither side compiles again."""
    if number % _ALIGNED == 0:
        return number + more // _ALIGNED * _ALIGNED
    return number + more - ((number + more) % _ALIGNED == 0)


def longer(grid: Grid, axis: int | None, blocks: int) -> Grid:
    x, y, z = (size + blocks * (each == axis) for each, size in enumerate(grid))
    return x, y, z


def with_sizes(axis: int, facts: KernelFacts, case: Case) -> Iterator[Move]:
    """Along an axis, with one size growing to give the new blocks work."""
    sizes = [each for each in _numbers(facts, case) if each.spans_tiles or each.is_limit]
    for each in sizes[:_MOST_SIZES]:
        yield Move(axis, {each.name: _tile_of(each, case)})


def of_tables(facts: KernelFacts, case: Case, tables: Tables, read: Iterable[str]) -> Iterator[Move]:
    """Negative entries stay, since they are marks."""
    movable = {name for name in read if tables[name].dtype.name in ("int32", "int64")}
    holders = [each for each in facts.parameters if each.holds and each.name in movable]
    for each in holders:
        table = tables[each.name]
        if each.holds != "pairs":
            yield Move(tables={each.name: np.int64(1) * (table >= 0)})
            continue
        is_sequence = np.arange(table.size) % 2 == 0
        later_tiles = {each.name: np.int64(1) * (~is_sequence & (np.roll(table, 1) == 0))}  # of the first sequence
        later_starts = {
            other.name: _tile_of(other, case) * np.sign(np.arange(table.size))
            for other in holders
            if other.holds == "starts"
        }
        yield Move(tables=later_tiles | later_starts)
        yield Move(tables=later_tiles)
        yield Move(tables={each.name: np.int64(1) * (is_sequence & (table >= 0))})


def of_numbers(facts: KernelFacts, case: Case, lines: Iterable[int]) -> Iterator[Move]:
    """Of each stride, factor or offset behind these lines."""
    behind = {name for line in lines for name in facts.lines.get(line, ())}
    numbers = (each for each in _numbers(facts, case) if each.is_stride or each.is_factor or each.is_offset)
    for name in [each.name for each in numbers if each.name in behind][:_MOST_NUMBERS]:
        yield Move(numbers={name: 1})


def _numbers(facts: KernelFacts, case: Case) -> list[ParameterFacts]:
    """Triton takes a 1 for a constant."""
    scalars = (each for each in facts.parameters if each.kind == "scalar")
    return [each for each in scalars if type(value := case.arguments.get(each.name)) is int and value != 1]


def _tile_of(parameter: ParameterFacts, case: Case) -> int:
    sizes = (case.arguments.get(each) if isinstance(each, str) else each for each in parameter.tiles)
    return max((size for size in sizes if type(size) is int and size > 0), default=1)
