"""Barriers that count arrivals. Asynchronous ops end at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from translate.simulators.memory import Fault
from translate.simulators.ssa import Unreadable
from translate.simulators.tilelang.buffers import Reader
from translate.simulators.tilelang.scope import Node, Scope, Step, Value, call_name, kind_of
from translate.simulators.tilelang.state import Phases, Threads


@dataclass(frozen=True)
class _Barrier:
    key: int
    index: Value

    def takers(self, threads: Threads) -> list[tuple[Phases, np.ndarray]]:
        """Each barrier that is meant, with the threads that mean it."""
        shape = (threads.threads,)
        is_running, indices = np.broadcast_to(threads.mask, shape), np.broadcast_to(self.index.run(threads), shape)
        array = threads.barriers[self.key]
        meant = np.unique(indices[is_running])
        if any(not 0 <= index < len(array) for index in meant):
            raise Fault("the index of a barrier lies outside its array", "on-chip")
        return [(array[index], is_running & (indices == index)) for index in meant]


def _barrier(scope: Scope, node: Node, read: Reader) -> _Barrier:
    if kind_of(node) == "BufferLoad":
        return _Barrier(hash(node.buffer.data), read(scope, node.indices[0]))
    if kind_of(node) == "Call" and call_name(node) == "tvm_access_ptr":
        return _Barrier(hash(node.args[1]), read(scope, node.args[2]))
    raise Unreadable("a barrier that is not from `T.alloc_barrier` is not simulated")


def commit(scope: Scope, node: Node, read: Reader) -> Step:
    """The one arrival that the tensor cores make."""
    barrier = _barrier(scope, node, read)

    def run(threads: Threads) -> None:
        for phases, _ in barrier.takers(threads):
            phases.arrivals += 1

    return run


def _arrive(scope: Scope, node: Node, read: Reader) -> Step:
    if len(node.args) > 1:
        raise Unreadable("an arrival in another block is not simulated")
    barrier = _barrier(scope, node.args[0], read)

    def run(threads: Threads) -> None:
        for phases, takers in barrier.takers(threads):
            phases.arrivals += int(takers.sum())

    return run


def _wait(scope: Scope, node: Node, read: Reader) -> Step:
    barrier, parity = _barrier(scope, node.args[0], read), read(scope, node.args[1])

    def run(threads: Threads) -> None:
        wanted, awaited = parity.run(threads), barrier.takers(threads)

        def is_over() -> bool:
            return not any(np.any((wanted == each.arrivals // each.count % 2) & takers) for each, takers in awaited)

        threads.roles.wait_until(is_over)

    return run


SIGNALS: dict[str, Callable[[Scope, Node, Reader], Step]] = {
    "ptx_arrive_barrier": _arrive,
    "mbarrier_wait_parity": _wait,
    "tcgen05_mma_arrive": lambda scope, node, read: commit(scope, node.args[0], read),
}
