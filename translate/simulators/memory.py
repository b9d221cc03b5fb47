"""Device memory, laid over NumPy arrays. It knows which elements belong to an array, and who touched them."""

import bisect
import ctypes
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from translate.core.failure import Failure, Reportable
from translate.simulators import numbers
from translate.simulators.numbers import Tile

_APART = 44  # virtual regions lie 2**44 bytes apart, so that even a wild pointer shows where it came from
_TABLED_BYTES = 2**21
_NOBODY, _SEVERAL = 0, -1
_CONFLICTING = {"read": ("write", "update"), "write": ("read", "write", "update"), "update": ("read", "write")}


class Fault(Reportable):
    """The kernel did something whose result is not defined."""

    def __init__(self, message: str, kind: str = "undefined", array: str = "", reach: int = 0) -> None:
        super().__init__(message)
        self.message, self.kind, self.array = message, kind, array
        self.reach = reach  # of an access out of bounds: how many elements it would need
        self.line, self.block = 0, (0, 0, 0)

    def as_failure(self) -> Failure:
        return Failure("fault", f"in block {self.block}, {self.message}", self.line)


@dataclass
class Visitor:
    """Who makes an access. `phase` changes with the block, and at each barrier."""

    block: int = 0
    phase: int = 0
    line: int = 0


def span(array: np.ndarray[Any, Any]) -> int:
    """From the first element to the end of the last, in bytes."""
    if not array.size:
        return 0
    return sum((n - 1) * step for n, step in zip(array.shape, array.strides, strict=True)) + array.itemsize


def _offsets(array: np.ndarray[Any, Any], start: int) -> Tile:
    """How many elements past the address `start` each element of the array lies."""
    grids = np.ogrid[tuple(slice(n) for n in array.shape)] if array.ndim else ()
    total = sum(
        (grid * step for grid, step in zip(grids, array.strides, strict=True)), np.int64(array.ctypes.data - start)
    )
    return np.broadcast_to(total, array.shape) // array.itemsize


def _index_of(offset: int, array: np.ndarray[Any, Any]) -> list[int]:
    """The index that would give this offset, the widest stride first."""
    index = [0] * array.ndim
    for axis in sorted(range(array.ndim), key=lambda axis: -array.strides[axis]):
        if step := array.strides[axis] // array.itemsize:
            index[axis], offset = divmod(offset, step)
    return index


