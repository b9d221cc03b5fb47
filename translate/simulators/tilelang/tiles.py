"""TileLang's tile ops: copies, products, reductions and scans."""

from collections.abc import Callable

import numpy as np

from translate.simulators import arithmetic, numbers
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Unreadable
from translate.simulators.tilelang import block_scaling, mbarriers, scalars
from translate.simulators.tilelang.boxes import Box, lanes
from translate.simulators.tilelang.expressions import cast, expression
from translate.simulators.tilelang.scope import Node, Scope, Step, Value, call_name, kind_of
from translate.simulators.tilelang.state import Threads

_OTHER_COPIES = {"is_gather4", "is_scatter4", "dst_block", "cluster_mask"}


def _notes(node: Node) -> dict[str, Node]:
    return {str(name): value for name, value in (node.annotations or {}).items()}


def _scalar(scope: Scope, node: Node, element: str) -> Value:
    return cast(expression(scope, node), scalars.element_of(node.dtype), element)


def _level(box: Box) -> int:
    """How near to the threads a box lies: 0 in global memory, 1 in shared memory, and 2 in registers."""
    if box.access.memory in ("local", "local.fragment"):
        return 2
    return 1 if box.access.memory.startswith("shared") else 0


def _copy(scope: Scope, node: Node) -> Step:
    if _OTHER_COPIES & _notes(node).keys():
        raise Unreadable("a copy that gathers or leaves its block is not simulated")
    source, target = Box(scope, node.args[0], "load"), Box(scope, node.args[1], "store")
    leader = source if _level(source) >= _level(target) else target  # its extents are the copy's
    if not scope.is_guarded:  # a copy has checks of its own, along the axes that it spans
        source.access.checked_axes, target.access.checked_axes = source.axes, target.axes
    # Such a copy may become a TMA load, which pads with zeros whatever the safe value.
    may_ignore_safe = source.access.key in scope.safe_values and _level(target) == 1 and scope.is_pipelined

    def step(threads: Threads) -> None:
        shape = leader.shape(threads)
        if len(source.axes) != len(target.axes):
            raise Fault("the two sides of a copy differ in rank")
        if all(shape):
            value = source.read(threads, shape, pads=True)
            if may_ignore_safe and (safe := source.access.safe.run(threads)):
                value = threads.open_where(value == safe, value)
            target.write(threads, shape, scalars.converted(threads, value, source.element, target.element), skips=True)

    return step


def _fill(scope: Scope, node: Node) -> Step:
    target = Box(scope, node.args[0], "store")
    value = _scalar(scope, node.args[1], target.element)

    def step(threads: Threads) -> None:
        if all(shape := target.shape(threads)):
            target.write(threads, shape, value.run(threads))

    return step


def _whole(threads: Threads, box: Box) -> Tile:
    return np.reshape(box.read(threads, box.shape(threads)), box.full_shape(threads))


def _put(threads: Threads, box: Box, value: Tile) -> None:
    box.write(threads, box.shape(threads), np.reshape(value, box.shape(threads)))


def _transpose(scope: Scope, node: Node) -> Step:
    source, target = Box(scope, node.args[0], "load"), Box(scope, node.args[1], "store")

    def step(threads: Threads) -> None:
        value = np.swapaxes(_whole(threads, source), -1, -2)
        if value.shape[-2:] != target.full_shape(threads)[-2:] or value.size != np.prod(target.shape(threads)):
            raise Fault("the two sides of a transpose differ in shape")
        _put(threads, target, scalars.converted(threads, value, source.element, target.element))

    return step


