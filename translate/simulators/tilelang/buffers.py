"""Reads and writes a buffer's elements. TileLang guards each axis of a global array, and nothing on the chip."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from tilelang import tvm

from translate.simulators import arithmetic, numbers
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Unreadable
from translate.simulators.tilelang import nibbles, scalars
from translate.simulators.tilelang.scope import Node, Scope, Value, fixed, kind_of, nodes_in
from translate.simulators.tilelang.state import Global, Storage, Threads

Reader = Callable[[Scope, Node], Value]


class _Layout:
    """T.annotate_layout moves the elements of a global array about in its memory."""

    def __init__(self, scope: Scope, layout: Node, read: Reader) -> None:
        self._keys = [scope.define(variable, varies=True) for variable in layout.get_forward_vars()]
        self._indices = [read(scope, index) for index in layout.get_forward_index()]
        self._shape = [read(scope, size) for size in layout.get_output_shape()]

    def size(self, threads: Threads) -> int:
        return math.prod(int(size.run(threads)) for size in self._shape)

    def offsets(self, threads: Threads, at: Sequence[Tile]) -> Tile:
        threads.values.update(zip(self._keys, at, strict=True))
        strides = _packed([int(size.run(threads)) for size in self._shape])
        return sum(index.run(threads) * stride for index, stride in zip(self._indices, strides, strict=True))


class Access:
    """One place in the kernel where a buffer is used."""

    def __init__(self, scope: Scope, buffer: Node, indices: Sequence[Node], kind: str, read: Reader) -> None:
        """`kind` is load, store or atomic."""
        self.key, self.element = hash(buffer.data), scalars.element_of(buffer.dtype)
        if self.key in scope.pointers:
            scope.declared.setdefault(self.key, buffer)
        if self.key not in scope.declared or buffer.dtype.lanes != 1:
            raise Unreadable(f"`{buffer.name}` is reached through a pointer or as vectors, which is not simulated")
        origin = scope.declared[self.key]
        self.name, self.memory = str(origin.name), str(origin.scope())
        self.is_global = self.memory == "global"
        self.is_view = not origin.same_as(buffer)
        self.sizes = [read(scope, size) for size in buffer.shape]
        self.strides = [read(scope, stride) for stride in buffer.strides]
        has_layout = self.is_global and self.key in scope.layouts
        self._layout = _Layout(scope, scope.layouts[self.key], read) if has_layout else None
        if self._layout and self.is_view:
            raise Unreadable(f"a view of `{self.name}`, which has a layout of its own, is not simulated")
        self._has_pairs = self.is_global and self.element in nibbles.ELEMENTS
        self.is_view |= bool(self._layout) or self._has_pairs or (self.is_global and not scope.is_guarded)
        self.checked_axes = list(range(len(indices))) if scope.is_guarded else []
        indices = [index.astype("int32") if str(index.dtype) == "bool" else index for index in indices]
        self.start = read(scope, buffer.elem_offset)
        wrapped = (_wrapped(scope, *each) for each in zip(indices, buffer.shape, strict=True))
        # The launcher of an unguarded kernel leaves out the pass that counts from the end.
        self.indices = [read(scope, index) for index in (wrapped if scope.is_guarded else indices)]
        self.is_per_thread = scope.has_threads and self.memory in ("local", "local.var")
        self.varies = self.is_per_thread or any(index.varies for index in self.indices)
        if scope.has_threads and self.varies and self.memory in ("local.fragment", "local.reducer"):
            self.varies = False
            self.indices = [_in_every_thread(index) for index in self.indices]
        self._unguarded = [axis for axis, index in enumerate(indices) if self.is_global and _is_literal(index)]
        self.safe = self._safe_value(scope, buffer, read)
        self._goal = scope.goal(kind) if self.is_global else None
        self._edge = ("mask edge", scope.line)
        self._is_fixed = all(each.is_fixed for each in (*self.indices, *self.sizes, *self.strides, self.start))
        self._offsets: Tile = None
        self.shape = tuple(int(size.value) for size in buffer.shape if kind_of(size) == "IntImm")
        self.is_packed = len(self.shape) == len(indices) and scope.constant(buffer.elem_offset) == 0
        self.is_packed &= not self.strides or [scope.constant(each) for each in buffer.strides] == _packed(self.shape)
        nest = scope.nest
        # The loop's lanes are the buffer's elements.
        self._is_whole = bool(nest and self.is_packed and nest.shape == self.shape and _same(indices, nest.variables))
        self._register(scope, buffer, indices, kind)

    def _safe_value(self, scope: Scope, buffer: Node, read: Reader) -> Value:
        """What a load from outside a global array gives."""
        if not (self.is_global and self.key in scope.safe_values):
            return fixed(scalars.holder(self.element)(0))
        value = scope.safe_values[self.key]
        return read(scope, value.astype(str(buffer.dtype))) if hasattr(value, "astype") else fixed(value)

    def _register(self, scope: Scope, buffer: Node, indices: Sequence[Node], kind: str) -> None:
        if scope.nest and kind != "atomic":
            scope.nest.accesses.setdefault(self.key, []).append((buffer, list(indices), kind == "store"))
        if self.is_global and kind != "load":
            scope.written.add(self.key)
        if self.is_global and self.varies:
            scope.goal("mask edge")

    def at(self, threads: Threads) -> list[Tile]:
        return [index.run(threads) for index in self.indices]

    def storage(self, threads: Threads) -> Storage:
        return threads.on_chip[self.key].seen_as(self.element)

    def array(self, threads: Threads) -> Global:
        if self.key not in threads.arrays:
            raise Fault(f"it uses `{self.name}`, which is None")
        return threads.arrays[self.key]

    def load(self, threads: Threads, at: Sequence[Tile] | None = None) -> Tile:
        """Of the access's own elements, or of those at other indices."""
        if not self.is_global:
            storage = self.storage(threads)
            if at is None and self._is_whole and storage.readers is None and storage.private is None:
                return storage.read_box(self.shape)
            return storage.read(self.offsets(threads, at), threads.mask)
        source = self.array(threads)
        at, inside = self._guard(threads, at)
        if self._has_pairs:
            offsets, mask = self._elements(threads, at, inside, every_lane=False)
            return nibbles.load(threads, source, offsets, mask, self.safe.run(threads), self.element)
        if not (source.is_constant and not self.is_view and source.array.size):
            addresses, mask = self._addresses(threads, at, inside, threads.memory.checks_barriers and self.varies)
            loaded = threads.memory.load(addresses, mask, self.safe.run(threads), self.element, threads.who)
            return scalars.decoded(loaded, self.element)
        if inside is not True:
            at = [np.clip(index, 0, size - 1) for index, size in zip(at, source.array.shape, strict=True)]
        loaded = np.asarray(source.array[tuple(at)]).astype(scalars.holder(self.element))
        self.note_read(threads, loaded.size * bool(np.any(inside & threads.mask)))
        return loaded if inside is True else np.where(inside, loaded, self.safe.run(threads))

    def store(self, threads: Threads, value: Tile, at: Sequence[Tile] | None = None) -> None:
        if self._has_pairs:
            offsets, mask = self._elements(threads, *self._guard(threads, at), every_lane=True)
            nibbles.store(threads, self.array(threads), offsets, mask, value, self.element)
            return
        if self.is_global:
            addresses, mask = self._addresses(threads, *self._guard(threads, at), every_lane=True)
            threads.memory.store(addresses, mask, value, self.element, threads.who)
            return
        storage = self.storage(threads)
        if at is None and self._is_whole and storage.readers is None and storage.private is None:
            if threads.mask is True:
                storage.write_all(self.shape, value)
            else:
                mask = numbers.spread(threads.mask, self.shape)
                storage.write_box(self.shape, mask, numbers.spread(value, self.shape)[mask])
        else:
            storage.write(self.offsets(threads, at), value, threads.mask)

    def update(
        self, threads: Threads, name: str, values: Sequence[Tile], is_ordered: bool, at: Sequence[Tile] | None = None
    ) -> Tile:
        """An atomic, once for each lane. Returns the old values of a global array."""
        if not self.is_global:
            kind = {"add": "sum", "or": "bitor"}.get(name, name)
            return self.storage(threads).accumulate(self.offsets(threads, at), values[0], threads.mask, kind)
        at, inside = self._guard(threads, at)
        addresses, mask = self._addresses(threads, at, inside, every_lane=True)
        name = f"u{name}" if self.element[0] == "u" and name in ("max", "min") else name
        values = [each if numbers.is_float(self.element) else _as_stored(each, self.element) for each in values]
        was_open = threads.trace.met_unspecified
        old = arithmetic.atomic(threads, name, self.element, addresses, mask, values, is_ordered)
        threads.trace.met_unspecified = was_open  # a lane outside the array gets the safe value
        return scalars.decoded(np.where(mask, old, self.safe.run(threads)), self.element)

    def offsets(self, threads: Threads, at: Sequence[Tile] | None) -> Tile:
        """On the chip. Lanes that do not run may point anywhere."""
        if at is None and self._offsets is not None:
            return self._offsets
        indices = self.at(threads) if at is None else list(at)
        sizes = [size.run(threads) for size in self.sizes]
        is_inside = True
        for axis, (index, size) in enumerate(zip(indices, sizes, strict=True)):
            if not _within(index, size):
                strays = ((index < 0) | (index >= size)) & threads.mask
                if np.any(strays) and not threads.memory.lenient:
                    first = np.broadcast_to(index, np.shape(strays))[strays].flat[0]
                    raise Fault(f"index {first} on axis {axis} lies outside `{self.name}`, of size {size}", "on-chip")
                indices[axis] = np.clip(index, 0, size - 1)
                is_inside = False
        offsets = self._flat(threads, indices, sizes)
        size = self.storage(threads).data.size // (threads.threads if self.is_per_thread else 1)
        if not self.is_packed and not _within(offsets, size):
            raise Fault(f"a view reaches outside `{self.name}`", "on-chip")
        if self.is_per_thread:
            offsets = offsets + size * np.arange(threads.threads)
        self._offsets = offsets if at is None and self._is_fixed and is_inside else None
        return offsets

    def require_inside(self, threads: Threads) -> None:
        """For an access that TileLang does not reliably guard."""
        if np.any(np.logical_not(self._guard(threads, None)[1]) & threads.mask) and not threads.memory.lenient:
            raise Fault(f"it reaches outside `{self.name}`", "bounds", self.name)

    def note_read(self, threads: Threads, count: int) -> None:
        threads.memory.elements_moved += count
        if count:
            self.array(threads).region.was_read = True

    def note_reached(self, threads: Threads, any_inside: bool, any_outside: bool) -> None:
        assert self._goal
        if any_inside:
            threads.reach(self._goal)
        if any_outside:
            threads.reach(self._edge)

    def _guard(self, threads: Threads, at: Sequence[Tile] | None) -> tuple[Sequence[Tile], Tile]:
        """The indices, and which lanes lie inside the array."""
        indices = self.at(threads) if at is None else at
        inside: Tile = True
        for axis in self.checked_axes:
            index, size = indices[axis], self.sizes[axis].run(threads)
            if not _within(index, size):
                is_bare = at is None and axis in self._unguarded and np.ndim(index) == 0
                if is_bare and np.any(threads.mask) and not threads.memory.lenient:
                    message = f"the constant index {index} lies outside `{self.name}`, of size {size}"
                    raise Fault(message, "bounds", self.name)
                inside = inside & np.greater_equal(index, 0) & np.less(index, size)
        if inside is True and threads.mask is True:
            self.note_reached(threads, True, False)
        else:
            active = np.asarray(inside & threads.mask)
            self.note_reached(threads, bool(active.any()), not active.all())
        return indices, inside

    def _addresses(self, threads: Threads, at: Sequence[Tile], inside: Tile, every_lane: bool) -> tuple[Tile, Tile]:
        offsets = self._flat(threads, at, [size.run(threads) for size in self.sizes])
        addresses = np.asarray(self.array(threads).address + offsets * numbers.storage(self.element).itemsize)
        mask = inside & threads.mask
        shape = threads.shape if every_lane else np.broadcast_shapes(addresses.shape, np.shape(mask))
        return numbers.spread(addresses, shape), mask

    def _elements(self, threads: Threads, at: Sequence[Tile], inside: Tile, every_lane: bool) -> tuple[Tile, Tile]:
        """As `_addresses`, but counted in 4-bit elements from the array's start."""
        addresses, mask = self._addresses(threads, at, inside, every_lane)
        return addresses - self.array(threads).address, mask

    def _flat(self, threads: Threads, indices: Sequence[Tile], sizes: Sequence[int]) -> Tile:
        if self._layout:
            if self._layout.size(threads) != math.prod(sizes):
                raise Fault(f"the layout of `{self.name}` does not fit its shape")
            return self._layout.offsets(threads, indices)
        strides = [stride.run(threads) for stride in self.strides] or _packed(sizes)
        return sum((index * stride for index, stride in zip(indices, strides, strict=True)), self.start.run(threads))


