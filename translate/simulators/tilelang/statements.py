"""Turns TileLang's statements into Python functions."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from tilelang import tvm

from translate.simulators.machine import Goal
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Unreadable
from translate.simulators.tilelang import loops, mbarriers, scalars, warps
from translate.simulators.tilelang.buffers import Access
from translate.simulators.tilelang.expressions import cast, expression
from translate.simulators.tilelang.scope import Node, Scope, Step, Value, call_name, kind_of, nodes_in, only_prints
from translate.simulators.tilelang.state import Global, Phases, Storage, Threads
from translate.simulators.tilelang.threads import is_index, name_index, together
from translate.simulators.tilelang.tiles import TILE_OPS, in_each_thread

_MEMORIES = (
    "shared",
    "shared.dyn",
    "shared.tmem",
    *("shared.l1", "shared.l0a", "shared.l0b", "shared.l0c"),
    "shared.barrier",
    "local",
    "local.var",
    "local.fragment",
    "local.reducer",
)
# These change when or how fast things happen, and no result.
_HINTS = {"pdl_sync", "pdl_trigger", "finalize_reducer", "prefetch_l1", "prefetch_l2", "fence_proxy_async", "sync_warp"}
_HINTS |= {"extern __threadfence", "extern __threadfence_system"}
_HINTS |= {"set_max_nreg", "no_set_max_nreg", "annotate_producer_reg_dealloc", "annotate_consumer_reg_alloc"}
_HINTS |= {"ptx_commit_group", "ptx_wait_group", "tma_store_arrive", "tma_store_wait", "deallocate_tmem", "wait_wgmma"}
_HINTS |= {"warpgroup_arrive", "warpgroup_commit_batch", "warpgroup_wait", "warpgroup_fence_operand"}
_HINTS |= {"tcgen05_before_thread_sync", "tcgen05_after_thread_sync"}
_TRAPS = ("extern __trap", "extern __builtin_trap")
_OF_THREADS = ("thread_extent", "pragma_import_c")
_COMBINED = {"Add": "sum", "Max": "max", "Min": "min"}


def statement(scope: Scope, node: Node) -> Step:
    outer = scope.line
    line = scope.line = scope.line_of(node)
    run = scope.own_statement(node) or _READERS.get(kind_of(node), _unknown)(scope, node)
    scope.line = outer

    def step(threads: Threads) -> None:
        threads.who.line = line
        run(threads)

    return step


def _unknown(scope: Scope, node: Node) -> Step:
    raise Unreadable(f"a `{kind_of(node)}` statement is not simulated")


def _nothing(threads: Threads) -> None:
    pass


def _sequence(scope: Scope, node: Node) -> Step:
    before = scope.jumps
    steps = [statement(scope, each) for each in node.seq]
    may_jump = scope.jumps > before

    def run(threads: Threads) -> None:
        threads.count_steps(len(steps))
        for step in steps:
            step(threads)
            if may_jump and not np.any(threads.mask):
                return

    return run


def _bind(scope: Scope, node: Node) -> Step:
    key, value = hash(node.var), node.value
    if str(value.dtype) == "handle" and kind_of(value) == "Call" and call_name(value) == "reinterpret":
        return _pointer(scope, key, expression(scope, value.args[0]))
    if is_index(value) and scope.block_shape:
        name_index(scope, node.var, int(value.args[0]))
        return _nothing
    # A part of a buffer that is given a name reaches its users as itself, and T.Persistent names its indices early.
    if kind_of(value) == "BufferRegion" or value.dtype.lanes != 1 or _needs_more(scope, value):
        scope.deferred[key] = value
        return _nothing
    bound = expression(scope, value)
    if str(value.dtype).startswith(("int", "uint")):
        scope.analyzer.bind(node.var, value)
    if bound.is_fixed:
        scope.name(node.var, bound)
        return _nothing
    scope.define(node.var, bound.varies)

    def run(threads: Threads) -> None:
        threads.values[key] = bound.run(threads)

    return run


def _pointer(scope: Scope, key: int, address: Value) -> Step:
    if address.varies:
        raise Unreadable("a pointer that differs from lane to lane is not simulated")
    scope.pointers.add(key)

    def run(threads: Threads) -> None:
        threads.arrays[key] = Global(np.empty(0), int(address.run(threads)), region=None, is_constant=False)

    return run


def _needs_more(scope: Scope, value: Node) -> bool:
    """Whether the value cannot be worked out yet: it needs the thread's index, or a variable that comes later."""
    if is_index(value):
        return True
    nodes = nodes_in(value)
    is_pure = not any(kind_of(each) == "BufferLoad" for each in nodes)
    return is_pure and any(kind_of(each) == "Var" and hash(each) not in scope.variables for each in nodes)


