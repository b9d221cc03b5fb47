"""Tile IR's memory ops: views of tensors, and tiles of pointers."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from translate.simulators import arithmetic, boxes, numbers
from translate.simulators.machine import Machine, Step, pure, tagged
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Op

_PADDING = {"zero": 0.0, "neg_zero": -0.0, "nan": np.nan, "pos_inf": np.inf, "neg_inf": -np.inf}


class _Speculated(Exception):
    """A load that ran ahead of its guard lies outside its array. That is harmless if its value goes unused."""


@dataclass(frozen=True)
class _Tensor:
    address: int
    shape: list[int]
    strides: list[int]
    element: str


@dataclass(frozen=True)
class _Tiling:
    tensor: _Tensor
    tile: list[int]
    steps: list[int]
    axes: list[int]  # the tensor's axis for each of the tile's
    padding: float | None
    sparse: int  # the axis that takes a tile of indices, or -1


def make_tensor_view(op: Op) -> Step:
    shape, strides = (
        re.findall(r"[^\s,]+", op.attribute(rf"{word} = \[([^\]]*)\]", "")) for word in ("shape", "strides")
    )
    element = op.attribute(r"tensor_view<(?:[?\d]+x)*(\w+)")

    def step(machine: Machine, address: Tile, *others: Tile) -> _Tensor:
        sizes = [
            [int(machine.values[item] if item.startswith("%") else item) for item in items]
            for items in (shape, strides)
        ]
        if min(sizes[0], default=0) < 0 and not (machine.memory.lenient or op.is_hoisted):
            raise Fault("a slice ends before it starts")
        return _Tensor(int(address), sizes[0], sizes[1], element)

    return pure(step)


def make_tiling(op: Op) -> Step:
    tile = op.numbers(r"tile=\(([^)]*)\)")
    sparse = int(op.attribute(r"sparse_dim=(\d+)", "-1"))
    steps = op.numbers(r"traversal_strides=\[([^\]]*)\]") or (tile if sparse < 0 else [1] * len(tile))
    axes = op.numbers(r"dim_map=\[([^\]]*)\]") or list(range(len(tile)))
    padding = _PADDING.get(op.attribute(r"padding_value = (\w+)", ""))
    return pure(lambda machine, tensor: _Tiling(tensor, tile, steps, axes, padding, sparse))


def index_space(op: Op) -> Step:
    def step(machine: Machine, view: _Tiling) -> list[Tile]:
        return [np.int64(-(-view.tensor.shape[axis] // n)) for axis, n in zip(view.axes, view.steps, strict=True)]

    return pure(step)


def _box(machine: Machine, op: Op, view: _Tiling, indices: tuple[Tile, ...]) -> tuple[Tile, Tile]:
    """The addresses of a tile's elements, and which of them lie inside the tensor."""
    tensor = view.tensor
    itemsize = numbers.storage(tensor.element).itemsize
    address, steps, spans = tensor.address, [], []
    for position, (axis, index, length) in enumerate(zip(view.axes, indices, view.tile, strict=True)):
        size, step = tensor.shape[axis], tensor.strides[axis] * itemsize
        if position == view.sparse:
            _report(machine, tensor, axis, int(index.min()), int(index.max()), 0)
            steps.append(0)
            spans.append((0, length))
        else:
            start = int(index) * view.steps[position]
            _check_start(machine, op, tensor, axis, start, length)
            address += start * step
            steps.append(step)
            spans.append((0, length) if 0 <= start <= size - length else boxes.span_inside(start, length, size))
        if size % length:
            machine.reach(("ragged", op.line))
    offsets, mask = boxes.layout(tuple(view.tile), tuple(steps), tuple(spans))
    if view.sparse >= 0:
        axis = view.axes[view.sparse]
        lanes = indices[view.sparse].reshape([-1 if each == view.sparse else 1 for each in range(len(steps))])
        offsets = offsets + lanes * tensor.strides[axis] * itemsize
        inside = (lanes >= 0) & (lanes < tensor.shape[axis])
        mask = mask if inside.all() else numbers.spread(mask & inside, offsets.shape)
    if mask is not np.True_:
        machine.reach(("mask edge", op.line))
    return np.asarray(_as_int64(address) + offsets), mask


def _as_int64(address: int) -> int:
    """A wild address wraps, as it would on a GPU."""
    return (address + 2**63) % 2**64 - 2**63


