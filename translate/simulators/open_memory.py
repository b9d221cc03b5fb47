"""Memory in which every array is endless. A run on it shows what a kernel that takes pointers touches."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from translate.simulators import numbers
from translate.simulators.memory import Fault, Memory, Visitor, filled
from translate.simulators.numbers import Tile

_APART = 56  # arrays lie 2**56 bytes apart, or nearer if there are many


@dataclass
class Touches:
    """What a block did to one array. Offsets count its elements."""

    reads: list[Tile] = field(default_factory=list)
    updates: list[Tile] = field(default_factory=list)
    writes: list[Tile] = field(default_factory=list)
    written: list[Tile] = field(default_factory=list)  # the values of `writes`
    line: int = 0  # of the last write


class OpenMemory(Memory):
    """Each array repeats its table for ever. Only integers that a kernel stores are read back, since those steer it."""

    def __init__(self, tables: Mapping[str, np.ndarray[Any, Any]], starts: Mapping[str, int]) -> None:
        """`starts` are in bytes, from an aligned address."""
        super().__init__({}, virtual=True)
        self._tables, self._names = tables, list(tables)
        self._apart = _APART - max(len(tables) // 64, 0).bit_length()
        self._addresses = {name: ((n + 1) << self._apart) + starts.get(name, 0) for n, name in enumerate(tables)}
        self._stored = defaultdict[str, dict[int, int]](dict)
        self.touches = defaultdict[str, Touches](Touches)  # since the caller last replaced it

    def address_of(self, name: str) -> int:
        return self._addresses[name]

    def _found(self, addresses: Tile, mask: Tile, element: str) -> tuple[str, Tile, Tile] | None:
        """The array, and the lane and byte offset of each active element."""
        (lanes,) = numbers.spread(mask, addresses.shape).reshape(-1).nonzero()
        if not lanes.size:
            return None
        active = addresses.reshape(-1)[lanes]
        number = ((int(active[0]) >> (self._apart - 1)) + 1) // 2 - 1
        if not 0 <= number < len(self._names):
            raise Fault("it reaches memory that is no argument's", "bounds")
        name = self._names[number]
        offsets = active - self._addresses[name]
        if offsets.min() < 0 or offsets.max() >> (self._apart - 1):
            raise Fault(f"it reaches before the start of `{name}`", "bounds", name)
        size = numbers.storage(element).itemsize
        if size != self._tables[name].itemsize and int(np.bitwise_or.reduce(active | offsets)) % size:
            raise Fault(f"an access of `{name}` is not aligned", "promise", name)
        self.elements_moved += lanes.size
        return name, lanes, offsets

    def _elements(self, name: str, offsets: Tile, element: str) -> Tile:
        """A pointer may have been cast to a wider type, or a narrower."""
        own, size = self._tables[name].itemsize, numbers.storage(element).itemsize
        return offsets // own if size <= own else (offsets[:, None] // own + np.arange(size // own)).reshape(-1)

    def _values(self, name: str, offsets: Tile, element: str) -> Tile:
        table = self._tables[name].view(numbers.storage(element))
        values = numbers.decode(table[offsets // table.itemsize % table.size], element)
        if (stored := self._stored.get(name)) and not numbers.is_float(element):
            return np.array([stored.get(*pair) for pair in zip(offsets.tolist(), values.tolist(), strict=True)])
        return values

    def _keep(self, name: str, offsets: Tile, values: Tile, element: str) -> None:
        if not numbers.is_float(element):
            self._stored[name].update(zip(offsets.tolist(), np.asarray(values).tolist(), strict=True))

    def load(self, addresses: Tile, mask: Tile, other: Tile, element: str, who: Visitor) -> Tile:
        result = filled(other, addresses.shape, element)
        if found := self._found(addresses, mask, element):
            name, lanes, offsets = found
            self.touches[name].reads.append(self._elements(name, offsets, element))
            result.reshape(-1)[lanes] = self._values(name, offsets, element)
        return result

    def store(self, addresses: Tile, mask: Tile, values: Tile, element: str, who: Visitor) -> None:
        if not (found := self._found(addresses, mask, element)):
            return
        name, lanes, offsets = found
        values = numbers.spread(values, addresses.shape).reshape(-1)[lanes]
        order = np.argsort(offsets, kind="stable")
        if ((np.diff(offsets[order]) == 0) & (np.diff(values[order]) != 0)).any():
            raise Fault(f"one store gives an element of `{name}` two different values", "race", name)
        elements = self._elements(name, offsets, element)
        self.touches[name].line = who.line
        self.touches[name].writes.append(elements)
        self.touches[name].written.append(np.repeat(values, elements.size // values.size))
        self._keep(name, offsets, values, element)
        self.changes += 1

    def update(self, addresses: Tile, mask: Tile, combine: Any, element: str, who: Visitor, other: Tile) -> Tile:
        result = filled(other, addresses.shape, element)
        if not (found := self._found(addresses, mask, element)):
            return result
        name, lanes, offsets = found
        self.touches[name].updates.append(self._elements(name, offsets, element))
        while lanes.size:  # lanes that share an element take turns
            turn = np.unique(offsets, return_index=True)[1]
            old = self._values(name, offsets[turn], element)
            new = combine(old, lanes[turn])
            result.reshape(-1)[lanes[turn]] = old
            self.changes += bool(np.any(new != old))
            self._keep(name, offsets[turn], new, element)
            lanes, offsets = np.delete(lanes, turn), np.delete(offsets, turn)
        return result