def _store(scope: Scope, node: Node) -> Step:
    if node.predicate is not None:
        raise Unreadable("a store with a predicate is not simulated")
    if scope.nest and hash(node.buffer.data) in scope.reducers and (update := _as_update(node)):
        return _update(scope, *update)
    value = expression(scope, node.value)
    access = Access(scope, node.buffer, node.indices, "store", expression)
    value = cast(value, scalars.element_of(node.value.dtype), access.element)
    width = node.value.dtype.lanes
    if scope.nest and access.key in scope.nest.private and access.varies:
        raise Unreadable(f"each thread indexes its own `{access.name}` differently, which is not simulated")
    is_common = not (scope.nest or scope.has_threads) and scope.in_kernel and not access.memory.startswith("local")
    races = is_common and any(_is_same_element(each, node) for each in nodes_in(node.value))

    def run(threads: Threads) -> None:
        if races and threads.is_strict and threads.threads > 32:
            raise Fault(f"every thread reads and writes the same element of `{access.name}`", "race")
        if width == 1:
            access.store(threads, value.run(threads))
            return
        values = []  # a vector is read whole before any of it is written
        for lane in range(width):
            threads.lane = lane
            values.append(value.run(threads))
        for lane in range(width):
            threads.lane = lane
            access.store(threads, values[lane])

    return run


def _is_same_element(load: Node, store: Node) -> bool:
    is_load = kind_of(load) == "BufferLoad" and load.buffer.same_as(store.buffer)
    return is_load and all(map(tvm.tirx.analysis.expr_deep_equal, load.indices, store.indices))


def _as_update(store: Node) -> tuple[Node, Node] | None:
    """The older way to feed a reducer: `total[i] += value`."""
    if kind_of(store.value) not in _COMBINED:
        return None
    pairs = [(store.value.a, store.value.b), (store.value.b, store.value.a)]
    return next((pair for pair in pairs if _is_same_element(pair[0], store)), None)


def _update(scope: Scope, element: Node, contribution: Node) -> Step:
    value = expression(scope, contribution)
    access = Access(scope, element.buffer, element.indices, "atomic", expression)
    kind = scope.reducers[access.key]
    return lambda threads: access.update(threads, kind, [value.run(threads)], False)


def _check(scope: Scope, condition: Node, what: str) -> Step:
    holds = expression(scope, condition)

    def run(threads: Threads) -> None:
        if np.any(np.logical_not(holds.run(threads)) & threads.mask) and not threads.memory.lenient:
            raise Fault(f"{what} fails")

    return run


def _barrier(threads: Threads) -> None:
    threads.who.phase += 1


def _evaluate(scope: Scope, node: Node) -> Step:
    call = node.value
    name = call_name(call) if kind_of(call) == "Call" else ""
    if not name or name in _HINTS or only_prints(node):
        return _nothing
    if name in TILE_OPS:
        if scope.nest or not scope.in_kernel:
            raise Unreadable(f"`{name}` is simulated only in a kernel, and outside T.Parallel")
        own = in_each_thread(scope, call) if scope.has_threads else None
        return own or together(scope, lambda: TILE_OPS[name](scope, call))
    if name in mbarriers.SIGNALS:
        return mbarriers.SIGNALS[name](scope, call, expression)
    if name == "tvm_thread_allreduce":
        return warps.allreduce(scope, call, expression)
    if name == "reducer_update":
        return _update(scope, *call.args)
    if name == "tvm_storage_sync" and len(call.args) == 1:
        return _barrier
    if name in ("assume", "device_assert", "device_assert_with_msg"):
        return _check(scope, call.args[0], "an assumption" if name == "assume" else "an assertion")
    if name in _TRAPS:
        return _check(scope, tvm.tirx.const(False), "an assertion")
    if name in ("loop_break", "break_loop", "continue_loop", "thread_return"):
        return loops.jump(scope, name)
    return expression(scope, call).run


def _is_wait(node: Node) -> bool:
    return kind_of(node) == "Call" and call_name(node) == "mbarrier_wait_parity"


def _is_trap(node: Node) -> bool:
    return kind_of(node) == "Evaluate" and kind_of(node.value) == "Call" and call_name(node.value) in _TRAPS


def _is_grid_barrier(node: Node) -> bool:
    return kind_of(node) == "Evaluate" and kind_of(node.value) == "Call" and call_name(node.value) == "sync_grid"


def _in_order(node: Node) -> list[Node]:
    """The statements that stand in no loop or branch."""
    if kind_of(node) == "AttrStmt" and node.attr_key not in (*_OF_THREADS, "reduce_scope"):
        return _in_order(node.body)
    return [inner for each in node.seq for inner in _in_order(each)] if kind_of(node) == "SeqStmt" else [node]


def _stretches(scope: Scope, node: Node) -> Step:
    """A kernel's body, of which the grid runs one stretch at a time."""
    stretches: list[list[Step]] = [[]]
    for each in _in_order(node):
        if _is_grid_barrier(each):
            stretches.append([])
        else:
            stretches[-1].append(statement(scope, each))
    scope.stretches = len(stretches)

    def run(threads: Threads) -> None:
        if threads.stretch:
            if threads.block not in threads.paused:
                raise Fault("a block returns before a barrier for the grid")
            threads.values, threads.on_chip = threads.paused.pop(threads.block)
        for step in stretches[threads.stretch]:
            step(threads)
        if threads.stretch + 1 < len(stretches):
            threads.paused[threads.block] = dict(threads.values), dict(threads.on_chip)

    return run


