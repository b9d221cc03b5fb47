"""A thread's own loops, read as one more lane.

A loop is first read that way, and its accesses are noted. Unless they show that no iteration needs another, or only
through a sum, a maximum or a minimum, the kernel is read again with that loop as a serial one.
"""

from collections.abc import Iterator, Sized
from contextlib import contextmanager

from translate.compiler.frontends.tilelang.values import Access, Buffer, Shape, Tensor, VectorLoop
from translate.compiler.frontends.tilelang.writer import Reread, Writer
from translate.compiler.ir import build, walk
from translate.compiler.ir import nodes as ir


def note(w: Writer, buffer: Tensor | Buffer, indices: Shape, kind: str) -> None:
    """`kind` is read, write or atomic."""
    if not w.vector_loops:
        return
    polynomials = tuple(w.algebra.poly(index) if w.is_steady(index) else None for index in indices)
    if isinstance(buffer, Tensor):
        places: list[object] = [buffer.on_chip] if buffer.on_chip else list(walk.roots(buffer.array))
    else:
        places = [buffer.base or buffer]
    for loop in w.vector_loops:
        for place in places:
            loop.accesses.setdefault(place, []).append(Access(buffer, polynomials, kind))


@contextmanager
def attempted(
    w: Writer, problems: Sized, key: object, extent: ir.Expr, wish: str, is_marked: bool
) -> Iterator[ir.Expr]:
    """`is_marked` says that the source calls the loop `T.vectorized`."""
    known = len(problems)
    loop, first = VectorLoop(key), len(w.block)
    with w.parallel((extent,), [wish], kind="vector") as (counter,):
        w.may_be_vectors = is_marked
        w.vector_loops.append(loop)
        try:
            yield counter
        finally:
            w.vector_loops.pop()
    if len(w.lessons.per_thread) > w.per_thread_at_start:  # what went wrong may have come of not knowing that
        raise Reread
    if not isinstance(counter, ir.Name):  # it has one iteration
        return
    inner = walk.assigned(tuple(w.block[first:]))
    is_sound = len(problems) == known and all(
        _is_independent(w, loop, place, counter, inner, is_marked) for place in loop.accesses
    )
    # A loop that is no longer than a buffer on the chip makes no tile that is too large.
    if not (
        is_marked or any(_runs_along(w, access, counter, extent) for each in loop.accesses.values() for access in each)
    ):
        w.learn(w.lessons.serial_loops, key)
    if not is_sound:  # a loop around it may be the cause, and gives way first
        w.learn(w.lessons.serial_loops, w.vector_loops[0].key if w.vector_loops else key)


def _runs_along(w: Writer, access: Access, counter: ir.Name, extent: ir.Expr) -> bool:
    on_chip = access.buffer if isinstance(access.buffer, Buffer) else access.buffer.on_chip
    pairs = zip(access.indices, on_chip.shape if on_chip else (), strict=False)
    return any(
        index is not None and counter in index.atoms() and w.algebra.at_most(extent, size) for index, size in pairs
    )


def _is_independent(
    w: Writer, loop: VectorLoop, place: object, counter: ir.Name, inner: set[str], is_marked: bool
) -> bool:
    accesses = loop.accesses[place]
    kinds = [access.kind for access in accesses]
    if place in loop.declared or set(kinds) in ({"read"}, {"atomic"}):
        return True
    if any(access.buffer is not accesses[0].buffer for access in accesses):
        return False
    combiners = loop.combiners.get(place.key, []) if isinstance(place, Buffer) else []
    if len(set(combiners)) == 1 and kinds.count("read") == kinds.count("write") == len(combiners):
        return True
    # TileLang puts a barrier between iterations that hand shared memory from one thread to another.
    may_hand_over = isinstance(place, Buffer) and place.is_shared and not (is_marked and set(kinds) == {"write"})
    for column in zip(*(access.indices for access in accesses), strict=True):
        index = column[0]
        if index is None or any(other != index for other in column):
            continue
        rest = index.without(counter)
        is_apart = index - rest == index.of(counter) and not walk.names(tuple(rest.atoms())) & inner
        if is_apart and not (may_hand_over and any(map(build.shape_of, rest.atoms()))):
            return True
    return False