def _gemm(scope: Scope, node: Node) -> Step:
    a, b, c = (Box(scope, arg, "load") for arg in list(node.args)[:3])
    if _notes(node).get("use_2cta"):
        raise Unreadable("a product that spans blocks is not simulated")
    commit = mbarriers.commit(scope, node.args[10], expression) if kind_of(node.args[10]) != "IntImm" else None
    flipped = [scope.constant(node.args[at]) for at in (3, 4)]
    clears = expression(scope, node.args[9])
    scales = [Box(scope, arg, "load") for arg in list(node.args)[13:15]] if "blockscaled" in call_name(node) else []
    if scales:
        if a.element != numbers.FP4 or c.access.memory != "local.fragment":
            raise Unreadable("a block-scaled product is simulated only for 4-bit floats, into a fragment")
        start = expression(scope, node.args[15])
        is_swizzled = "kmajor" in str(_notes(node).get("sf_layout"))

    def operand(threads: Threads, box: Box, is_flipped: int | None) -> Tile:
        value = _whole(threads, box)
        value = value.reshape(value.shape[-2:])
        if box.element.endswith("f32") and not threads.precise:
            value = numbers.rounded(value, "tf32", towards_zero=True)
            threads.trace.cut_operands = True
        return value.T if is_flipped else value

    def step(threads: Threads) -> None:
        left, right = operand(threads, a, flipped[0]), operand(threads, b, flipped[1])
        if scales:
            first = int(start.run(threads))
            left = block_scaling.scaled(left, _whole(threads, scales[0]), first, is_swizzled)
            right = block_scaling.scaled(right.T, _whole(threads, scales[1]), first, is_swizzled).T
        total = 0 if clears.run(threads) else _whole(threads, c).reshape(len(left), -1)
        _put(threads, c, arithmetic.matmul(threads, left, right, total, c.element))
        if commit:
            commit(threads)

    return step


