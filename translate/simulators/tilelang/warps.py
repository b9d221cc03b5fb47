"""Exchanges between threads, in warps of 32."""

from collections.abc import Callable

import numpy as np

from translate.simulators.numbers import Tile
from translate.simulators.ssa import Unreadable
from translate.simulators.tilelang import scalars
from translate.simulators.tilelang.buffers import Access, Reader
from translate.simulators.tilelang.scope import Node, Scope, Step, Value, call_name, kind_of
from translate.simulators.tilelang.state import Threads
from translate.simulators.tilelang.threads import require_threads

_WARP = 32
_KINDS = {"Add": "sum", "Max": "max", "Min": "min"}
Exchange = Callable[..., Tile]  # takes the threads, the element type, and each operand with a value for every thread


def _is_running(threads: Threads) -> Tile:
    return np.broadcast_to(threads.mask, threads.shape)


def _shuffle(source_of: Callable[[Tile, Tile, Tile, Tile], Tile]) -> Exchange:
    def shuffle(threads: Threads, element: str, members: Tile, value: Tile, operand: Tile, width: Tile) -> Tile:
        ids = np.arange(threads.threads)
        lane = ids % _WARP
        first = lane - lane % width
        source = ids - lane + source_of(lane, operand % _WARP, first, first + width)
        is_there = source < threads.threads
        source = np.where(is_there, source, ids)
        is_valid = is_there & _is_running(threads)[source] & ((members >> (source % _WARP)) & 1 == 1)
        return threads.open_where(~is_valid & threads.mask, value[source])

    return shuffle


def _combined(threads: Threads, kind: str, element: str, groups: Tile) -> Tile:
    """Along the last axis, half onto half."""
    combine = scalars.combiner(kind, element)
    threads.trace.summed_halves |= kind == "sum" and element in ("f16", "bf16")
    while (size := groups.shape[-1]) > 1:
        pairs = scalars.fit(threads, combine(groups[..., : size // 2], groups[..., size - size // 2 :]), element)
        groups = np.concatenate([pairs, groups[..., size // 2 : size - size // 2]], -1)
    return groups


def _over_warp(threads: Threads, kind: str, element: str, value: Tile) -> Tile:
    """Open unless the whole warp takes part."""
    padding = (0, -threads.threads % _WARP)
    totals = _combined(threads, kind, element, np.pad(value, padding).reshape(-1, _WARP))
    is_whole: Tile = np.pad(_is_running(threads), padding).reshape(-1, _WARP).all(1)
    warp = np.arange(threads.threads) // _WARP
    return threads.open_where(~is_whole[warp] & threads.mask, totals[warp, 0])


def _warp_reduction(kind: str) -> Exchange:
    return lambda threads, element, value: _over_warp(threads, kind, element, value)


def _vote(kind: str) -> Exchange:
    def vote(threads: Threads, element: str, *operands: Tile) -> Tile:
        *members, test = operands
        ones = (test != 0).astype(np.int64)
        found = _over_warp(threads, kind, "i64", ones << np.arange(threads.threads) % _WARP if kind == "sum" else ones)
        return threads.open_where((members[0] != 0xFFFF_FFFF) & threads.mask, found) if members else found

    return vote


def _block_vote(function: Callable[[Tile], Tile]) -> Exchange:
    def vote(threads: Threads, element: str, test: Tile) -> Tile:
        threads.who.phase += 1
        return int(function((test != 0)[_is_running(threads)]))

    return vote


def _position(function: Callable[[Tile], Tile]) -> Exchange:
    return lambda threads, element: function(np.arange(threads.threads))


EXCHANGES: dict[str, Exchange] = {
    "shfl_sync": _shuffle(lambda lane, n, first, end: first + n % (end - first)),
    "shfl_xor_sync": _shuffle(lambda lane, n, first, end: np.where(lane ^ n < end, lane ^ n, lane)),
    "shfl_down_sync": _shuffle(lambda lane, n, first, end: np.where(lane + n < end, lane + n, lane)),
    "shfl_up_sync": _shuffle(lambda lane, n, first, end: np.where(lane - n >= first, lane - n, lane)),
    **{f"warp_reduce_{kind}": _warp_reduction(kind) for kind in ("sum", "max", "min", "bitand", "bitor")},
    "any_sync": _vote("max"),
    "all_sync": _vote("min"),
    **dict.fromkeys(("ballot", "ballot_sync"), _vote("sum")),
    "syncthreads_or": _block_vote(np.any),
    "syncthreads_and": _block_vote(np.all),
    "syncthreads_count": _block_vote(np.sum),
    "get_lane_idx": _position(lambda ids: ids % _WARP),
    **dict.fromkeys(("get_warp_idx", "get_warp_idx_sync"), _position(lambda ids: ids // _WARP)),
    "get_warp_group_idx": _position(lambda ids: ids // (4 * _WARP)),
}


def exchange(scope: Scope, node: Node, read: Reader) -> Value:
    name, element = call_name(node), scalars.element_of(node.dtype)
    require_threads(scope, name)
    if name.startswith("get_") and node.args:
        raise Unreadable(f"`{name}` is simulated only for warps of {_WARP}")
    operands = [read(scope, arg) for arg in node.args]

    def run(threads: Threads) -> Tile:
        values = (np.broadcast_to(each.run(threads), threads.shape) for each in operands)
        return EXCHANGES[name](threads, element, *values)

    return Value(run, varies=True, is_guarded=True)


def allreduce(scope: Scope, node: Node, read: Reader) -> Step:
    """Over the threads that differ only in the indices that it names."""
    require_threads(scope, "tvm_thread_allreduce")
    kind = _KINDS.get(kind_of(scope.combiner.result[0])) if scope.combiner is not None else None
    if not kind or scope.constant(node.args[0]) != 1 or scope.constant(node.args[2]) != 1:
        raise Unreadable("an allreduce is simulated only as a sum, a maximum or a minimum of one value of each thread")
    value = read(scope, node.args[1])
    target = Access(scope, node.args[3].buffer, node.args[3].indices, "store", read)
    indices = [read(scope, each) for each in list(node.args)[4:]]

    def run(threads: Threads) -> None:
        place = np.zeros(threads.threads, np.int64)
        for index in indices:
            place = place * threads.threads + index.run(threads)
        groups = np.argsort(place, kind="stable").reshape(len(np.unique(place)), -1).T
        terms = np.broadcast_to(value.run(threads), threads.shape)
        totals = np.empty_like(terms)
        totals[groups] = _combined(threads, kind, target.element, terms[groups])
        target.store(threads, threads.open_where(not _is_running(threads).all(), totals))

    return run
