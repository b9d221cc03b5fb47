"""Loads, stores and atomics, through pointers and through descriptors."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from translate.simulators import arithmetic as common
from translate.simulators import boxes, numbers
from translate.simulators.arithmetic import Builder
from translate.simulators.machine import Machine, Step, tagged
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Op

_Act = Callable[[Machine, Tile, Tile, str, Sequence[Tile]], Tile]
_BLOCK = r"tensordesc<(?:tensor<)?((?:\d+x)+)"


@dataclass(frozen=True)
class Descriptor:
    address: int
    shape: Sequence[int]
    strides: Sequence[int]
    pads_with_nan: bool = False
    rounds_to_tf32: bool = False


def junk(element: str) -> float:
    return np.nan if numbers.is_float(element) else numbers.JUNK


def _masked(op: Op, kind: str, mask_at: int, act: _Act, scatters: bool) -> Step:
    """An access through a tile of pointers, whose operand `mask_at` is its mask if it has one."""
    element = op.types[0].pointee
    goal = (kind, op.line)
    act = partial(_array_by_array, act) if scatters else act

    def step(machine: Machine, *args: Tile) -> Tile:
        mask: Tile = np.True_
        active = 1
        if len(args) > mask_at:
            active = int(np.count_nonzero(args[mask_at]))
            if active < args[mask_at].size:
                mask = np.asarray(args[mask_at] != 0)
        if active:
            machine.reach(goal)
        return act(machine, np.asarray(args[0]), mask, element, args)

    return tagged(step, goals={goal})


def _array_by_array(act: _Act, machine: Machine, addresses: Tile, mask: Tile, *rest: Any) -> Tile:
    """One access of memory reaches one array."""
    pending = np.broadcast_to(mask, addresses.shape)
    result = None
    while pending.any() and (region := machine.memory.region_at(int(addresses[pending].max()))):
        here = pending & (addresses >= region.address)
        if (here == pending).all() or not here.any():
            break
        found = act(machine, addresses, here, *rest)
        result = found if result is None else np.where(here, found, result)
        pending = pending & ~here
    found = act(machine, addresses, pending, *rest)
    return found if result is None else np.where(pending, found, result)


def _load(op: Op, scatters: bool) -> Step:
    def act(machine: Machine, addresses: Tile, mask: Tile, element: str, args: Sequence[Tile]) -> Tile:
        other = args[2] if len(args) > 2 else _open_padding(machine, mask, element)
        return machine.memory.load(addresses, mask, other, element, machine.who)

    return _masked(op, "load", 1, act, scatters)


def _open_padding(machine: Machine, mask: Tile, element: str) -> float:
    """With no `other`, masked lanes may hold anything. NVIDIA's give zero, and sources count on that."""
    machine.trace.met_open_padding |= mask is not np.True_
    return junk(element) if machine.poisons else 0


def _store(op: Op, scatters: bool) -> Step:
    def act(machine: Machine, addresses: Tile, mask: Tile, element: str, args: Sequence[Tile]) -> None:
        machine.memory.store(addresses, mask, args[1], element, machine.who)

    return _masked(op, "store", 2, act, scatters)


def _atomic(op: Op, scatters: bool) -> Step:
    name = "cas" if op.name.endswith("cas") else op.attribute(r"^ (\w+),")
    count = 2 if name == "cas" else 1

    def act(machine: Machine, addresses: Tile, mask: Tile, element: str, args: Sequence[Tile]) -> Tile:
        return common.atomic(machine, name, element, addresses, mask, args[1 : 1 + count], not op.says("relaxed"))

    return _masked(op, "atomic", 1 + count, act, scatters)


def _descriptor(op: Op) -> Step:
    pads_with_nan = "padding = 2" in op.text or "nan" in op.text.rpartition("]")[2]

    def step(machine: Machine, address: Tile, *sizes: Tile) -> Descriptor:
        rank = len(sizes) // 2
        return Descriptor(int(address), list(map(int, sizes[:rank])), list(map(int, sizes[rank:])), pads_with_nan)

    return step


