"""Ascend's DMA and its cube. Unlike a copy on a GPU, a transfer is cut at an array's end, and pads only in L1."""

import numpy as np

from translate.simulators import arithmetic, numbers
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Unreadable
from translate.simulators.tilelang import scalars
from translate.simulators.tilelang.boxes import Box, Shape
from translate.simulators.tilelang.expressions import expression
from translate.simulators.tilelang.scope import Node, Scope, Step, Value
from translate.simulators.tilelang.state import Threads
from translate.simulators.tilelang.tiles import TILE_OPS

UNIFIED = "shared.dyn"
_L1, _L0C = "shared.l1", "shared.l0c"
_PATHS = {
    ("global", UNIFIED),
    (UNIFIED, "global"),
    ("global", _L1),
    (UNIFIED, _L1),
    (_L1, "shared.l0a"),
    (_L1, "shared.l0b"),
    (_L0C, UNIFIED),
    (_L0C, "global"),
}
_OF_VECTOR_UNIT = ("global", UNIFIED, "local", "local.fragment", "local.var", "local.reducer")
_BLOCK_BYTES = 32
_BEYOND_TILES = {"data_select", "pad_value", "l0_pitch", "sub_blockid"}


def copy(scope: Scope, call: Node, core: Value) -> Step:
    """`core` is the vector core that runs it."""
    source, target = Box(scope, call.args[0], "load"), Box(scope, call.args[1], "store")
    path = source.access.memory, target.access.memory
    notes = {str(name): value for name, value in (call.annotations or {}).items()}
    if path not in _PATHS:
        if not set(path) <= set(_OF_VECTOR_UNIT):
            raise Unreadable(f"Ascend has no way to copy from `{path[0]}` to `{path[1]}`")
        return TILE_OPS["copy"](scope, call)
    if unknown := _BEYOND_TILES & notes.keys():
        raise Unreadable(f"a copy with `{min(unknown)}` is not simulated")
    halved = {1: -2, 2: -1}.get(int(notes.get("dual_dst_ctl", 0)))
    transposes = bool(int(notes.get("transpose", 0)))

    def run(threads: Threads) -> None:
        if path == (_L0C, UNIFIED) and halved is None and core.run(threads):
            return  # only the first vector core gets it
        for box in (source, target):
            _require_start(threads, box)
        shape = source.shape(threads)
        if not all(shape):
            return
        value = scalars.converted(threads, source.read(threads, shape), source.element, target.element)
        inside = _inside(threads, source) if source.access.is_global else np.ones(shape, bool)
        if transposes:
            value, inside = np.swapaxes(value, -1, -2), np.swapaxes(inside, -1, -2)
        if halved is not None and value.size > np.prod(target.shape(threads)):
            value, inside = (np.split(each, 2, halved)[core.run(threads)] for each in (value, inside))
        if not inside.all():
            value = _cut_short(threads, target, value, inside)
        _write(threads, target, value, halved if path[0] == UNIFIED else None, core)

    return run


def _require_start(threads: Threads, box: Box) -> None:
    if box.access.is_global and min(map(int, box.access.at(threads))) < 0 and not threads.memory.lenient:
        raise Fault(f"a transfer starts before `{box.access.name}`", "bounds", box.access.name)


def _inside(threads: Threads, box: Box) -> Tile:
    shape = box.shape(threads)
    inside = np.ones(shape, bool)
    for index, size in zip(box.indices(threads, shape), box.access.sizes, strict=True):
        inside &= np.less(index, size.run(threads))
    return inside


def _cut_short(threads: Threads, target: Box, value: Tile, inside: Tile) -> Tile:
    """What a buffer holds after a transfer of a box that hangs over its array's end."""
    if target.access.memory == _L1 and inside.any():
        return value
    if value.shape != target.shape(threads):
        raise Fault("the two sides of a copy differ in shape")
    if target.access.memory == _L1:
        return threads.open_where(~inside, value)
    # The rest keeps what it had, but DMA writes junk up to the end of a row's last block.
    block = _BLOCK_BYTES * 8 // numbers.width(target.element) if numbers.width(target.element) > 1 else _BLOCK_BYTES
    ends = -(-inside.sum(-1, keepdims=True) // block) * block if inside.ndim else 0
    is_junk = ~inside & (np.arange(value.shape[-1] if value.ndim else 1) < ends).reshape(value.shape)
    return threads.open_where(is_junk, np.where(inside, value, target.read(threads, value.shape)))


def _write(threads: Threads, target: Box, value: Tile, halved: int | None, core: Value) -> None:
    """With `halved`, the value is this vector core's half of the target along that axis."""
    shape: Shape = target.shape(threads)
    if halved is None and value.shape == shape:
        target.write(threads, shape, value, skips=True)
        return
    fits = value.ndim == len(shape) and all(np.less_equal(value.shape, shape))
    if not fits:
        raise Fault("the two sides of a copy differ in shape")
    indices = target.indices(threads, value.shape)
    if halved is not None:
        axis = target.axes[halved]
        indices[axis] = indices[axis] + core.run(threads) * value.shape[halved]
    threads.shape = value.shape
    target.access.store(threads, value, indices)
    threads.shape = ()


def product(scope: Scope, call: Node) -> Step:
    """The cube keeps every bit of float32."""
    a, b, c = (Box(scope, arg, "load") for arg in list(call.args)[:3])
    memories = tuple(box.access.memory for box in (a, b, c))
    if memories not in ((_L1, _L1, _L0C), ("shared.l0a", "shared.l0b", _L0C)):
        raise Unreadable("a product on Ascend takes its operands from L1 or L0, and sums in L0C")
    flipped = [scope.constant(call.args[at]) for at in (3, 4)]
    clears = expression(scope, call.args[9])

    def matrix(threads: Threads, box: Box, is_flipped: int | None) -> Tile:
        value = np.reshape(box.read(threads, box.shape(threads)), box.full_shape(threads)[-2:])
        return value.T if is_flipped else value

    def run(threads: Threads) -> None:
        left, right = matrix(threads, a, flipped[0]), matrix(threads, b, flipped[1])
        total = 0 if clears.run(threads) else matrix(threads, c, False)
        result = arithmetic.matmul(threads, left, right, total, c.element)
        c.write(threads, c.shape(threads), np.reshape(result, c.shape(threads)))

    return run
