"""A thread's own arrays and variables.

One that is the same in every lane is a plain tile. Any other is kept in a tile with a leading axis for each of its
owners: the threads that give it different values, or the iterations of a parallel loop.
"""

from contextlib import nullcontext

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import buffers, scatters, threads
from translate.compiler.frontends.tilelang.values import Buffer, Lane, Origin, Shape
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static


def declare(w: Writer, buffer: Buffer, wish: str) -> None:
    buffer.mask_depth = w.mask_depth
    w.own.append(buffer)
    for loop in w.vector_loops:
        loop.declared.add(buffer)
    if threads.varies(buffer.initial):
        _learn_owners(w, buffer, buffer.initial)
    owners = [
        lane for at, lane in enumerate(w.lanes) if lane.kind != "thread" or (buffer.key, at) in w.lessons.per_thread
    ]
    if not owners:
        buffers.declare(w, buffer, wish)
        return
    storage = _store(w, buffer, owners, wish)
    buffer.name = storage.name
    storage.is_seeded = buffer.initial is not None and static.literal(buffer.initial) not in (None, 0)
    if buffer.initial is not None:
        write(w, buffer, (static.ZERO,), buffer.initial)


def _store(w: Writer, buffer: Buffer, owners: list[Lane], wish: str) -> Buffer:
    shape = (*(lane.extent for lane in owners), *buffer.shape)
    buffer.owners = tuple(owners)
    buffer.storage = Buffer(buffer.key, shape, buffer.dtype, buffer.scope)
    buffers.declare(w, buffer.storage, wish)
    return buffer.storage


def _learn_owners(w: Writer, buffer: Buffer, *values: ir.Expr | None) -> None:
    lanes = {lane for value in values for lane in w.lanes_in(value) if lane < w.thread_lanes}
    w.lessons.per_thread |= {(buffer.key, lane) for lane in lanes}
    if buffer.name and (missing := [w.lanes[lane] for lane in lanes if w.lanes[lane] not in buffer.owners]):
        # This reading is repeated anyway. It goes on, to learn what else differs.
        _store(w, buffer, [lane for lane in w.lanes if lane in (*buffer.owners, *missing)], buffer.name.id)


def _located(w: Writer, buffer: Buffer, indices: Shape) -> tuple[Buffer, Shape]:
    if buffer.base and buffer.base.storage:
        raise Unsupported("a view of an array that each thread has to itself has no translation", "T109")
    if not buffer.storage:
        return buffer, indices
    if not set(buffer.owners) <= set(w.lanes):
        raise Unsupported("this value differs by thread, and stands where TileLang chooses the thread", "T109")
    return buffer.storage, (*(w.in_lanes(lane.counter) for lane in buffer.owners), *indices)


def read(w: Writer, buffer: Buffer, indices: Shape) -> ir.Expr:
    if buffer.spoilt:
        raise buffer.spoilt
    if any(lane.kind == "parallel" for lane in w.lanes):
        w.read_in_lanes.add(buffer)
    return buffers.read(w, *_located(w, buffer, indices))


def write(w: Writer, buffer: Buffer, indices: Shape, value: ir.Expr, origin: Origin | None = None) -> None:
    if w.role and not w.is_together:
        threads.require_lanes(w, "a thread's own variable")
    if any(lane.kind == "parallel" and lane not in buffer.owners for lane in w.lanes):
        _make_temporary(w, buffer, indices)
    # Where it was made under this very mask, nothing reads the other lanes.
    with w.unmasked() if buffer.mask_depth == w.mask_depth else nullcontext():
        _learn_owners(w, buffer.base or buffer, value, w.mask, *indices)
        scatters.write(w, *_located(w, buffer, indices), value, None if buffer.storage else origin)
    buffer.spoilt = None
    buffer.was_written = True


def _make_temporary(w: Writer, buffer: Buffer, indices: Shape) -> None:
    """A parallel loop can use what was made outside it only as a temporary of each iteration."""
    if any(lane.kind == "parallel" for lane in buffer.owners):
        raise Unsupported("a thread's own variable is written by an inner parallel loop", "T109")
    lanes = {lane for index in indices for lane in w.lanes_in(index)}
    keeps_elements = bool(buffer.axes) and buffer.was_written and not buffer.spoilt
    is_spread = any(w.lanes[lane].kind == "parallel" for lane in lanes)
    if w.mask or buffer in w.read_in_lanes or keeps_elements or is_spread or buffer.base:
        raise Unsupported("a thread's own variable carries a value from one parallel iteration to the next", "T109")
    owners = [lane for lane in w.lanes if lane.kind == "parallel"]
    with w.before_loops(owners[-1]):
        _store(w, buffer, owners, f"{buffers.whole_name(buffer)}_tile")