class Region:
    """The memory of one array, or of several that overlap."""

    def __init__(self, arrays: dict[str, np.ndarray[Any, Any]], address: int | None) -> None:
        self.arrays = arrays
        self.name, first = next(iter(arrays.items()))
        self.start, self.itemsize = first.ctypes.data, first.itemsize
        self.address = self.start if address is None else address
        size = max(array.ctypes.data + span(array) for array in arrays.values()) - self.start
        self.bytes = np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(self.start)), np.uint8)
        is_dense = len(arrays) > 1 and len({a.itemsize for a in arrays.values()}) > 1
        is_dense |= any(array.nbytes == size and 0 not in array.strides for array in arrays.values())
        self.owned: Tile = None  # the offsets of the arrays' elements, where they leave gaps
        if not is_dense:
            offsets = [_offsets(array, self.start).ravel() for array in arrays.values()]
            ordered = np.sort(np.concatenate(offsets))
            self.owned = ordered[np.diff(ordered, prepend=-1) != 0]  # np.unique is many times slower
        self.count = size // self.itemsize if self.owned is None else len(self.owned)
        self.was_read = False  # some value that it came with, and not only what the kernel put there
        self.was_written = False
        self.reach = 0  # in bytes, to the end of the furthest access
        self.touched = np.zeros(self.count, bool)  # by slot
        self.views: dict[str, Tile] = {}  # of its bytes, by element type
        self.stores = Counter[int]()  # how many elements each block stored or updated
        self.log: dict[str, Tile] = {}  # columns that say, for each element, who last touched it

    def slots(self, offsets: Tile) -> tuple[Tile, Tile]:
        """For each element offset, its place in the log, and whether it belongs to an array."""
        if self.owned is None:
            return offsets, (offsets >= 0) & (offsets < self.count)
        slots = np.minimum(np.searchsorted(self.owned, offsets), self.count - 1)
        return slots, self.owned[slots] == offsets

    def slots_if_owned(self, offsets: Tile) -> Tile | None:
        """A quick `slots`, for offsets within the region. None if one is in a gap, or the region is too large."""
        if self.owned is None:
            return offsets
        if self.bytes.size > _TABLED_BYTES:
            return None
        slots = self._slot_table[offsets]
        return slots if slots.min() >= 0 else None

    @cached_property
    def _slot_table(self) -> Tile:
        table = np.full(self.bytes.size // self.itemsize, -1)
        table[self.owned] = np.arange(self.count)
        return table

    def column(self, name: str) -> Tile:
        if name not in self.log:
            self.log[name] = np.zeros(self.count, np.int32)
        return self.log[name]


def _overlapping(arrays: dict[str, np.ndarray[Any, Any]]) -> list[dict[str, np.ndarray[Any, Any]]]:
    """The arrays that are not empty, in groups that share memory, by address."""
    groups: list[dict[str, np.ndarray[Any, Any]]] = []
    end = 0
    for name, array in sorted(arrays.items(), key=lambda item: item[1].ctypes.data):
        if array.size:
            if array.ctypes.data >= end:
                groups.append({})
            groups[-1][name] = array
            end = max(end, array.ctypes.data + span(array))
    return groups


def filled(value: Tile, shape: tuple[int, ...], element: str) -> Tile:
    return np.array(numbers.spread(value, shape), np.float64 if numbers.is_float(element) else np.int64, order="C")


class Memory:
    """`virtual` gives regions addresses of the simulator's own; otherwise they have their real ones."""

    def __init__(self, arrays: dict[str, np.ndarray[Any, Any]], virtual: bool) -> None:
        self.arrays = arrays
        self.lenient = False  # stray accesses are skipped, to learn what sizes the kernel wants
        self.checks_races = False
        self.checks_barriers = False
        self.contended: Collection[str] = ()  # arrays on which another block gets ahead of each one
        self.changes = 0  # how many accesses may have changed it
        self.race: Fault | None = None
        self.elements_moved = self.largest_access = 0
        groups = _overlapping(arrays)
        self.regions = [Region(group, (n + 1) << _APART if virtual else None) for n, group in enumerate(groups)]
        margin = 1 << (_APART - 1) if virtual else 0  # a pointer just ahead of a region is blamed on that region
        self._starts = [region.address - margin for region in self.regions]

    def address_of(self, name: str) -> int:
        region = next((region for region in self.regions if name in region.arrays), None)
        return region.address + self.arrays[name].ctypes.data - region.start if region else 0

    def end_launch(self) -> None:
        """The next launch sees all that this one did, so nothing of this one can race with it."""
        for region in self.regions:
            region.log = {name: column for name, column in region.log.items() if name == "line"}

    def holds(self, array: np.ndarray[Any, Any]) -> bool:
        """Whether an array starts in the memory of those that it has."""
        return any(0 <= array.ctypes.data - region.start < region.bytes.size for region in self.regions)

    def region_at(self, address: int) -> Region | None:
        return self.regions[max(bisect.bisect_right(self._starts, address) - 1, 0)] if self.regions else None

    def is_contended(self, address: int) -> bool:
        region = self.region_at(address) if self.contended else None
        return bool(region and any(name.partition("[")[0] in self.contended for name in region.arrays))

    def writers(self, name: str) -> Tile | None:
        """For each element of an array, the line that wrote it last, or 0. None if nothing did."""
        region = next((region for region in self.regions if name in region.arrays), None)
        if region is None or "line" not in region.log:
            return None
        array = self.arrays[name]
        if array.flags.c_contiguous and array.size == region.count:
            return region.log["line"].reshape(array.shape)
        return region.log["line"][region.slots(_offsets(array, region.start) * array.itemsize // region.itemsize)[0]]

    def _locate(self, addresses: Tile, mask: Tile, element: str, verb: str) -> tuple[Region, Tile, Tile, Tile] | None:
        """The region, and the lane, position and log slot of each active element. None if no lane is active."""
        active = addresses.reshape(-1)
        self.largest_access = max(self.largest_access, active.size)
        if mask is np.True_:
            lanes = np.arange(active.size)
        else:
            (lanes,) = numbers.spread(mask, addresses.shape).reshape(-1).nonzero()
            active = active if lanes.size == active.size else active[lanes]
        if not lanes.size:
            return None
        last = int(active.max())
        region = self.region_at(last)
        if region is None:
            raise Fault(f"{verb} memory that is no argument's", "bounds")
        offsets = active - region.address
        size = numbers.storage(element).itemsize
        region.reach = max(region.reach, last - region.address + size)
        if size == region.itemsize and last - region.address + size <= region.bytes.size:
            any_bits = int(np.bitwise_or.reduce(offsets))
            if any_bits >= 0 and any_bits % size == 0:  # so none is negative or misaligned
                positions = offsets // size
                if (slots := region.slots_if_owned(positions)) is not None:
                    self.elements_moved += lanes.size
                    region.touched[slots] = True
                    return region, lanes, positions, slots
        slots, inside = region.slots(offsets // region.itemsize)
        inside &= (offsets & (size - 1) == 0) & (offsets + size <= region.bytes.size)
        if not inside.all():
            if not self.lenient:
                stray = int(offsets[~inside][0]) // region.itemsize
                array = region.arrays[region.name]
                where = f"index {_index_of(stray, array)} (element offset {stray})"
                message = f"{verb} {where} of `{region.name}`, which is outside that array of shape {list(array.shape)}"
                raise Fault(message, "bounds", region.name, int(offsets.max()) // region.itemsize + 1)
            lanes, offsets, slots = lanes[inside], offsets[inside], slots[inside]
        self.elements_moved += lanes.size
        region.touched[slots] = True
        return region, lanes, offsets // size, slots

    @staticmethod
    def _typed(region: Region, element: str) -> Tile:
        if element not in region.views:
            kind = numbers.storage(element)
            region.views[element] = region.bytes[: region.bytes.size // kind.itemsize * kind.itemsize].view(kind)
        return region.views[element]

    def load(self, addresses: Tile, mask: Tile, other: Tile, element: str, who: Visitor) -> Tile:
        if not (found := self._locate(addresses, mask, element, "reads")):
            return filled(other, addresses.shape, element)
        region, lanes, positions, slots = found
        values = numbers.decode(self._typed(region, element)[positions], element)
        region.was_read = region.was_read or "line" not in region.log or not region.log["line"][slots].all()
        if self.checks_races or self.checks_barriers:
            self._log(region, slots, lanes + addresses.size, who, "read")
        if lanes.size == addresses.size:
            return values.reshape(addresses.shape)
        result = filled(other, addresses.shape, element)
        result.reshape(-1)[lanes] = values
        return result

    def store(self, addresses: Tile, mask: Tile, values: Tile, element: str, who: Visitor) -> None:
        if not (found := self._locate(addresses, mask, element, "writes")):
            return
        region, lanes, positions, slots = found
        cells = self._typed(region, element)
        raw = numbers.encode(numbers.spread(values, addresses.shape).reshape(-1)[lanes], element)
        bits = f"u{raw.itemsize}"
        changes = cells[positions].view(bits) != raw.view(bits)
        cells[positions] = raw
        self.changes += 1
        region.stores[who.block] += lanes.size
        region.was_written = True
        if not self.lenient:
            if self.checks_races and (cells[positions].view(bits) != raw.view(bits)).any():
                raise Fault(f"one store gives an element of `{region.name}` two different values", "race", region.name)
            self._log(region, slots, lanes + addresses.size, who, "write", changes)
            region.column("line")[slots] = who.line or -1

    def update(self, addresses: Tile, mask: Tile, combine: Any, element: str, who: Visitor, other: Tile) -> Tile:
        """An atomic. `combine(old, lanes)` gives the new values; lanes that share an element take turns."""
        result = filled(other, addresses.shape, element)
        if not (found := self._locate(addresses, mask, element, "updates")):
            return result
        region, lanes, positions, slots = found
        cells = self._typed(region, element)
        region.was_written = True
        region.stores[who.block] += lanes.size
        if not self.lenient:
            region.column("line")[slots] = who.line or -1
            self._log(region, slots, lanes + addresses.size, who, "update")
        while lanes.size:
            turn = np.unique(positions, return_index=True)[1]
            old = numbers.decode(cells[positions[turn]], element)
            result.reshape(-1)[lanes[turn]] = old
            new = numbers.encode(combine(old, lanes[turn]), element)
            self.changes += new.tobytes() != cells[positions[turn]].tobytes()
            cells[positions[turn]] = new
            lanes, positions = np.delete(lanes, turn), np.delete(positions, turn)
        return result

    def _log(self, region: Region, slots: Tile, lanes: Tile, who: Visitor, kind: str, changes: Tile = True) -> None:
        """`lanes` have the tile's size added, so that tiles of different sizes never count as lane for lane."""
        if self.checks_races:
            self._check_race(region, slots, who, kind, changes)
        if self.checks_barriers:
            self._check_barrier(region, slots, lanes, who, kind)

    def _check_race(self, region: Region, slots: Tile, who: Visitor, kind: str, changes: Tile) -> None:
        """Notes the first race between blocks. It counts only if the kernel turns out not to synchronise them."""
        for earlier in _CONFLICTING[kind]:
            if earlier not in region.log:
                continue
            blocks = region.log[earlier][slots]
            # Two blocks may both write the same value.
            if ((blocks != _NOBODY) & (blocks != who.block) & (changes if earlier == "write" else True)).any():
                self.race = self.race or Fault(f"two blocks race on `{region.name}`", "race", region.name)
                self.race.line = self.race.line or who.line
        before = region.column(kind)[slots]
        region.column(kind)[slots] = np.where((before == _NOBODY) | (before == who.block), who.block, _SEVERAL)

    @staticmethod
    def _check_barrier(region: Region, slots: Tile, lanes: Tile, who: Visitor, kind: str) -> None:
        """Within a block, two accesses to an element need one lane, or a barrier between them."""
        for earlier in _CONFLICTING[kind]:
            if f"{earlier} phase" not in region.log:
                continue
            same_phase = region.log[f"{earlier} phase"][slots] == who.phase
            if (same_phase & (region.log[f"{earlier} lane"][slots] != lanes)).any():
                message = f"a {earlier} and a {kind} of `{region.name}` use different lanes, with no barrier between"
                raise Fault(message, "barrier")
        again = region.column(f"{kind} phase")[slots] == who.phase
        lane = region.column(f"{kind} lane")
        lane[slots] = np.where(again & (lane[slots] != lanes), _SEVERAL, lanes)
        region.column(f"{kind} phase")[slots] = who.phase
