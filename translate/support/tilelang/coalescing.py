"""Narrows the vectors of a load whose tile is stored in a wider dtype.

A thread that loads 8 halves side by side would store 32 bytes in two halves, each of which fills no sector.
"""

import math
from typing import Any

from tilelang import tvm

from translate.support.tilelang.building import nodes_in
from translate.support.tilelang.fetching import buffers_of, copy_in


def is_multiple(value: Any, factor: int) -> bool:
    pattern = tvm.arith.Analyzer().modular_set(value)
    return math.gcd(pattern.coeff, pattern.base) % factor == 0


def copies_vectors(corner: Any, width: int) -> bool:
    """Whether the box that starts at this element has rows that are whole vectors."""
    *strides, last = corner.buffer.strides
    offset, *_, column = corner.indices
    is_contiguous = isinstance(last, tvm.tirx.IntImm) and int(last) == 1
    return is_contiguous and all(is_multiple(each, width) for each in (offset, column, *strides[1:]))


def reads_vectors(loop: Any, width: int) -> bool:
    """Whether each run of so many lanes reads one vector, under one mask."""
    lane = nodes_in(loop, "For")[-1].loop_var
    analyzer = tvm.arith.Analyzer()

    def at(value: Any, place: int) -> Any:
        return analyzer.simplify(tvm.tirx.stmt_functor.substitute(value, {lane: lane * width + place}))

    addresses = [load.indices[0] for load in nodes_in(loop, "BufferLoad") if load.buffer.scope() == "global"]
    masks = [call.args[0] for call in nodes_in(loop, "Call") if call.op.name == "tirx.if_then_else"]
    starts_vectors = all(is_multiple(at(each, 0), width) for each in addresses)
    is_contiguous = all(analyzer.can_prove_equal(at(each, 0) + width - 1, at(each, width - 1)) for each in addresses)
    has_one_mask = all(tvm.ir.structural_equal(at(each, 0), at(each, width - 1)) for each in masks)
    return starts_vectors and is_contiguous and has_one_mask


def moved_by(step: Any) -> tuple[set[Any], set[Any]]:
    """The buffers that a copy or a parallel loop reads, and those that it writes."""
    if (copy := copy_in(step)) is not None:
        return {copy.args[0].args[0].buffer}, {copy.args[1].args[0].buffer}
    is_parallel = isinstance(step, tvm.tirx.For) and step.kind == tvm.tirx.ForKind.PARALLEL
    return (buffers_of(step, "BufferLoad"), buffers_of(step, "BufferStore")) if is_parallel else (set(), set())


def transfers(step: Any, is_store: bool) -> set[tuple[int, int]]:
    """The elements of each fragment that a step loads or stores, with the bytes that one has in the array."""
    reads, writes = moved_by(step)
    tiles, arrays = (reads, writes) if is_store else (writes, reads)
    sizes = [math.prod(map(int, tile.shape)) for tile in tiles if tile.scope() == "local.fragment"]
    return {(size, array.dtype.bytes) for size in sizes for array in arrays if array.scope() == "global"}


def with_narrower_loads(kernel: Any, threads: int) -> Any:
    """TileLang warns of a width that a load cannot have, so only those that move vectors are given one."""
    steps = [*nodes_in(kernel.body, "Evaluate"), *nodes_in(kernel.body, "For")]
    widest = dict(sorted(each for step in steps for each in transfers(step, is_store=True)))

    def narrowed(step: Any) -> Any:
        if not any(moved_by(step)):
            return None  # its parts are visited instead
        sizes = [size for size, item in transfers(step, is_store=False) if item < widest.get(size, 0)]
        width = 16 // widest[max(sizes)] if sizes else 0
        if not width or max(sizes) % (2 * width * threads):
            return step
        hint = {"coalesced_width": tvm.tirx.IntImm("int32", width)}
        if (copy := copy_in(step)) is not None:
            hinted = tvm.tirx.Call(copy.dtype, copy.op, copy.args, annotations={**copy.annotations, **hint})
            return tvm.tirx.Evaluate(hinted) if copies_vectors(copy.args[0].args[0], width) else step
        hinted = tvm.tirx.For(step.loop_var, step.min, step.extent, step.kind, step.body, annotations=hint)
        return hinted if reads_vectors(step, width) else step

    body = tvm.tirx.stmt_functor.ir_transform(kernel.body, narrowed, lambda step: None, ["tirx.Evaluate", "tirx.For"])
    return kernel.with_body(body)
