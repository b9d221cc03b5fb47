"""Kernels that tell one thread from another. Their threads are the lanes, and take each statement in step."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from tilelang import tvm

from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile
from translate.simulators.ssa import Unreadable
from translate.simulators.tilelang.scope import Node, Scope, Step, Value, call_name, fixed, kind_of, nodes_in
from translate.simulators.tilelang.state import Storage, Threads

_OF_THREADS = ("shfl_", "warp_reduce_", "any_sync", "all_sync", "ballot", "syncthreads_", "get_lane_", "get_warp_")
_AXES = ("threadIdx.x", "threadIdx.y", "threadIdx.z")


def is_index(node: Node) -> bool:
    return kind_of(node) == "Call" and call_name(node) == "launch_thread_idx"


def bound_axis(node: Node) -> int | None:
    """Of a loop that is an axis of the threads."""
    tag = str(node.thread_binding.thread_tag) if kind_of(node) == "For" and node.thread_binding is not None else ""
    return _AXES.index(tag) if tag in _AXES else None


def counts_in(body: Node, is_silent: Callable[[Node], bool]) -> tuple[int, ...] | None:
    """The block's shape, if anything but a statement that `is_silent` depends on the thread."""
    nodes = nodes_in(body)
    indices = {hash(each.var) for each in nodes if kind_of(each) == "Bind" and is_index(each.value)}
    found = any(kind_of(each) == "Call" and call_name(each).startswith(_OF_THREADS) for each in nodes)
    found |= any(bound_axis(each) is not None for each in nodes)

    def visit(node: Node) -> bool:
        nonlocal found
        found |= hash(node) in indices
        return not (isinstance(node, tvm.tirx.Stmt) and is_silent(node))

    tvm.tirx.stmt_functor.pre_order_visit(body, visit)
    notes = (each.annotations for each in nodes if kind_of(each) == "SBlock")
    counts = next((each["tl.launch_threads"] for each in notes if "tl.launch_threads" in each), [128])
    return (*map(int, counts), 1, 1)[:3] if found else None


def name_index(scope: Scope, variable: Node, axis: int) -> None:
    assert scope.block_shape
    ids = np.arange(math.prod(scope.block_shape))
    scope.name(variable, fixed(ids // math.prod(scope.block_shape[:axis]) % scope.block_shape[axis], varies=True))
    scope.analyzer.bind(variable, tvm.ir.Range(0, scope.block_shape[axis]))


def active(threads: Threads) -> Tile:
    return np.flatnonzero(np.broadcast_to(threads.mask, threads.shape))


def agreed(value: Value) -> Value:
    """A thread's value, where a role's threads work together."""

    def run(threads: Threads) -> Tile:
        values = value.run(threads)
        if np.ndim(values) == 0:
            return values
        values = values[threads.role]
        if not np.array_equal(values, np.full_like(values, values[0]), equal_nan=values.dtype.kind == "f"):
            raise Fault("a tile op or a T.Parallel loop uses a value that differs from thread to thread")
        return values[0].item() if values.dtype.kind == "i" else values[0]

    return Value(run)


def together(scope: Scope, read: Callable[[], Step]) -> Step:
    """Reads a statement that TileLang shares out among the threads that reach it."""
    if not scope.has_threads:
        return read()
    scope.is_together = True
    step = read()
    scope.is_together = False

    def run(threads: Threads) -> None:
        role = active(threads)
        if not role.size:
            return
        if role[-1] - role[0] + 1 != role.size:
            raise Fault("the threads that reach a tile op or a T.Parallel loop are no range")
        with _as_one(threads, role):
            step(threads)

    return run


@contextmanager
def _as_one(threads: Threads, role: Tile) -> Iterator[None]:
    own = {key: storage for key, storage in threads.on_chip.items() if storage.is_per_thread}
    common = {key: _common(threads, storage, role) for key, storage in own.items()}
    before = {key: storage.data for key, storage in common.items()}
    state = threads.shape, threads.mask
    threads.on_chip |= common
    threads.shape, threads.mask, threads.role = (), True, role
    try:
        yield
    finally:
        threads.shape, threads.mask = state
        threads.on_chip |= own
    for key, storage in own.items():
        if common[key].data is not before[key]:
            storage.forget()


def _common(threads: Threads, storage: Storage, role: Tile) -> Storage:
    """What these threads all hold. An element on which they differ counts as never written."""
    rows = storage.data.reshape(threads.threads, -1)[role]
    is_known = (rows == rows[0]).all(0)
    if storage.unwritten is not None:
        is_known &= ~storage.unwritten.reshape(threads.threads, -1)[role].any(0)
    common = Storage(threads, storage.name, storage.element, rows.shape[1])
    common.write_box((-1,), is_known, rows[0][is_known])
    return common


def require_threads(scope: Scope, name: str) -> None:
    if not scope.has_threads:
        raise Unreadable(f"`{name}` is not simulated inside T.Parallel")