def _branch(scope: Scope, node: Node) -> Step:
    if only_prints(node):
        return _nothing
    if node.else_case is None and _is_trap(node.then_case):  # no branch for a case to take
        return _check(scope, tvm.tirx.Not(node.condition), "an assertion")
    condition = expression(scope, node.condition)
    branches = []
    for holds, body in ((True, node.then_case), (False, node.else_case)):
        if body is not None:
            with scope.given(node.condition, holds):
                step = statement(scope, body)
            # T.Persistent makes tests of its own, on the line of its loop.
            is_written = scope.line != scope.loop_line
            goal = scope.goal("true branch" if holds else "false branch") if is_written else ("loop", scope.line)
            branches.append((holds, step, goal))

    have_waits = scope.has_threads and len(branches) == 2 and any(map(_is_wait, nodes_in(node)))

    def take(threads: Threads, mask: Tile, step: Step, goal: Goal) -> None:
        threads.mask = mask
        if mask is True or np.any(mask):
            threads.reach(goal)
            step(threads)

    def run(threads: Threads) -> None:
        before = threads.mask
        test = np.asarray(condition.run(threads), bool)
        sides = [
            partial(take, threads, before & (test == holds) if test.ndim else before, step, goal)
            for holds, step, goal in branches
            if test.ndim or test == holds
        ]
        if have_waits and len(sides) == 2:
            threads.roles.side_by_side(*sides)
        else:
            for side in sides:
                side()
        threads.mask = before if threads.left is False else before & np.logical_not(threads.left)

    return run


def _attribute(scope: Scope, node: Node) -> Step:
    if node.attr_key in _OF_THREADS:
        raise Unreadable(f"`{node.attr_key}` is not simulated")
    if node.attr_key == "reduce_scope":
        scope.combiner = node.node
    return statement(scope, node.body)


def _allocation(scope: Scope, buffer: Node) -> Step:
    if buffer.scope() not in _MEMORIES or scope.nest:
        raise Unreadable(f"`{buffer.name}` is in `{buffer.scope()}` memory, which is not simulated there")
    key = hash(buffer.data)
    scope.declared[key] = buffer
    name, element = str(buffer.name), scalars.element_of(buffer.dtype)
    starts_at_zero = buffer.scope() == "local.var"
    extents = [expression(scope, extent) for extent in buffer.shape]
    is_per_thread = scope.has_threads and buffer.scope() in ("local", "local.var")

    def run(threads: Threads) -> None:
        size = math.prod(int(extent.run(threads)) for extent in extents)
        size *= threads.threads if is_per_thread else 1
        threads.on_chip[key] = storage = Storage(threads, name, element, size)
        storage.is_per_thread = is_per_thread
        if starts_at_zero:
            storage.write_all((size,), scalars.holder(element)(0))

    return run


def _block(scope: Scope, node: Node) -> Step:
    block = node.block
    if block.iter_vars or block.match_buffers or block.init is not None:
        raise Unreadable("a block with its own iterators or views is not simulated")
    notes = dict(block.annotations)
    scope.safe_values |= {hash(data): value for data, value in notes.get("safe_value_map", {}).items()}
    scope.layouts |= {hash(data): layout for data, layout in notes.get("layout_map", {}).items()}
    for name in ("reducer_info", "reducer_info_v2"):
        scope.reducers |= {hash(data): str(about["op"]).strip('"') for data, about in notes.get(name, {}).items()}
    allocations = [
        _allocation(scope, buffer) for buffer in block.alloc_buffers if hash(buffer.data) not in scope.declared
    ]
    counts = [int(count) for count in notes.get("tl.launch_threads", [128])] if scope.in_kernel else [1]
    barriers = {hash(data): list(map(int, each)) for data, each in notes.get("barrier_init", {}).items()}
    is_root = block.name_hint == "tilelang_root"
    is_cut = is_root and any(map(_is_grid_barrier, _in_order(block.body)))
    body = _stretches(scope, block.body) if is_cut else statement(scope, block.body)

    def run(threads: Threads) -> None:
        if is_root:
            threads.threads = math.prod(counts)
        threads.barriers |= {key: list(map(Phases, each)) for key, each in barriers.items()}
        for allocate in allocations:
            allocate(threads)
        body(threads)

    return run


_READERS: dict[str, Callable[[Scope, Node], Step]] = {
    "SeqStmt": _sequence,
    "Bind": _bind,
    "BufferStore": _store,
    "Evaluate": _evaluate,
    "AssertStmt": lambda scope, node: _check(scope, node.condition, "an assertion"),
    "IfThenElse": _branch,
    "AttrStmt": _attribute,
    "SBlockRealize": _block,
    "AllocBuffer": lambda scope, node: _nothing if node.buffer.scope() == "global" else _allocation(scope, node.buffer),
    "For": lambda scope, node: loops.counted(scope, node, statement),
    "While": lambda scope, node: loops.conditional(scope, node, statement),
}