def _in_every_thread(index: Value) -> Value:
    def run(threads: Threads) -> Tile:
        values = np.unique(
            np.broadcast_to(index.run(threads), threads.shape)[np.broadcast_to(threads.mask, threads.shape)]
        )
        if len(values) > 1:
            raise Fault("each thread picks another element of a fragment, whose layout is TileLang's choice")
        return int(values.sum())

    return Value(run)


def _as_stored(value: Tile, element: str) -> Tile:
    return numbers.wrap(np.asarray(value, np.int64), numbers.width(element))


def _packed(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _within(index: Tile, size: int) -> bool:
    return 0 <= index < size if isinstance(index, int) else bool(index.min() >= 0 and index.max() < size)


def _same(indices: Sequence[Node], variables: Sequence[Node]) -> bool:
    return list(map(hash, indices)) == list(map(hash, variables))


def _is_literal(index: Node) -> bool:
    return kind_of(index) != "Var" and not any(kind_of(node) in ("Var", "BufferLoad") for node in nodes_in(index))


def _wrapped(scope: Scope, index: Node, size: Node) -> Node:
    """An index counts from the end only if the compiler can prove it negative, or it is a lane of a vector."""
    if index.dtype.lanes != 1:
        return tvm.tirx.Select(index < 0, index + size, index) if kind_of(index) == "Ramp" else index
    is_plain = kind_of(index) == "IntImm" and index.value >= 0
    return index + size if not is_plain and scope.analyzer.can_prove(index < 0) else index
