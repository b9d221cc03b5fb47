"""TileLang's loops: over a grid's blocks, over lanes, and one step after another."""

import contextlib
import math
from collections.abc import Callable, Iterator

import numpy as np
from tilelang import tvm

from translate.simulators.machine import Progress, can_launch, sampled_blocks
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Unreadable
from translate.simulators.tilelang.expressions import expression
from translate.simulators.tilelang.roles import Roles
from translate.simulators.tilelang.scope import (
    Nest,
    Node,
    Scope,
    Step,
    call_name,
    fixed,
    kind_of,
    nodes_in,
    only_prints,
)
from translate.simulators.tilelang.state import Threads
from translate.simulators.tilelang.threads import bound_axis, counts_in, name_index, together

Reader = Callable[[Scope, Node], Step]
_PARALLEL, _BOUND = 1, 4  # kinds of loop


class _Return(Exception):
    pass


def counted(scope: Scope, node: Node, read: Reader) -> Step:
    if getattr(node, "step", None) is not None and scope.constant(node.step) != 1:
        raise Unreadable("a loop with a step of its own is not simulated")
    if (axis := bound_axis(node)) is not None and scope.block_shape:
        if (scope.constant(node.min), scope.constant(node.extent)) != (0, scope.block_shape[axis]):
            raise Unreadable("a loop over other threads than the kernel has is not simulated")
        name_index(scope, node.loop_var, axis)
        return read(scope, node.body)
    if int(node.kind) == _BOUND:
        return _launch(scope, node, read)
    if int(node.kind) == _PARALLEL and not scope.nest:
        stored = _stored(scope, node)
        if {each.scope() for each in stored.values()} != {"local"}:  # else every thread runs all of it
            return together(scope, lambda: _parallel(scope, node, stored, read))
    start, count = expression(scope, node.min), expression(scope, node.extent)
    _bound(scope, node)
    key = scope.define(node.loop_var, start.varies)

    def turns(threads: Threads) -> Iterator[Tile]:
        first, counts = start.run(threads), count.run(threads)
        most = np.where(threads.mask, counts, 0).max() if count.varies else counts
        for turn in range(int(most)):
            threads.values[key] = first + turn
            yield turn < counts if count.varies else True

    before = scope.is_pipelined
    scope.is_pipelined = before or "num_stages" in node.annotations
    step = _repeat(scope, node, turns, read)
    scope.is_pipelined = before
    return step


def conditional(scope: Scope, node: Node, read: Reader) -> Step:
    condition = expression(scope, node.condition)

    def turns(threads: Threads) -> Iterator[Tile]:
        progress = Progress(threads.memory)
        while True:
            holds = condition.run(threads)
            if not np.any(holds & threads.mask):
                return
            yield holds if np.ndim(holds) else True
            if not threads.shape:  # inside T.Parallel, the lanes have values of their own
                progress.require([each.data for each in threads.on_chip.values()])

    return _repeat(scope, node, turns, read)


def _repeat(scope: Scope, node: Node, turns: Callable[[Threads], Iterator[Tile]], read: Reader) -> Step:
    """`turns` gives the lanes that take each turn."""
    outer = scope.jumps, scope.loop_line
    scope.loop_line = scope.line
    goal = scope.goal("loop")
    body = read(scope, node.body)
    scope.jumps, scope.loop_line = outer

    def run(threads: Threads) -> None:
        before = threads.mask, threads.left, threads.broken
        threads.left = threads.broken = False
        for takes in turns(threads):
            threads.mask = running = threads.mask & takes
            threads.count_steps(1)
            threads.reach(goal)
            body(threads)
            threads.mask, threads.left = running, False
            if threads.broken is not False:
                threads.mask = running & np.logical_not(threads.broken)
                if not np.any(threads.mask):
                    break
        threads.mask, threads.left, threads.broken = before
        if threads.exited is not False and threads.shape == threads.exited.shape:
            _leave(threads, threads.exited)

    return run


def _leave(threads: Threads, lanes: Tile) -> None:
    threads.broken, threads.left = threads.broken | lanes, threads.left | lanes
    threads.mask = threads.mask & ~lanes


def jump(scope: Scope, name: str) -> Step:
    if scope.nest and (name == "thread_return" or (name != "continue_loop" and scope.loop_line < 0)):
        raise Unreadable("leaving a T.Parallel loop early is not simulated")
    scope.jumps += 1

    def run(threads: Threads) -> None:
        if name == "thread_return":
            if np.all(threads.mask | threads.exited):
                raise _Return
            threads.exited = threads.exited | threads.mask
        if name != "continue_loop":
            threads.broken = threads.broken | threads.mask
        threads.left = threads.left | threads.mask
        threads.mask = np.False_

    return run


def _bound(scope: Scope, loop: Node) -> None:
    scope.analyzer.bind(loop.loop_var, tvm.ir.Range.from_min_extent(loop.min, loop.extent))


def _nested(node: Node, kind: int) -> list[Node]:
    loops = [node]
    while kind_of(inner := loops[-1].body) == "For" and int(inner.kind) == kind and bound_axis(inner) is None:
        loops.append(inner)
    return loops


def _stored(scope: Scope, node: Node) -> dict[int, Node]:
    """The allocations that a statement stores to or takes the address of."""
    buffers = []
    for inner in nodes_in(node):
        if kind_of(inner) == "BufferStore":
            buffers.append(inner.buffer)
        elif kind_of(inner) == "Call" and call_name(inner) in ("access_ptr", "reducer_update"):
            buffers.append(inner.args[0].buffer)
    return {hash(each.data): scope.declared.get(hash(each.data), each) for each in buffers}