def _check_start(machine: Machine, op: Op, tensor: _Tensor, axis: int, start: int, length: int) -> None:
    """A tile has to start inside its tensor, and to end there too if it goes unchecked."""
    unchecked = "true" in op.text and "true" in op.attribute(r"inbounds = \[([^\]]*)\]", "")
    size, needed = tensor.shape[axis], start + (length if unchecked else 1)
    _report(machine, tensor, axis, start, start + length - 1, needed)
    if start >= 0 and needed <= size:
        return
    if op.is_hoisted and not unchecked:
        raise _Speculated
    if not machine.memory.lenient:
        region = machine.memory.region_at(tensor.address)
        name = region.name if region else ""
        raise Fault(f"the tile at {start} on axis {axis} lies outside `{name}`, of size {size}", "bounds", name)


def _report(machine: Machine, tensor: _Tensor, axis: int, first: int, last: int, needed: int) -> None:
    """Tells the machine's observer, if it has one, which indices an access reaches along an axis."""
    if machine.observer is None:
        return
    region = machine.memory.region_at(tensor.address)
    if not region:
        return
    array = region.arrays[region.name]
    if array.ndim != len(tensor.shape):
        return
    if tensor.shape[axis] == array.shape[axis]:
        machine.observer.saw(region.name, axis, first, last, needed)
    else:  # a slice, which has to fit the array
        stop = (tensor.address - region.address) // array.itemsize // max(tensor.strides[axis], 1) + tensor.shape[axis]
        machine.observer.saw(region.name, axis, stop - 1, stop - 1, stop)


def _goals(op: Op, kind: str, has_edge: bool) -> set[tuple[str, int]]:
    if not op.line:
        return set()
    return {(kind, op.line), ("mask edge", op.line)} if has_edge else {(kind, op.line)}


def _view_goals(op: Op, kind: str) -> set[tuple[str, int]]:
    is_table = "strides=[?" not in op.text and "?]" not in op.text and "xi64" in op.text  # a list's own bookkeeping
    if is_table:
        return set()
    is_tile = max(op.numbers(r"tile=\(([^)]*)\)"), default=1) > 1
    return _goals(op, kind, has_edge=is_tile and "true" not in op.text)


def _open_padding(machine: Machine, element: str, shape: tuple[int, ...]) -> Tile | int:
    """Sources count on zero. A translation may not. NaN alone would not do, since a maximum drops it."""
    if not machine.poisons:
        return 0
    return np.resize([np.nan, np.inf, -np.inf], shape) if numbers.is_float(element) else numbers.JUNK


def load_view(op: Op) -> Step:
    def step(machine: Machine, view: _Tiling, *indices: Tile) -> list[Tile]:
        try:
            addresses, mask = _box(machine, op, view, indices)
        except _Speculated:
            zeros = np.zeros(view.tile, np.float64 if numbers.is_float(view.tensor.element) else np.int64)
            return [machine.open_where(True, zeros)]
        machine.reach(("load", op.line))
        machine.trace.synchronised |= " acquire " in op.text
        padding: Tile = 0 if view.padding is None else view.padding
        if view.tensor.element == numbers.SCALE:  # it has no zero, and a byte of 0 is its least number
            padding = numbers.rounded(padding, numbers.SCALE)
        if view.padding is None and mask is not np.True_:
            machine.trace.met_open_padding = True
            padding = _open_padding(machine, view.tensor.element, mask.shape)
        return [machine.memory.load(addresses, mask, padding, view.tensor.element, machine.who)]

    def only_reporting(machine: Machine, view: _Tiling, *indices: Tile) -> list[Tile]:
        if view.sparse >= 0 or op.is_hoisted:
            return step(machine, view, *indices)
        for axis, index, distance, length in zip(view.axes, indices, view.steps, view.tile, strict=True):
            _check_start(machine, op, view.tensor, axis, int(index) * distance, length)
        return []

    return tagged(step, goals=_view_goals(op, "load"), if_unread=only_reporting)


def store_view(op: Op) -> Step:
    def step(machine: Machine, value: Tile, view: _Tiling, *indices: Tile) -> list[Tile]:
        machine.reach(("store", op.line))
        machine.trace.synchronised |= " release " in op.text
        machine.memory.store(*_box(machine, op, view, indices), value, view.tensor.element, machine.who)
        return []

    return tagged(step, goals=_view_goals(op, "store"))


def atomic_view(op: Op) -> Step:
    name = op.attribute(r"\], (\w+),")

    def step(machine: Machine, view: _Tiling, *rest: Tile) -> list[Tile]:
        machine.reach(("atomic", op.line))
        arithmetic.atomic(machine, name, view.tensor.element, *_box(machine, op, view, rest[:-1]), rest[-1:], False)
        return []

    return tagged(step, goals=_view_goals(op, "atomic"))