def _box(source: Descriptor, starts: Sequence[Tile], block: Sequence[int], size: int, kind: str) -> tuple[Tile, Tile]:
    """The addresses of a box, and which of them lie inside. `size` is that of an element."""
    firsts = list(map(int, starts))
    in_bytes = [source.address, *(n * size for n in (*source.strides[:-1], block[-1], firsts[-1]))]
    if any(n % 16 for n in in_bytes) or source.strides[-1] != 1:
        raise Fault(f"a descriptor {kind} is not 16-byte aligned")
    spans = tuple(map(boxes.span_inside, firsts, block, source.shape))
    offsets, mask = boxes.layout(tuple(block), tuple(stride * size for stride in source.strides), spans)
    return offsets + (source.address + sum(map(operator.mul, firsts, source.strides)) * size), mask


def _rows(source: Descriptor, starts: Sequence[Tile], block: Sequence[int], size: int, kind: str) -> tuple[Tile, Tile]:
    """As `_box`, for any rows of a matrix."""
    rows = starts[0][:, None]
    addresses, mask = _box(source, (0, starts[1]), block, size, kind)
    return addresses + rows * (source.strides[0] * size), mask & (rows >= 0) & (rows < source.shape[0])


def _descriptor_access(op: Op) -> Step:
    result = op.types[-1]
    element = result.element
    kind = op.name.rpartition("_")[2]
    goal = (f"descriptor {kind}", op.line)  # one line may load both ways
    block = op.numbers(_BLOCK)
    size = numbers.storage(element).itemsize
    locate = _rows if kind in ("gather", "scatter") else _box
    update = op.attribute(r"^ (\w+),", "")
    if update in ("min", "max") and op.types[0].element.startswith("u"):
        update = f"u{update}"

    def step(machine: Machine, source: Descriptor, *rest: Tile) -> Tile:
        addresses, mask = locate(source, rest[: len(block)], block, size, kind)
        machine.reach(goal)
        if kind in ("load", "gather"):
            padding = np.nan if source.pads_with_nan else 0
            values = machine.memory.load(addresses, mask, padding, element, machine.who).reshape(result.shape)
            return machine.round(values, "tf32") if source.rounds_to_tf32 else values
        values = np.reshape(rest[-1], addresses.shape)
        if kind == "reduce":
            common.atomic(machine, update, element, addresses, mask, [values], ordered=False)
        else:
            machine.memory.store(addresses, mask, values, element, machine.who)
        return None

    return tagged(step, goals={goal})


def _barrier(op: Op) -> Step:
    def step(machine: Machine) -> None:
        machine.who.phase += 1

    return step


def ops_for(functions: Sequence[Op]) -> dict[str, Builder]:
    """A tile of pointers that lie in two arrays is out of bounds, unless the kernel has a way to make one."""
    scatters = any(map(_mixes_pointers, (op for function in functions for op in function.walk())))
    accesses = {"tt.load": _load, "tt.store": _store, "tt.atomic_rmw": _atomic, "tt.atomic_cas": _atomic}
    return _OPS | {name: partial(build, scatters=scatters) for name, build in accesses.items()}


def _mixes_pointers(op: Op) -> bool:
    is_choice = op.name == "arith.select" and op.types[0].element == "i1" and bool(op.types[0].shape)
    return (is_choice or op.name in ("tt.int_to_ptr", "tt.join", "tt.cat")) and "ptr" in op.types[-1].element


_OPS: dict[str, Builder] = {
    "tt.addptr": common.advance_pointer,
    "tt.make_tensor_descriptor": _descriptor,
    **{f"tt.descriptor_{kind}": _descriptor_access for kind in ("load", "store", "gather", "scatter", "reduce")},
    **dict.fromkeys(("gpu.barrier", "ttg.barrier"), _barrier),
}