def _parallel(scope: Scope, node: Node, stored: dict[int, Node], read: Reader) -> Step:
    loops = _nested(node, _PARALLEL)
    if any(scope.constant(loop.min) != 0 for loop in loops):
        raise Unreadable("a T.Parallel loop that does not start at zero is not simulated")
    counts = [expression(scope, loop.extent) for loop in loops]
    known = [scope.constant(loop.extent) for loop in loops]
    shape = None if None in known else tuple(max(size or 0, 0) for size in known)
    private = {key for key, buffer in stored.items() if buffer.scope() in ("local", "local.var")}
    keys = [scope.define(loop.loop_var, varies=True) for loop in loops]
    if shape and all(shape):
        scope.variables |= {key: fixed(index, True) for key, index in zip(keys, _indices(shape), strict=True)}
    nest = Nest([loop.loop_var for loop in loops], shape, private)
    body = _read_nest(scope, loops, nest, read)
    risky = [key for key in nest.accesses if key not in private and _lanes_may_meet(nest, key)]
    watched = [key for key in risky if scope.declared[key].scope() != "global"]
    is_global_risky = len(risky) > len(watched)
    # Several threads may each hold a copy of a fragment's element, and each then runs the iteration that writes it.
    may_repeat = nest.has_atomics and any(buffer.scope() == "local.fragment" for buffer in stored.values())

    def run(threads: Threads) -> None:
        if may_repeat and threads.is_strict:
            raise Fault("a T.Parallel loop that writes a fragment may do its atomics several times")
        sizes = shape or tuple(max(int(count.run(threads)), 0) for count in counts)
        if not all(sizes):
            return
        if not shape:
            threads.values.update(zip(keys, _indices(sizes), strict=True))
        for key in private:
            threads.on_chip[key].private = {}
        for key in watched:
            threads.on_chip[key].watch()
        memory, left = threads.memory, threads.left
        if is_global_risky and memory.checks_races and not threads.is_strict:
            memory.checks_barriers = True  # which finds two lanes that meet in an array
            threads.who.phase += 1
        threads.shape = sizes
        body(threads)
        threads.shape, threads.mask, threads.left = (), True, left
        memory.checks_barriers = threads.is_strict
        for key in watched:
            threads.on_chip[key].readers = threads.on_chip[key].writers = None
        for key in private:  # each thread is left with the values of its own last iteration
            threads.on_chip[key].private = None
            threads.on_chip[key].forget()

    return run


def _read_nest(scope: Scope, loops: list[Node], nest: Nest, read: Reader) -> Step:
    """Reads the body of a T.Parallel loop, which fills in `nest`."""
    for loop in loops:
        _bound(scope, loop)
    outer = scope.jumps, scope.loop_line
    scope.nest = nest
    scope.loop_line = -1
    body = read(scope, loops[-1].body)
    scope.nest = None
    scope.jumps, scope.loop_line = outer
    return body


def _indices(shape: tuple[int, ...]) -> tuple[Tile, ...]:
    return np.ix_(*map(np.arange, shape))


def _lanes_may_meet(nest: Nest, key: int) -> bool:
    """False if each of the loop's variables indexes the same axis in every access, so that no two lanes share."""
    accesses = nest.accesses[key]
    if len(accesses) == 1 or not any(writes for _, _, writes in accesses):
        return False
    if any(not buffer.same_as(accesses[0][0]) for buffer, _, _ in accesses):
        return True
    axes = [set(map(hash, column)) for column in zip(*(indices for _, indices, _ in accesses), strict=True)]
    return not all({hash(variable)} in axes for variable in nest.variables)


def _launch(scope: Scope, node: Node, read: Reader) -> Step:
    loops = _nested(node, _BOUND)
    tags = [str(loop.thread_binding.thread_tag) for loop in loops]
    if scope.in_kernel or tags != ["blockIdx.x", "blockIdx.y", "blockIdx.z"][: len(tags)]:
        raise Unreadable("a launch inside a kernel, or over other axes than a grid's, is not simulated")
    counts = [expression(scope, loop.extent) for loop in loops]
    keys = [scope.define(loop.loop_var) for loop in loops]
    for loop in loops:
        _bound(scope, loop)
    scope.in_kernel = True
    scope.block_shape = counts_in(loops[-1].body, only_prints)
    lanes = (math.prod(scope.block_shape),) if scope.block_shape else ()
    body = read(scope, loops[-1].body)
    scope.in_kernel = False
    scope.block_shape = None
    stretches, scope.stretches = scope.stretches, 1
    scope.layouts = {}

    def run(threads: Threads) -> None:
        x, y, z = (*(int(count.run(threads)) for count in counts), 1, 1)[:3]
        if threads.limits_grid and not can_launch((x, y, z)):
            raise Fault(f"a grid of {(x, y, z)} cannot be launched")

        def block() -> None:
            threads.values.update(zip(keys, threads.block, strict=False))
            threads.shape, threads.roles = lanes, Roles(threads)
            try:
                with contextlib.suppress(_Return):
                    body(threads)
            finally:  # a block that is left waiting ends early too
                threads.mask, threads.left, threads.broken = True, False, False
                threads.shape, threads.exited = (), False

        blocks = sampled_blocks((x, y, z), threads.most_blocks)
        threads.grids.append((x, y, z))
        for stretch in range(stretches):
            threads.stretch = stretch
            threads.run_blocks((x, y, z), blocks[::-1] if threads.backwards else blocks, block)
            threads.memory.end_launch()

    return run