class PointerOps:
    """Tile IR keeps a gather's indices only as `index * stride`, so they are traced back from the pointer."""

    def __init__(self, entry: Op, strides: dict[str, tuple[str, int]]) -> None:
        """`strides` gives the array and axis of each argument that is a stride."""
        self._strides = strides
        self._makers: dict[str, Op] = {}
        self._traced: dict[Op, list[tuple[str, int, str]]] = {}
        for op in entry.walk():  # in order, since sibling regions reuse names
            self._makers |= dict.fromkeys(op.results, op)
            if op.name.endswith("_tko") and op.types and op.types[0].element.startswith("ptr"):
                self._traced[op] = self._indices(op.operands[0])

    def _plain(self, name: str) -> str:
        """The value from before any steps that leave its numbers as they are."""
        while (op := self._makers.get(name)) and op.name in ("assume", "exti", "reshape", "broadcast", "bitcast"):
            name = op.operands[0]
        return name

    def _indices(self, name: str) -> list[tuple[str, int, str]]:
        """The array, the axis and the index of each `index * stride` that a pointer adds up."""
        op = self._makers.get(self._plain(name))
        if op and op.name in ("offset", "addi"):
            terms = op.operands[1:] if op.name == "offset" else op.operands
            return [index for term in terms for index in self._indices(term)]
        if op and op.name == "muli" and (stride := self._plain(op.operands[1])) in self._strides:
            return [(*self._strides[stride], op.operands[0])]
        return []

    def _access(self, op: Op, kind: str, mask_at: int, act: Any) -> Step:
        indices, element = self._traced[op], op.types[0].pointee
        has_mask = any(kind.element == "i1" for kind in op.types)
        if element == "i1":  # an unchecked gather still has a padding, which prints like a mask
            has_mask = len(op.operands) > 2
        is_tile = max(op.types[0].shape, default=1) > 1

        def step(machine: Machine, *args: Tile) -> list[Tile]:
            addresses = np.asarray(args[0])
            mask = np.asarray(args[mask_at] != 0) if has_mask else np.True_
            if mask.any():
                machine.reach((kind, op.line))
            if not mask.all():
                machine.reach(("mask edge", op.line))
            for array, axis, name in indices:
                index = numbers.spread(machine.values[name], addresses.shape)
                if machine.memory.arrays[array].shape[axis] % 2 and is_tile:
                    machine.reach(("ragged", op.line))
                if machine.observer is not None:
                    needed = int(np.max(index, initial=-1, where=mask)) + 1
                    is_checked = needed <= machine.memory.arrays[array].shape[axis] and has_mask
                    machine.observer.saw(array, axis, int(index.min()), int(index.max()), 0 if is_checked else needed)
            if not indices:
                machine.reach(("ragged", op.line))
            return [act(machine, addresses, mask, element, args)]

        return tagged(step, goals=_goals(op, kind, has_mask and is_tile))

    def load(self, op: Op) -> Step:
        count = len(op.operands)  # the pointers, and then a mask or a padding or both
        has_padding = count > 2 or (count > 1 and op.types[1].element != "i1")

        def act(machine: Machine, addresses: Tile, mask: Tile, element: str, args: tuple[Tile, ...]) -> Tile:
            padding = args[-1] if has_padding else _open_padding(machine, element, addresses.shape)
            return machine.memory.load(addresses, mask, padding, element, machine.who)

        only_reporting = self._access(op, "load", 1, lambda *args: None)
        return tagged(self._access(op, "load", 1, act), if_unread=only_reporting)

    def store(self, op: Op) -> Step:
        def act(machine: Machine, addresses: Tile, mask: Tile, element: str, args: tuple[Tile, ...]) -> None:
            machine.memory.store(addresses, mask, args[1], element, machine.who)

        return self._access(op, "store", 2, act)

    def atomic(self, op: Op) -> Step:
        name = "cas" if "cas" in op.name else op.attribute(r", (\w+), %")
        count = 2 if name == "cas" else 1

        def act(machine: Machine, addresses: Tile, mask: Tile, element: str, args: tuple[Tile, ...]) -> Tile:
            return arithmetic.atomic(
                machine, name, element, addresses, mask, args[1 : 1 + count], "relaxed" not in op.text
            )

        return self._access(op, "atomic", 1 + count, act)