def _reduce(scope: Scope, node: Node) -> Step:
    source, target = Box(scope, node.args[0], "load"), Box(scope, node.args[1], "store")
    kind, axis, clears = str(node.args[2].value), int(node.args[3]), scope.constant(node.args[4])
    element = target.element
    keeps_nan = bool(_notes(node).get("nan_propagate")) and element in ("f16", "bf16")
    combine, neutral = scalars.combiner(kind, element, keeps_nan), scalars.identity(kind, element)

    def step(threads: Threads) -> None:
        value = np.moveaxis(scalars.converted(threads, _whole(threads, source), source.element, element), axis, 0)
        value = np.abs(value) if kind.startswith("abs") and element[0] != "u" else value
        if kind.endswith("sum"):
            value = _sum(threads, value, element)
        while (size := len(value)) > 1:
            # Halves of an odd size share their middle element, which only a parity would notice.
            value = _parity(value) if "xor" in kind else combine(value[: size - size // 2], value[size // 2 :])
        result = combine(value[0], neutral)
        if not clears:
            result = combine(result, _whole(threads, target).reshape(np.shape(result)))
        _put(threads, target, scalars.fit(threads, result, element))

    return step


def _parity(value: Tile) -> Tile:
    return np.bitwise_xor.reduce(value, 0, keepdims=True)


def _sum(threads: Threads, value: Tile, element: str) -> Tile:
    """Adds neighbours, then their sums, in the result's type."""
    if threads.precise or element == "f64" or not numbers.is_float(element):
        return value.sum(0, keepdims=True)
    threads.trace.summed_halves |= element in ("f16", "bf16")
    value = value.astype(numbers.storage(element))
    while (size := len(value)) > 1:
        sums = value[0 : size - 1 : 2] + value[1::2]
        value = np.concatenate([sums, value[-1:]]) if size % 2 else sums
    return value.astype(np.float64)


def _scan(scope: Scope, node: Node) -> Step:
    source, target = Box(scope, node.args[0], "load"), Box(scope, node.args[1], "store")
    axis = int(node.args[2])
    direction = -1 if scope.constant(node.args[3]) else 1
    kind = call_name(node).removeprefix("cum")
    combine, neutral = scalars.combiner(kind, source.element), scalars.identity(kind, source.element)

    def step(threads: Threads) -> None:
        value = combine(np.moveaxis(_whole(threads, source), axis, 0)[::direction], neutral)
        gap = 1
        while gap < len(value):
            results = scalars.fit(threads, combine(value[:-gap], value[gap:]), source.element)
            value = np.concatenate([value[:gap], results])
            gap *= 2
        value = np.moveaxis(value[::direction], 0, axis)
        _put(threads, target, scalars.converted(threads, value, source.element, target.element))

    return step


def _atomic(scope: Scope, node: Node) -> Step:
    name = call_name(node).removeprefix("atomic")
    target = Box(scope, node.args[1], "atomic")
    is_tile = kind_of(node.args[0]) == "Call" and call_name(node.args[0]) == "region"
    source = Box(scope, node.args[0], "load") if is_tile else _scalar(scope, node.args[0], target.element)
    is_ordered = bool(_notes(node).get("memory_order"))

    def step(threads: Threads) -> None:
        if not all(shape := target.shape(threads)):
            return
        if isinstance(source, Value):
            value = source.run(threads)
        elif source.shape(threads) != shape:
            raise Fault("the two sides of an atomic differ in shape")
        else:
            value = scalars.converted(threads, source.read(threads, shape), source.element, target.element)
        with lanes(threads, shape):
            target.access.update(threads, name, [value], is_ordered, target.indices(threads, shape))

    return step


def _im2col(scope: Scope, node: Node) -> Step:
    """Unfolds a convolution's windows: row `m` of the tile is an output pixel, and column `k` a tap and a channel."""
    image = Box(scope, node.args[0], "load").access
    target = Box(scope, node.args[1], "store")
    settings = [expression(scope, arg) for arg in list(node.args)[2:8]]

    def step(threads: Threads) -> None:
        row_step, column_step, kernel, stride, dilation, padding = (int(each.run(threads)) for each in settings)
        _, height, width, channels = (int(size.run(threads)) for size in image.sizes)
        rows, columns = target.full_shape(threads)[-2:]
        high, wide = ((size + 2 * padding - (kernel - 1) * dilation - 1) // stride + 1 for size in (height, width))
        if min(high, wide) < 1:
            raise Fault("a convolution's window is larger than its image")
        m, k = np.ix_(row_step * rows + np.arange(rows), column_step * columns + np.arange(columns))
        y = m % (high * wide) // wide * stride + k // (kernel * channels) * dilation - padding
        x = m % wide * stride + k // channels % kernel * dilation - padding
        with lanes(threads, (rows, columns)):
            value = image.load(threads, [m // (high * wide), y, x, k % channels])
        _put(threads, target, np.where((y >= 0) & (y < height) & (x >= 0) & (x < width), value, 0))

    return step


def _reducer_init(scope: Scope, node: Node) -> Step:
    if len(node.args) > 1:
        return _fill(scope, node)
    target = Box(scope, node.args[0], "store")
    neutral = scalars.identity(scope.reducers[target.access.key], target.element)
    return lambda threads: target.write(threads, target.shape(threads), neutral)


def in_each_thread(scope: Scope, node: Node) -> Step | None:
    """A copy or a fill that reaches a thread's own array is that thread's loop. None for any other op."""
    name = call_name(node)
    regions = {"copy": list(node.args)[:2], "fill": [node.args[0]]}.get(name, [])
    corners = (each.args[0] if kind_of(each) == "Call" else each for each in regions)
    if not any(corner.buffer.scope() in ("local", "local.var") for corner in corners):
        return None
    target = Box(scope, regions[-1], "store")
    source = Box(scope, regions[0], "load") if name == "copy" else None
    filler = None if source else _scalar(scope, node.args[1], target.element)
    leader = source if source and _level(source) >= _level(target) else target

    def element(threads: Threads, box: Box, steps: tuple[int, ...]) -> list[Tile]:
        moves = dict(zip(box.axes, steps, strict=True))
        return [start + moves.get(axis, 0) for axis, start in enumerate(box.access.at(threads))]

    def step(threads: Threads) -> None:
        if source and len(source.axes) != len(target.axes):
            raise Fault("the two sides of a copy differ in rank")
        for steps in np.ndindex(leader.shape(threads)):
            if source:
                value = source.access.load(threads, element(threads, source, steps))
                value = scalars.converted(threads, value, source.element, target.element, threads.mask)
            target.access.store(threads, filler.run(threads) if filler else value, element(threads, target, steps))

    return step


TILE_OPS: dict[str, Callable[[Scope, Node], Step]] = {
    **dict.fromkeys(("copy", "async_copy", "tma_copy", "finalize_reducer_v2"), _copy),
    "fill": _fill,
    "transpose": _transpose,
    **dict.fromkeys(("gemm", "wgmma_gemm", "tcgen05_gemm", "gemm_blockscaled"), _gemm),
    "reduce": _reduce,
    **dict.fromkeys(("cumsum", "cummax"), _scan),
    **dict.fromkeys(("atomicadd", "atomicmax", "atomicmin"), _atomic),
    **dict.fromkeys(("im2col", "c2d_im2col"), _im2col),
    "reducer_init": _reducer_init,
}
