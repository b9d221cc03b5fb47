"""What a block holds while it runs. The iterations of a T.Parallel loop are the lanes of NumPy arrays."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from translate.simulators import numbers
from translate.simulators.machine import Device, Grid
from translate.simulators.memory import Fault, Memory
from translate.simulators.numbers import Tile
from translate.simulators.tilelang import scalars

_NOBODY, _SEVERAL = -1, -2


class Threads(Device):
    def __init__(self, memory: Memory, precise: bool, unspecified: int, blocks: int, backwards: bool) -> None:
        super().__init__(memory, precise, unspecified)
        self.most_blocks, self.backwards = blocks, backwards
        self.is_strict = memory.checks_barriers  # what hardware usually forgives is a fault too
        self.grids: list[Grid] = []  # of the launches so far
        self.values: dict[int, Tile] = {}  # of variables
        self.on_chip: dict[int, Storage] = {}
        self.arrays: dict[int, Global] = {}
        self.limits_grid = True
        self.threads = 1
        self.shape: tuple[int, ...] = ()  # of the T.Parallel loop that is running
        self.mask: Tile = True  # the lanes that run this statement
        self.left: Tile = False  # the lanes that have left this iteration of a loop
        self.broken: Tile = False  # and the loop itself
        self.exited: Tile = False  # the threads that have returned
        self.role: Tile = None  # the threads that do a tile op between them
        self.roles: Any = None  # that take turns, in this block
        self.stretch = 0  # of a kernel with barriers for the grid, the one that is running
        self.paused: dict[Grid, tuple[dict[int, Tile], dict[int, Storage]]] = {}  # what blocks hold at such a barrier
        self.barriers: dict[int, list[Phases]] = {}
        self.lane = 0  # of a vector, whose lanes are computed in turn

    @classmethod
    def idle(cls) -> "Threads":
        """With no memory and no blocks: enough to work out sizes and constants."""
        return cls(Memory({}, virtual=True), precise=False, unspecified=0, blocks=0, backwards=False)

    def junk(self, element: str, size: int) -> Tile:
        """What memory holds before it is written: values that show if they leak, and differ with `unspecified`."""
        if element == "i1":
            return np.full(size, not self.unspecified)
        if not numbers.is_float(element):
            return scalars.wrapper(element)(np.full(size, numbers.JUNK + self.unspecified))
        if not self.unspecified:
            return np.full(size, np.nan)
        return np.where(np.arange(size) % 2, -128.0, 128.0) * self.unspecified


@dataclass
class Phases:
    """An mbarrier."""

    count: int  # of the arrivals that complete a phase
    arrivals: int = 0


@dataclass
class Global:
    """An array in global memory."""

    array: np.ndarray[Any, Any]
    address: int
    region: Any
    is_constant: bool  # nothing writes its memory, so that reading it needs no bookkeeping


class Storage:
    """An allocation on the chip. `data` is replaced and never changed, so that a value that was read stays as it is."""

    def __init__(self, threads: Threads, name: str, element: str, size: int) -> None:
        self.threads, self.name, self.element = threads, name, element
        self.is_per_thread = False  # it holds each thread's copy, one after another
        self.private: dict[int, tuple[Tile, Tile]] | None = None  # each lane's own elements, and which it has set
        self.readers: Tile = None  # the lane that read each element, in a loop whose lanes may meet
        self.writers: Tile = None
        self.data: Tile = np.empty(size)
        self.forget()

    def forget(self) -> None:
        self.data = self.threads.junk(self.element, self.data.size)
        self.unwritten: Tile = np.ones(self.data.size, bool)

    def seen_as(self, element: str) -> "Storage":
        if element != self.element:
            before = self.data.size
            self.data = scalars.reinterpreted(self.data, self.element, element)
            self.element = element
            if self.unwritten is not None:
                self.unwritten = np.repeat(self.unwritten, max(self.data.size // before, 1))
                self.unwritten = self.unwritten.reshape(self.data.size, -1).any(1)
            if self.readers is not None:
                self.watch()
        return self

    def watch(self) -> None:
        """Starts to note which lane reads and writes each element, to find races."""
        self.readers, self.writers = np.full((2, self.data.size), _NOBODY)

    def read_box(self, shape: tuple[int, ...], box: Any = ...) -> Tile:
        if self.unwritten is not None:
            self.threads.trace.met_unspecified |= bool((self.unwritten.reshape(shape)[box] & self.threads.mask).any())
        return self.data.reshape(shape)[box]

    def write_all(self, shape: tuple[int, ...], value: Tile) -> None:
        self.data, self.unwritten = np.asarray(numbers.spread(value, shape)).reshape(-1), None

    def write_box(self, shape: tuple[int, ...], box: Any, value: Tile) -> None:
        self.data = self.data.copy()
        self.data.reshape(shape)[box] = value
        if self.unwritten is not None:
            self.unwritten.reshape(shape)[box] = False
            self.unwritten = self.unwritten if self.unwritten.any() else None

    def read(self, offsets: Tile, mask: Tile) -> Tile:
        if self.private is not None:
            value, is_set = self._private_element(offsets)
            self.threads.trace.met_unspecified |= bool(np.any(np.logical_not(is_set) & mask))
            return value
        if self.unwritten is not None:
            self.threads.trace.met_unspecified |= bool((self.unwritten[offsets] & mask).any())
        if self.readers is not None:
            at, lanes = self._active(offsets, mask)
            writers, readers = self.writers[at], self.readers[at]
            self._require(~((writers >= 0) & (writers != lanes)))
            self._note(self.readers, at, np.where((readers == _NOBODY) | (readers == lanes), lanes, _SEVERAL))
        return self.data[offsets]

    def write(self, offsets: Tile, value: Tile, mask: Tile) -> None:
        if self.private is not None:
            old, is_set = self._private_element(offsets)
            self.private[int(offsets)] = (value if mask is True else np.where(mask, value, old)), is_set | mask
            return
        if not self.threads.shape:
            self.write_box((-1,), offsets, value)
            return
        at, lanes = self._active(offsets, mask)
        old, values = self.data[at], numbers.spread(value, self.threads.shape).reshape(-1)[lanes]
        self.write_box((-1,), at, values)
        self._require(_same(self.data[at], values))
        if self.readers is not None:
            is_idle = _same(old, values)
            for others in (self.readers[at], self.writers[at]):
                self._require((others == _NOBODY) | (others == lanes) | is_idle)
            self._note(self.writers, at[~is_idle], lanes[~is_idle])

    def accumulate(self, offsets: Tile, value: Tile, mask: Tile, kind: str) -> None:
        """Combines every lane's value into its element, as a reducer or an atomic does."""
        at, lanes = self._active(offsets, mask)
        values = numbers.spread(value, self.threads.shape).reshape(-1)[lanes]
        data = self.data.copy()
        self.threads.trace.met_unspecified |= self.unwritten is not None and bool(self.unwritten[at].any())
        function: Any = scalars.combiner(kind, self.element.replace("u64", "i64"))
        # With its top bit flipped, a uint64 compares rightly as an int64.
        flip = -(2**63) if self.element == "u64" and kind in ("max", "min") else 0
        if flip:
            data, values = data ^ flip, values ^ flip
        function.at(data, at, values)
        self.data = scalars.fit(self.threads, data ^ flip if flip else data, self.element)

    def _private_element(self, offsets: Tile) -> tuple[Tile, Tile]:
        assert self.private is not None
        return self.private.get(int(offsets)) or (self.threads.junk(self.element, 1)[0], False)

    def _active(self, offsets: Tile, mask: Tile) -> tuple[Tile, Tile]:
        shape = self.threads.shape
        lanes = np.arange(math.prod(shape)) if mask is True else np.flatnonzero(numbers.spread(mask, shape))
        return numbers.spread(offsets, shape).reshape(-1)[lanes], lanes

    @staticmethod
    def _note(log: Tile, at: Tile, lanes: Tile) -> None:
        """Where two lanes note one element, NumPy keeps the last, and the other then finds itself overwritten."""
        log[at] = lanes
        log[at[log[at] != lanes]] = _SEVERAL

    def _require(self, is_safe: Tile) -> None:
        if not is_safe.all() and not self.threads.memory.lenient:
            raise Fault(f"two iterations of a T.Parallel loop race on `{self.name}`", "race")


def _same(a: Tile, b: Tile) -> Tile:
    return (a == b) | ((a != a) & (b != b))
